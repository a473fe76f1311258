package patch

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// maxPointerDepth is far above any object's nesting.
const maxPointerDepth = 200

var errMissing = errors.New("missing value")

// parsePointer splits an RFC 6901 pointer.
func parsePointer(b *budget.Budget, pointer string) ([]string, error) {
	if err := cmp.Or(b.Step(2), b.Alloc(len(pointer))); err != nil || pointer == "" {
		return nil, err
	}
	if pointer[0] != '/' {
		return nil, errors.New("a path must start with /")
	}
	if strings.Count(pointer, "/") > maxPointerDepth {
		return nil, fmt.Errorf("a path may have at most %d parts", maxPointerDepth)
	}
	tokens := strings.Split(pointer[1:], "/")
	for i, token := range tokens {
		tokens[i] = strings.ReplaceAll(strings.ReplaceAll(token, "~1", "/"), "~0", "~")
	}
	return tokens, nil
}

func escapeToken(key string) string {
	return strings.ReplaceAll(strings.ReplaceAll(key, "~", "~0"), "/", "~1")
}

// editor reads and changes a document by pointer, copying only the containers on the way.
type editor struct {
	budget  *budget.Budget
	lenient bool
}

// change is what happens at the end of a path. Removing and inserting together is a replace.
type change struct {
	remove, insert bool
	value          any
	createParents  bool
}

func missing(token string) error { return fmt.Errorf("%w at %.64q", errMissing, token) }

// index parses a list index that must be below size. A negative one counts from the end.
func (e editor) index(token string, size int) (int, error) {
	i, err := strconv.Atoi(token)
	if err != nil {
		return 0, fmt.Errorf("%.64q is not an index into a list", token)
	}
	if i < 0 {
		i += size
	}
	if i < 0 || i >= size {
		return 0, missing(token)
	}
	return i, nil
}

func (e editor) get(value any, path []string) (any, error) {
	for _, token := range path {
		if list, ok := value.([]any); ok {
			i, err := e.index(token, len(list))
			if err != nil {
				return nil, err
			}
			value = list[i]
			continue
		}
		var found bool
		value, found = jsonvalue.Object(value)[token]
		if !found {
			return nil, missing(token)
		}
	}
	return value, nil
}

func (e editor) edit(value any, path []string, c change) (any, error) {
	if len(path) == 0 {
		return c.value, nil
	}
	if value == nil && c.createParents {
		var err error
		if value, err = e.newParent(path[0]); err != nil {
			return nil, err
		}
	}
	switch container := value.(type) {
	case map[string]any:
		return e.editObject(container, path, c)
	case []any:
		if len(path) == 1 {
			return e.editElement(container, path[0], c)
		}
		return e.editUnderElement(container, path, c)
	}
	return nil, missing(path[0])
}

// newParent makes a list if the token reads as a position, and otherwise an object.
func (e editor) newParent(token string) (any, error) {
	i, err := strconv.Atoi(token)
	if err != nil && token != "-" {
		return map[string]any{}, e.budget.Alloc(objectBytes)
	}
	return e.padded(nil, max(i, 0))
}

// padded is a copy of list, with nulls up to size.
func (e editor) padded(list []any, size int) ([]any, error) {
	added := min(max(size-len(list), 0), budget.MaxBytes)
	if err := cmp.Or(e.budget.Alloc(added*elementBytes), e.budget.Step(1+len(list)/8)); err != nil {
		return nil, err
	}
	out := make([]any, len(list)+added)
	copy(out, list)
	return out, nil
}

func (e editor) editObject(object map[string]any, path []string, c change) (any, error) {
	key, last := path[0], len(path) == 1
	old, found := object[key]
	if !found && !c.createParents && (c.remove || !last) {
		return nil, missing(key)
	}
	value, err := e.edit(old, path[1:], c)
	if err != nil {
		return nil, err
	}
	removed := last && !c.insert
	if found && !removed && shallowEqual(old, value) {
		return object, nil
	}
	edited, err := cloneObject(e.budget, object)
	if err != nil {
		return nil, err
	}
	edited[key] = value
	if removed {
		delete(edited, key)
	}
	return edited, nil
}

func (e editor) editElement(list []any, token string, c change) (any, error) {
	places, removed := len(list)+1, 0
	if c.remove {
		places, removed = len(list), 1
	}
	i := len(list)
	if token != "-" || c.remove {
		var err error
		if i, err = e.index(token, places); err != nil {
			return nil, err
		}
	}
	if err := e.budget.Step(1 + len(list)/8); err != nil {
		return nil, err
	}
	edited := append(make([]any, 0, places), list[:i]...)
	if c.insert {
		edited = append(edited, c.value)
	}
	return append(edited, list[i+removed:]...), nil
}

func (e editor) editUnderElement(list []any, path []string, c change) (any, error) {
	size := len(list)
	if i, err := strconv.Atoi(path[0]); err == nil && c.createParents {
		// An empty list gets a first element, so that it has a last one too.
		size = max(size, min(i, budget.MaxBytes)+1, 1)
	}
	i, err := e.index(path[0], size)
	if err != nil {
		// As in Kyverno, a parent that cannot exist is a missing one.
		return nil, missing(path[0])
	}
	edited, err := e.padded(list, size)
	if err != nil {
		return nil, err
	}
	if edited[i], err = e.edit(edited[i], path[1:], c); err != nil {
		return nil, err
	}
	if i < len(list) && shallowEqual(list[i], edited[i]) {
		return list, nil
	}
	return edited, nil
}
