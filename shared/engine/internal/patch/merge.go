package patch

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

const directiveKey = "$patch"

type directive string

const (
	directiveMerge   directive = "merge"
	directiveReplace directive = "replace"
	directiveDelete  directive = "delete"
)

func directiveOf(patch map[string]any) (directive, error) {
	value, found := patch[directiveKey]
	if !found {
		return directiveMerge, nil
	}
	if d := directive(jsonvalue.String(value)); d == directiveMerge || d == directiveReplace || d == directiveDelete {
		return d, nil
	}
	return "", fmt.Errorf("unknown patch strategy '%.64s'", jsonops.ScalarText(value))
}

// fieldError says where in the object a patch failed.
type fieldError struct {
	fields []string // from the inside out
	err    error
}

func (e *fieldError) Error() string {
	fields := slices.Clone(e.fields)
	slices.Reverse(fields)
	return strings.Join(fields, ".") + ": " + e.err.Error()
}

func (e *fieldError) Unwrap() error { return e.err }

func inField(name string, err error) error {
	if errors.Is(err, errCondition) || errors.Is(err, errGlobal) {
		return err
	}
	if fieldErr, ok := errors.AsType[*fieldError](err); ok {
		fieldErr.fields = append(fieldErr.fields, name)
		return fieldErr
	}
	return &fieldError{[]string{name}, err}
}

// merger applies a patch that has no anchors. Where nothing changes, it returns what it was given.
type merger struct{ budget *budget.Budget }

// value returns nil for a field that is to be removed.
func (m merger) value(current, patch any, s *schema) (any, error) {
	if err := m.budget.Step(1); err != nil || patch == nil {
		return nil, err
	}
	object, isObject := current.(map[string]any)
	list, isList := current.([]any)
	switch p := patch.(type) {
	case map[string]any:
		if isObject || current == nil {
			merged, err := m.object(object, p, s)
			if merged == nil {
				return nil, err
			}
			return merged, nil
		}
	case []any:
		if isList || current == nil {
			return m.list(list, isList, p, s)
		}
	default:
		// A string stays a string, so replicas: 3 can go into a label or an environment variable.
		if _, isString := current.(string); isString {
			return jsonops.ScalarText(patch), nil
		}
		if !isObject && !isList {
			return patch, nil
		}
	}
	return nil, fmt.Errorf("cannot merge %s into %s", typeName(patch), typeName(current))
}

// object returns nil for an object that is to be removed.
func (m merger) object(current, patch map[string]any, s *schema) (map[string]any, error) {
	how, err := directiveOf(patch)
	if err != nil || how == directiveDelete {
		return nil, err
	}
	s = s.orByKind(current, patch)
	base := current
	if how == directiveReplace || base == nil {
		base = map[string]any{}
	}
	merged := base
	names := slices.AppendSeq(make([]string, 0, 8), maps.Keys(patch))
	slices.Sort(names)
	for _, name := range names {
		if name == directiveKey {
			continue
		}
		old, present := base[name]
		value, err := m.value(old, patch[name], s.field(name))
		if err != nil {
			return nil, inField(name, err)
		}
		if present == (value != nil) && shallowEqual(old, value) {
			continue
		}
		if jsonops.Same(merged, current) {
			if merged, err = cloneObject(m.budget, current); err != nil {
				return nil, err
			}
		}
		merged[name] = value
		if value == nil {
			delete(merged, name)
		}
	}
	if how == directiveReplace && current != nil && Equal(merged, current) {
		return current, nil
	}
	return merged, nil
}
