package patch

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

func applyWithLibrary(t testing.TB, object map[string]any, operations any, lenient bool) (any, error) {
	t.Helper()
	patch, err := jsonpatch.DecodePatch([]byte(encode(t, operations)))
	if err != nil {
		return nil, err
	}
	patched, err := patch.ApplyWithOptions([]byte(encode(t, object)), &jsonpatch.ApplyOptions{
		SupportNegativeIndices: true, AllowMissingPathOnRemove: lenient, EnsurePathExistsOnAdd: lenient,
	})
	if err != nil {
		return nil, err
	}
	return jsonops.Decode(patched)
}

func TestApplyOperations(t *testing.T) {
	const object, refused = `{l: [1, 2], o: {k: v}}`, ""
	for _, tt := range []struct{ operations, lenient, strict string }{
		{`{op: add, path: /o/a~1b~01, value: null}`, `{l: [1, 2], o: {k: v, a/b~1: null}}`, "same"},
		{`{op: add, path: /l/-, value: 3}, {op: add, path: /l/0, value: 0}`, `{l: [0, 1, 2, 3], o: {k: v}}`, "same"},
		{`{op: add, path: /l/-1, value: 3}`, `{l: [1, 2, 3], o: {k: v}}`, "same"},
		{`{op: add, path: /l/3, value: 3}`, refused, refused},
		{`{op: add, path: /a/b/-, value: 3}`, `{l: [1, 2], o: {k: v}, a: {b: [3]}}`, refused},
		{`{op: add, path: /a/1/b, value: 3}`, `{l: [1, 2], o: {k: v}, a: [null, {b: 3}]}`, refused},
		{`{op: add, path: /o/k/x, value: 3}`, refused, refused},
		{`{op: remove, path: /l/-1}`, `{l: [1], o: {k: v}}`, "same"},
		{`{op: remove, path: /a/b}, {op: remove, path: /l/9}`, object, refused},
		{`{op: replace, path: /o/z, value: 1}`, refused, refused},
		{`{op: replace, path: "", value: {a: 1}}`, `{a: 1}`, "same"},
		{`{op: replace, path: "", value: []}`, refused, refused},
		{`{op: move, from: /o/k, path: /l/1}, {op: copy, from: /l, path: /o/l}`, `{l: [1, v, 2], o: {l: [1, v, 2]}}`, "same"},
		{`{op: move, from: /o, path: /o/k}`, refused, refused},
		{`{op: test, path: /l, value: [1.0, 2]}, {op: test, path: /z, value: null}`, object, "same"},
		{`{op: add, path: o, value: 1}`, refused, refused},
	} {
		if tt.strict == "same" {
			tt.strict = tt.lenient
		}
		for lenient, want := range map[bool]string{true: tt.lenient, false: tt.strict} {
			got, err := ApplyOperations(fullBudget(), parseObject(t, object), jsonvalue.List(parse(t, "["+tt.operations+"]")), lenient)
			if (err != nil) != (want == refused) || (err == nil && !Equal(got, parse(t, want))) {
				t.Errorf("%s, lenient %v: got %s, %v; want %s", tt.operations, lenient, encode(t, got), err, want)
			}
		}
	}
}

func TestApplyOperationsErrors(t *testing.T) {
	apply := func(operations string) error {
		_, err := ApplyOperations(fullBudget(), parseObject(t, `{a: {b: 1}}`), jsonvalue.List(parse(t, operations)), true)
		return err
	}
	if err := apply(`[{op: test, path: /a/b, value: 2}]`); !errors.Is(err, ErrTestFailed) {
		t.Errorf("a failed test gave %v", err)
	}
	const want = `replace operation does not apply to /a/c/d: missing value at "c"`
	if err := apply(`[{op: replace, path: /a/c/d, value: 2}]`); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	var doubling strings.Builder
	for i := range 60 {
		fmt.Fprintf(&doubling, "- {op: copy, from: /a, path: /a/k%d}\n", i)
	}
	for _, operations := range []string{doubling.String(), `[{op: add, path: /l/9223372036854775807, value: 1}]`} {
		if err := apply(operations); !errors.Is(err, budget.ErrExceeded) {
			t.Errorf("%.60s: got %v", operations, err)
		}
	}
}

