package generate

import (
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/services/background/internal/ledger"
	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const (
	// maxPending bounds a rule's record. With more jobs than that, the record stays where it was.
	maxPending = 100
	// idleSave is how often a rule records that it has only seen triggers that it has no use for.
	idleSave = 10 * time.Minute
	// secondIsOver is how long after a change was seen no other can arrive with the same timestamp.
	secondIsOver = 1500 * time.Millisecond
)

// progress is how far a rule has come since its record was written.
type progress struct {
	// second is the latest timestamp on a trigger, and seen when that was noticed.
	second int64
	seen   time.Time
	// acted is set if a job has done something that a restart must not do again.
	acted bool
	// open is set while the record's second may get more changes.
	open  bool
	saved time.Time
}

func (p *progress) saw(second int64) {
	if second > p.second {
		p.second, p.seen = second, time.Now()
	}
}

// mayHaveChanged is false if the object has certainly not been written since mark.
func mayHaveChanged(stamp *objectwatch.ObjectVersion, mark ledger.Mark) bool {
	return stamp.Revision > mark.Revision || stamp.Created > mark.Second
}

func (s *session) mayBeBound(r *rule, stamp *objectwatch.ObjectVersion) bool {
	return r.Effect.Existing || !r.Effect.NeedsRequest && mayHaveChanged(stamp, r.record.Start) || s.isBound(r, stamp.UID)
}

// catchUp turns into jobs what happened before the rule saw a feed, and the news that named no trigger.
func (s *session) catchUp(r *rule) {
	loading := false
	for f, caught := range r.triggers {
		loading = loading || isLoading(f)
		if !caught && f.Synced {
			r.triggers[f] = true
			s.catchUpWith(r, f)
		}
	}
	if len(r.changed) > 0 {
		for t, reads := range r.reads {
			for _, read := range reads {
				if why := r.changed[read] | r.changed[source{resource: read.resource}]&swept; why != 0 {
					r.queue.add(t, why)
				}
			}
		}
		clear(r.changed)
	}
	if len(r.unplaced) > 0 && !loading {
		r.placeAll()
	}
}

func (s *session) catchUpWith(r *rule, f *objectwatch.Feed) {
	for key, stamp := range f.Objects {
		var why cause
		switch {
		case !s.mayTrigger(r, f, key, stamp):
		case r.synchronizes():
			if s.mayBeBound(r, stamp) {
				why = r.sweep
			}
		case r.Effect.Existing && !r.record.Swept:
			why = existing
		case !r.Effect.NeedsRequest && r.entry.Runs() && mayHaveChanged(stamp, r.record.Done):
			why = missed
		}
		if why != 0 {
			r.queue.add(trigger{feed: f, Key: key, uid: stamp.UID}, why)
		}
	}
	for _, pending := range r.record.Pending {
		if t := pending.Trigger; t.Ref().Resource.GroupResource() == f.Resource.GroupResource() {
			r.queue.add(trigger{feed: f, Key: storeclient.Key{Namespace: t.Namespace, Name: t.Name}, uid: t.UID}, cause(pending.Cause))
		}
	}
}

// placeAll finds triggers by their UID. One pass serves them all, where an index would cost memory for every object.
func (r *rule) placeAll() {
	add := func(t trigger) {
		j := r.queue.add(t, r.unplaced[t.uid].cause)
		j.unlabelled = append(j.unlabelled, r.unplaced[t.uid].unlabelled...)
		delete(r.unplaced, t.uid)
	}
	for f := range r.triggers {
		for key, stamp := range f.Objects {
			if r.unplaced[stamp.UID] != nil {
				add(trigger{feed: f, Key: key, uid: stamp.UID})
			}
		}
	}
	for uid := range r.unplaced {
		add(trigger{uid: uid})
	}
	r.unplaced = map[string]*job{}
}

// advance moves the record of a rule that acts once for each change up to now, and reports whether it has.
func (r *rule) advance(final bool) bool {
	if r.record == nil || r.synchronizes() || len(r.triggers) == 0 || len(r.queue.jobs) > maxPending {
		return false
	}
	p, done := &r.progress, ledger.Mark{Second: max(r.progress.second, r.record.Done.Second)}
	over := true
	for f, caught := range r.triggers {
		if !caught {
			return false
		}
		over = over && f.Status().Confirmed.Sub(p.seen) > secondIsOver
		if done.Revision == 0 || f.Revision < done.Revision {
			done.Revision = f.Revision
		}
	}
	var pending []ledger.Pending
	for t, j := range r.queue.jobs {
		if j.cause&missed != 0 {
			// It is judged by the record as it stands.
			return false
		}
		if t.feed != nil && j.request == nil {
			ref := kube.Ref{Resource: t.feed.Resource, Namespace: t.Namespace, Name: t.Name}
			pending = append(pending, ledger.Pending{Trigger: ledger.ObjectAt(ref, t.uid), Cause: uint16(j.cause)})
		}
	}
	hasNews := p.second >= r.record.Done.Second && p.seen.After(p.saved)
	resolved := slices.ContainsFunc(r.record.Pending, func(was ledger.Pending) bool { return !slices.Contains(pending, was) })
	urgent := p.acted || resolved || p.open && over || r.Effect.Existing && !r.record.Swept
	if !urgent && (!hasNews || !final && time.Since(p.saved) < idleSave) {
		return false
	}
	p.open = done.Second == p.second && !over
	if done.Second == p.second && over {
		done.Second++
	}
	p.acted, p.saved = false, time.Now()
	r.record.Done, r.record.Pending, r.record.Swept = done, pending, true
	return true
}
