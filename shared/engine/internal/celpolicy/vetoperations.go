package celpolicy

import (
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// VetOperation refuses text that request.operation is compared with, but never is. Policies use BACKGROUND to tell a scan from a request.
func VetOperation(draft *eval.Draft, text string, path *field.Path) {
	if text != "" && text != "BACKGROUND" && !slices.Contains(policy.Operations(), policy.Operation(text)) {
		draft.Refuse(path, "request.operation is never %.64q; it is CREATE, UPDATE, DELETE or CONNECT", text)
	}
}

// VetOperations applies VetOperation to the comparisons in every CEL expression under block.
func VetOperations(draft *eval.Draft, block any, path *field.Path) {
	eachExpression(block, path, func(source string, path *field.Path) {
		if !strings.Contains(source, "request.operation") {
			return
		}
		eachNode(source, func(e ast.Expr) {
			call := e.AsCall()
			if !slices.Contains([]string{operators.Equals, operators.NotEquals, operators.In}, call.FunctionName()) || !slices.ContainsFunc(call.Args(), isOperation) {
				return
			}
			for _, operand := range slices.Concat(call.Args(), call.Args()[1].AsList().Elements()) {
				text, _ := operand.AsLiteral().(types.String)
				VetOperation(draft, string(text), path)
			}
		})
	})
}

func isOperation(e ast.Expr) bool {
	return e.AsSelect().FieldName() == "operation" && e.AsSelect().Operand().AsIdent() == "request"
}

func vetComparisons(draft *eval.Draft) {
	spec, _ := jsonops.Decode(draft.Spec)
	VetOperations(draft, spec, field.NewPath("spec"))
}
