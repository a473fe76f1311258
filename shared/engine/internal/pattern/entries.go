package pattern

import (
	"slices"
)

// conditionIn returns the wider of Global and Condition that the node holds, or None.
func conditionIn(n node) Anchor {
	switch n := n.(type) {
	case *object:
		return n.condition
	case *list:
		if len(n.conditional) > 0 {
			return conditionIn(n.items[n.conditional[0]])
		}
	}
	return None
}

// matchPlain holds each element to every item without a condition, except those that cannot hold together with one that it matches.
func (l *list) matchPlain(m *matcher, elements []any) Outcome {
	var met, missed []int
	for at, element := range elements {
		met, missed = met[:0], missed[:0]
		for _, i := range l.plain {
			if accepts(m, l.items[i], element) {
				met = append(met, i)
			} else {
				missed = append(missed, i)
			}
		}
		for _, i := range missed {
			isAlternative := func(other int) bool { return disjoint(m, l.items[i], l.items[other], true) }
			if !slices.ContainsFunc(met, isAlternative) {
				return l.matchElement(m, i, at, element)
			}
		}
		if m.budget.Err() != nil {
			return Failed
		}
	}
	return Matched
}

// lacking returns the items that the list must have an element for, and has not.
//
// Alternatives may mean "only these" or "all of these". So a list that goes beyond the first item,
// which is all that Kyverno allows, must satisfy both readings.
func (l *list) lacking(m *matcher, elements []any) (items []int) {
	if len(l.plain) < 2 || l.plain[0] != 0 || l.isNested() {
		return nil
	}
	if !slices.ContainsFunc(elements, func(element any) bool { return !accepts(m, l.items[0], element) }) {
		return nil
	}
	for _, i := range l.plain {
		if m.budget.Err() == nil && !someMatch(m, l.items[i], elements) {
			items = append(items, i)
		}
	}
	return items
}

// accepts matches without leaving a path.
func accepts(m *matcher, n node, value any) bool {
	outcome := n.match(m, value)
	m.path = nil
	return outcome == Matched
}
