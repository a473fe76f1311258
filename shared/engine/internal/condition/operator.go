package condition

import (
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
)

// operator compares a key with a value. Once the budget is spent its answer means nothing,
// and the caller finds out from the budget.
type operator struct {
	name   string
	family family
	// negated is set for the operators with Not in their name.
	negated bool
	// An operator of the family ordering has order and allows, and any other has holds.
	holds  func(b *budget.Budget, key, value any) bool
	order  func(b *budget.Budget, key, value any) (order int, ok bool)
	allows func(order int) bool
}

func (o *operator) isForDurations() bool { return strings.HasPrefix(o.name, "Duration") }

// accepts gives the answer of an equality or an ordering for two amounts in that order.
func (o *operator) accepts(order int) bool {
	if o.family == ordering {
		return o.allows(order)
	}
	return (order == 0) != o.negated
}

type family uint8

const (
	equality family = iota
	membership
	ordering
)

// operators is never modified.
var operators = func() []operator {
	all := []operator{
		{name: "Equals", holds: equals},
		{name: "NotEquals", negated: true, holds: notEquals},
		{name: "AnyIn", family: membership, holds: anyIn},
		{name: "AllIn", family: membership, holds: allIn},
		{name: "AnyNotIn", family: membership, negated: true, holds: anyNotIn},
		{name: "AllNotIn", family: membership, negated: true, holds: allNotIn},
	}
	orderings := []operator{
		{name: "GreaterThan", allows: func(order int) bool { return order > 0 }},
		{name: "GreaterThanOrEquals", allows: func(order int) bool { return order >= 0 }},
		{name: "LessThan", allows: func(order int) bool { return order < 0 }},
		{name: "LessThanOrEquals", allows: func(order int) bool { return order <= 0 }},
	}
	for _, o := range orderings {
		all = append(all, operator{name: o.name, family: ordering, order: compare, allows: o.allows})
	}
	for _, o := range orderings {
		all = append(all, operator{name: "Duration" + o.name, family: ordering, order: compareAsDurations, allows: o.allows})
	}
	return append(all,
		operator{name: "Equal", holds: equals},
		operator{name: "NotEqual", negated: true, holds: notEquals},
		operator{name: "In", family: membership, holds: in},
		operator{name: "NotIn", family: membership, negated: true, holds: notIn},
	)
}()

func operatorNamed(name string) *operator {
	for i := range operators {
		if strings.EqualFold(operators[i].name, name) {
			return &operators[i]
		}
	}
	return nil
}

func operatorNames() []string {
	var names []string
	for _, candidate := range operators {
		names = append(names, candidate.name)
	}
	return names
}
