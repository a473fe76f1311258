package celenv

import (
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
)

// readsRequestIndirectly reports whether an expression may reach request data that is not stored by another way than
// request.field: by request.?field or request[key], or by handing the whole request on.
func readsRequestIndirectly(root ast.Expr) bool {
	isRequest := func(e ast.Expr) bool { return strings.TrimPrefix(e.AsIdent(), ".") == "request" }
	unexplained := 0
	ast.PostOrderVisit(root, ast.NewExprVisitor(func(e ast.Expr) {
		switch {
		case isRequest(e):
			unexplained++
		case e.Kind() == ast.SelectKind && e.AsSelect().Operand().AsIdent() == "request":
			unexplained--
		case e.Kind() == ast.CallKind:
			switch call := e.AsCall(); call.FunctionName() {
			case operators.OptSelect, operators.Index, operators.OptIndex:
				if key, isFixed := call.Args()[1].AsLiteral().(types.String); isFixed && isRequest(call.Args()[0]) && !eval.OnlyInRequest(string(key)) {
					unexplained--
				}
			}
		}
	}))
	return unexplained > 0
}
