package generate

import (
	"context"
	"hash/maphash"
	"slices"
	"unique"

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
	rule   unique.Handle[generated.RuleID]
	inLine inLine
}

func (p location) ref() kube.Ref {
	return kube.Ref{Resource: p.watch.Resource, Namespace: p.Namespace, Name: p.Name}
}

// source is an object or, with parts of its key empty, a list.
type source struct {
	resource schema.GroupResource
	storeclient.Key
}

func sourceAt(ref kube.Ref) source {
	return source{ref.Resource.GroupResource(), storeclient.Key{Namespace: ref.Namespace, Name: ref.Name}}
}

func sourceOf(query policy.Query) source {
	return sourceAt(kube.Ref{Resource: query.Resource, Namespace: query.Namespace, Name: query.Name})
}

// watches holds the watches that the rules share, and finds generated objects by their labels.
type watches struct {
	subscribe catalog.Subscriber[*objectwatch.ObjectVersion]
	// wake is raised by every watch.
	wake   wakeup.Signal
	bySpec map[objectwatch.Spec]*objectwatch.Watch
	// owned holds the generated objects by the UID of their trigger.
	owned map[string][]location
	seed  maphash.Seed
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
func (w *watches) watchSources(ctx context.Context, apis *discovery.Index, r *rule, uid string, queries []policy.Query) {
	var reads []source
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
		if read := sourceOf(query); !slices.Contains(reads, read) {
			reads = append(reads, read)
		}
	}
	if len(reads) == 0 {
		delete(r.reads, uid)
		return
	}
	if r.lastReads == nil || !slices.Equal(*r.lastReads, reads) {
		r.lastReads = &reads
	}
	r.reads[uid] = r.lastReads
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
	if before := change.Before; watch.Generated && before != nil && before.Owner != nil {
		uid := before.Owner.TriggerUID
		w.owned[uid] = slices.DeleteFunc(w.owned[uid], func(p location) bool { return p.watch == watch && p.Key == change.Key })
		if len(w.owned[uid]) == 0 {
			delete(w.owned, uid)
		}
	}
	if after := change.After; watch.Generated && after != nil && after.Owner != nil {
		uid := after.Owner.TriggerUID
		w.owned[uid] = append(w.owned[uid], location{watch: watch, Key: change.Key, rule: unique.Make(after.Owner.RuleID)})
	}
}

func (p location) isOf(r *rule) bool { return p.rule.Value() == r.id && r.covers(p.Namespace) }

func (w *watches) ownedBy(r *rule, uid string) (places []location) {
	for _, p := range w.owned[uid] {
		if p.isOf(r) {
			places = append(places, p)
		}
	}
	return places
}

// placeOf returns nil unless an object's labels name the rule and trigger. The location is good while the caller keeps the turn.
func (w *watches) placeOf(r *rule, uid string, ref kube.Ref) *location {
	target, places := sourceAt(ref), w.owned[uid]
	for i := range places {
		if p := &places[i]; p.Key == target.Key && p.watch.Resource.GroupResource() == target.resource && p.isOf(r) {
			return p
		}
	}
	return nil
}
