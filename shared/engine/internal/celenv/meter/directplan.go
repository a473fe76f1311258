package meter

import (
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/parser"
)

// Variables finds one of the policy's earlier variables.
type Variables func(name string) (index int, program Program, found bool)

// directPlanner builds the direct form of a marked expression. It keeps going after a part that has none,
// so that building a node needs no check for each child.
type directPlanner struct {
	checked   *ast.AST
	marks     *marks
	pure      map[int64]Function
	variables Variables
	// locals are the names of Direct.locals.
	locals []string
	failed bool
}

// root returns nil if the expression has no direct form.
func (p *directPlanner) root() directNode {
	if n := p.plan(p.checked.Expr()); !p.failed {
		return n
	}
	return nil
}

func (p *directPlanner) fail() directNode {
	p.failed = true
	return &constant{}
}

func (p *directPlanner) plan(e ast.Expr) directNode {
	switch kind := e.Kind(); {
	case p.failed:
	case kind == ast.LiteralKind:
		value, _ := fromCEL(e.AsLiteral())
		return &constant{value}
	case kind == ast.IdentKind:
		return p.name(e)
	case kind == ast.SelectKind && e.AsSelect().IsTestOnly():
		return presence{p.extend(e.AsSelect().Operand(), pathStep{name: e.AsSelect().FieldName(), mayLack: true})}
	case isSelection(e):
		// An optional has no direct form as a value.
		if n := p.path(e); len(n.steps) == 0 {
			return n.base
		} else if !n.isOptional() {
			return n
		}
	case kind == ast.CallKind:
		return p.call(e)
	case kind == ast.ListKind && len(e.AsList().OptionalIndices()) == 0:
		return p.list(e.AsList().Elements())
	case kind == ast.MapKind && e.AsMap().Size() == 0:
		return &constant{map[string]any{}}
	case kind == ast.ComprehensionKind:
		return p.loop(e.AsComprehension())
	}
	return p.fail()
}

func (p *directPlanner) name(e ast.Expr) directNode {
	name := e.AsIdent()
	if reference := p.checked.ReferenceMap()[e.ID()]; reference == nil || reference.Name != name || reference.Value != nil ||
		p.checked.GetType(e.ID()).Kind() == types.TypeKind {
		return p.fail()
	}
	for slot, bound := range slices.Backward(p.locals) {
		if bound == name {
			return local(slot)
		}
	}
	switch name {
	case "object", "oldObject", "params", "request":
		return input(name)
	}
	return p.fail()
}

func isSelection(e ast.Expr) bool {
	switch e.AsCall().FunctionName() {
	case operators.OptSelect, operators.Index, operators.OptIndex:
		return true
	}
	return e.Kind() == ast.SelectKind && !e.AsSelect().IsTestOnly()
}

func (n *path) isOptional() bool { return len(n.steps) > 0 && n.steps[len(n.steps)-1].mayLack }

// path plans any expression as a path, which has no steps unless it is a selection.
func (p *directPlanner) path(e ast.Expr) *path {
	switch {
	case !isSelection(e):
		return &path{base: p.plan(e)}
	case e.Kind() != ast.SelectKind:
		call := e.AsCall()
		step, key := pathStep{mayLack: call.FunctionName() != operators.Index}, call.Args()[1]
		if name, isFixed := key.AsLiteral().(types.String); isFixed {
			step.name = string(name)
		} else {
			step.key = p.plan(unmarked(key, markKey))
		}
		return p.extend(call.Args()[0], step)
	case p.checked.ReferenceMap()[e.ID()] != nil:
		return &path{base: p.fail()}
	case e.AsSelect().Operand().AsIdent() == "variables" && !slices.Contains(p.locals, "variables"):
		index, program, found := p.variables(e.AsSelect().FieldName())
		if !found || program.direct == nil || index >= maxDirectVariables {
			return &path{base: p.fail()}
		}
		return &path{base: &variable{index, program}}
	default:
		return p.extend(e.AsSelect().Operand(), pathStep{name: e.AsSelect().FieldName()})
	}
}

