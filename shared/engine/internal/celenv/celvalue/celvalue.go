// Package celvalue moves values between JSON and CEL.
//
// JSON is wrapped in place and never copied or modified, so reading one entry of a large
// value costs the same as reading one of a small value.
package celvalue

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
)

// Adapter wraps JSON values. Their lists and maps may also hold CEL values.
type Adapter struct{}

// NativeToValue implements types.Adapter.
func (Adapter) NativeToValue(value any) ref.Val { return Of(value) }

// Of returns a JSON value as a CEL value.
func Of(value any) ref.Val {
	switch v := value.(type) {
	case map[string]any:
		return object(v)
	case []any:
		return types.NewDynamicList(Adapter{}, value)
	case string:
		return types.String(v)
	case bool:
		return types.Bool(v)
	case ref.Val:
		return v
	default:
		return types.DefaultTypeAdapter.NativeToValue(value)
	}
}

// WithDoubles returns a copy of JSON that has no schema. In CEL all its numbers are doubles.
func WithDoubles(value any) any {
	switch v := value.(type) {
	case int64:
		return float64(v)
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = WithDoubles(item)
		}
		return items
	case map[string]any:
		fields := make(map[string]any, len(v))
		for key, item := range v {
			fields[key] = WithDoubles(item)
		}
		return fields
	default:
		return value
	}
}

// Items returns the elements of a list, as JSON or CEL values. The result must not be modified.
func Items(list traits.Lister) []any {
	if items, ok := list.Value().([]any); ok {
		return items
	}
	items := make([]any, Size(list))
	for i := range items {
		items[i] = list.Get(types.Int(i))
	}
	return items
}

// Size returns the number of entries in a list or map.
func Size(value traits.Sizer) int {
	size, _ := value.Size().(types.Int)
	return int(size)
}

// JSON returns a copy of value as plain JSON, after charging for it.
func JSON(b *budget.Budget, value ref.Val) (any, error) {
	size, err := Weigh(b, value)
	if err != nil {
		return nil, err
	}
	if err := b.Alloc(size.Text()); err != nil {
		return nil, err
	}
	return toJSON(value)
}

func toJSON(value ref.Val) (any, error) {
	switch v := value.(type) {
	case types.Null:
		return nil, nil
	case types.String, types.Bool, types.Int:
		return v.Value(), nil
	case types.Uint:
		return number(float64(v))
	case types.Double:
		return number(float64(v))
	case types.Bytes:
		return base64.StdEncoding.EncodeToString(v), nil
	case types.Timestamp:
		return v.Format(time.RFC3339Nano), nil
	case types.Duration:
		return v.ConvertToType(types.StringType).Value(), nil
	case *types.Optional:
		if !v.HasValue() {
			return nil, errors.New("an optional without a value has no JSON form")
		}
		return toJSON(v.GetValue())
	case traits.Lister:
		return listToJSON(v)
	case traits.Mapper:
		return mapToJSON(v)
	case *types.Err:
		return nil, v
	default:
		return nil, fmt.Errorf("a value of type %s has no JSON form", value.Type().TypeName())
	}
}

// number keeps to the engine's rule that whole numbers are int64.
func number(f float64) (any, error) {
	switch {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return nil, fmt.Errorf("%v has no JSON form", f)
	case f == math.Trunc(f) && math.Abs(f) < math.MaxInt64:
		return int64(f), nil
	default:
		return f, nil
	}
}

func listToJSON(list traits.Lister) (any, error) {
	items := make([]any, Size(list))
	for i := range items {
		var err error
		if items[i], err = toJSON(list.Get(types.Int(i))); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func mapToJSON(entries traits.Mapper) (any, error) {
	fields := make(map[string]any, Size(entries))
	for keys := entries.Iterator(); keys.HasNext() == types.True; {
		key := keys.Next()
		name, ok := key.(types.String)
		if !ok {
			return nil, fmt.Errorf("a map key of type %s has no JSON form", key.Type().TypeName())
		}
		value, err := toJSON(entries.Get(key))
		if err != nil {
			return nil, err
		}
		fields[string(name)] = value
	}
	return fields, nil
}
