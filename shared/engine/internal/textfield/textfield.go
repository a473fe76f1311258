// Package textfield turns a number or boolean into text where an object can hold only a string, as in a label.
// A variable keeps its type, so without this the API server would refuse the object.
package textfield

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/mergeschema"
)

// builtIn is only a cache.
var builtIn mergeschema.BuiltIn

// Kind knows the text fields of one kind. It reads the schema when it first meets a number or boolean.
type Kind struct {
	budget *budget.Budget
	name   schema.GroupVersionKind
	// custom may be nil.
	custom Schema

	loaded bool
	root   *typed.TypedValue
}

// Schema finds the schema of a custom resource.
type Schema func(schema.GroupVersionKind) (managedfields.TypeConverter, error)

// KindOf returns the kind of an object. Of a kind without a schema, only metadata and selectors are known to be text.
func KindOf(b *budget.Budget, object map[string]any, custom Schema) *Kind {
	return &Kind{budget: b, name: schema.FromAPIVersionAndKind(jsonvalue.String(object, "apiVersion"), jsonvalue.String(object, "kind")), custom: custom}
}

// Convert returns value, which stands at path in an object, with text wherever text belongs. It passes over
// what value shares with before, and modifies neither.
func (k *Kind) Convert(value, before any, path []string) (any, error) {
	converted, _, err := k.convert(value, before, path)
	return converted, err
}

func (k *Kind) convert(value, before any, path []string) (_ any, changed bool, err error) {
	if err := k.budget.Step(1); err != nil {
		return nil, false, err
	}
	switch v := value.(type) {
	case template.Bare:
		if k.isText(path) {
			return v.Text, true, nil
		}
		value, _, err = k.convert(v.Value, nil, path)
		return value, true, err
	case bool, int64, float64:
		if value != before && k.isText(path) {
			text, err := jmespath.ToString(k.budget, value)
			return text, true, err
		}
	case map[string]any:
		return k.convertObject(v, jsonvalue.Object(before), path)
	case []any:
		return k.convertList(v, jsonvalue.List(before), path)
	}
	return value, false, nil
}

func (k *Kind) convertObject(object, before map[string]any, path []string) (_ any, changed bool, err error) {
	if jsonops.Same(object, before) {
		return object, false, nil
	}
	result := object
	for key, value := range object {
		converted, differs, err := k.convert(value, before[key], append(path, key))
		if err != nil {
			return nil, false, err
		}
		if differs && !changed {
			result, changed = maps.Clone(object), true
		}
		if differs {
			result[key] = converted
		}
	}
	return result, changed, nil
}

func (k *Kind) convertList(list, before []any, path []string) (_ any, changed bool, err error) {
	result := list
	for i, value := range list {
		var old any
		if i < len(before) {
			old = before[i]
		}
		converted, differs, err := k.convert(value, old, append(path, "-"))
		if err != nil {
			return nil, false, err
		}
		if differs && !changed {
			result, changed = slices.Clone(list), true
		}
		if differs {
			result[i] = converted
		}
	}
	return result, changed, nil
}

func (k *Kind) isText(path []string) bool {
	if scalar := k.scalarAt(path); scalar != smd.Untyped {
		return scalar == smd.String
	}
	above := func(levels int) string {
		if levels >= len(path) {
			return ""
		}
		return path[len(path)-1-levels]
	}
	return above(2) == "metadata" && (above(1) == "labels" || above(1) == "annotations") ||
		above(1) == "matchLabels" || above(3) == "matchExpressions" && above(1) == "values" ||
		len(path) == 2 && path[0] == "metadata" && (path[1] == "name" || path[1] == "namespace")
}

// scalarAt returns Untyped where the schema does not say, or allows several types.
func (k *Kind) scalarAt(path []string) smd.Scalar {
	if !k.loaded {
		k.root, k.loaded = k.load(), true
	}
	if k.root == nil {
		return smd.Untyped
	}
	atom, _ := k.root.Schema().Resolve(k.root.TypeRef())
	for _, key := range path {
		var next smd.TypeRef
		switch {
		case atom.Map != nil:
			next = atom.Map.ElementType
			if field, found := atom.FindField(key); found {
				next = field.Type
			}
		case atom.List != nil:
			next = atom.List.ElementType
		default:
			return smd.Untyped
		}
		atom, _ = k.root.Schema().Resolve(next)
	}
	if atom.Scalar == nil {
		return smd.Untyped
	}
	return *atom.Scalar
}

// load returns nil if there is no schema. The API server then refuses what stays a number.
func (k *Kind) load() *typed.TypedValue {
	if k.name.Empty() {
		return nil
	}
	empty := &unstructured.Unstructured{}
	empty.SetGroupVersionKind(k.name)
	rootOf := func(converter managedfields.TypeConverter, err error) *typed.TypedValue {
		if err != nil {
			return nil
		}
		root, _ := converter.ObjectToTyped(empty)
		return root
	}
	root := rootOf(builtIn.ConverterFor(context.Background(), k.name))
	if isBuiltIn := root != nil && strings.HasPrefix(*root.TypeRef().NamedType, "io.k8s."); isBuiltIn || k.custom == nil {
		return root
	}
	return rootOf(k.custom(k.name))
}
