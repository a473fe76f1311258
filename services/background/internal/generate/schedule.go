package generate

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/services/background/internal/snapshot"
)

const (
	// maxJobs run at once. From sharedJobs on, only a rule that has none running may start one.
	maxJobs    = 16
	sharedJobs = 12
	// maxRuleJobs is for one rule.
	maxRuleJobs = 6
	// maxOldJobs and maxRuleOldJobs are for the jobs that are not new triggers, so that those always find room.
	maxOldJobs     = 8
	maxRuleOldJobs = 4

	// While reports lag, bulk jobs start at this pace. They never stop for it.
	laggingJobsPerSecond = 100
	laggingBurst         = 20
)

// startJobs gives each rule one job in turn, so that none waits for another's long queue.
func (s *session) startJobs(ctx context.Context, rules []*rule) {
	for len(rules) > 0 && len(s.running) < maxJobs {
		rules = slices.DeleteFunc(rules, func(r *rule) bool { return !s.startJob(ctx, r) })
	}
}

func (s *session) startJob(ctx context.Context, r *rule) (started bool) {
	own := r.queue.running
	if len(r.queue.jobs) == 0 || len(s.running) == maxJobs || len(own) == maxRuleJobs || len(own) > 0 && len(s.running) >= sharedJobs {
		return false
	}
	old, ownOld := 0, 0
	for _, a := range s.running {
		if a.job.lane != newLane {
			old++
			if a.rule == r {
				ownOld++
			}
		}
	}
	last, lagging := routineLane, s.config.ReportsLag != nil && s.config.ReportsLag()
	switch {
	case old >= maxOldJobs || ownOld >= maxRuleOldJobs:
		last = newLane
	case lagging && s.laggingPace.Tokens() < 1:
		last = changeLane
	}
	j := r.queue.next(last)
	if j == nil {
		return false
	}
	if lagging && j.lane >= bulkLane {
		s.laggingPace.Allow()
	}
	a := s.newAttempt(ctx, r, j)
	ctx, a.interrupt = context.WithCancel(ctx)
	s.running = append(s.running, a)
	s.spawn(func() {
		defer a.interrupt()
		w := &worker{attempt: a, tracking: s.tracking, inbox: s.config.Inbox, excluded: s.config.Excluded}
		s.end(ctx, a, w.run(ctx))
	})
	return true
}

// spawn runs work on a goroutine of its own, with the turn.
func (s *session) spawn(work func()) {
	s.goroutines.Go(func() {
		s.turn.with(work)
		s.tracking.watches.wake.Raise()
	})
}

func (s *session) newAttempt(term context.Context, r *rule, j *job) *attempt {
	a := &attempt{api: s.api, rules: s.rules, rule: r, job: j, term: term, shared: s.shared}
	a.reads.since = j.since
	if j.request != nil {
		a.reads.since = r.queue.tick()
	}
	checked, entry := s.rules.snapshot, r.entry
	a.isInForce = func() bool {
		current := s.config.Policies.Current()
		if current != checked && !slices.Contains(current.Entries, entry) {
			return false
		}
		checked = current
		return true
	}
	a.results.report = s.config.Report
	return a
}

// end puts a job where the outcome of its attempt says.
func (s *session) end(ctx context.Context, a *attempt, err error) {
	r, j := a.rule, a.job
	s.running = slices.DeleteFunc(s.running, func(other *attempt) bool { return other == a })
	j.observed = j.observed && (j.again != 0 || len(j.done) == 0)
	if a.trigger != nil && a.at.Name != "" && r.synchronizes() {
		r.expect(a.at, j.uid)
	}
	switch {
	case err == nil && j.again == 0 || j.request != nil && s.requests.givesUp(j, err):
		s.requests.finish(r, j, err)
		r.queue.finish(j)
	case err == nil:
		// The job's own write has given it another cause.
		j.cause, j.lane, j.problem, j.done = j.again, laneOf(j.trigger, j.again), nil, nil
		j.retry.Fail(firstRetry, longestRefusal)
		r.queue.postpone(j)
	case ctx.Err() != nil || errors.Is(err, errPaused):
		if r.needsOrder(j) {
			r.queue.reserve(j)
		}
		r.queue.resume(j)
	case errors.Is(err, errLater):
		if r.needsOrder(j) && !errors.Is(err, errUndecided) {
			r.queue.reserve(j)
		}
		if j.retry.IsDue() {
			j.retry.Fail(firstRetry, time.Second)
		}
		r.queue.postpone(j)
	default:
		s.metrics.failures.Inc()
		s.config.Log.Debug("a rule failed", "rule", r.String(), "trigger", j.String(), "error", err)
		p := problemOf(err).about(a.describe())
		s.noteFailure(r, j, err, p)
		r.queue.fail(j, p)
	}
	r.queue.addLater(j)
}

// mayLoadPolicies interrupts the jobs whose policies have changed, and reports whether they have all ended.
// The jobs of other policies go on through a reload.
func (s *session) mayLoadPolicies(current *snapshot.Snapshot) bool {
	may := len(s.api.inFlight.held) == 0
	for _, a := range s.running {
		if !slices.Contains(current.Entries, a.rule.entry) {
			a.interrupt()
			may = false
		}
	}
	return may
}
