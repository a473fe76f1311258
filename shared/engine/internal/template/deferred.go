package template

import (
	"errors"
	"slices"
)

// Deferred is a string with {{ @ }} inside a list. What it stands for depends on the element that it is applied to.
type Deferred struct {
	text     *text
	resolver Resolver
}

// Over resolves the string, with current for {{ @ }}.
func (d Deferred) Over(current any) (any, error) {
	if current == nil {
		return nil, errors.New("{{ @ }} has no value, because the element lacks this field")
	}
	return d.text.resolve(overValue{d.resolver, current})
}

type overValue struct {
	Resolver
	current any
}

func (o overValue) Value(variable Variable) (any, error) {
	if variable.InPlace {
		return o.current, nil
	}
	return o.Resolver.Value(variable)
}

// DeferringInLists returns a template that resolves to a Deferred wherever a value inside a list has {{ @ }}.
func (t *Template) DeferringInLists() *Template {
	if !slices.ContainsFunc(t.variables, isInPlace) {
		return t
	}
	deferring := *t
	deferring.root = deferred(t.root, false)
	return &deferring
}

func isInPlace(variable Variable) bool { return variable.InPlace }

func deferred(n node, inList bool) node {
	each := func(nodes []node, inList bool) []node {
		changed := make([]node, len(nodes))
		for i := range nodes {
			changed[i] = deferred(nodes[i], inList)
		}
		return changed
	}
	switch n := n.(type) {
	case list:
		return list(each(n, true))
	case *object:
		return &object{keys: n.keys, values: each(n.values, inList)}
	case *text:
		if inList && slices.ContainsFunc(n.variables(), isInPlace) {
			return deferredText{n}
		}
	}
	return n
}

type deferredText struct{ text *text }

func (d deferredText) resolve(r Resolver) (any, error) { return Deferred{d.text, r}, nil }
