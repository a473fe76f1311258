// Package meter plans checked CEL expressions so that they spend from the run's budget.
//
// cel-go's own cost tracker is slower, since it observes every node, and it counts a call only after it has run. Here a loop
// pays for its whole body once per iteration, and a call whose work depends on its arguments pays
// before it starts. When the budget is spent loops end and calls fail, so the value that an
// expression then gives means nothing: the caller must check the budget first.
package meter

import (
	"fmt"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/celvalue"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
)

const (
	// RunName must resolve to the *eval.Run in the activation of a planned expression.
	RunName = "@run"
	// OrValue is a function of two arguments: the first, unwrapped if it is optional, or the
	// second if it is an optional without a value.
	OrValue = "@orValue"
)

// Function implements a call that needs the run. Its arguments have been weighed, and none is
// an error. It returns a JSON or CEL value, whose size it must charge for.
type Function func(run *eval.Run, args []ref.Val) (any, error)

// Resolver returns the Function for a call, or nil if cel-go implements it.
type Resolver func(call interpreter.InterpretableCall) Function

// Planner holds the bindings that all expressions share. It is safe for concurrent use.
type Planner struct {
	env        *cel.Env
	dispatcher interpreter.Dispatcher
}

// NewPlanner binds the functions of env. placeholders are the functions or overloads of a
// Resolver that cel-go will not plan without a binding of their own.
func NewPlanner(env *cel.Env, placeholders []string) (*Planner, error) {
	dispatcher := interpreter.NewDispatcher()
	for _, name := range placeholders {
		unresolved := func(...ref.Val) ref.Val { return types.NoSuchOverloadErr() }
		if err := dispatcher.Add(&functions.Overload{Operator: name, Function: unresolved}); err != nil {
			return nil, err
		}
	}
	for name, function := range env.Functions() {
		bindings, err := function.Bindings()
		if err == nil {
			err = dispatcher.Add(bindings...)
		}
		if err != nil {
			return nil, fmt.Errorf("binding %s: %w", name, err)
		}
	}
	return &Planner{env: env, dispatcher: dispatcher}, nil
}

// Program is a planned expression.
type Program struct {
	root interpreter.InterpretableV2
	// direct is nil if the expression has no direct form.
	direct directNode
	// steps is the cost of visiting each node once.
	steps int
}

// Plan rewrites checked, which must not be used afterwards, and plans it. Constant patterns are
// compiled now, and charged to patternBudget.
func (p *Planner) Plan(patternBudget *budget.Budget, checked *ast.AST, provider types.Provider, resolve Resolver, variables Variables) (Program, error) {
	marks := newMarks(checked)
	steps := marks.mark(checked.Expr())
	d := decorator{dispatcher: p.dispatcher, marks: marks, resolve: resolve, patternBudget: patternBudget, pure: map[int64]Function{}}
	attributes := interpreter.NewAttributeFactory(p.env.Container, celvalue.Adapter{}, provider)
	root, err := interpreter.NewInterpreter(p.dispatcher, p.env.Container, provider, celvalue.Adapter{}, attributes).
		NewInterpretable(checked, interpreter.CustomDecoratorV2(d.decorate))
	if err != nil {
		return Program{}, err
	}
	direct := directPlanner{checked: checked, marks: marks, pure: d.pure, variables: variables}
	return Program{root: root, direct: direct.root(), steps: steps}, nil
}

// Eval returns the expression's value, which is the budget's error if that is spent.
func (p Program) Eval(run *eval.Run, frame *interpreter.ExecutionFrame) ref.Val {
	if err := run.Budget.Step(p.steps); err != nil {
		return types.WrapErr(err)
	}
	value := p.root.Exec(frame)
	if err := run.Budget.Err(); err != nil {
		return types.WrapErr(err)
	}
	return value
}

func runOf(frame *interpreter.ExecutionFrame) *eval.Run {
	value, _ := frame.ResolveName(RunName)
	run, _ := value.(*eval.Run)
	return run
}

// node adapts a function to cel-go's interpreter.
type node struct {
	id   int64
	exec execFunc
}

type execFunc func(frame *interpreter.ExecutionFrame) ref.Val

func (n *node) ID() int64 { return n.id }

func (n *node) Exec(frame *interpreter.ExecutionFrame) ref.Val { return n.exec(frame) }

func (n *node) Eval(vars interpreter.Activation) ref.Val { return n.exec(interpreter.AsFrame(vars)) }
