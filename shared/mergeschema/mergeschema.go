// Package mergeschema gives the schemas that ApplyConfiguration patches merge by, without a cluster.
//
// The built-in ones are a generated copy of client-go's. Importing those would link every API
// group, and parse every schema to use one. Here a kind costs only the types that it reaches,
// when it is first asked for. Everything is safe for concurrent use.
package mergeschema

//go:generate go test -run AreThoseOfClientGo -update

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
	"sync"

	"go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
)

// types holds on each line a name, a space, and that smd.TypeDef as flow YAML.
//
//go:embed types.txt
var types string

// BuiltIn is a policy.Schemas for the kinds of Kubernetes. The zero value is ready to use.
type BuiltIn struct {
	converters sync.Map // type name to converter
}

// ConverterFor returns the kind's schema. For a kind that is not built in, objects merge by key
// and lists are atomic.
func (b *BuiltIn) ConverterFor(_ context.Context, kind schema.GroupVersionKind) (managedfields.TypeConverter, error) {
	name := typeName(kind)
	cached, _ := b.converters.Load(name)
	if c, ok := cached.(converter); ok {
		return c, nil
	}
	if definitionOf(name) == "" {
		return managedfields.NewDeducedTypeConverter(), nil
	}
	c, err := newConverter(name, nil)
	if err != nil {
		return nil, err
	}
	b.converters.Store(name, c)
	return c, nil
}

func typeName(kind schema.GroupVersionKind) string {
	group, domain, _ := strings.Cut(kind.Group, ".")
	switch {
	case domain != "" && domain != "k8s.io" && domain != "authorization.k8s.io" && domain != "apiserver.k8s.io":
		return ""
	case group == "":
		group = "core"
	case group == "internal":
		group = "apiserverinternal"
	}
	return "io.k8s.api." + group + "." + kind.Version + "." + kind.Kind
}

func definitionOf(name string) string {
	prefix := name + " "
	for line := range strings.Lines(types) {
		if definition, found := strings.CutPrefix(line, prefix); found {
			return definition
		}
	}
	return ""
}

// closure gathers the types that one type reaches.
type closure struct {
	types []smd.TypeDef
	seen  map[string]bool
	err   error
}

func (c *closure) add(ref smd.TypeRef) {
	c.addParts(ref.Inlined)
	if ref.NamedType == nil || c.seen[*ref.NamedType] {
		return
	}
	c.seen[*ref.NamedType] = true
	var definition smd.TypeDef
	if yaml.Unmarshal([]byte(definitionOf(*ref.NamedType)), &definition) != nil || definition.Name == "" {
		c.err = fmt.Errorf("there is no merge schema for the type %q", *ref.NamedType)
		return
	}
	c.types = append(c.types, definition)
	c.addParts(definition.Atom)
}

func (c *closure) addParts(atom smd.Atom) {
	if atom.List != nil {
		c.add(atom.List.ElementType)
	}
	if atom.Map != nil {
		c.add(atom.Map.ElementType)
		for _, field := range atom.Fields {
			c.add(field.Type)
		}
	}
}

// converter gives every object one type. The way back needs no schema.
type converter struct {
	managedfields.TypeConverter
	objectType typed.ParseableType
}

// newConverter completes the given types with the built-in ones that they, or name, refer to.
func newConverter(name string, given []smd.TypeDef) (converter, error) {
	all, root := closure{types: given, seen: map[string]bool{}}, smd.TypeRef{NamedType: &name}
	for _, definition := range given {
		all.seen[definition.Name] = true
	}
	for _, definition := range given {
		all.addParts(definition.Atom)
	}
	all.add(root)
	return converter{managedfields.NewDeducedTypeConverter(), typed.ParseableType{Schema: &smd.Schema{Types: all.types}, TypeRef: root}}, all.err
}

func (c converter) ObjectToTyped(object runtime.Object, options ...typed.ValidationOptions) (*typed.TypedValue, error) {
	if content, ok := object.(runtime.Unstructured); ok {
		return c.objectType.FromUnstructured(content.UnstructuredContent(), options...)
	}
	return c.objectType.FromStructured(object, options...)
}
