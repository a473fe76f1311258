package jmespath

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	library "github.com/kyverno/go-jmespath"
)

// source makes expressions and data from the same few keys, so that they meet.
type source struct {
	*rand.Rand
	forms []string
}

// sharedForms are those in which the library is deterministic, and leaves its input alone.
// Each % is an expression, and each # a key.
var sharedForms = []string{
	"%.#", "%.#", "%.#", "%[0]", "%[-1]", "%[*]", "%[*].#", "%[]", "%[].#", "%[?%]", "%[?%].#", "%[1:]", "%[::-1]", "%[-5:2].#", "%[3:0:-2]",
	"% | %", "% || %", "% && %", "!%", "(%)", "% == %", "% != %", "% < %", "% <= %", "% > %", "% >= %",
	"[%, %]", "%.[#, #]", "{a: %, b: %}", "%.{a: #}", "length(%)", "% | length(@)", "type(%)", "to_array(%)", "to_string(%)", "to_number(%)",
	"not_null(%, %)", "reverse(%)", "sort(%)", "max(%)", "min(%)", "abs(%)", "floor(%)", "join('-', %)", "contains(%, 'x')",
	"starts_with(%, %)", "sort(keys(%))", "map(&%, %)", "max_by(%, &%)", "min_by(%, &%)", "sort_by(reverse(%), &%)", "merge({a: %} || `{}`, `{\"b\": 1}`)",
}

func seeded(forms []string) source { return source{rand.New(rand.NewPCG(1, 1)), forms} }

func (s source) pick(choices ...string) string { return choices[s.IntN(len(choices))] }

func (s source) expression(depth int) string {
	if depth == 0 || s.IntN(8) == 0 {
		return s.pick("a", "b", "c", "a", "b", "c", "@", "'x'", "`1`", "`[]`")
	}
	var out strings.Builder
	for _, r := range s.pick(s.forms...) {
		switch r {
		case '%':
			out.WriteString(s.expression(depth - 1))
		case '#':
			out.WriteString(s.pick("a", "b", "c"))
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

func (s source) object(depth int) string {
	var fields []string
	for _, i := range s.Perm(3)[:1+s.IntN(3)] {
		fields = append(fields, fmt.Sprintf(`"%c": %s`, 'a'+i, s.value(depth-1)))
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

func (s source) value(depth int) string {
	switch n := s.IntN(5); {
	case depth > 0 && n < 2:
		return s.object(depth)
	case depth > 0 && n < 4:
		elements := make([]string, s.IntN(4))
		for i := range elements {
			elements[i] = s.value(depth - 1)
		}
		return "[" + strings.Join(elements, ", ") + "]"
	}
	return s.pick(`"x"`, `"y"`, `""`, "1", "2", "2.5", "true", "false", "null", "{}")
}

func floats(t testing.TB, text string) any {
	t.Helper()
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// failingFilter is where the library gives null for a whole list if a function fails on one element.
var failingFilter = regexp.MustCompile(`\[\?.*\w\(.*\[[]?]`)

func TestAgreesWithLibrary(t *testing.T) {
	random := seeded(sharedForms)
	values := 0
	for range 10_000 {
		expression, data := random.expression(3), random.object(4)
		e, err := Compile(expression)
		if err != nil {
			if _, libraryErr := library.Compile(expression); libraryErr == nil {
				t.Fatalf("%s: %v", expression, err)
			}
			continue
		}
		if failingFilter.MatchString(expression) {
			continue
		}
		want, wantErr := library.Search(expression, floats(t, data))
		got, err := e.Eval(newRuntime(), decode(t, data))
		_, wantMissing := errors.AsType[library.NotFoundError](wantErr)
		_, missing := errors.AsType[*UnknownKeyError](err)
		if show(got) != show(want) || (err == nil) != (wantErr == nil) || missing != wantMissing || (missing && err.Error() != wantErr.Error()) {
			t.Fatalf("%s on %s:\ngot  %s, %v\nwant %s, %v", expression, data, show(got), err, show(want), wantErr)
		}
		if got != nil {
			values++
		}
	}
	if values < 2500 {
		t.Errorf("only %d expressions gave a value", values)
	}
}

func BenchmarkEval(b *testing.B) {
	container := `{"name": "app", "image": "registry.example/app:1", "securityContext": {"privileged": false}, "ports": [{"containerPort": 80}]}`
	data := floats(b, `{"request": {"object": {"metadata": {"labels": {"team": "a"}}, "spec": {"containers": [`+
		strings.Repeat(container+",", 4)+container+`]}}}}`)
	for _, bb := range []struct{ name, source string }{
		{"path", "request.object.metadata.labels.team"},
		{"default", "request.object.metadata.labels.owner || 'none'"},
		{"projection", "request.object.spec.[initContainers, containers][].ports[].containerPort"},
		{"filter", "request.object.spec.containers[?securityContext.privileged == `true`] | length(@)"},
	} {
		b.Run(bb.name+"/ours", func(b *testing.B) {
			b.ReportAllocs()
			e, rt := mustCompile(b, bb.source), newRuntime()
			for b.Loop() {
				rt.Budget.Reset(b.Context())
				if _, err := e.Eval(rt, data); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run(bb.name+"/library", func(b *testing.B) {
			b.ReportAllocs()
			e := library.MustCompile(bb.source)
			for b.Loop() {
				if _, err := e.Search(data); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
