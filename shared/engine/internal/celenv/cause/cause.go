// Package cause finds out why a CEL expression is false.
//
// It walks the checked expression from the top, and has the ordinary planner evaluate each part, so it never decides
// for itself what a part gives. It descends into the operands and elements that give the wrong answer, until it reaches
// a comparison. There it follows the operand back to a field of the object, through variables, loops and defaults.
// What it cannot follow is named by its expression.
package cause

import (
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/mismatch"
)

// Source is the evaluation in which an expression was false.
type Source interface {
	// Variable returns the checked expression of one of the policy's variables, or nil.
	Variable(name string) *ast.AST
	// Global returns object, oldObject and the like, or nil for a name that has no fields.
	Global(name string) *mismatch.Field
	// Images returns the fields of a list of the variable images.
	Images(group string) []*mismatch.Field
	// Plan may rewrite checked.
	Plan(checked *ast.AST) Program
}

// Program evaluates a part of an expression. local returns nil for a name that is not bound around it.
type Program func(local func(name string) ref.Val) ref.Val

type finder struct {
	source   Source
	budget   *budget.Budget
	programs map[planKey]Program
	standIn  ast.Expr
}

// Find says why an expression, which was parsed with its macro calls, is not true. It means nothing once the budget is spent.
func Find(b *budget.Budget, source Source, checked *ast.AST) []mismatch.Finding {
	f := &finder{source: source, budget: b, programs: map[planKey]Program{}, standIn: ast.NewExprFactory().NewIdent(0, standIn)}
	return f.explain(term{Expr: checked.Expr(), tree: checked}, true)
}

// explain is empty if t gives want, or if no request could make it.
func (f *finder) explain(t term, want bool) []mismatch.Finding {
	value := f.value(t)
	if value == types.Bool(want) {
		return nil
	}
	if t = f.follow(t); f.isSpent() {
		return mismatch.Unsure()
	}
	name, l := t.function(), loopOf(t)
	switch {
	case t.Kind() == ast.LiteralKind:
		return nil
	case name == operators.LogicalNot:
		return f.explain(t.operands()[0], !want)
	case name == operators.LogicalAnd || name == operators.LogicalOr:
		return f.junction(t, want)
	case l.macro == all && want, l.macro == exists && !want:
		return f.every(l, want)
	case l.macro == all, l.macro == exists:
		return f.some(l, want)
	case l.macro == existsOne && want && !f.holdsForAny(l):
		return f.some(l, want)
	case t.AsSelect().IsTestOnly():
		if at := f.locateSelection(t); at != nil {
			return presence(at, want)
		}
		return f.plainly(t)
	case name == operators.Conditional:
		return f.conditional(t, want)
	case f.locate(t) != nil:
		return f.about(test{t, want, types.IsError(value)}, t, strconv.FormatBool(want))
	default:
		return f.call(test{t, want, types.IsError(value)})
	}
}

func (f *finder) junction(t term, want bool) []mismatch.Finding {
	var parts [][]mismatch.Finding
	for _, operand := range chain(t, t.function()) {
		parts = append(parts, f.explain(operand, want))
	}
	if needsAll := (t.function() == operators.LogicalAnd) == want; needsAll {
		return mismatch.All(slices.Concat(parts...))
	}
	return mismatch.Either(parts...)
}

// chain returns a, b and c for a && b && c.
func chain(t term, operator string) (operands []term) {
	if t.function() != operator {
		return []term{t}
	}
	for _, operand := range t.operands() {
		operands = append(operands, chain(operand, operator)...)
	}
	return operands
}

func (f *finder) conditional(t term, want bool) []mismatch.Finding {
	taken, known := f.branch(t)
	if !known {
		return mismatch.Unsure()
	}
	if found := f.explain(taken, want); len(found) > 0 {
		return found
	}
	// This side is a constant, so the condition has to change.
	condition := t.operands()[0]
	return f.explain(condition, f.value(condition) != types.True)
}

func (f *finder) holdsForAny(l loop) bool {
	turns, _ := f.turns(l)
	return slices.ContainsFunc(turns, func(turn term) bool { return f.value(turn.part(l.test)) == types.True })
}

// plainly names a term that gives the wrong answer by its text, with the values that it reads.
func (f *finder) plainly(t term) []mismatch.Finding {
	const maxValues = 3
	found, isBool := f.value(t).(types.Bool)
	if !isBool {
		return mismatch.Unsure()
	}
	var values []string
	for _, part := range f.reads(t) {
		if len(values) == maxValues {
			break
		}
		if value, ok := f.plain(part); ok {
			if text := part.text() + " is " + mismatch.Show(value); !slices.Contains(values, text) {
				values = append(values, text)
			}
		}
	}
	finding := mismatch.Finding{Field: f.expression(t, bool(found)), Wanted: []string{strconv.FormatBool(!bool(found))}}
	if len(values) > 0 {
		finding.Found = strconv.FormatBool(bool(found)) + ", as " + strings.Join(values, " and ")
	}
	return []mismatch.Finding{finding}
}
