// Package jsonops reads and rebuilds decoded JSON without modifying it.
package jsonops

import (
	"encoding/json"
	"maps"
	"reflect"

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

// With returns a copy of root that has value at keys. Only the objects on the way are copied.
func With(root any, keys []string, value any) any {
	if len(keys) == 0 {
		return value
	}
	old, _ := root.(map[string]any)
	object := make(map[string]any, len(old)+1)
	maps.Copy(object, old)
	object[keys[0]] = With(old[keys[0]], keys[1:], value)
	return object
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

// Strings returns a JSON list of strings.
func Strings(items []string) []any {
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = item
	}
	return list
}

// OrNull keeps a nil map from becoming a non-nil JSON value.
func OrNull(object map[string]any) any {
	if object == nil {
		return nil
	}
	return object
}

// Labels adapts an object's labels to labels.Labels without copying them.
type Labels map[string]any

// LabelsOf returns metadata.labels.
func LabelsOf(object map[string]any) Labels { return jsonvalue.Object(object, "metadata", "labels") }

// Has reports whether the label is set.
func (l Labels) Has(key string) bool {
	_, found := l[key]
	return found
}

// Get returns the label's value, or "".
func (l Labels) Get(key string) string {
	value, _ := l.Lookup(key)
	return value
}

// Lookup returns the label's value and whether it is set.
func (l Labels) Lookup(key string) (string, bool) {
	value, found := l[key]
	s, _ := value.(string)
	return s, found
}