func TestMalformedOperations(t *testing.T) {
	for text, want := range map[string]string{
		`add`:                  "operation 0: expected an object, not a string",
		`{op: put, path: /a}`:  `operation 0: op must be add, remove, replace, move, copy or test, not "put"`,
		`{op: remove}`:         "operation 0: remove needs a path",
		`{op: add, path: /a}`:  "operation 0: add needs a value",
		`{op: copy, path: /a}`: "operation 0: copy needs a from",
	} {
		if _, err := ApplyOperations(fullBudget(), map[string]any{}, []any{parse(t, text)}, true); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

// pointer mostly follows the value, and sometimes strays from it.
func (s source) pointer(value any) string {
	token := oneOf(s, "a", "z", "0", "2", "-", "-1")
	var next any
	if object, _ := value.(map[string]any); len(object) > 0 && s.IntN(5) > 0 {
		token = oneOf(s, slices.Sorted(maps.Keys(object))...)
		next = object[token]
	}
	if list, _ := value.([]any); len(list) > 0 && s.IntN(5) > 0 {
		i := s.IntN(len(list))
		token, next = strconv.Itoa(i), list[i]
	}
	if s.IntN(2) == 0 {
		return "/" + escapeToken(token)
	}
	return "/" + escapeToken(token) + s.pointer(next)
}

// withoutNulls keeps to where the library follows RFC 6902: it confuses null with absence.
func withoutNulls(value any) any {
	switch v := value.(type) {
	case nil:
		return false
	case map[string]any:
		for key, element := range v {
			v[key] = withoutNulls(element)
		}
	case []any:
		for i, element := range v {
			v[i] = withoutNulls(element)
		}
	}
	return value
}

func TestApplyOperationsAgreesWithLibrary(t *testing.T) {
	random := seeded()
	applied := 0
	for range 10_000 {
		object, lenient := jsonvalue.Object(withoutNulls(random.object(4))), random.IntN(2) == 0
		op, path, from := oneOf(random, "add", "add", "remove", "replace", "move", "copy", "test"), random.pointer(object), random.pointer(object)
		if op == "move" && strings.HasPrefix(path, from+"/") {
			continue // the library does not refuse this
		}
		operations := []any{map[string]any{"op": op, "path": path, "from": from, "value": withoutNulls(random.value(1))}}
		before := encode(t, object)
		got, err := ApplyOperations(fullBudget(), object, operations, lenient)
		want, wantErr := applyWithLibrary(t, object, operations, lenient)
		if (err == nil) != (wantErr == nil) || (err == nil && !Equal(got, want)) || encode(t, object) != before {
			t.Fatalf("%s on %s, lenient %v:\ngot  %s, %v\nwant %s, %v", encode(t, operations), before, lenient, encode(t, got), err, encode(t, want), wantErr)
		}
		if err == nil {
			applied++
		}
	}
	if applied < 2000 {
		t.Errorf("only %d operations applied", applied)
	}
}

func FuzzApplyOperations(f *testing.F) {
	f.Add(`[{"op":"add","path":"/a/0/-","value":1},{"op":"move","from":"/l/-1","path":"/o/k"}]`, true)
	f.Add(`[{"op":"test","path":"","value":{}},{"op":"remove","path":""}]`, false)
	f.Fuzz(func(t *testing.T, text string, lenient bool) {
		operations, err := jsonops.Decode([]byte(text))
		if err != nil {
			return
		}
		const original = `{l: [1, [2], {a: null}], o: {k: v}}`
		object := parseObject(t, original)
		if result, err := ApplyOperations(fullBudget(), object, jsonvalue.List(operations), lenient); err == nil {
			checkDiff(t, object, result)
		}
		if !Equal(object, parse(t, original)) {
			t.Error("the object was modified")
		}
	})
}

func BenchmarkApplyOperations(b *testing.B) {
	object := benchmarkPod(b)
	operations := jsonvalue.List(parse(b, `[{op: add, path: /metadata/labels/team, value: a}, {op: replace, path: /spec/containers/1/image, value: b}]`))
	b.Run("ours", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if _, err := ApplyOperations(fullBudget(), object, operations, true); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("library", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if _, err := applyWithLibrary(b, object, operations, true); err != nil {
				b.Fatal(err)
			}
		}
	})
}
