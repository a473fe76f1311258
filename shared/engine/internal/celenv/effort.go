package celenv

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/overloads"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
)

const (
	// maxSourceBytes is for all the expressions of a policy. cel-go allows one 100,000 characters.
	maxSourceBytes = 256 << 10
	// maxNodes is for one expression with its macros expanded.
	maxNodes = 20_000
	// maxOperations is for one expression. The type checker's time grows with their square.
	maxOperations = 2000
	// maxCheckWork is a second or two of type checking: a hundred expressions of 280 operations.
	maxCheckWork = 2 * maxOperations * maxOperations
	// costlyDepth is the nesting of lists, maps and loops at which checking takes twice as long.
	costlyDepth = 20
)

// Effort is what has gone into compiling one policy. The zero value is ready.
type Effort struct {
	sourceBytes, checkWork int
	patterns, partPatterns *budget.Budget
	// spent is set once a limit on the whole policy is passed.
	spent bool
}

func (e *Effort) patternBudget() *budget.Budget {
	if e.patterns == nil {
		e.patterns = budget.New(context.Background())
	}
	return e.patterns
}

func (e *Effort) chargeSource(source string) error {
	e.sourceBytes += len(source)
	if e.sourceBytes > maxSourceBytes {
		e.spent = true
		return fmt.Errorf("the policy has more than %d KiB of CEL", maxSourceBytes>>10)
	}
	return nil
}

func (e *Effort) chargeCheck(parsed *ast.AST) error {
	operations, depth := measure(ast.NavigateAST(parsed))
	if operations > maxOperations {
		return fmt.Errorf("the expression has more than %d operations; split it into variables", maxOperations)
	}
	e.checkWork += operations * operations * (1 + depth*depth/(costlyDepth*costlyDepth))
	if e.checkWork > maxCheckWork {
		e.spent = true
		return errors.New("the policy has too many long or deeply nested expressions; split them into variables")
	}
	return nil
}

// measure counts calls and literals of lists and maps, and how deep lists, maps and loops nest.
func measure(e ast.NavigableExpr) (operations, depth int) {
	for _, child := range e.Children() {
		childOperations, childDepth := measure(child)
		operations, depth = operations+childOperations, max(depth, childDepth)
	}
	switch e.Kind() {
	case ast.ListKind, ast.MapKind:
		return operations + 1, depth + 1
	case ast.ComprehensionKind:
		return operations, depth + 1
	case ast.CallKind:
		return operations + 1, depth
	default:
		return operations, depth
	}
}

// hideKeyTypes makes computed map keys dynamic. Each .map(x, {x: x}) would otherwise double the
// size of a type.
func hideKeyTypes(parsed *ast.AST) {
	factory, nextID := ast.NewExprFactory(), ast.MaxID(parsed)
	ast.PostOrderVisit(parsed.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() != ast.MapKind {
			return
		}
		entries := slices.Clone(e.AsMap().Entries())
		for i, item := range entries {
			if entry := item.AsMapEntry(); entry.Key().Kind() != ast.LiteralKind {
				nextID++
				key := factory.NewCall(nextID, overloads.TypeConvertDyn, entry.Key())
				entries[i] = factory.NewMapEntry(item.ID(), key, entry.Value(), entry.IsOptional())
			}
		}
		e.SetKindCase(factory.NewMap(e.ID(), entries))
	}))
}
