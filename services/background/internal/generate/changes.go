package generate

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

func (s *session) drain() error {
	for _, f := range s.tracking.watches.feeds {
		wasSynced := f.Synced
		f.Drain(func(change objectwatch.Change) { s.dispatch(f, change) })
		if f.Rewound {
			return errRewound
		}
		for _, r := range s.rules.byKey {
			if f.Synced && !wasSynced && r.sources[f] {
				// A source may have changed between its reading and the snapshot.
				r.changed[source{resource: f.Resource.GroupResource()}] |= swept
			}
		}
		f.Missing(func(key storeclient.Key, uid string) { s.noticeMissing(trigger{feed: f, Key: key, uid: uid}) })
	}
	return nil
}

// wrote takes note of a write of our own. Before is nil for a creation.
func (s *session) wrote(ref kube.Ref, before, after *objectwatch.ObjectVersion) {
	for _, f := range s.tracking.watches.feeds {
		if f.Resource.GroupResource() == ref.Resource.GroupResource() {
			f.Wrote(storeclient.Key{Namespace: ref.Namespace, Name: ref.Name}, before, after, func(change objectwatch.Change) { s.dispatch(f, change) })
		}
	}
}

func (s *session) dispatch(f *objectwatch.Feed, change objectwatch.Change) {
	if f.Generated {
		s.tracking.watches.index(f, change)
		s.noticeDrift(change)
		return
	}
	if change.Initial {
		return
	}
	for _, r := range s.rules.byKey {
		if r.triggers[f] {
			s.noticeTrigger(r, f, change)
		}
		if r.sources[f] {
			resource := f.Resource.GroupResource()
			for _, key := range []storeclient.Key{change.Key, {Namespace: change.Namespace}, {}} {
				r.changed[source{resource, key}] |= sourceChanged
			}
		}
	}
}

func (s *session) noticeDrift(change objectwatch.Change) {
	why := drifted
	if change.Initial {
		why = swept
	}
	for _, stamp := range []*objectwatch.ObjectVersion{change.Before, change.After} {
		if stamp == nil || stamp.Owner == nil || change.Own {
			continue
		}
		for _, r := range s.rules.byID[stamp.Owner.RuleID] {
			if !r.synchronizes() || !r.covers(change.Namespace) {
				continue
			}
			if j := r.place(stamp.Owner.TriggerUID, why); stamp == change.Before && change.After == nil {
				j.unlabelled = append(j.unlabelled, stamp.UID)
			}
			// Another trigger may be waiting for the name.
			if change.After == nil {
				r.queue.hurry()
			}
		}
	}
}

// place asks for a job for the trigger with a UID, wherever it is.
func (r *rule) place(uid string, why cause) *job {
	if r.unplaced[uid] == nil {
		r.unplaced[uid] = &job{}
	}
	r.unplaced[uid].cause |= why
	return r.unplaced[uid]
}

// isBound reports whether a synchronized rule has acted on a trigger, even if its objects are all gone.
func (s *session) isBound(r *rule, uid string) bool {
	return len(s.tracking.watches.ownedBy(r, uid)) > 0 || s.tracking.memory.has(r, uid)
}

func (s *session) noticeTrigger(r *rule, f *objectwatch.Feed, change objectwatch.Change) {
	before, after := change.Before, change.After
	isNew := after != nil && (before == nil || before.UID != after.UID)
	if before != nil && (after == nil || isNew) {
		gone := trigger{feed: f, Key: change.Key, uid: before.UID}
		delete(r.reads, gone)
		delete(r.reads, trigger{uid: before.UID})
		if r.queue.jobs[gone] != nil || r.synchronizes() && s.isBound(r, before.UID) {
			r.queue.add(gone, updated)
		}
	}
	if after == nil || !s.mayTrigger(r, f, change.Key, after) {
		return
	}
	why := updated
	if isNew {
		why = created
	}
	if change.Own && !r.Effect.SeesOwnWrites || r.Effect.NeedsRequest || !r.entry.Runs() {
		if !r.synchronizes() || !s.isBound(r, after.UID) {
			return
		}
		why = swept
	}
	if why == updated && !r.synchronizes() && !r.takes(policy.Update) {
		return
	}
	r.progress.saw(after.Created)
	r.queue.add(trigger{feed: f, Key: change.Key, uid: after.UID}, why).observed = true
}

func (r *rule) takes(operation policy.Operation) bool {
	return slices.ContainsFunc(r.Targets, func(t policy.Target) bool { return slices.Contains(t.Operations, operation) })
}

// mayTrigger spares the reading of an object whose namespace or labels rule it out.
func (s *session) mayTrigger(r *rule, f *objectwatch.Feed, key storeclient.Key, stamp *objectwatch.ObjectVersion) bool {
	namespace := key.Namespace
	if f.Resource.GroupResource() == namespaces().GroupResource() {
		namespace = key.Name
	}
	if slices.Contains(s.config.Excluded, namespace) {
		return false
	}
	for i := range r.Targets {
		t := &r.Targets[i]
		inReach := namespace == "" || (len(t.Namespaces) == 0 || slices.Contains(t.Namespaces, namespace)) && !slices.Contains(t.ExceptNamespaces, namespace)
		if inReach && r.selectors[i].Matches(stamp.Labels) {
			return true
		}
	}
	// It may have matched before.
	return r.synchronizes() && len(s.tracking.watches.ownedBy(r, stamp.UID)) > 0
}

// selectorOf selects everything where nothing is written.
func selectorOf(written *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(written)
	if written == nil || err != nil {
		return labels.Everything()
	}
	return selector
}
