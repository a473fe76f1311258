package generate

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/services/background/internal/generated"
	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// maxSourceFeeds is how many namespaces a rule's sources are watched in before they are watched in all.
const maxSourceFeeds = 16

// place is where a generated object is.
type place struct {
	feed *objectwatch.Feed
	storeclient.Key
}

func (p place) ref() kube.Ref {
	return kube.Ref{Resource: p.feed.Resource, Namespace: p.Namespace, Name: p.Name}
}

// source is an object or, with parts of its key empty, a list.
type source struct {
	resource schema.GroupResource
	storeclient.Key
}

func (s *session) feed(ctx context.Context, spec objectwatch.Spec) *objectwatch.Feed {
	if s.feeds[spec] == nil {
		s.feeds[spec] = objectwatch.Open(ctx, s.Subscribe, spec, s.wake)
	}
	return s.feeds[spec]
}

// isLoading is false of a feed that has failed, so that one missing permission does not stop all of a rule.
func isLoading(f *objectwatch.Feed) bool {
	state := f.Status().State
	return !f.Synced && (state == storeclient.Disconnected || state == storeclient.Syncing || f.Status().Synced)
}

// watchTriggers follows discovery, so a kind that is served later is watched from then on.
func (s *session) watchTriggers(ctx context.Context, r *rule) {
	before := r.triggers
	r.triggers = map[*objectwatch.Feed]bool{}
	if r.Effect.NeedsRequest && !r.synchronizes() && !r.Effect.Existing {
		return
	}
	seen := map[schema.GroupResource]bool{}
	for i := range r.Targets {
		target := &r.Targets[i]
		if !target.IsWatchable() || !slices.Contains(target.Operations, policy.Create) && !slices.Contains(target.Operations, policy.Update) {
			continue
		}
		for _, resource := range resourcesOf(s.snapshot.APIs, target) {
			if namespace := r.entry.Object.Namespace; !seen[resource.GroupResource()] && (resource.Namespaced || namespace == "") {
				f := s.feed(ctx, objectwatch.Spec{Resource: resource.GroupVersionResource, Namespace: namespace})
				seen[resource.GroupResource()], r.triggers[f] = true, before[f]
			}
		}
	}
}

// watchSources makes a change in what a job has read a cause for another.
func (s *session) watchSources(ctx context.Context, r *rule, t trigger, queries []policy.Query) {
	delete(r.reads, t)
	for _, query := range queries {
		if s.snapshot.APIs.Find(query.Resource) == nil {
			// A trigger's text may name any number of these.
			continue
		}
		spec := objectwatch.Spec{Resource: query.Resource, Namespace: query.Namespace}
		if everywhere := (objectwatch.Spec{Resource: query.Resource}); !r.sources[s.feeds[spec]] && (len(r.sources) >= maxSourceFeeds || r.sources[s.feeds[everywhere]]) {
			spec = everywhere
		}
		r.sources[s.feed(ctx, spec)] = true
		if read := (source{query.Resource.GroupResource(), storeclient.Key{Namespace: query.Namespace, Name: query.Name}}); !slices.Contains(r.reads[t], read) {
			r.reads[t] = append(r.reads[t], read)
		}
	}
}

func (s *session) closeIdleFeeds() {
	used := map[*objectwatch.Feed]bool{}
	for _, r := range s.rules {
		for _, feeds := range []map[*objectwatch.Feed]bool{r.triggers, r.generated, r.sources} {
			for f := range feeds {
				used[f] = true
			}
		}
	}
	for spec, f := range s.feeds {
		if used[f] {
			continue
		}
		f.Close()
		delete(s.feeds, spec)
		for key, stamp := range f.Objects {
			s.index(f, objectwatch.Change{Key: key, Before: stamp})
		}
	}
}

func (s *session) drain() error {
	for _, f := range s.feeds {
		wasSynced := f.Synced
		if f.Drain(func(change objectwatch.Change) { s.dispatch(f, change) }); f.Rewound {
			return errRewound
		}
		for _, r := range s.rules {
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
func (s *session) wrote(ref kube.Ref, before, after *objectwatch.Stamp) {
	s.requests.noteOwn(after.UID, before)
	for _, f := range s.feeds {
		if f.Resource.GroupResource() == ref.Resource.GroupResource() {
			f.Wrote(storeclient.Key{Namespace: ref.Namespace, Name: ref.Name}, before, after, func(change objectwatch.Change) { s.dispatch(f, change) })
		}
	}
}

func (s *session) dispatch(f *objectwatch.Feed, change objectwatch.Change) {
	if f.Generated {
		s.index(f, change)
		s.noticeDrift(change)
		return
	}
	if change.Initial {
		return
	}
	for _, r := range s.rules {
		if r.triggers[f] {
			s.noticeTrigger(r, f, change)
		}
		if r.sources[f] {
			resource := f.Resource.GroupResource()
			for _, key := range []storeclient.Key{change.Key, {Namespace: change.Namespace}, {}} {
				r.changed[source{resource, key}] |= resourced
			}
		}
	}
}

func (s *session) index(f *objectwatch.Feed, change objectwatch.Change) {
	here := place{f, change.Key}
	if before := change.Before; f.Generated && before != nil && before.Owner != nil {
		if s.owned[*before.Owner] = slices.DeleteFunc(s.owned[*before.Owner], func(p place) bool { return p == here }); len(s.owned[*before.Owner]) == 0 {
			delete(s.owned, *before.Owner)
		}
	}
	if after := change.After; f.Generated && after != nil && after.Owner != nil {
		s.owned[*after.Owner] = append(s.owned[*after.Owner], here)
	}
}

func (s *session) noticeDrift(change objectwatch.Change) {
	why := drifted
	if change.Initial {
		why = swept
	}
	for _, stamp := range []*objectwatch.Stamp{change.Before, change.After} {
		if stamp == nil || stamp.Owner == nil || change.Own {
			continue
		}
		for _, r := range s.byMaker[stamp.Owner.Maker] {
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

func (s *session) ownedBy(r *rule, uid string) []place {
	places := slices.Clone(s.owned[generated.Owner{Maker: r.maker, TriggerUID: uid}])
	return slices.DeleteFunc(places, func(p place) bool { return !r.covers(p.Namespace) })
}

// isBound reports whether a synchronized rule has acted on a trigger, even if its objects are all gone.
func (s *session) isBound(r *rule, uid string) bool {
	return len(s.ownedBy(r, uid)) > 0 || s.memory.has(r, uid)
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
func (s *session) mayTrigger(r *rule, f *objectwatch.Feed, key storeclient.Key, stamp *objectwatch.Stamp) bool {
	namespace := key.Namespace
	if f.Resource.GroupResource() == namespaces().GroupResource() {
		namespace = key.Name
	}
	if slices.Contains(s.Excluded, namespace) {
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
	return r.synchronizes() && len(s.ownedBy(r, stamp.UID)) > 0
}

// selectorOf selects everything where nothing is written.
func selectorOf(written *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(written)
	if written == nil || err != nil {
		return labels.Everything()
	}
	return selector
}
