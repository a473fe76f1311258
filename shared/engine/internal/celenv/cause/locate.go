package cause

import (
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/meter"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/mismatch"
)

// locate returns the field whose value a term gives, or would give if it were set. It is nil if there is none.
func (f *finder) locate(t term) *mismatch.Field {
	if t = f.follow(t); f.isSpent() {
		return nil
	}
	switch t.Kind() {
	case ast.IdentKind:
		if bound := t.locals.find(t.AsIdent()); bound != nil {
			return bound.field
		}
		return f.source.Global(t.AsIdent())
	case ast.SelectKind:
		if t.AsSelect().IsTestOnly() {
			return nil
		}
		return f.locateSelection(t)
	case ast.CallKind:
		return f.locateCall(t)
	default:
		return nil
	}
}

// locateSelection returns the field of a.b, or of has(a.b).
func (f *finder) locateSelection(t term) *mismatch.Field {
	if name, inRequest := t.fieldOfGlobal("request"); inRequest && name == "object" {
		return f.source.Global(name)
	}
	if parent := f.locate(t.part(t.AsSelect().Operand())); parent != nil {
		return parent.Key(t.AsSelect().FieldName())
	}
	return nil
}

func (f *finder) locateCall(t term) *mismatch.Field {
	switch operands := t.operands(); t.function() {
	case operators.OptSelect, operators.Index, operators.OptIndex:
		parent := f.locate(operands[0])
		if parent == nil {
			return nil
		}
		switch key := f.value(operands[1]).(type) {
		case types.String:
			return parent.Key(string(key))
		case types.Int:
			return parent.Item(int(key))
		}
	case "value":
		return f.locate(operands[0])
	case meter.OrValue, "or":
		first := f.locate(operands[0])
		if first == nil || first.IsSet {
			return first
		}
		if second := f.locate(operands[1]); second != nil && second.IsSet {
			return second
		}
		return first
	case operators.Conditional:
		taken, known := f.branch(t)
		if !known {
			return nil
		}
		if field := f.locate(taken); field != nil {
			return field
		}
		// This is has(a.b) ? a.b : c, which is orValue spelt out.
		if guard := operands[0]; guard.AsSelect().IsTestOnly() && taken.Expr == operands[2].Expr {
			if tested, field := f.locateSelection(guard), f.locate(operands[1]); tested != nil && field != nil && field.Is(tested) {
				return field
			}
		}
	}
	return nil
}

// reads returns the largest parts of a term that are fields or variables. It does not enter the body of a loop.
func (f *finder) reads(t term) (parts []term) {
	_, isVariable := t.fieldOfGlobal("variables")
	switch {
	case f.isSpent():
	case isVariable || t.locals.find(t.AsIdent()) != nil || f.locate(t) != nil:
		return []term{t}
	case t.Kind() == ast.SelectKind:
		return f.reads(t.part(t.AsSelect().Operand()))
	case t.Kind() == ast.ComprehensionKind:
		return f.reads(t.part(t.AsComprehension().IterRange()))
	case t.Kind() == ast.ListKind:
		for _, element := range t.AsList().Elements() {
			parts = append(parts, f.reads(t.part(element))...)
		}
	default:
		for _, operand := range t.operands() {
			parts = append(parts, f.reads(operand)...)
		}
	}
	return parts
}

// expression stands for a term that is not a field. It is in a container if that is the only one that the term reads.
func (f *finder) expression(t term, value any) *mismatch.Field {
	var within *mismatch.Field
	for _, part := range f.reads(t) {
		switch field := f.locate(part); {
		case field == nil || field.Container() == "":
		case within != nil && within.Container() != field.Container():
			return mismatch.Named(t.text(), value)
		default:
			within = field
		}
	}
	return within.Expression(t.text(), value)
}
