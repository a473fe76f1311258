package celenv

import (
	"unique"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/parser"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
)

// Policies of one family tend to start with the same variable, such as a list of all containers.
// One that only gathers parts of the object is worked out once for a request.

const (
	maxShared      = 8
	maxSharedBytes = 64 << 10
)

// gathering identifies such a variable across policies. Its zero value stands for any other.
type gathering = unique.Handle[string]

func gatheringOf(checked *ast.AST) gathering {
	gathers := true
	ast.PostOrderVisit(checked.Expr(), ast.NewExprVisitor(func(e ast.Expr) { gathers = gathers && onlyGathers(e) }))
	if !gathers {
		return gathering{}
	}
	// With its source info, has() would be written as it was before autogen redirected it.
	text, err := parser.Unparse(checked.Expr(), ast.NewSourceInfo(nil))
	if err != nil {
		return gathering{}
	}
	return unique.Make(text)
}

func onlyGathers(e ast.Expr) bool {
	switch e.Kind() {
	case ast.LiteralKind, ast.ListKind, ast.SelectKind:
		return true
	case ast.IdentKind:
		return e.AsIdent() == "object" || e.AsIdent() == namePod
	case ast.CallKind:
		switch e.AsCall().FunctionName() {
		case operators.Add, operators.Conditional, operators.Index, operators.OptIndex, operators.OptSelect, "orValue":
			return true
		}
	default:
	}
	return false
}

type gathered struct {
	by          gathering
	object, pod map[string]any
	value       ref.Val
	cost        budget.Cost
}

type sharedValues struct{ known []gathered }

// variable evaluates a variable, unless another policy has. It costs the same either way, so that
// a policy's verdict never depends on the others.
func (s *Scope) variable(e *Expression) ref.Val {
	object, isObject := s.inputs.Object.(map[string]any)
	if e.gathering == (gathering{}) || !isObject || s.run.Env.Explain {
		return e.value(s)
	}
	pod, _ := s.inputs.Pod.(map[string]any)
	shared := eval.Once(s.run, func(*eval.Run) *sharedValues { return &sharedValues{} })
	for _, known := range shared.known {
		if known.by == e.gathering && jsonops.Same(known.object, object) && jsonops.Same(known.pod, pod) {
			if err := s.run.Budget.Spend(known.cost); err != nil {
				return types.WrapErr(err)
			}
			return known.value
		}
	}
	before := s.run.Budget.Spent()
	value := e.value(s)
	if cost := s.run.Budget.Since(before); !types.IsError(value) && len(shared.known) < maxShared && cost.Bytes <= maxSharedBytes {
		shared.known = append(shared.known, gathered{e.gathering, object, pod, value, cost})
	}
	return value
}
