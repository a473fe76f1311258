package mergeschema

import (
	"fmt"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// taggedField is a line of lists.txt.
type taggedField struct{ owner, name, of, merge string }

// tagReader reads the struct tags by which kubectl patch merges.
type tagReader struct {
	seen   map[reflect.Type]bool
	fields []taggedField
}

func shortName(t reflect.Type) string {
	if t.PkgPath() == "" {
		return t.Kind().String()
	}
	return path.Base(path.Dir(t.PkgPath())) + "." + path.Base(t.PkgPath()) + "." + t.Name()
}

// read takes the fields of t as those of owner. declared gives the schema's word on a list in t.
func (r *tagReader) read(owner string, t reflect.Type, declared func(path ...string) List) {
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		of := field.Type
		for of.Kind() == reflect.Pointer || of.Kind() == reflect.Slice {
			of = of.Elem()
		}
		if name == "" && field.Anonymous && of.Kind() == reflect.Struct {
			r.read(owner, of, declared)
		}
		if name == "" || name == "-" {
			continue
		}
		tagged := taggedField{owner: owner, name: name, of: shortName(of)}
		if field.Type.Kind() == reflect.Slice && strings.Contains(field.Tag.Get("patchStrategy"), "merge") {
			tagged.merge = " merge" + keyWords(field.Tag.Get("patchMergeKey"), declared(name))
		}
		r.fields = append(r.fields, tagged)
		if of.Kind() == reflect.Struct && !r.seen[of] {
			r.seen[of] = true
			r.read(tagged.of, of, func(path ...string) List { return declared(append([]string{name}, path...)...) })
		}
	}
}

// keyWords adds the keys that a tag cannot hold, without which a UDP port would be merged into a TCP port.
func keyWords(first string, declared List) string {
	if first == "" {
		return ""
	}
	words := " " + first
	for _, key := range declared.Keys {
		switch {
		case key.Name == first:
		case key.Default != nil:
			words += fmt.Sprintf(" %s=%v", key.Name, key.Default)
		default:
			words += " " + key.Name
		}
	}
	return words
}

// lines leaves out the fields that lead to no merged list.
func (r *tagReader) lines() []string {
	leads := map[string]bool{}
	for known := -1; known < len(leads); {
		known = len(leads)
		for _, field := range r.fields {
			if field.merge != "" || leads[field.of] {
				leads[field.owner] = true
			}
		}
	}
	var lines []string
	for _, field := range r.fields {
		if field.merge != "" || leads[field.of] {
			lines = append(lines, field.owner+" "+field.name+" "+field.of+field.merge+"\n")
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func TestListsAreThoseOfClientGo(t *testing.T) {
	reader, schemas := tagReader{seen: map[reflect.Type]bool{}}, &BuiltIn{}
	var kinds []schema.GroupVersionKind
	for kind, goType := range scheme.Scheme.AllKnownTypes() {
		if _, isObject := goType.FieldByName("ObjectMeta"); !isObject || !strings.HasPrefix(goType.PkgPath(), "k8s.io/api/") {
			continue
		}
		kinds = append(kinds, kind)
		reader.read(strings.TrimPrefix(typeName(kind), typePrefix), goType, func(path ...string) List {
			converter, err := schemas.ConverterFor(t.Context(), kind)
			if err != nil {
				t.Fatal(err)
			}
			object, err := converter.ObjectToTyped(emptyObject(kind))
			if err != nil {
				t.Fatal(err)
			}
			return Declared(object, path)
		})
	}
	want := strings.Join(reader.lines(), "")
	if *update {
		if err := os.WriteFile("lists.txt", []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	if lists != want {
		t.Fatal("lists.txt is stale: run go generate ./shared/mergeschema")
	}
	for _, kind := range kinds {
		if Kind(kind) == nil {
			t.Errorf("%v is not built in", kind)
		}
	}
}

func TestDeclaredLists(t *testing.T) {
	converter, err := Custom(decode(t, `{type: object, properties: {
  tags: {type: array, x-kubernetes-list-type: set, items: {type: string}},
  free: {type: object, x-kubernetes-preserve-unknown-fields: true},
  decks: {type: array, items: {type: object, additionalProperties: {type: array, x-kubernetes-list-type: map,
    x-kubernetes-list-map-keys: [group, id], items: {type: object, properties: {id: {type: integer}, group: {type: string, default: ""}}}}}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	object, err := converter.ObjectToTyped(emptyObject(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Ship"}))
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]List{
		"tags": {Merged: true}, "decks": {}, "free.a.b": {}, "unknown.a": {},
		"decks.upper": {Merged: true, Keys: []Key{{"group", ""}, {"id", nil}}},
	} {
		if diff := cmp.Diff(want, Declared(object, strings.Split(path, "."))); diff != "" {
			t.Errorf("%s: %s", path, diff)
		}
	}
}
