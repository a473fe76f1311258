package offline

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/mergeschema"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

// crd is what a CustomResourceDefinition says about its kind.
type crd struct {
	plural     string
	namespaced bool
	// schemas and converters have an entry for each version with a schema.
	schemas    map[string]map[string]any
	converters map[string]func() (managedfields.TypeConverter, error)
}

func (c *Cluster) addCRD(object input.Object) {
	defined := &crd{
		plural:     object.String("spec", "names", "plural"),
		namespaced: object.String("spec", "scope") != "Cluster",
		schemas:    map[string]map[string]any{},
		converters: map[string]func() (managedfields.TypeConverter, error){},
	}
	for _, version := range jsonvalue.List(object["spec"], "versions") {
		if openAPI, found := jsonvalue.Object(version, "schema")["openAPIV3Schema"]; found {
			defined.schemas[jsonvalue.String(version, "name")] = jsonvalue.Object(openAPI)
			defined.converters[jsonvalue.String(version, "name")] = sync.OnceValues(func() (managedfields.TypeConverter, error) {
				converter, err := mergeschema.Custom(openAPI)
				if err != nil {
					return nil, fmt.Errorf("the schema of CustomResourceDefinition %q: %w", object.Name(), err)
				}
				return converter, nil
			})
		}
	}
	if defined.plural != "" {
		c.crds[schema.GroupKind{Group: object.String("spec", "group"), Kind: object.String("spec", "names", "kind")}] = defined
	}
}

// ConverterFor implements policy.Schemas.
func (c *Cluster) ConverterFor(ctx context.Context, kind schema.GroupVersionKind) (managedfields.TypeConverter, error) {
	if defined := c.crds[kind.GroupKind()]; defined != nil && defined.converters[kind.Version] != nil {
		return defined.converters[kind.Version]()
	}
	return c.builtIn.ConverterFor(ctx, kind)
}
