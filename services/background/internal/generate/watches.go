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

// maxSourceWatches is how many namespaces a rule's sources are watched in before they are watched in all.
const maxSourceWatches = 16

// location is where a generated object is.
type location struct {
	watch *objectwatch.Watch
	storeclient.Key
}

func (p location) ref() kube.Ref {
	return kube.Ref{Resource: p.watch.Resource, Namespace: p.Namespace, Name: p.Name}
}

// source is an object or, with parts of its key empty, a list.
type source struct {
	resource schema.GroupResource
	storeclient.Key
}

// watches holds the watches that the rules share, and finds generated objects by their labels.
type watches struct {
	subscribe catalog.Subscriber[*objectwatch.ObjectVersion]
	// wake is raised by every watch.
	wake   wakeup.Signal
	bySpec map[objectwatch.Spec]*objectwatch.Watch
	owned  map[generated.Owner][]location
}

func (w *watches) open(ctx context.Context, spec objectwatch.Spec) *objectwatch.Watch {
	if w.bySpec[spec] == nil {
		w.bySpec[spec] = objectwatch.Open(ctx, w.subscribe, spec, w.wake)
	}
	return w.bySpec[spec]
}

// isLoading is false of a watch that has failed, so that one missing permission does not stop all of a rule.
func isLoading(watch *objectwatch.Watch) bool {
	state := watch.Status().State
	return !watch.Synced && (state == storeclient.Disconnected || state == storeclient.Syncing || watch.Status().Synced)
}

// watchTriggers follows discovery, so a kind that is served later is watched from then on.
func (w *watches) watchTriggers(ctx context.Context, apis *discovery.Index, r *rule) {
	before := r.triggers
	r.triggers = map[*objectwatch.Watch]bool{}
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
				watch := w.open(ctx, objectwatch.Spec{Resource: resource.GroupVersionResource, Namespace: namespace})
				seen[resource.GroupResource()], r.triggers[watch] = true, before[watch]
			}
		}
	}
}

// watchSources watches what a job has read, so that a change to it runs the job again.
func (w *watches) watchSources(ctx context.Context, apis *discovery.Index, r *rule, t trigger, queries []policy.Query) {
	delete(r.reads, t)
	for _, query := range queries {
		if apis.Find(query.Resource) == nil {
			// A trigger's text may name any number of these.
			continue
		}
		spec := objectwatch.Spec{Resource: query.Resource, Namespace: query.Namespace}
		if everywhere := (objectwatch.Spec{Resource: query.Resource}); !r.sources[w.bySpec[spec]] && (len(r.sources) >= maxSourceWatches || r.sources[w.bySpec[everywhere]]) {
			spec = everywhere
		}
		r.sources[w.open(ctx, spec)] = true
		if read := (source{query.Resource.GroupResource(), storeclient.Key{Namespace: query.Namespace, Name: query.Name}}); !slices.Contains(r.reads[t], read) {
			r.reads[t] = append(r.reads[t], read)
		}
	}
}

func (w *watches) closeUnused(rules map[string]*rule) {
	used := map[*objectwatch.Watch]bool{}
	for _, r := range rules {
		for _, watches := range []map[*objectwatch.Watch]bool{r.triggers, r.generated, r.sources} {
			for watch := range watches {
				used[watch] = true
			}
		}
	}
	for spec, watch := range w.bySpec {
		if used[watch] {
			continue
		}
		watch.Close()
		delete(w.bySpec, spec)
		for key, version := range watch.Objects {
			w.index(watch, objectwatch.Change{Key: key, Before: version})
		}
	}
}

func (w *watches) index(watch *objectwatch.Watch, change objectwatch.Change) {
	here := location{watch, change.Key}
	if before := change.Before; watch.Generated && before != nil && before.Owner != nil {
		w.owned[*before.Owner] = slices.DeleteFunc(w.owned[*before.Owner], func(p location) bool { return p == here })
		if len(w.owned[*before.Owner]) == 0 {
			delete(w.owned, *before.Owner)
		}
	}
	if after := change.After; watch.Generated && after != nil && after.Owner != nil {
		w.owned[*after.Owner] = append(w.owned[*after.Owner], here)
	}
}

func (w *watches) ownedBy(r *rule, uid string) []location {
	places := slices.Clone(w.owned[generated.Owner{RuleID: r.id, TriggerUID: uid}])
	return slices.DeleteFunc(places, func(p location) bool { return !r.covers(p.Namespace) })
}
