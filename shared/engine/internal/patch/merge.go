package patch

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apischema "k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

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

// Options vary a strategic merge.
type Options struct {
	// Schema returns any object of a kind that is not built in, with its type, or nil if the kind has no schema.
	// It is called at most once, and only if the result depends on it.
	Schema func(kind apischema.GroupVersionKind) (*typed.TypedValue, error)
	// AsKyverno repeats Kyverno's faults, to recognize a test file that records one. See kyverno.go.
	AsKyverno bool
}

// StrategicMerge applies a patchStrategicMerge whose variables are already substituted, apart from any
// InPlace. It returns object itself if a condition does not hold or nothing changes.
//
// Lists merge as under kubectl patch, or by the keys of their CRD, but existing elements never change
// their order. A list element with anchors patches the elements that it fits, in any list.
func StrategicMerge(b *budget.Budget, object map[string]any, overlay any, options Options) (map[string]any, error) {
	if _, ok := overlay.(map[string]any); !ok {
		return nil, fmt.Errorf("a strategic merge patch must be an object, not %s", typeName(overlay))
	}
	m := merger{resolver{b}, options.AsKyverno}
	var s schema
	if options.AsKyverno {
		overlay = withoutEmptyObjects(b, overlay)
	} else if options.Schema != nil {
		s.custom = &customPlace{load: sync.OnceValues(func() (*typed.TypedValue, error) { return options.Schema(kindOf(object)) })}
	}
	plain, err := m.resolver.object(jsonvalue.Object(overlay), object)
	if errors.Is(err, errCondition) || errors.Is(err, errGlobal) {
		return object, nil
	}
	if err != nil {
		return nil, err
	}
	merged, err := m.object(object, plain, s)
	if err == nil && merged == nil {
		return nil, errors.New("a patch cannot delete the whole object")
	}
	return merged, err
}

// merger applies what a resolver gives. Where nothing changes, it returns what it was given.
type merger struct {
	resolver
	asKyverno bool
}

// value returns nil for a field that is to be removed.
func (m merger) value(current, patch any, s schema) (any, error) {
	if err := m.budget.Step(1); err != nil || patch == nil {
		return nil, err
	}
	object, isObject := current.(map[string]any)
	list, isList := current.([]any)
	switch p := patch.(type) {
	case map[string]any:
		if isObject || current == nil {
			merged, err := m.object(object, p, s)
			if merged == nil || current == nil && len(merged) == 0 && hasOnlyTemplates(p) {
				return nil, err
			}
			return merged, nil
		}
	case []any:
		return m.value(current, listPatch{elements: p}, s)
	case listPatch:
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
func (m merger) object(current, patch map[string]any, s schema) (map[string]any, error) {
	how, err := directiveOf(patch)
	if err != nil || how == directiveDelete {
		return nil, err
	}
	if s = s.orByKind(current, patch); m.asKyverno && isNewerThanKyverno(s.builtIn) {
		s = schema{}
	}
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
