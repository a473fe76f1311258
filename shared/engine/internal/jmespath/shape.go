package jmespath

import "slices"

// GivesList reports whether the expression is written to give a list, so that its null stands for an empty one.
func (e *Expression) GivesList() bool { return givesList(e.root) }

func givesList(n node) bool {
	switch n := n.(type) {
	case *projection, *flatten, *slice, selectList:
		return true
	case *chain:
		return givesList(n.right)
	case *pipe:
		return givesList(n.right)
	case *and:
		return givesList(n.right)
	case *or:
		return givesList(n.left) || givesList(n.right)
	case *call:
		return n.name == "not_null" && slices.ContainsFunc(n.args, givesList)
	default:
		return false
	}
}

// HidesMissing reports whether the expression gives null, and not an error, for a key that is missing.
func (e *Expression) HidesMissing() bool { return hidesMissing(e.root, false) }

func hidesMissing(n node, caught bool) bool {
	switch n := n.(type) {
	case path:
		return caught || slices.ContainsFunc(n, func(s step) bool { return s.key == nil })
	case *projection, *flatten, *slice:
		return true
	case *chain:
		return hidesMissing(n.right, caught)
	case *pipe:
		return hidesMissing(n.right, true)
	case *or:
		return hidesMissing(n.right, true)
	case *call:
		return n.name == "lookup" || n.name == "to_number"
	default:
		return false
	}
}
