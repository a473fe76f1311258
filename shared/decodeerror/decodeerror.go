// Package decodeerror says why JSON does not fit a Go type, in the terms of whoever wrote the document.
package decodeerror

import (
	"errors"
	"reflect"
	"strconv"

	"github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Field returns the field that a decoding error is about, below root, which may be nil. It returns
// nil if the error is about no one field.
func Field(root *field.Path, err error) *field.Error {
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return nil
	}
	path := root
	for token := range semantic.JSONPointer.Tokens() {
		if index, err := strconv.Atoi(token); err == nil {
			path = path.Index(index)
		} else {
			path = path.Child(token)
		}
	}
	switch {
	case path == nil:
		return nil
	case errors.Is(err, json.ErrUnknownName):
		return UnknownField(path)
	default:
		return field.TypeInvalid(path, field.OmitValueType{}, "expected "+describe(semantic.GoType))
	}
}

func describe(t reflect.Type) string {
	if t == nil {
		return "another type"
	}
	switch t.Kind() {
	case reflect.Pointer:
		return describe(t.Elem())
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "an object"
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	default:
		return "a whole number"
	}
}

// The origins of a field.Error that callers tell apart.
const (
	OriginUnknownField = "unknownField"
	// OriginUnsupported is for a feature of another tool that Plimsoll lacks, as opposed to a mistake.
	OriginUnsupported = "unsupported"
)

// UnknownField refuses a field that has no place in the schema.
func UnknownField(path *field.Path) *field.Error {
	return field.Forbidden(path, "unknown field").WithOrigin(OriginUnknownField)
}
