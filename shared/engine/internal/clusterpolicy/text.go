package clusterpolicy

import (
	"maps"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// withText turns the numbers and booleans that a merge's variables have put into text fields into text.
func (s *scope) withText(e edit, before, after map[string]any) (map[string]any, error) {
	if !mergesVariables(e) {
		return after, nil
	}
	const usualDepth = 12
	converted, err := s.run.TextFields(after).Convert(after, before, make([]string, 0, usualDepth))
	return jsonvalue.Object(converted), err
}

func mergesVariables(e edit) bool {
	switch e := e.(type) {
	case mergeEdit:
		return len(e.overlay.Variables()) > 0
	case loopEdits:
		return slices.ContainsFunc(e, func(l loopEdit) bool { return mergesVariables(l.body) })
	}
	return false
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

func pointerKeys(pointer string) []string {
	keys := strings.Split(pointer, "/")[1:]
	for i := range keys {
		keys[i] = pointerEscapes.Replace(keys[i])
	}
	return keys
}

// resolve returns the operations, with each value in the type that its place in the object takes.
func (p patchEdit) resolve(s *scope, object map[string]any) (any, error) {
	if fixed, isFixed := p.operations.Constant(); isFixed {
		return fixed, nil
	}
	resolved, err := p.operations.ResolveBare(s)
	if err != nil {
		return nil, err
	}
	fields := s.run.TextFields(object)
	operations := slices.Clone(jsonvalue.List(unwrapBare(resolved)))
	for i, item := range operations {
		operation := maps.Clone(jsonvalue.Object(unwrapBare(item)))
		for key, value := range operation {
			if key != "value" {
				operation[key] = unwrapBare(value)
			}
		}
		if value, found := operation["value"]; found {
			path := pointerKeys(jsonvalue.String(operation, "path"))
			if operation["value"], err = fields.Convert(value, nil, path); err != nil {
				return nil, err
			}
		}
		operations[i] = operation
	}
	if operations == nil {
		return unwrapBare(resolved), nil
	}
	return operations, nil
}

func unwrapBare(value any) any {
	if bare, isBare := value.(template.Bare); isBare {
		return bare.Value
	}
	return value
}
