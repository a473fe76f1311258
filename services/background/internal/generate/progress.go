package generate

import (
	"math"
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
func mayHaveChanged(version *objectwatch.ObjectVersion, mark ledger.Mark) bool {
	return version.Revision > mark.Revision || version.Created > mark.Second
}

func (s *session) mayHaveActedOn(r *rule, version *objectwatch.ObjectVersion) bool {
	return r.Effect.Existing || !r.Effect.NeedsRequest && mayHaveChanged(version, r.record.Start) || s.hasActedOn(r, version.UID)
}

// catchUp turns into jobs what happened before the rule saw a watch, and the changes to sources and generated objects.
func (s *session) catchUp(r *rule) {
	loading := false
	for watch, caught := range r.triggers {
		loading = loading || isLoading(watch)
		if !caught && watch.Synced {
			r.triggers[watch] = true
			s.catchUpWith(r, watch)
		}
	}
	if len(r.changed) > 0 {
		for uid, reads := range r.reads {
			for _, read := range *reads {
				if why := r.changed[read] | r.changed[source{resource: read.resource}]&rechecked; why != 0 {
					r.addByUID(uid, why)
				}
			}
		}
		clear(r.changed)
	}
	if len(r.unlocated) > 0 && !loading {
		r.locateTriggers()
	}
}

func (s *session) catchUpWith(r *rule, watch *objectwatch.Watch) {
	for key, version := range watch.Objects {
		var why cause
		switch {
		case !s.mayTrigger(r, watch, key, version):
		case r.synchronizes():
			if s.mayHaveActedOn(r, version) {
				why = r.catchUpCause
			}
		case r.Effect.Existing && !r.record.ExistingDone:
			why = existing
		case !r.Effect.NeedsRequest && r.entry.Runs() && mayHaveChanged(version, r.record.Done):
			why = missed
		}
		if why == 0 {
			continue
		}
		t := trigger{watch: watch, Key: key, uid: version.UID}
		// The triggers that came while nobody watched go before those that only need another look.
		l := laneOf(t, why)
		if why == rechecked && !s.hasActedOn(r, version.UID) || why == missed && markOf(version).After(r.record.Done) {
			l--
		}
		r.queue.addIn(l, t, why)
	}
	for _, pending := range r.record.Pending {
		if t := pending.Trigger; t.Ref().Resource.GroupResource() == watch.Resource.GroupResource() {
			r.queue.add(trigger{watch: watch, Key: storeclient.Key{Namespace: t.Namespace, Name: t.Name}, uid: t.UID}, cause(pending.Cause))
		}
	}
}

// locateTriggers finds triggers by their UID. One pass serves them all, where an index would cost memory for every object.
func (r *rule) locateTriggers() {
	add := func(t trigger) {
		r.queue.add(t, r.unlocated[t.uid]).noteUnlabelled(r.unlabelled[t.uid])
		delete(r.unlocated, t.uid)
	}
	for watch := range r.triggers {
		for key, version := range watch.Objects {
			if r.unlocated[version.UID] != 0 {
				add(trigger{watch: watch, Key: key, uid: version.UID})
			}
		}
	}
	for uid := range r.unlocated {
		add(trigger{uid: uid})
	}
	r.unlocated, r.unlabelled = nil, nil
}

// endSynchronizing records how far a synchronized rule has come, for a next version that acts once for each change.
// That one would otherwise take every trigger for a missed one, and bring back objects that were just deleted.
func (r *rule) endSynchronizing() {
	if r.record == nil || !r.synchronizes() || len(r.triggers) == 0 {
		return
	}
	done := ledger.Mark{Second: max(r.progress.second, r.record.Done.Second), Revision: math.MaxUint64}
	for watch, caught := range r.triggers {
		if !caught {
			return
		}
		done.Revision = min(done.Revision, watch.Revision)
	}
	for _, j := range r.queue.jobs {
		if j.cause&edited != 0 {
			// It stands for a trigger that the rule may have yet to look at.
			return
		}
	}
	r.record.Done = done
}

// advance moves the record of a rule that acts once for each change up to now, and reports whether it has.
func (r *rule) advance(final bool) bool {
	if r.record == nil || r.synchronizes() || len(r.triggers) == 0 || len(r.queue.jobs) > maxPending {
		return false
	}
	p, done := &r.progress, ledger.Mark{Second: max(r.progress.second, r.record.Done.Second)}
	over := true
	for watch, caught := range r.triggers {
		if !caught {
			return false
		}
		over = over && watch.Status().Confirmed.Sub(p.seen) > secondIsOver
		if done.Revision == 0 || watch.Revision < done.Revision {
			done.Revision = watch.Revision
		}
	}
	var pending []ledger.Pending
	for _, j := range r.queue.jobs {
		if j.causes()&missed != 0 {
			// The job still needs the old record, to tell what it has missed.
			return false
		}
		if t := j.trigger; t.watch != nil && j.request == nil {
			ref := kube.Ref{Resource: t.watch.Resource, Namespace: t.Namespace, Name: t.Name}
			pending = append(pending, ledger.Pending{Trigger: ledger.ObjectAt(ref, t.uid), Cause: uint16(j.causes())})
		}
	}
	hasChanges := p.second >= r.record.Done.Second && p.seen.After(p.saved)
	resolved := slices.ContainsFunc(r.record.Pending, func(was ledger.Pending) bool { return !slices.Contains(pending, was) })
	urgent := p.acted || resolved || p.open && over || r.Effect.Existing && !r.record.ExistingDone
	if !urgent && (!hasChanges || !final && time.Since(p.saved) < idleSave) {
		return false
	}
	p.open = done.Second == p.second && !over
	if done.Second == p.second && over {
		done.Second++
	}
	p.acted, p.saved = false, time.Now()
	r.record.Done, r.record.Pending, r.record.ExistingDone = done, pending, true
	return true
}
