package lookup

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/lookup/internal/mirror"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/tracing"
)

// objects implements policy.Objects.
type objects struct{ *Sources }

func (o objects) Read(ctx context.Context, query policy.Query) (answer map[string]any, err error) {
	ctx, span := tracing.Child(ctx, "lookup")
	query = normalize(query)
	answer, source := o.fromCache(ctx, query)
	defer func() { endRead(span, query, source, err) }()
	o.reads.add(source)
	switch {
	case source == fromCache:
		return answer, nil
	case source == afterMiss && o.folder:
		return notInFolder(query)
	case source == afterMiss:
		err = o.checkAbsent(ctx, query)
	}
	if err == nil {
		answer, err = o.origin.Read(ctx, query)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", describe(query), err)
	}
	return answer, nil
}

func (o objects) fromCache(ctx context.Context, query policy.Query) (answer map[string]any, source readSource) {
	mustBeCurrent := !query.AsOf.IsZero() && !o.folder
	// Reading one object costs no more than showing that its copy is current.
	if !cacheable(query) || mustBeCurrent && query.Name != "" {
		return nil, alwaysLive
	}
	source = notCovered
	for _, cache := range o.current.Load().byResource[query.Resource] {
		if !cache.demand.covers(query) {
			continue
		}
		if mustBeCurrent && cache.mirror.Status().Fresh {
			return o.currentList(ctx, cache, query)
		}
		cache.mirror.Read(func(entries cachedObjects, status mirror.Status) {
			if o.usable(status) && !mustBeCurrent {
				answer, source = cache.answer(query, entries, status.Revision, o.kinds)
			} else {
				source = whileUnusable(status)
			}
		})
		if source == fromCache || source == afterMiss {
			break
		}
	}
	return answer, source
}

// usable reports whether a subscription may answer. For a folder a stale one may, since only the store can read it.
func (s *Sources) usable(status mirror.Status) bool {
	return status.Fresh || s.folder && status.Complete
}

// objectCache answers the queries that one demand covers.
type objectCache struct {
	demand *demand
	mirror *mirror.Mirror[map[string]any]
	lists  listMemo
	checks checks
}

func (s *Sources) startObjectCache(d *demand) *objectCache {
	cache, subscription := &objectCache{demand: d}, d.subscription()
	subscription.Progress = !d.named && !s.folder
	cache.mirror = mirror.Start(s.lifetime, mirror.Config[map[string]any]{
		Store: s.store, Subscription: subscription, Budget: s.budget, Log: s.log,
		Changed: cache.lists.forget,
		Decode: func(wire storeclient.Object) (map[string]any, int64, error) {
			object, err := decodeObject(wire.JSON)
			if err == nil && s.folder {
				labelNamespace(d.resource, object)
			}
			return object, sizeOf(object), err
		},
	})
	return cache
}

func (c *objectCache) answer(query policy.Query, entries cachedObjects, revision uint64, kinds *kinds) (map[string]any, readSource) {
	if query.Name != "" {
		if object, found := entries.Get(storeclient.Key{Namespace: query.Namespace, Name: query.Name}); found {
			return object, fromCache
		}
		return nil, afterMiss
	}
	key := listKey{query.Namespace, query.LabelSelector}
	if list := c.lists.get(key); list != nil {
		return list, fromCache
	}
	// What the API server would refuse is left for it to refuse.
	resource, known := kinds.describe(query.Resource)
	selector, err := c.selector(query)
	if err != nil || !kinds.folder && (!known || query.Namespace != "" && !resource.Namespaced) {
		return nil, notCovered
	}
	items := []any{}
	for _, entry := range entries.In(query.Namespace) {
		if selector.Matches(jsonvalue.LabelsOf(entry.Value)) {
			items = append(items, entry.Value)
		}
	}
	list := newList(query.Resource, resource.Kind, fmt.Sprint(revision), items)
	return c.lists.put(key, list, cap(items), len(entries)), fromCache
}

// selector returns what the store has not already selected by.
func (c *objectCache) selector(query policy.Query) (labels.Selector, error) {
	if query.LabelSelector == c.demand.selector {
		return labels.Everything(), nil
	}
	return labels.Parse(query.LabelSelector)
}

// describe names a query's data as in `deployments.apps "web" in namespace "shop"`.
func describe(query policy.Query) string {
	text := query.Resource.GroupResource().String()
	if query.Name != "" {
		text += fmt.Sprintf(" %.253q", query.Name)
	}
	if query.Namespace != "" {
		text += fmt.Sprintf(" in namespace %.63q", query.Namespace)
	}
	if query.LabelSelector != "" {
		text += fmt.Sprintf(" with labels %.200q", query.LabelSelector)
	}
	return text
}
