package mergeschema

import (
	_ "embed"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
)

// lists holds the fields of built-in types that lead to a list that kubectl patch merges. A line has a type, one of
// its fields, and the type of that field or of its elements. A merged list goes on with "merge" and each key[=default].
//
//go:embed lists.txt
var lists string

// List says how a patch is merged into a list. The zero value is a list that the patch replaces.
type List struct {
	Merged bool
	// Keys identify an element. A merged list without them is a set.
	Keys []Key
}

// Key is a merge key, with the value that the API server gives to an element that lacks it.
type Key struct {
	Name    string
	Default any
}

// Field is a built-in kind, or a field that leads to a merged list. Every Field is shared and must not be modified.
type Field struct {
	// Type is that of the field or of its elements, such as core.v1.Container.
	Type string
	List List
	// Fields are those of Type.
	Fields map[string]*Field
}

var builtInTypes = sync.OnceValue(func() map[string]*Field {
	byName := map[string]*Field{}
	named := func(name string) *Field {
		if byName[name] == nil {
			byName[name] = &Field{Type: name, Fields: map[string]*Field{}}
		}
		return byName[name]
	}
	for line := range strings.Lines(lists) {
		words := strings.Fields(line)
		field := *named(words[2])
		field.List.Merged = len(words) > 3
		for _, word := range words[min(4, len(words)):] {
			key := Key{Name: word}
			if name, value, found := strings.Cut(word, "="); found {
				key = Key{name, value}
			}
			field.List.Keys = append(field.List.Keys, key)
		}
		named(words[0]).Fields[words[1]] = &field
	}
	return byName
})

// Kind returns a built-in kind, or nil for any other.
func Kind(kind schema.GroupVersionKind) *Field {
	return builtInTypes()[strings.TrimPrefix(typeName(kind), typePrefix)]
}

// KindsNamed returns every version of the built-in kinds of a name, in any group.
func KindsNamed(kind string) []*Field {
	var found []*Field
	suffix := "." + kind
	for name, field := range builtInTypes() {
		if strings.HasSuffix(name, suffix) && field.Fields["metadata"] != nil {
			found = append(found, field)
		}
	}
	slices.SortFunc(found, func(a, b *Field) int { return strings.Compare(a.Type, b.Type) })
	return found
}

// Metadata returns the metadata that every kind has, custom or not.
func Metadata() *Field { return builtInTypes()["meta.v1.ObjectMeta"] }

// Declared returns what the schema of an object says about the list at a path of field names. Lists on the way
// take no step of the path.
func Declared(object *typed.TypedValue, path []string) List {
	resolve := func(ref smd.TypeRef) smd.Atom {
		atom, _ := object.Schema().Resolve(ref)
		return atom
	}
	atom := resolve(object.TypeRef())
	for _, name := range path {
		if atom.Map == nil && atom.List != nil {
			atom = resolve(atom.List.ElementType)
		}
		if atom.Map == nil {
			return List{}
		}
		if field, found := atom.FindField(name); found {
			atom = resolve(field.Type)
		} else {
			atom = resolve(atom.Map.ElementType)
		}
	}
	if atom.List == nil || atom.List.ElementRelationship != smd.Associative {
		return List{}
	}
	list, element := List{Merged: true}, resolve(atom.List.ElementType)
	for _, name := range atom.Keys {
		key := Key{Name: name}
		if element.Map != nil {
			// A required key of a built-in type has "" for a default, which no element can use.
			if field, _ := element.FindField(name); field.Default != "" || !strings.HasPrefix(nameOf(atom.List.ElementType), "io.k8s.") {
				key.Default = field.Default
			}
		}
		list.Keys = append(list.Keys, key)
	}
	return list
}

func nameOf(ref smd.TypeRef) string {
	if ref.NamedType == nil {
		return ""
	}
	return *ref.NamedType
}
