package patch

import (
	"errors"
	"fmt"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// ErrTestFailed is wrapped by the error of a test operation that does not hold.
var ErrTestFailed = errors.New("test failed")

// instruction is one operation, checked for its shape.
type instruction struct {
	op, path, from string
	value          any
}

func readInstruction(raw any) (instruction, error) {
	fields, ok := raw.(map[string]any)
	if !ok {
		return instruction{}, fmt.Errorf("expected an object, not %s", typeName(raw))
	}
	var in instruction
	var hasPath, hasFrom, hasValue bool
	in.op, _ = fields["op"].(string)
	in.path, hasPath = fields["path"].(string)
	in.from, hasFrom = fields["from"].(string)
	in.value, hasValue = fields["value"]
	switch {
	case !slices.Contains([]string{"add", "remove", "replace", "move", "copy", "test"}, in.op):
		return in, fmt.Errorf("op must be add, remove, replace, move, copy or test, not %.32q", in.op)
	case !hasPath:
		return in, fmt.Errorf("%s needs a path", in.op)
	case !hasFrom && (in.op == "move" || in.op == "copy"):
		return in, fmt.Errorf("%s needs a from", in.op)
	case !hasValue && (in.op == "add" || in.op == "replace"):
		return in, fmt.Errorf("%s needs a value", in.op)
	}
	return in, nil
}

// ApplyOperations applies a JSON patch, all or nothing. If lenient is set, as for Kyverno's
// patchesJson6902, add creates missing parents and remove passes over a missing target.
// Otherwise it follows RFC 6902 as the API server does, where a negative index counts from the
// end and a test for null also holds for a missing key.
func ApplyOperations(b *budget.Budget, object map[string]any, operations []any, lenient bool) (map[string]any, error) {
	e := editor{budget: b, lenient: lenient}
	for i, raw := range operations {
		in, err := readInstruction(raw)
		if err != nil {
			return nil, fmt.Errorf("operation %d: %w", i, err)
		}
		result, err := e.apply(object, in)
		if err != nil {
			return nil, fmt.Errorf("%s operation does not apply to %.256s: %w", in.op, in.path, err)
		}
		var ok bool
		object, ok = result.(map[string]any)
		if !ok {
			return nil, fmt.Errorf("%s operation would turn the whole object into %s", in.op, typeName(result))
		}
	}
	return object, nil
}

func (e editor) apply(document any, in instruction) (any, error) {
	path, err := parsePointer(e.budget, in.path)
	if err != nil {
		return nil, err
	}
	if err := jsonops.Charge(e.budget, in.value); err != nil {
		return nil, err
	}
	switch in.op {
	case "add":
		return e.edit(document, path, change{insert: true, value: in.value, createParents: e.lenient})
	case "replace":
		return e.edit(document, path, change{remove: true, insert: true, value: in.value})
	case "remove":
		result, err := e.edit(document, path, change{remove: true})
		if e.lenient && errors.Is(err, errMissing) {
			return document, nil
		}
		return result, err
	case "test":
		return document, e.test(document, path, in.value)
	default:
		return e.transfer(document, path, in)
	}
}

func (e editor) test(document any, path []string, want any) error {
	got, err := e.get(document, path)
	if err != nil {
		// Only a key may be missing, not an index or a parent.
		parent, _ := e.get(document, path[:len(path)-1])
		if _, ok := parent.(map[string]any); !ok {
			return err
		}
	}
	if !Equal(want, got) {
		return ErrTestFailed
	}
	return nil
}

// transfer is move and copy.
func (e editor) transfer(document any, path []string, in instruction) (any, error) {
	from, err := parsePointer(e.budget, in.from)
	if err != nil {
		return nil, err
	}
	value, err := e.get(document, from)
	if err != nil {
		return nil, fmt.Errorf("from %.256s: %w", in.from, err)
	}
	switch {
	case in.op == "copy":
		// Sharing makes a copy free in memory, but each can double the object's size as text.
		err = jsonops.Charge(e.budget, value)
	case len(from) < len(path) && jsonvalue.HasPrefix(path, from):
		err = errors.New("a value cannot move into itself")
	default:
		document, err = e.edit(document, from, change{remove: true})
	}
	if err != nil {
		return nil, err
	}
	return e.edit(document, path, change{insert: true, value: value})
}
