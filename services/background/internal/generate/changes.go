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
	for _, watch := range s.tracking.watches.bySpec {
		wasSynced := watch.Synced
		watch.Drain(func(change objectwatch.Change) { s.dispatch(watch, change) })
		if watch.Rewound {
			return errRewound
		}
		if watch.Synced && !wasSynced && !watch.Generated {
			// A source may have changed between its reading and the snapshot.
			s.noteSnapshot(watch.Resource.GroupResource())
			for _, r := range s.rules.byKey {
				if r.sources[watch] {
					r.changed[source{resource: watch.Resource.GroupResource()}] |= rechecked
				}
			}
		}
		watch.Missing(func(key storeclient.Key, uid string) { s.noticeMissing(trigger{watch: watch, Key: key, uid: uid}) })
	}
	return nil
}

// wrote takes note of a write of our own. Before is nil for a creation.
func (s *session) wrote(ref kube.Ref, before, after *objectwatch.ObjectVersion) {
	for _, watch := range s.tracking.watches.bySpec {
		if watch.Resource.GroupResource() == ref.Resource.GroupResource() {
			watch.Wrote(storeclient.Key{Namespace: ref.Namespace, Name: ref.Name}, before, after, func(change objectwatch.Change) { s.dispatch(watch, change) })
		}
	}
}

func (s *session) dispatch(watch *objectwatch.Watch, change objectwatch.Change) {
	s.tracking.watches.index(watch, change)
	if !s.api.inFlight.hold(watch, change) {
		s.notice(watch, change)
	}
}

func (s *session) notice(watch *objectwatch.Watch, change objectwatch.Change) {
	if watch.Generated {
		s.noticeDrift(change)
		return
	}
	if change.Initial {
		return
	}
	s.noteChange(source{watch.Resource.GroupResource(), change.Key})
	for _, r := range s.rules.byKey {
		if r.triggers[watch] {
			s.noticeTrigger(r, watch, change)
		}
		if r.sources[watch] {
			resource := watch.Resource.GroupResource()
			for _, key := range []storeclient.Key{change.Key, {Namespace: change.Namespace}, {}} {
				r.changed[source{resource, key}] |= sourceChanged
			}
		}
	}
}

func (s *session) noticeDrift(change objectwatch.Change) {
	why := drifted
	if change.Initial {
		why = rechecked
	}
	for _, version := range []*objectwatch.ObjectVersion{change.Before, change.After} {
		if version == nil || version.Owner == nil || change.Own {
			continue
		}
		for _, r := range s.rules.byID[version.Owner.RuleID] {
			if !r.synchronizes() || !r.covers(change.Namespace) {
				continue
			}
			uid := version.Owner.TriggerUID
			r.addByUID(uid, why)
			r.confirmation.drift = r.queue.now
			if change.After == nil {
				r.unlabelled[uid] = append(r.unlabelled[uid], version.UID)
				// Another trigger may be waiting for the name.
				r.queue.retryNow()
			}
		}
	}
}

// addByUID asks for a job for a trigger of which only the UID is known. locateTriggers finds it later.
func (r *rule) addByUID(uid string, why cause) {
	if r.unlocated == nil {
		r.unlocated, r.unlabelled = map[string]cause{}, map[string][]string{}
	}
	r.unlocated[uid] |= why
}

// forget drops what the rule knows of a trigger that is gone.
func (r *rule) forget(uid string) {
	delete(r.reads, uid)
	delete(r.results, uid)
}

// hasActedOn reports whether a synchronized rule has acted on a trigger or may be about to, even if its objects are all gone.
func (s *session) hasActedOn(r *rule, uid string) bool {
	return len(s.tracking.watches.ownedBy(r, uid)) > 0 || s.tracking.memory.has(r, uid) || r.queue.isRunning(uid)
}

func (s *session) noticeTrigger(r *rule, watch *objectwatch.Watch, change objectwatch.Change) {
	before, after := change.Before, change.After
	isNew := after != nil && (before == nil || before.UID != after.UID)
	if before != nil && (after == nil || isNew) {
		gone := trigger{watch: watch, Key: change.Key, uid: before.UID}
		r.forget(before.UID)
		if r.queue.jobs[gone.id()] != nil || r.synchronizes() && s.hasActedOn(r, before.UID) {
			r.queue.add(gone, updated)
		}
	}
	if after == nil || !s.mayTrigger(r, watch, change.Key, after) {
		return
	}
	why := updated
	if isNew {
		why = created
	}
	if change.Own && !r.Effect.SeesOwnWrites || r.Effect.NeedsRequest || !r.entry.Runs() {
		if !r.synchronizes() || !s.hasActedOn(r, after.UID) {
			return
		}
		why = rechecked
	}
	if why == updated && !r.synchronizes() && !r.takes(policy.Update) {
		return
	}
	r.progress.saw(after.Created)
	r.queue.add(trigger{watch: watch, Key: change.Key, uid: after.UID}, why).observed = true
}

func (r *rule) takes(operation policy.Operation) bool {
	return slices.ContainsFunc(r.Targets, func(t policy.Target) bool { return slices.Contains(t.Operations, operation) })
}

// mayTrigger is false if the namespace or labels of an object rule it out, so that it need not be read.
func (s *session) mayTrigger(r *rule, watch *objectwatch.Watch, key storeclient.Key, version *objectwatch.ObjectVersion) bool {
	namespace := key.Namespace
	if watch.Resource.GroupResource() == namespaces().GroupResource() {
		namespace = key.Name
	}
	if slices.Contains(s.config.Excluded, namespace) {
		return false
	}
	for i := range r.Targets {
		t := &r.Targets[i]
		inReach := namespace == "" || (len(t.Namespaces) == 0 || slices.Contains(t.Namespaces, namespace)) && !slices.Contains(t.ExceptNamespaces, namespace)
		if inReach && r.selectors[i].Matches(version.Labels) {
			return true
		}
	}
	// It may have matched before.
	return r.synchronizes() && (len(s.tracking.watches.ownedBy(r, version.UID)) > 0 || r.queue.isRunning(version.UID))
}

// selectorOf selects everything if the selector is missing or invalid.
func selectorOf(written *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(written)
	if written == nil || err != nil {
		return labels.Everything()
	}
	return selector
}
