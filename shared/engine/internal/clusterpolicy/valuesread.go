package clusterpolicy

import (
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/reads"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// fieldValues returns what a CEL expression with these fields sees of the object.
func fieldValues(s *scope, fields []reads.Field) []any {
	return reads.Values(s.asPod(s.object), fields)
}

// valuesRead returns what the conditions see of their variables. It leaves out a lone scalar, which cannot hide
// a second violation: as in a pattern, it may go from one forbidden value to another.
func (d *denyCheck) valuesRead(s *scope) (values []any) {
	for _, operand := range d.conditions.Operands() {
		if operand.HasNested() {
			value, _ := operand.Resolve(s)
			values = append(values, value)
		}
		for _, variable := range operand.Variables() {
			for _, path := range variable.Expression.Reads() {
				if len(path) == 0 {
					values = append(values, s.object)
					continue
				}
				value, _, _ := s.Lookup(path[0])
				values = append(values, s.throughLists(value, path[1:]))
			}
		}
	}
	if len(values) == 1 && jsonvalue.List(values[0]) == nil && jsonvalue.Object(values[0]) == nil {
		return nil
	}
	return values
}

// throughLists returns the value at path, following it into each element of a list.
func (s *scope) throughLists(value any, path []string) any {
	if len(path) == 0 || s.run.Budget.Step(1) != nil {
		return value
	}
	list, isList := value.([]any)
	if !isList {
		return s.throughLists(jsonvalue.Get(value, path[0]), path[1:])
	}
	found := make([]any, len(list))
	for i, element := range list {
		found[i] = s.throughLists(element, path)
	}
	return found
}
