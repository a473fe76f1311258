// Package patch applies strategic merge patches and JSON patches to JSON values, and works out
// the JSON patch between two of them.
//
// Nothing here modifies its arguments. A result shares every unchanged subtree with its input,
// and may share values with the patch, so callers must not modify it either. Diff and Equal
// skip what is shared.
//
// The libraries for this work, kyaml and evanphx/json-patch, take and give text, which would
// cost a round trip of the whole object per rule; kyaml also keeps a parsed OpenAPI document
// resident. The tests compare results with both and with kubectl's library, and the
// benchmarks show the gain.
package patch

import (
	"maps"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
)

// What Go spends on values, roughly.
const (
	elementBytes = 16
	entryBytes   = 48
	objectBytes  = 336
)

// Equal reports whether two JSON values are the same. Numbers are compared by value.
func Equal(a, b any) bool {
	switch x := a.(type) {
	case map[string]any:
		y, ok := b.(map[string]any)
		return ok && (jsonops.Same(x, y) || maps.EqualFunc(x, y, Equal))
	case []any:
		y, ok := b.([]any)
		return ok && (sameList(x, y) || slices.EqualFunc(x, y, Equal))
	case int64:
		if y, ok := b.(float64); ok {
			return float64(x) == y
		}
		return b == x
	case float64:
		if y, ok := b.(int64); ok {
			return x == float64(y)
		}
		return b == x
	case string, bool:
		return b == x
	}
	return a == nil && b == nil
}

func sameList(a, b []any) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

// shallowEqual is Equal without looking inside objects and lists, for a value that may have been rebuilt.
func shallowEqual(a, b any) bool {
	switch x := a.(type) {
	case map[string]any:
		y, ok := b.(map[string]any)
		return ok && jsonops.Same(x, y)
	case []any:
		y, ok := b.([]any)
		return ok && sameList(x, y)
	}
	return Equal(a, b)
}

// cloneObject charges steps and not bytes, because the copy takes the place of the original.
func cloneObject(b *budget.Budget, object map[string]any) (map[string]any, error) {
	if err := b.Step(2 + len(object)/2); err != nil {
		return nil, err
	}
	if object == nil {
		return map[string]any{}, nil
	}
	return maps.Clone(object), nil
}

func typeName(value any) string {
	switch value.(type) {
	case map[string]any:
		return "an object"
	case []any, listPatch:
		return "a list"
	case string:
		return "a string"
	case bool:
		return "a boolean"
	case nil:
		return "null"
	}
	return "a number"
}
