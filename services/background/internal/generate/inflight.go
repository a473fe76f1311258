package generate

import (
	"slices"

	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// A write is known to be ours only from the API server's answer, but a watch or admission can show it sooner. What
// they say about an object is therefore held back while it is being written, or rules would act on their own writes.

// write is one creation, update or deletion.
type write struct {
	ref kube.Ref
	// by is nil for the deletion of what a deleted rule has left.
	by *attempt
	// before is nil for a creation. after is nil for a deletion, and if nothing was stored.
	before, after *objectwatch.ObjectVersion
	hasEnded      bool
}

func (w *write) target() source { return sourceAt(w.ref) }

// writesInFlight holds the writes that have been sent and not answered, and the changes that may be theirs.
type writesInFlight struct {
	writes []*write
	held   []heldChange
}

type heldChange struct {
	objectwatch.Change
	watch  *objectwatch.Watch
	writes []*write
}

func (f *writesInFlight) begin(ref kube.Ref, by *attempt, before *objectwatch.ObjectVersion) *write {
	w := &write{ref: ref, by: by, before: before}
	f.writes = append(f.writes, w)
	return w
}

// to returns the writes that may be to an object. One with a generateName may be to any in its namespace.
func (f *writesInFlight) to(object source) (writes []*write) {
	for _, w := range f.writes {
		if t := w.target(); t.resource == object.resource && t.Namespace == object.Namespace && (t.Name == "" || t.Name == object.Name) {
			writes = append(writes, w)
		}
	}
	return writes
}

func haveEnded(writes []*write) bool {
	return !slices.ContainsFunc(writes, func(w *write) bool { return !w.hasEnded })
}

// hold reports whether it has kept a change for later.
func (f *writesInFlight) hold(watch *objectwatch.Watch, change objectwatch.Change) bool {
	if change.Own || change.Initial {
		return false
	}
	writes := f.to(source{watch.Resource.GroupResource(), change.Key})
	if len(writes) > 0 {
		f.held = append(f.held, heldChange{change, watch, writes})
	}
	return len(writes) > 0
}

func (f *writesInFlight) holdsChangeOf(watches map[*objectwatch.Watch]bool) bool {
	return slices.ContainsFunc(f.held, func(h heldChange) bool { return watches[h.watch] })
}

// endWrite tells the rules of a write at once, without waiting for a watch to show it, and of what was held back for it.
func (s *session) endWrite(w *write) {
	f := s.api.inFlight
	f.writes = slices.DeleteFunc(f.writes, func(other *write) bool { return other == w })
	w.hasEnded = true
	s.noteOvertaken(w)
	if w.after != nil {
		w.by.job.isWriting = true
		s.wrote(w.ref, w.before, w.after)
		for i := range f.held {
			if h := &f.held[i]; slices.Contains(h.writes, w) && w.isStartOf(h.Change) {
				s.notice(h.watch, objectwatch.Change{Key: h.Key, Before: h.Before, After: w.after, Own: true})
				h.Before = w.after
			}
		}
		w.by.job.isWriting = false
	}
	f.held = slices.DeleteFunc(f.held, func(h heldChange) bool {
		if !haveEnded(h.writes) {
			return false
		}
		if !isSame(h.Before, h.After) {
			s.notice(h.watch, h.Change)
		}
		return true
	})
	s.tracking.watches.wake.Raise()
}

// isStartOf reports whether a change is the write, or the write and what others have done since.
func (w *write) isStartOf(change objectwatch.Change) bool {
	return change.After != nil && change.After.UID == w.after.UID && change.After.Revision >= w.after.Revision &&
		isSame(change.Before, w.before) && !isSame(w.before, w.after)
}

// isSame ignores changes of status alone, as a watch does.
func isSame(a, b *objectwatch.ObjectVersion) bool {
	return a == b || a != nil && b != nil && a.UID == b.UID && a.Fingerprint == b.Fingerprint
}
