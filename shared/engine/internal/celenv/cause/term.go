package cause

import (
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/parser"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/celvalue"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/mismatch"
)

const (
	// stepsPerTerm and stepsPerNodePlanned are about what it costs to look at a term, and to plan one.
	stepsPerTerm        = 5
	stepsPerNodePlanned = 100
	// standIn is the name of a value that is tried in place of a part of an expression.
	standIn = "@standIn"
)

// term is a part of an expression, with the names that are bound around it.
type term struct {
	ast.Expr
	tree   *ast.AST
	locals *local
}

// local is a name that a loop or cel.bind has bound. It has a field or a term if its source is known.
type local struct {
	name  string
	value ref.Val
	field *mismatch.Field
	term  *term
	outer *local
}

func (l *local) find(name string) *local {
	for l != nil && l.name != name {
		l = l.outer
	}
	return l
}

func (t term) part(e ast.Expr) term { return term{e, t.tree, t.locals} }

func (t term) with(name string, bound local) term {
	bound.name, bound.outer = name, t.locals
	return term{t.Expr, t.tree, &bound}
}

// function is empty for anything but a call.
func (t term) function() string { return t.AsCall().FunctionName() }

// operands returns those of a call, starting with its target.
func (t term) operands() (all []term) {
	if t.Kind() != ast.CallKind {
		return nil
	}
	if t.AsCall().IsMemberFunction() {
		all = append(all, t.part(t.AsCall().Target()))
	}
	for _, arg := range t.AsCall().Args() {
		all = append(all, t.part(arg))
	}
	return all
}

// fieldOfGlobal returns b for a.b, if a is the global of the given name.
func (t term) fieldOfGlobal(name string) (string, bool) {
	selection := t.AsSelect()
	if t.Kind() != ast.SelectKind || selection.IsTestOnly() {
		return "", false
	}
	return selection.FieldName(), selection.Operand().AsIdent() == name && t.locals.find(name) == nil
}

func (t term) text() string {
	text, err := parser.Unparse(t.Expr, t.tree.SourceInfo(), parser.WrapOnOperators())
	if err != nil {
		return "a part of the expression"
	}
	return text
}

func (f *finder) isSpent() bool { return f.budget.Step(stepsPerTerm) != nil }

// follow goes through variables and bindings to the expression behind them.
func (f *finder) follow(t term) term {
	for !f.isSpent() {
		name, isVariable := t.fieldOfGlobal("variables")
		switch bound, shape := t.locals.find(t.AsIdent()), loopOf(t); {
		case bound != nil && bound.term != nil:
			t = *bound.term
		case isVariable && f.source.Variable(name) != nil:
			tree := f.source.Variable(name)
			t = term{Expr: tree.Expr(), tree: tree}
		case t.function() == overloads.TypeConvertDyn:
			t = t.operands()[0]
		case shape.macro == bind:
			value := t.part(t.AsComprehension().AccuInit())
			t = t.part(t.AsComprehension().Result()).with(t.AsComprehension().AccuVar(), local{value: f.value(value), term: &value})
		default:
			return t
		}
	}
	return t
}

// branch returns the side that a ? b : c takes.
func (f *finder) branch(t term) (term, bool) {
	if t.function() != operators.Conditional {
		return t, false
	}
	operands := t.operands()
	switch f.value(operands[0]) {
	case types.True:
		return operands[1], true
	case types.False:
		return operands[2], true
	default:
		return t, false
	}
}

// planKey is a part of an expression, and the part within it that is replaced, if any.
type planKey struct{ whole, replaced ast.Expr }

func (f *finder) value(t term) ref.Val { return f.valueWith(t, nil, nil) }

// valueWith evaluates t with another value in place of one of its parts.
func (f *finder) valueWith(t term, replaced ast.Expr, value ref.Val) ref.Val {
	if f.isSpent() {
		return types.WrapErr(f.budget.Err())
	}
	key := planKey{t.Expr, replaced}
	if f.programs[key] == nil {
		f.programs[key] = f.source.Plan(f.extract(t, replaced))
	}
	if replaced != nil {
		t = t.with(standIn, local{value: value})
	}
	return f.programs[key](func(name string) ref.Val {
		if bound := t.locals.find(name); bound != nil {
			return bound.value
		}
		return nil
	})
}

// extract copies a term into a tree of its own, since planning rewrites it and uses the IDs that are free in it.
func (f *finder) extract(t term, replaced ast.Expr) *ast.AST {
	factory := ast.NewExprFactory()
	root, typeMap, references := factory.CopyExpr(t.Expr), map[int64]*types.Type{}, map[int64]*ast.ReferenceInfo{}
	ast.PostOrderVisit(root, ast.NewExprVisitor(func(e ast.Expr) {
		if replaced != nil && e.ID() == replaced.ID() {
			e.SetKindCase(factory.NewIdent(e.ID(), standIn))
		}
	}))
	ast.PostOrderVisit(root, ast.NewExprVisitor(func(e ast.Expr) {
		_ = f.budget.Step(stepsPerNodePlanned) // The next evaluation has the error.
		typeMap[e.ID()] = t.tree.GetType(e.ID())
		if e.AsIdent() == standIn {
			references[e.ID()] = ast.NewIdentReference(standIn, nil)
		} else if reference, found := t.tree.ReferenceMap()[e.ID()]; found {
			references[e.ID()] = reference
		}
	}))
	return ast.NewCheckedAST(ast.NewAST(root, ast.NewSourceInfo(nil)), typeMap, references)
}

// plain returns a term's value as JSON. A quantity or the like is given as the text that it was made from.
func (f *finder) plain(t term) (any, bool) {
	value := f.value(t)
	if types.IsError(value) {
		return nil, false
	}
	if t = f.follow(t); t.function() == "quantity" || t.function() == "duration" || t.function() == "semver" {
		return f.plain(t.operands()[0])
	}
	converted, err := celvalue.JSON(f.budget, value)
	return converted, err == nil
}
