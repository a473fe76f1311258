package condition

import (
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
)

// Split returns two blocks that both hold exactly when c does. The first has the conditions whose operands are all
// chosen. The conditions under any stay together, and go to the second unless every one is chosen.
func (c *Conditions) Split(chosen func(operand *template.Template) bool) (first, second *Conditions) {
	first, second = &Conditions{}, &Conditions{}
	isLeft := func(each condition) bool { return !chosen(each.key) || !chosen(each.value) }
	for _, each := range c.allOf {
		if isLeft(each) {
			second.allOf = append(second.allOf, each)
		} else {
			first.allOf = append(first.allOf, each)
		}
	}
	withAny := first
	if slices.ContainsFunc(c.anyOf, isLeft) {
		withAny = second
	}
	withAny.anyOf, withAny.hasAny = c.anyOf, c.hasAny
	return first, second
}
