package waiting

import (
	"hash/maphash"
	"maps"
	"sync"
	"time"
)

// Failing fast under failurePolicy: Ignore lets a request through. So an outage is never wider than the evidence for it: one
// target in one lane, and the whole lane only once many targets are silent. No review is failed for another tenant's lookups.
const (
	// These many in a row make an outage: calls to a target, targets in a lane, and in a scan the tenants of a rule.
	silentCalls   = 3
	silentTargets = 16
	silentTenants = 3
	// A scan needs fewer targets, because all other reports wait with it, and it comes back to what it skips.
	scanSilentTargets = 3

	// During an outage one call in each interval is made. Two intervals without any call end it, since nothing shows that it lasts.
	trialInterval     = time.Second
	scanTrialInterval = 30 * time.Second

	maxRecords = 4096
)

type ending int

const (
	answered ending = iota
	unanswered
	// abandoned is a call that ended too early to tell.
	abandoned
)

// level is a set of calls that can be down together.
type level struct {
	lane   Lane
	target uint64
	// limit is the number of misses that make an outage.
	limit int
	// allTenants tells a scan's widest level from the lane of cluster-scoped objects.
	allTenants bool
}

// route is the levels of one call, from the narrowest.
type route struct {
	lane     Lane
	levels   []level
	interval time.Duration
}

type record struct {
	open, misses int
	answered     time.Time
	// tried is when the outage began or was last put to the test.
	tried time.Time
}

type outages struct {
	seed maphash.Seed

	mu      sync.Mutex // guards records, which exist while a level has open calls or misses
	records map[level]*record
}

func newOutages() *outages {
	return &outages{seed: maphash.MakeSeed(), records: map[level]*record{}}
}

func (o *outages) routeOf(lane Lane, target string, inScan bool) route {
	one := level{lane: lane, target: maphash.String(o.seed, target), limit: silentCalls}
	if !inScan {
		return route{lane, []level{one, {lane: lane, limit: silentTargets}}, trialInterval}
	}
	rule := lane
	rule.Tenant = ""
	return route{lane, []level{one, {lane: lane, limit: scanSilentTargets}, {lane: rule, limit: silentTenants, allTenants: true}}, scanTrialInterval}
}

func (o *outages) isDown(r route) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.refuses(r)
}

func (o *outages) refuses(r route) bool {
	for _, l := range r.levels {
		if known := o.records[l]; known != nil && known.misses >= l.limit && time.Since(known.tried) < r.interval {
			return true
		}
	}
	return false
}

// begin reports whether a call may be made. If so, end must follow.
func (o *outages) begin(r route) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.refuses(r) {
		return false
	}
	if len(o.records) >= maxRecords {
		maps.DeleteFunc(o.records, func(_ level, known *record) bool { return known.open == 0 })
	}
	for _, l := range r.levels {
		known := o.records[l]
		if known == nil {
			known = &record{}
			o.records[l] = known
		}
		known.open++
		if known.misses < l.limit {
			continue
		}
		if time.Since(known.tried) > 2*r.interval {
			known.misses = l.limit - 1
		} else {
			known.tried = time.Now()
		}
	}
	return true
}

func (o *outages) end(r route, began time.Time, how ending) {
	o.mu.Lock()
	defer o.mu.Unlock()
	// A level counts a miss only if that is the first of the level below, or if it confirms an outage.
	isNews := true
	for _, l := range r.levels {
		known := o.records[l]
		known.open--
		switch {
		case how == answered:
			*known = record{open: known.open, answered: time.Now()}
		case how == unanswered && !began.Before(known.answered) && (isNews || known.misses >= l.limit-1 && !known.tried.IsZero()):
			known.misses++
			if known.misses >= l.limit && time.Since(known.tried) >= r.interval {
				known.tried = time.Now()
			}
			isNews = known.misses == 1
		default:
			isNews = false
		}
		if known.open+known.misses == 0 {
			delete(o.records, l)
		}
	}
}
