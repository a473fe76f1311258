package mergeschema

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes/scheme"
)

type nullFinder struct {
	seen  map[reflect.Type]bool
	lines []string
}

func (f *nullFinder) visit(t reflect.Type) {
	switch {
	case t.Kind() == reflect.Pointer, t.Kind() == reflect.Slice, t.Kind() == reflect.Map:
		f.visit(t.Elem())
	case t.Kind() == reflect.Struct && !f.seen[t] && strings.HasPrefix(t.PkgPath(), "k8s.io/api/"):
		f.seen[t] = true
		f.fields("io.k8s.api."+strings.ReplaceAll(strings.TrimPrefix(t.PkgPath(), "k8s.io/api/"), "/", ".")+"."+t.Name(), t)
	}
}

func (f *nullFinder) fields(owner string, t reflect.Type) {
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch kind := field.Type.Kind(); {
		case name == "" && kind == reflect.Struct:
			f.fields(owner, field.Type)
		case name != "" && !strings.Contains(options, "omit") && (kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map):
			f.lines = append(f.lines, owner+" "+name+"\n")
		}
		f.visit(field.Type)
	}
}

func TestNullsAreThoseOfClientGo(t *testing.T) {
	finder := nullFinder{seen: map[reflect.Type]bool{}}
	for _, goType := range scheme.Scheme.AllKnownTypes() {
		if _, isObject := goType.FieldByName("ObjectMeta"); isObject {
			finder.visit(goType)
		}
	}
	slices.Sort(finder.lines)
	want := strings.Join(finder.lines, "")
	if *update {
		if err := os.WriteFile("nulls.txt", []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if nulls != want {
		t.Fatal("nulls.txt is stale: run go generate ./shared/mergeschema")
	}
}
