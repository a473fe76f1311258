package patch

import (
	"slices"

	apischema "k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/mergeschema"
)

// schema is a place in an object, and tells how a list there is merged. The elements of a list have
// the schema of the list. Under the zero value every list is replaced.
type schema struct {
	// name is that of the last field on the way.
	name    string
	builtIn *mergeschema.Field
	custom  *customPlace
}

// customPlace is a place in a custom resource, whose schema may take a call to get.
type customPlace struct {
	// load gives nil if the kind has no schema.
	load   func() (*typed.TypedValue, error)
	parent *customPlace
	name   string
}

func (s schema) field(name string) schema {
	switch {
	case s.builtIn != nil:
		return schema{name: name, builtIn: s.builtIn.Fields[name]}
	case s.custom == nil:
		return schema{name: name}
	case s.custom.parent == nil && name == "metadata":
		return schema{name: name, builtIn: mergeschema.Metadata()}
	}
	return schema{name: name, custom: &customPlace{s.custom.load, s.custom, name}}
}

// builtInList is list, as far as it is known without a call.
func (s schema) builtInList() mergeschema.List {
	if s.builtIn == nil {
		return mergeschema.List{}
	}
	return s.builtIn.List
}

func (s schema) list() (mergeschema.List, error) {
	if s.custom == nil {
		return s.builtInList(), nil
	}
	object, err := s.custom.load()
	if object == nil {
		return mergeschema.List{}, err
	}
	var path []string
	for place := s.custom; place.parent != nil; place = place.parent {
		path = append(path, place.name)
	}
	slices.Reverse(path)
	return mergeschema.Declared(object, path), nil
}

// orByKind gives an object of a built-in kind its own schema, also as a manifest inside a custom resource.
func (s schema) orByKind(candidates ...map[string]any) schema {
	if s.builtIn != nil {
		return s
	}
	for _, candidate := range candidates {
		if kind := kindOf(candidate); kind.Kind != "" {
			if found := mergeschema.Kind(kind); found != nil {
				return schema{name: s.name, builtIn: found}
			}
			break
		}
	}
	return s
}

func kindOf(object map[string]any) apischema.GroupVersionKind {
	kind := jsonvalue.String(object, "kind")
	if kind == "" {
		return apischema.GroupVersionKind{}
	}
	return apischema.FromAPIVersionAndKind(jsonvalue.String(object, "apiVersion"), kind)
}
