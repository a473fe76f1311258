package jmespath

import (
	"cmp"
	"errors"
	"slices"
)

// projection is list[*].each or list[?filter].each. Null results are left out.
type projection struct {
	list, each node
	filter     node // may be nil
	// lenient leaves out an element for which a function lacks a value. It is set where that error would
	// turn the whole list into null, so that one odd element cannot hide the others.
	lenient bool
}

func (n *projection) eval(rt *Runtime, data any) (any, error) {
	evalList := evalOrNull
	if n.filter != nil {
		evalList = evalIgnoringCallErrors
	}
	value, err := evalList(rt, n.list, data)
	list, ok := value.([]any)
	if err != nil || !ok {
		return nil, err
	}
	if each, isPath := n.each.(path); isPath && len(each) == 0 && n.filter == nil && !slices.Contains(list, nil) {
		// This is list[] or list[*], which gives the same list.
		return value, cmp.Or(rt.Budget.Step(len(list)), rt.Budget.Alloc(len(list)*elementBytes))
	}
	results := []any{}
	for i, element := range list {
		result, err := n.project(rt, element)
		if err != nil {
			return nil, err
		}
		if result == nil {
			continue
		}
		if err := rt.Budget.Alloc(elementBytes); err != nil {
			return nil, err
		}
		if len(results) == 0 && n.filter == nil {
			results = make([]any, 0, min(len(list)-i, 64))
		}
		results = append(results, result)
	}
	return results, nil
}

func (n *projection) project(rt *Runtime, element any) (any, error) {
	eval := evalOrNull
	if n.lenient {
		eval = evalIgnoringCallErrors
	}
	if n.filter != nil {
		if keep, err := eval(rt, n.filter, element); err != nil || !isTrue(keep) {
			return nil, err
		}
	}
	return eval(rt, n.each, element)
}

// lenient marks the projections that make up n, and returns n.
func lenient(n node) node {
	switch n := n.(type) {
	case *projection:
		if !n.lenient {
			n.lenient = true
			lenient(n.list)
			lenient(n.each)
		}
	case *chain:
		lenient(n.right)
	}
	return n
}

// objectValues is the list that object.* projects.
type objectValues struct{ object node }

func (n *objectValues) eval(rt *Runtime, data any) (any, error) {
	value, err := evalIgnoringCallErrors(rt, n.object, data)
	if err != nil || !kindObject.has(value) {
		return nil, err
	}
	return values(rt, arguments{value})
}

type flatten struct{ list node }

func (n *flatten) eval(rt *Runtime, data any) (any, error) {
	value, err := evalIgnoringCallErrors(rt, n.list, data)
	list, ok := value.([]any)
	if err != nil || !ok {
		return nil, err
	}
	size, nested := 0, false
	for _, element := range list {
		if inner, ok := element.([]any); ok {
			size, nested = size+len(inner), true
		} else {
			size++
		}
	}
	if err := rt.Budget.Step(len(list)); err != nil || !nested {
		return value, err
	}
	flat, err := newList(rt.Budget, size)
	if err != nil {
		return nil, err
	}
	for _, element := range list {
		if inner, ok := element.([]any); ok {
			flat = append(flat, inner...)
		} else {
			flat = append(flat, element)
		}
	}
	return flat, nil
}

// slice is [start:stop:step]; a nil part was left out.
type slice struct{ start, stop, step *int }

func (n *slice) eval(rt *Runtime, data any) (any, error) {
	list, ok := data.([]any)
	if !ok {
		return nil, nil
	}
	step := 1
	if n.step != nil {
		// A longer step selects the same, and could overflow.
		step = min(max(*n.step, -len(list)-1), len(list)+1)
	}
	if step == 0 {
		return nil, &callError{function: "slice", err: errors.New("the step cannot be 0")}
	}
	first, last, direction := 0, len(list), 1
	if step < 0 {
		first, last, direction = len(list)-1, -1, -1
	}
	bound := func(given *int, otherwise int) int {
		if given == nil {
			return otherwise
		}
		i := *given
		if i < 0 {
			i += len(list)
		}
		return min(max(i, min(first, last)), max(first, last))
	}
	start, stop := bound(n.start, first), bound(n.stop, last)
	count := max((stop-start+step-direction)/step, 0)
	selected, err := newList(rt.Budget, count)
	if err != nil {
		return nil, err
	}
	for i := range count {
		selected = append(selected, list[start+i*step])
	}
	return selected, nil
}

// selectList is [a, b].
type selectList []node

func (n selectList) eval(rt *Runtime, data any) (any, error) {
	if data == nil {
		return nil, nil
	}
	list, err := newList(rt.Budget, len(n))
	if err != nil {
		return nil, err
	}
	for _, element := range n {
		value, err := evalOrNull(rt, element, data)
		if err != nil {
			return nil, err
		}
		list = append(list, value)
	}
	return list, nil
}

// selectObject is {a: x, b: y}.
type selectObject []struct {
	key   string
	value node
}

func (n selectObject) eval(rt *Runtime, data any) (any, error) {
	if data == nil {
		return nil, nil
	}
	object, err := newObject(rt.Budget, len(n))
	if err != nil {
		return nil, err
	}
	for _, field := range n {
		if object[field.key], err = evalOrNull(rt, field.value, data); err != nil {
			return nil, err
		}
	}
	return object, nil
}
