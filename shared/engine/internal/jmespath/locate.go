package jmespath

import (
	"maps"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/mismatch"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// Located says which fields a value is made of. The zero value is for one that cannot be traced.
type Located struct {
	// Field is set for the value of one field.
	Field *mismatch.Field
	// Default is the literal that stands in for a Field or a list that is missing or empty.
	Default any
	// Items is not nil for a list that was gathered from several places.
	Items []Located
	// Counted is set for the length of a list.
	Counted *Located
	// KeysOf is set, beside Items, for the keys of an object.
	KeysOf *mismatch.Field
	// Key is set for an object whose keys are located one by one, such as all the variables.
	Key func(name string) Located
}

// IsKnown reports whether the value could be traced.
func (l Located) IsKnown() bool { return l.Field != nil || l.Items != nil || l.Counted != nil }

// Value is what the fields hold. A caller compares it with the expression's value before it trusts them.
func (l Located) Value() any {
	switch {
	case l.Default != nil:
		return l.Default
	case l.Field != nil:
		return l.Field.Value
	case l.Counted != nil:
		return int64(len(jsonvalue.List(l.Counted.Value())))
	case l.Items == nil:
		return nil
	}
	values := make([]any, len(l.Items))
	for i, item := range l.Items {
		values[i] = item.Value()
	}
	return values
}

// Elements returns those of a list, and nil for any other value.
func (l Located) Elements() []Located {
	if l.Default != nil || l.Field == nil {
		return l.Items
	}
	var elements []Located
	for i := range jsonvalue.List(l.Field.Value) {
		elements = append(elements, Located{Field: l.Field.Item(i)})
	}
	return elements
}

// Locate follows paths, projections, filters, defaults, keys and length through data.
func (e *Expression) Locate(rt *Runtime, data Located) Located { return locate(rt, e.root, data) }

// stepsPerField is about what naming a field costs.
const stepsPerField = 10

func locate(rt *Runtime, n node, data Located) Located {
	if rt.Budget.Step(stepsPerField) != nil {
		return Located{}
	}
	switch n := n.(type) {
	case path:
		return n.locate(data)
	case *chain:
		return locate(rt, n.right, locate(rt, n.left, data))
	case *pipe:
		return locate(rt, n.right, locate(rt, n.left, data))
	case *or:
		left := locate(rt, n.left, data)
		if !left.IsKnown() || isTrue(left.Value()) {
			return left
		}
		if fallback, isLiteral := n.right.(literal); isLiteral {
			left.Default = fallback.value
			return left
		}
		return locate(rt, n.right, data)
	case *flatten:
		return gather(rt, locate(rt, n.list, data), func(element Located) []Located {
			if _, isList := element.Value().([]any); isList {
				return element.Elements()
			}
			return []Located{element}
		})
	case *projection:
		return n.locate(rt, locate(rt, n.list, data))
	case selectList:
		items := make([]Located, len(n))
		for i := range n {
			items[i] = locate(rt, n[i], data)
		}
		return Located{Items: items}
	case *call:
		if n.name == "length" || n.name == "keys" {
			return n.locate(rt, locate(rt, n.args[0], data))
		}
	}
	return Located{}
}

func (n *call) locate(rt *Runtime, argument Located) Located {
	if _, isList := argument.Value().([]any); isList && n.name == "length" {
		return Located{Counted: &argument}
	}
	fields, isObject := argument.Value().(map[string]any)
	if !isObject || n.name != "keys" || argument.Field == nil || rt.Budget.Step(stepsPerField*len(fields)) != nil {
		return Located{}
	}
	keys := Located{KeysOf: argument.Field, Items: []Located{}}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		keys.Items = append(keys.Items, Located{Field: argument.Field.KeyName(key)})
	}
	return keys
}

func (n path) locate(data Located) Located {
	for _, s := range n {
		switch {
		case s.key != nil && data.Key != nil:
			data = data.Key(s.key.Key)
		case data.Default != nil:
			return Located{}
		case s.key != nil && data.Field != nil:
			data = Located{Field: data.Field.Key(s.key.Key)}
		case s.key == nil && s.index >= 0 && data.Field != nil:
			data = Located{Field: data.Field.Item(s.index)}
		case s.key == nil && s.index >= 0 && s.index < len(data.Items):
			data = data.Items[s.index]
		default:
			return Located{}
		}
	}
	return data
}

// gather makes a list from the elements of another. A list that is missing, or is not changed, stays what it is.
func gather(rt *Runtime, list Located, each func(element Located) []Located) Located {
	if list.Value() == nil {
		return list
	}
	items, elements := []Located{}, list.Elements()
	for _, element := range elements {
		more := each(element)
		if rt.Budget.Step(stepsPerField*(1+len(more))) != nil {
			return Located{}
		}
		items = append(items, more...)
	}
	if slices.EqualFunc(items, elements, func(a, b Located) bool { return a.Field != nil && a.Field == b.Field }) {
		return list
	}
	return Located{Items: items}
}

func (n *projection) locate(rt *Runtime, list Located) Located {
	result := gather(rt, list, func(element Located) []Located { return n.locateOne(rt, element) })
	if n.filter != nil && isTrue(result.Value()) {
		// What is wanted of the elements that pass a filter is not wanted of the whole list.
		return Located{Items: result.Elements()}
	}
	if each, isPath := n.each.(path); result.Field != nil && !isTrue(result.Field.Value) && (!isPath || len(each) > 0) {
		// What is wanted of a field of the elements cannot be said of the empty list.
		return Located{}
	}
	return result
}

func (n *projection) locateOne(rt *Runtime, element Located) []Located {
	if n.filter != nil {
		if keep, err := evalIgnoringCallErrors(rt, n.filter, element.Value()); err != nil || !isTrue(keep) {
			return nil
		}
	}
	if result := locate(rt, n.each, element); result.Value() != nil {
		return []Located{result}
	}
	return nil
}
