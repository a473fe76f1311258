package offline

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

type objectKey struct {
	resource        schema.GroupResource
	namespace, name string
}

// indexObjects lists objects as the API server would, by namespace and name. Parameters keep the
// order that they were given in, as they do in Kyverno's CLI. Of objects with the same name, the first counts.
func (c *Cluster) indexObjects() {
	visible := slices.Concat(c.data.Objects, c.data.Existing)
	if c.data.Complete {
		visible = append(visible, c.underTest()...)
	}
	for i, object := range visible {
		visible[i] = c.InDefaultNamespace(object)
	}
	slices.SortStableFunc(visible, func(a, b input.Object) int {
		return cmp.Or(cmp.Compare(a.Namespace(), b.Namespace()), cmp.Compare(a.Name(), b.Name()))
	})
	c.lists, c.objects = map[schema.GroupResource][]input.Object{}, map[objectKey]input.Object{}
	for _, object := range slices.Concat(c.data.Parameters, visible) {
		object = c.InDefaultNamespace(object)
		kind := object.Kind().GroupKind()
		plural, _ := c.resourceFor(kind)
		key := objectKey{schema.GroupResource{Group: kind.Group, Resource: plural}, object.Namespace(), object.Name()}
		if c.objects[key] == nil || key.name == "" {
			c.objects[key], c.lists[key.resource] = object, append(c.lists[key.resource], object)
		}
	}
}

// lookups implements policy.Objects.
type lookups struct {
	*Cluster
	complete bool
}

func (o lookups) Read(_ context.Context, query policy.Query) (map[string]any, error) {
	if answer, found := o.response(http.MethodGet, pathOf(query)); found {
		body, err := apiBody(answer, pathOf(query))
		object, isObject := body.(map[string]any)
		if err == nil && !isObject {
			err = fmt.Errorf("the response given for %s is not an object", pathOf(query))
		}
		return object, err
	}
	if query.Name != "" {
		return o.get(query)
	}
	return o.list(query)
}

func (o lookups) get(query policy.Query) (map[string]any, error) {
	resource := query.Resource.GroupResource()
	if object, found := o.objects[objectKey{resource, query.Namespace, query.Name}]; found {
		return object, nil
	}
	// A custom object given without its CRD was put in "default", and may be cluster-scoped.
	if object, found := o.objects[objectKey{resource, "default", query.Name}]; found && query.Namespace == "" && o.scopeIsGuessed(object) {
		return object, nil
	}
	if o.complete {
		return nil, fmt.Errorf("%s %q %w", resource, query.Name, policy.ErrNotFound)
	}
	return nil, fmt.Errorf("%s %q %w: %w", resource, query.Name, policy.ErrNotFound, o.notLoaded(resource.String()))
}

func (c *Cluster) scopeIsGuessed(object input.Object) bool {
	kind := object.Kind().GroupKind()
	return c.crds[kind] == nil && strings.Contains(kind.Group, ".")
}

func (o lookups) list(query policy.Query) (map[string]any, error) {
	given := o.lists[query.Resource.GroupResource()]
	if len(given) == 0 && !o.complete {
		return nil, fmt.Errorf("%s %w: %w", query.Resource.GroupResource(), policy.ErrNotFound, o.notLoaded(query.Resource.GroupResource().String()))
	}
	selector, err := labels.Parse(query.LabelSelector)
	if err != nil {
		return nil, fmt.Errorf("invalid label selector: %w", err)
	}
	items, kind := []any{}, "List"
	for _, object := range given {
		kind = object.String("kind") + "List"
		if (query.Namespace == "" || query.Namespace == object.Namespace()) && (selector.Empty() || selector.Matches(labelsOf(object))) {
			items = append(items, map[string]any(object))
		}
	}
	return map[string]any{"apiVersion": query.Resource.GroupVersion().String(), "kind": kind, "metadata": map[string]any{}, "items": items}, nil
}

func labelsOf(object input.Object) labels.Set {
	own := jsonvalue.Object(object["metadata"], "labels")
	set := make(labels.Set, len(own))
	for key, value := range own {
		set[key] = fmt.Sprint(value)
	}
	return set
}

// pathOf returns the API path that a query stands for.
func pathOf(query policy.Query) string {
	path := "/apis/" + query.Resource.GroupVersion().String()
	if query.Resource.Group == "" {
		path = "/api/" + query.Resource.Version
	}
	if query.Namespace != "" {
		path += "/namespaces/" + query.Namespace
	}
	path += "/" + query.Resource.Resource
	if query.Name != "" {
		path += "/" + query.Name
	}
	if query.LabelSelector != "" {
		path += "?labelSelector=" + url.QueryEscape(query.LabelSelector)
	}
	return path
}
