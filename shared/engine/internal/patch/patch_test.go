package patch

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

func fullBudget() *budget.Budget { return budget.New(context.Background()) }

func parse(t testing.TB, text string) any {
	t.Helper()
	encoded, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	value, err := jsonops.Decode(encoded)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func parseObject(t testing.TB, text string) map[string]any {
	t.Helper()
	return jsonvalue.Object(parse(t, text))
}

func encode(t testing.TB, value any) string {
	t.Helper()
	encoded, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

// source makes random JSON from few keys and values, so that two results overlap.
type source struct{ *rand.Rand }

func seeded() source { return source{rand.New(rand.NewPCG(1, 1))} }

func oneOf[T any](s source, choices ...T) T { return choices[s.IntN(len(choices))] }

func (s source) value(depth int) any {
	switch n := s.IntN(5); {
	case depth > 0 && n < 2:
		return s.object(depth)
	case depth > 0 && n < 4:
		list := []any{}
		for range s.IntN(5) {
			list = append(list, s.value(depth-1))
		}
		return list
	}
	return oneOf[any](s, "x", "y", "", int64(1), 2.5, true, nil)
}

func (s source) object(depth int) map[string]any {
	object := map[string]any{}
	for range s.IntN(4) {
		object[oneOf(s, "a", "b", "name", "c/d~e")] = s.value(depth - 1)
	}
	return object
}

func TestEqual(t *testing.T) {
	for _, tt := range []struct {
		a, b any
		want bool
	}{
		{int64(1), 1.0, true},
		{int64(1), "1", false},
		{int64(1<<62 + 1), int64(1 << 62), false},
		{nil, false, false},
		{nil, map[string]any{}, false},
		{[]any{}, map[string]any{}, false},
		{[]any{1.0, "a"}, []any{int64(1), "a"}, true},
		{[]any{"a", "b"}, []any{"b", "a"}, false},
		{map[string]any{"a": nil}, map[string]any{"b": nil}, false},
		{map[string]any{"a": []any{}}, map[string]any{"a": []any{}}, true},
	} {
		if Equal(tt.a, tt.b) != tt.want || Equal(tt.b, tt.a) != tt.want {
			t.Errorf("Equal(%#v, %#v) is not %v both ways", tt.a, tt.b, tt.want)
		}
	}
}
