package pattern

import "github.com/plimsoll-io/plimsoll/shared/jsontree"

// Select adds what the pattern reads of a value.
func (p *Pattern) Select(value *jsontree.Selection) { selectFor(p.root, value) }

func selectFor(n node, value *jsontree.Selection) {
	switch n := n.(type) {
	case *object:
		selectMembers(n.anchors, value)
		selectMembers(n.rest, value)
	case *list:
		selectItems(n.items, value)
	case *existence:
		selectItems(n.items, value)
	default:
		value.All()
	}
}

func selectItems(items []node, value *jsontree.Selection) {
	for _, item := range items {
		selectFor(item, value)
	}
}

func selectMembers(members []member, value *jsontree.Selection) {
	for i := range members {
		switch f := &members[i]; {
		case f.wildcard:
			value.All()
		case f.anything || f.anchor == Negation:
			value.Key(f.key)
		default:
			selectFor(f.value, value.Key(f.key))
		}
	}
}
