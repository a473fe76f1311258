package condition

import (
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
)

// Alternatives returns a block for each condition of any, together with all. The block holds if one of them does.
func (c *Conditions) Alternatives() []*Conditions {
	if c == nil || len(c.anyOf) < 2 {
		return []*Conditions{c}
	}
	alternatives := make([]*Conditions, len(c.anyOf))
	for i := range c.anyOf {
		one := *c
		one.anyOf = c.anyOf[i : i+1]
		alternatives[i] = &one
	}
	return alternatives
}

// Operands returns the key and the value of each condition.
func (c *Conditions) Operands() (operands []*template.Template) {
	if c == nil {
		return nil
	}
	for _, each := range slices.Concat(c.anyOf, c.allOf) {
		// A condition that was refused may have none.
		if each.key != nil {
			operands = append(operands, each.key, each.value)
		}
	}
	return operands
}
