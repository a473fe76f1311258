// Package jsonops reads and rebuilds decoded JSON without modifying it.
package jsonops

import (
	"encoding/json"
	"maps"
	"reflect"
	"strconv"

	kjson "sigs.k8s.io/json"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// Decode parses JSON, with whole numbers as int64.
func Decode(data []byte) (any, error) {
	var value any
	err := kjson.UnmarshalCaseSensitivePreserveInts(data, &value)
	return value, err
}

// Encode returns value as JSON text, after charging for its size. Values share subtrees,
// so the text can be far larger than the memory that the value takes.
func Encode(b *budget.Budget, value any) ([]byte, error) {
	if err := Charge(b, value); err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

// Charge spends about what writing value out in full would take.
func Charge(b *budget.Budget, value any) error {
	const perValue = 8
	if err := b.Step(1); err != nil {
		return err
	}
	switch v := value.(type) {
	case string:
		return b.Alloc(perValue + len(v))
	case []any:
		for _, item := range v {
			if err := Charge(b, item); err != nil {
				return err
			}
		}
	case map[string]any:
		for key, item := range v {
			if err := b.Alloc(len(key)); err != nil {
				return err
			}
			if err := Charge(b, item); err != nil {
				return err
			}
		}
	}
	return b.Alloc(perValue)
}

// Visit spends what reading all of value would take.
func Visit(b *budget.Budget, value any) error {
	const bytesPerStep = 32
	switch v := value.(type) {
	case string:
		return b.Step(1 + len(v)/bytesPerStep)
	case []any:
		for _, item := range v {
			if err := Visit(b, item); err != nil {
				return err
			}
		}
	case map[string]any:
		for _, item := range v {
			if err := Visit(b, item); err != nil {
				return err
			}
		}
	}
	return b.Step(1)
}

// ScalarText returns a string, a number or a boolean as text, and "" for any other value.
func ScalarText(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case int64:
		return strconv.FormatInt(v, 10)
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case bool:
		return strconv.FormatBool(v)
	}
	return ""
}

// Merge lays top over base. Objects merge key by key, and anything else is replaced.
func Merge(base, top any) any {
	under, over := jsonvalue.Object(base), jsonvalue.Object(top)
	if under == nil || over == nil {
		return top
	}
	merged := maps.Clone(under)
	for key, value := range over {
		merged[key] = Merge(under[key], value)
	}
	return merged
}

// Same reports whether a and b are one object in memory, which is enough to know that they are equal.
func Same(a, b map[string]any) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
}

// OrNull keeps a nil map from becoming a non-nil JSON value.
func OrNull(object map[string]any) any {
	if object == nil {
		return nil
	}
	return object
}
