package generate

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/services/background/internal/generated"
	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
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

// watches holds the feeds that the rules share, and finds generated objects by their labels.
type watches struct {
	subscribe catalog.Subscriber[*objectwatch.ObjectVersion]
	// wake is raised by every feed.
	wake  wakeup.Signal
	feeds map[objectwatch.Spec]*objectwatch.Feed
	owned map[generated.Owner][]place
}

func (w *watches) feed(ctx context.Context, spec objectwatch.Spec) *objectwatch.Feed {
	if w.feeds[spec] == nil {
		w.feeds[spec] = objectwatch.Open(ctx, w.subscribe, spec, w.wake)
	}
	return w.feeds[spec]
}

// isLoading is false of a feed that has failed, so that one missing permission does not stop all of a rule.
func isLoading(f *objectwatch.Feed) bool {
	state := f.Status().State
	return !f.Synced && (state == storeclient.Disconnected || state == storeclient.Syncing || f.Status().Synced)
}

// watchTriggers follows discovery, so a kind that is served later is watched from then on.
func (w *watches) watchTriggers(ctx context.Context, apis *discovery.Index, r *rule) {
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
		for _, resource := range resourcesOf(apis, target) {
			if namespace := r.entry.Object.Namespace; !seen[resource.GroupResource()] && (resource.Namespaced || namespace == "") {
				f := w.feed(ctx, objectwatch.Spec{Resource: resource.GroupVersionResource, Namespace: namespace})
				seen[resource.GroupResource()], r.triggers[f] = true, before[f]
			}
		}
	}
}

// watchSources makes a change in what a job has read a cause for another.
func (w *watches) watchSources(ctx context.Context, apis *discovery.Index, r *rule, t trigger, queries []policy.Query) {
	delete(r.reads, t)
	for _, query := range queries {
		if apis.Find(query.Resource) == nil {
			// A trigger's text may name any number of these.
			continue
		}
		spec := objectwatch.Spec{Resource: query.Resource, Namespace: query.Namespace}
		if everywhere := (objectwatch.Spec{Resource: query.Resource}); !r.sources[w.feeds[spec]] && (len(r.sources) >= maxSourceFeeds || r.sources[w.feeds[everywhere]]) {
			spec = everywhere
		}
		r.sources[w.feed(ctx, spec)] = true
		if read := (source{query.Resource.GroupResource(), storeclient.Key{Namespace: query.Namespace, Name: query.Name}}); !slices.Contains(r.reads[t], read) {
			r.reads[t] = append(r.reads[t], read)
		}
	}
}

func (w *watches) closeIdleFeeds(rules map[string]*rule) {
	used := map[*objectwatch.Feed]bool{}
	for _, r := range rules {
		for _, feeds := range []map[*objectwatch.Feed]bool{r.triggers, r.generated, r.sources} {
			for f := range feeds {
				used[f] = true
			}
		}
	}
	for spec, f := range w.feeds {
		if used[f] {
			continue
		}
		f.Close()
		delete(w.feeds, spec)
		for key, stamp := range f.Objects {
			w.index(f, objectwatch.Change{Key: key, Before: stamp})
		}
	}
}

func (w *watches) index(f *objectwatch.Feed, change objectwatch.Change) {
	here := place{f, change.Key}
	if before := change.Before; f.Generated && before != nil && before.Owner != nil {
		w.owned[*before.Owner] = slices.DeleteFunc(w.owned[*before.Owner], func(p place) bool { return p == here })
		if len(w.owned[*before.Owner]) == 0 {
			delete(w.owned, *before.Owner)
		}
	}
	if after := change.After; f.Generated && after != nil && after.Owner != nil {
		w.owned[*after.Owner] = append(w.owned[*after.Owner], here)
	}
}

func (w *watches) ownedBy(r *rule, uid string) []place {
	places := slices.Clone(w.owned[generated.Owner{RuleID: r.id, TriggerUID: uid}])
	return slices.DeleteFunc(places, func(p place) bool { return !r.covers(p.Namespace) })
}
