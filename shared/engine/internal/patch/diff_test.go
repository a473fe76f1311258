package patch

import (
	"maps"
	"slices"
	"testing"
)

func TestDiff(t *testing.T) {
	for _, tt := range []struct{ name, before, after, want string }{
		{"equal", `{a: [1, {b: 2}]}`, `{a: [1, {b: 2}]}`, `null`},
		{"keys in order", `{b: 1, c: 1}`, `{a/~: null, c: {}}`, `[{"op":"add","path":"/a~1~0","value":null},{"op":"remove","path":"/b"},{"op":"replace","path":"/c","value":{}}]`},
		{"prepend", `{l: [{name: a}, {name: b}]}`, `{l: [{name: s}, {name: a}, {name: b}]}`, `[{"op":"add","path":"/l/0","value":{"name":"s"}}]`},
		{
			"prepend and change the rest", `{l: [{name: a, x: 1}]}`, `{l: [{name: s}, {name: a, x: 2}]}`,
			`[{"op":"add","path":"/l/0","value":{"name":"s"}},{"op":"replace","path":"/l/1/x","value":2}]`,
		},
		{"both ends", `{l: [b, c, d]}`, `{l: [a, b, c]}`, `[{"op":"add","path":"/l/0","value":"a"},{"op":"remove","path":"/l/3"}]`},
		{"move to the front", `{l: [a, b, c]}`, `{l: [c, a, b]}`, `[{"op":"add","path":"/l/0","value":"c"},{"op":"remove","path":"/l/3"}]`},
		{"change without a name", `{l: [{k: a, v: 1}, x]}`, `{l: [{k: a, v: 2}, x]}`, `[{"op":"replace","path":"/l/0/v","value":2}]`},
		{"another element", `{l: [{name: a, x: 1}]}`, `{l: [{name: b, z: 1}]}`, `[{"op":"replace","path":"/l/0","value":{"name":"b","z":1}}]`},
	} {
		if got := encode(t, Diff(parseObject(t, tt.before), parseObject(t, tt.after))); got != tt.want {
			t.Errorf("%s:\ngot  %s\nwant %s", tt.name, got, tt.want)
		}
	}
}

func checkDiff(t *testing.T, before, after map[string]any) {
	t.Helper()
	operations := Diff(before, after)
	if Equal(before, after) != (operations == nil) {
		t.Fatalf("from %s to %s gave %v", encode(t, before), encode(t, after), operations)
	}
	if got, err := applyWithLibrary(t, before, append([]Operation{}, operations...), false); err != nil || !Equal(got, after) {
		t.Fatalf("%s on %s:\ngot  %s, %v\nwant %s", encode(t, operations), encode(t, before), encode(t, got), err, encode(t, after))
	}
}

// edited changes some of a value, and shares the rest with it.
func (s source) edited(value any) any {
	switch v := value.(type) {
	case map[string]any:
		object := s.object(1)
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if s.IntN(8) > 0 {
				object[key] = s.edited(v[key])
			}
		}
		return object
	case []any:
		list := []any{}
		for _, element := range v {
			list = append(list, oneOf(s, nil, []any{element}, []any{element}, []any{s.edited(element)}, []any{s.value(2), element})...)
		}
		if s.IntN(4) == 0 {
			slices.Reverse(list)
		}
		return list
	}
	return oneOf(s, value, value, s.value(1))
}

func TestDiffAppliesWithLibrary(t *testing.T) {
	random := seeded()
	for range 3000 {
		before := map[string]any{"root": random.value(4)}
		checkDiff(t, before, map[string]any{"root": random.edited(before["root"])})
	}
}

func TestDiffOfInsertionsIsOneAddEach(t *testing.T) {
	random := seeded()
	var before, after []any
	for i := range int64(20_000) {
		element := map[string]any{"port": i}
		after = append(after, element)
		if random.IntN(100) > 0 {
			before = append(before, element)
		}
	}
	if got, want := len(Diff(map[string]any{"l": before}, map[string]any{"l": after})), len(after)-len(before); got != want {
		t.Errorf("got %d operations, want %d", got, want)
	}
}
