package reads

import (
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Calls returns the places in the expressions so far that call a service or a registry.
func (a *Analysis) Calls() []policy.Call { return a.calls }

// noteCall records a function that leaves the cluster. The operands include a method's receiver.
func (a *Analysis) noteCall(function string, operands []ast.Expr, args []value) {
	switch strings.ToLower(function) {
	case "image.getmetadata":
		start, _ := constantStart(operands[0], args[0])
		a.calls = append(a.calls, policy.RegistryCall(start))
	case "http.get", "http.post":
		a.calls = append(a.calls, policy.ServiceCall(constantStart(operands[0], args[0])))
	case "get", "post":
		// Only its URL tells the method of an HTTP client from others of that name.
		if len(args) < 2 {
			return
		}
		if call := policy.ServiceCall(constantStart(operands[1], args[1])); call.Origin != "" {
			a.calls = append(a.calls, call)
		}
	}
}

// constantStart returns the literal that a concatenation starts with, and whether that is all of it.
func constantStart(e ast.Expr, known value) (start string, whole bool) {
	if known.constant != nil {
		return *known.constant, true
	}
	for e.Kind() == ast.CallKind && e.AsCall().FunctionName() == operators.Add {
		e = e.AsCall().Args()[0]
	}
	literal, _ := e.AsLiteral().(types.String)
	return string(literal), false
}
