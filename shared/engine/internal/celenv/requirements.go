package celenv

import (
	"context"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/reads"
)

// maxRequirements bounds the parts of one expression. One that has more stays whole.
const maxRequirements = 32

// Requirement is a part of an expression that must be true for the whole to be.
type Requirement struct {
	Expression *Expression
	// Fields are the parts of the object that it reads.
	Fields []reads.Field
}

// Requirements returns the parts of an expression that was compiled for Bool after SplitRequirements.
func (e *Expression) Requirements() []Requirement { return e.requirements }

// SplitRequirements makes the expressions to come know their Requirements. Call it before declaring variables.
func (c *Compiler) SplitRequirements() { c.fields = &reads.Fields{} }

func (c *Compiler) requirementsOf(whole *Expression, checked *ast.AST, lookups reads.Lookups) (requirements []Requirement) {
	parts := conjuncts(checked.Expr())
	if len(parts) > 1 && len(parts) <= maxRequirements {
		// A budget of its own keeps the second look at each regular expression from getting the policy refused.
		if c.effort.partPatterns == nil {
			c.effort.partPatterns = budget.New(context.Background())
		}
		for _, part := range parts {
			tree := ast.NewCheckedAST(ast.NewAST(part, checked.SourceInfo()), checked.TypeMap(), checked.ReferenceMap())
			program, err := c.program(c.effort.partPatterns, tree, lookups)
			if err != nil {
				break
			}
			requirements = append(requirements, Requirement{&Expression{Path: whole.Path, label: whole.label, program: program}, c.fields.Of(part)})
		}
	}
	if len(requirements) < len(parts) {
		return []Requirement{{whole, c.fields.Of(checked.Expr())}}
	}
	return requirements
}

// conjuncts splits a && b in two, and list.all(x, a && b) into list.all(x, a) and list.all(x, b).
func conjuncts(e ast.Expr) (parts []ast.Expr) {
	if call := e.AsCall(); call.FunctionName() == operators.LogicalAnd {
		for _, operand := range call.Args() {
			parts = append(parts, conjuncts(operand)...)
		}
		return parts
	}
	loop := e.AsComprehension()
	step := loop.LoopStep().AsCall()
	isAll := e.Kind() == ast.ComprehensionKind && loop.AccuInit().AsLiteral() == types.True && loop.Result().AsIdent() == loop.AccuVar() &&
		step.FunctionName() == operators.LogicalAnd && step.Args()[0].AsIdent() == loop.AccuVar()
	if !isAll {
		return []ast.Expr{e}
	}
	// The copies keep their IDs, by which the checker's findings are known.
	factory := ast.NewExprFactory()
	for _, test := range conjuncts(step.Args()[1]) {
		parts = append(parts, factory.NewComprehensionTwoVar(e.ID(), loop.IterRange(), loop.IterVar(), loop.IterVar2(), loop.AccuVar(), loop.AccuInit(),
			loop.LoopCondition(), factory.NewCall(loop.LoopStep().ID(), operators.LogicalAnd, step.Args()[0], test), loop.Result()))
	}
	return parts
}
