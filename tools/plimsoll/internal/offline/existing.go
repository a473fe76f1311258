package offline

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

// existing implements policy.Existing.
type existing struct {
	resources []policy.Resource
	objects   map[policy.Resource][]input.Object
}

// indexExisting collects what rules can clone and mutate. The objects under test count only if Existing is empty.
func (c *Cluster) indexExisting() *existing {
	given := slices.Concat(c.data.Existing, c.data.Objects)
	if len(c.data.Existing) == 0 {
		given = append(given, c.underTest()...)
	}
	e, seen := &existing{objects: map[policy.Resource][]input.Object{}}, map[objectKey]bool{}
	for _, object := range given {
		object = c.InDefaultNamespace(object)
		kind := object.Kind()
		plural, namespaced := c.resourceFor(kind.GroupKind())
		resource := policy.Resource{GroupVersionResource: kind.GroupVersion().WithResource(plural), Kind: kind.Kind, Namespaced: namespaced}
		if e.objects[resource] == nil {
			e.resources = append(e.resources, resource)
		}
		if key := (objectKey{resource.GroupResource(), object.Namespace(), object.Name()}); !seen[key] {
			seen[key], e.objects[resource] = true, append(e.objects[resource], object)
		}
	}
	return e
}

// lazyExisting indexes on first use, since few policies need it.
type lazyExisting func() *existing

func (g lazyExisting) Resources(reach policy.Reach) ([]policy.Resource, error) {
	return slices.DeleteFunc(slices.Clone(g().resources), func(r policy.Resource) bool {
		named := wildcard.Match(reach.Kind, r.Kind) || wildcard.Match(reach.Resource, r.Resource)
		return !named || !wildcard.Match(reach.Group, r.Group) || !wildcard.Match(reach.Version, r.Version)
	}), nil
}

// Each ignores the subresource, and visits the objects themselves.
func (g lazyExisting) Each(_ context.Context, query policy.Query, _ string, visit func(map[string]any) error) error {
	selector, err := labels.Parse(query.LabelSelector)
	if err != nil {
		return fmt.Errorf("invalid label selector: %w", err)
	}
	e := g()
	at := slices.IndexFunc(e.resources, func(r policy.Resource) bool { return r.GroupVersionResource == query.Resource })
	if at < 0 {
		return nil
	}
	for _, object := range e.objects[e.resources[at]] {
		if (query.Namespace == "" || query.Namespace == object.Namespace()) && (query.Name == "" || query.Name == object.Name()) && selector.Matches(labelsOf(object)) {
			if err := visit(object); err != nil {
				return err
			}
		}
	}
	return nil
}
