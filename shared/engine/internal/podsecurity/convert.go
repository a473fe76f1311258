package podsecurity

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Kubernetes' converter looks for every field that a type has, and a Pod sets few of them.
// This one visits the fields that are set, and leaves anything unusual to Kubernetes'.

// setter stores a JSON value that is not null. It reports false for one that it is not sure of.
type setter func(value any, into reflect.Value) bool

var setPod = sync.OnceValue(func() setter { return setterFor(reflect.TypeFor[corev1.PodTemplateSpec]()) })

func convert(value map[string]any, into *corev1.PodTemplateSpec) error {
	if setPod()(value, reflect.ValueOf(into).Elem()) {
		return nil
	}
	*into = corev1.PodTemplateSpec{}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(value, into)
}

func setterFor(t reflect.Type) setter {
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return setByJSON
	}
	switch t.Kind() {
	case reflect.String:
		return scalarSetter(reflect.Value.SetString)
	case reflect.Bool:
		return scalarSetter(reflect.Value.SetBool)
	case reflect.Int32, reflect.Int64:
		return scalarSetter(reflect.Value.SetInt)
	case reflect.Pointer:
		set := setterFor(t.Elem())
		return func(value any, into reflect.Value) bool {
			into.Set(reflect.New(t.Elem()))
			return set(value, into.Elem())
		}
	case reflect.Slice:
		return listSetter(t)
	case reflect.Map:
		return mapSetter(t)
	case reflect.Struct:
		return structSetter(t)
	default:
		return func(any, reflect.Value) bool { return false }
	}
}

func setByJSON(value any, into reflect.Value) bool {
	text, err := json.Marshal(value)
	target, _ := into.Addr().Interface().(json.Unmarshaler)
	return err == nil && target.UnmarshalJSON(text) == nil
}

func scalarSetter[T string | bool | int64](set func(reflect.Value, T)) setter {
	return func(value any, into reflect.Value) bool {
		scalar, ok := value.(T)
		set(into, scalar)
		return ok
	}
}

func listSetter(t reflect.Type) setter {
	set := setterFor(t.Elem())
	return func(value any, into reflect.Value) bool {
		items, ok := value.([]any)
		if items != nil {
			into.Set(reflect.MakeSlice(t, len(items), len(items)))
		}
		for i, item := range items {
			if item != nil && !set(item, into.Index(i)) {
				return false
			}
		}
		return ok
	}
}

func mapSetter(t reflect.Type) setter {
	set := setterFor(t.Elem())
	return func(value any, into reflect.Value) bool {
		fields, ok := value.(map[string]any)
		if fields == nil {
			return ok
		}
		into.Set(reflect.MakeMapWithSize(t, len(fields)))
		key, element := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		for name, item := range fields {
			key.SetString(name)
			element.SetZero()
			if item != nil && !set(item, element) {
				return false
			}
			into.SetMapIndex(key, element)
		}
		return true
	}
}

type fieldSetter struct {
	index []int
	// set is built on first use, since most types never occur.
	set func() setter
}

func structSetter(t reflect.Type) setter {
	setters := map[string]fieldSetter{}
	addFields(setters, t, nil)
	return func(value any, into reflect.Value) bool {
		fields, ok := value.(map[string]any)
		for name, item := range fields {
			if f, known := setters[name]; known && item != nil && !f.set()(item, into.FieldByIndex(f.index)) {
				return false
			}
		}
		return ok
	}
}

func addFields(setters map[string]fieldSetter, t reflect.Type, outer []int) {
	for member := range t.Fields() {
		index, memberType := slices.Concat(outer, member.Index), member.Type
		if name, _, _ := strings.Cut(member.Tag.Get("json"), ","); name == "" {
			addFields(setters, memberType, index)
		} else {
			setters[name] = fieldSetter{index, sync.OnceValue(func() setter { return setterFor(memberType) })}
		}
	}
}