func (p *directPlanner) extend(operand ast.Expr, step pathStep) *path {
	n := p.path(operand)
	step.mayLack = step.mayLack || n.isOptional()
	n.steps = append(n.steps, step)
	return n
}

func unmarked(e ast.Expr, mark string) ast.Expr {
	if call := e.AsCall(); call.FunctionName() == mark {
		return call.Args()[0]
	}
	return e
}

func (p *directPlanner) call(e ast.Expr) directNode {
	call := e.AsCall()
	args := call.Args()
	if call.IsMemberFunction() {
		args = append([]ast.Expr{call.Target()}, args...)
	}
	pair := func() operands {
		if len(args) != 2 {
			p.fail()
		}
		return operands{p.plan(args[0]), p.plan(args[len(args)-1])}
	}
	switch name := call.FunctionName(); name {
	case OrValue:
		return &withDefault{p.path(args[0]), p.plan(args[1])}
	case "hasValue":
		if n := p.path(args[0]); n.isOptional() {
			return presence{n}
		}
	case overloads.TypeConvertDyn:
		return p.plan(args[0])
	case operators.LogicalAnd, operators.LogicalOr:
		both := pair()
		return &logical{both.left, both.right, name == operators.LogicalOr}
	case operators.LogicalNot:
		return &not{p.plan(args[0])}
	case operators.Conditional:
		return &conditional{p.plan(args[0]), p.branch(args[1]), p.branch(args[2])}
	case operators.Equals, operators.NotEquals:
		return &equality{pair(), name == operators.Equals}
	case operators.In:
		return &membership{pair()}
	case operators.Add:
		return &addition{pair(), p.marks.appends[e.ID()]}
	case overloads.Size:
		return &sizeOf{p.plan(args[0])}
	}
	// A list or a map from a function is no JSON, so a loop over it would give up each time.
	if result := p.checked.GetType(e.ID()).Kind(); p.pure[e.ID()] == nil || result == types.ListKind || result == types.MapKind {
		return p.fail()
	}
	return &pureCall{p.pure[e.ID()], p.planAll(args)}
}

// branch leaves c ? has(a.?b.c) : d to cel-go, which gives the optional there and not a bool.
func (p *directPlanner) branch(e ast.Expr) directNode {
	n := p.plan(e)
	if has, ok := n.(presence); ok && len(has.steps) > 1 && has.steps[len(has.steps)-2].mayLack {
		return p.fail()
	}
	return n
}

func (p *directPlanner) planAll(expressions []ast.Expr) []directNode {
	nodes := make([]directNode, len(expressions))
	for i, e := range expressions {
		nodes[i] = p.plan(e)
	}
	return nodes
}

func (p *directPlanner) list(elements []ast.Expr) directNode {
	nodes := p.planAll(elements)
	values := make([]any, len(nodes))
	for i, n := range nodes {
		fixed, isFixed := n.(*constant)
		if !isFixed {
			return listOf(nodes)
		}
		values[i] = fixed.value
	}
	return &constant{values}
}

func (p *directPlanner) loop(e ast.ComprehensionExpr) directNode {
	initial, isFixed := p.plan(e.AccuInit()).(*constant)
	if !isFixed || e.HasIterVar2() || e.AccuVar() != parser.HiddenAccumulatorName || len(p.locals) == maxLocals {
		return p.fail()
	}
	n := &loop{over: p.plan(unmarked(e.IterRange(), markRange)), initial: initial.value, slot: len(p.locals), steps: p.marks.iterations[e.LoopCondition().ID()]}
	p.locals = append(p.locals, e.IterVar(), e.AccuVar())
	n.condition = p.plan(unmarked(unmarked(e.LoopCondition(), markIteration), operators.NotStrictlyFalse))
	n.step, n.result = p.plan(e.LoopStep()), p.plan(e.Result())
	p.locals = p.locals[:n.slot]
	return n
}
