package pattern

import (
	"reflect"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
)

// group is the items of a list that are alternatives, because they want different values in one place:
// [get, list], or [{name: a}, {name: b}]. An element must match one item of each group.
type group struct {
	items []int
	// anchor is Global or Condition for an item that holds such an anchor. That item stands alone.
	anchor Anchor
}

func (l *list) addToGroup(b *budget.Budget, written []any, index int) {
	anchor := conditionIn(l.items[index])
	for i := 0; anchor == None && i < len(l.groups) && b.Step(1) == nil; i++ {
		g := &l.groups[i]
		first, item := written[g.items[0]], written[index]
		if g.anchor == None && (reflect.DeepEqual(first, item) || compete(b, first, item)) {
			g.items = append(g.items, index)
			return
		}
	}
	l.groups = append(l.groups, group{items: []int{index}, anchor: anchor})
}

// conditionIn returns the wider of Global and Condition that the node holds, or None.
func conditionIn(n node) (found Anchor) {
	switch n := n.(type) {
	case *object:
		return n.condition
	case *list:
		for _, g := range n.groups {
			found = max(found, g.anchor)
		}
	}
	return found
}

// compete reports whether two patterns name different values for one field.
func compete(b *budget.Budget, x, y any) bool {
	if b.Step(1) != nil || reflect.DeepEqual(x, y) {
		return false
	}
	switch x := x.(type) {
	case map[string]any:
		other, _ := y.(map[string]any)
		return fieldsCompete(b, x, other)
	case []any:
		others, _ := y.([]any)
		for _, item := range x {
			for _, other := range others {
				if competes := compete(b, item, other); competes || b.Err() != nil {
					return competes
				}
			}
		}
		return false
	default:
		return namesValues(x) && namesValues(y)
	}
}

func fieldsCompete(b *budget.Budget, x, y map[string]any) bool {
	if b.Step(len(x)) != nil {
		return false
	}
	for written, value := range x {
		anchor, key := ParseKey(written)
		if anchor == Negation || onlyPresent(value) {
			continue
		}
		for _, spelling := range []string{key, "=(" + key + ")"} {
			if other, found := y[spelling]; found && !onlyPresent(other) && compete(b, value, other) {
				return true
			}
		}
	}
	return false
}

// namesValues is false for a pattern that only rules values out, such as !root or <10.
func namesValues(pattern any) bool {
	text, _ := pattern.(string)
	return strings.IndexAny(strings.TrimSpace(text), "!<>") != 0 && !strings.Contains(text, "!-")
}

func onlyPresent(pattern any) bool { return pattern == "*" || pattern == "?*" || pattern == "*?" }
