package template

import (
	"fmt"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
)

// Variable is one expression.
type Variable struct {
	Source     string
	Expression *jmespath.Expression
	// InPlace marks {{@}}, which reads from request.object the field that it stands in.
	InPlace bool
	// builtFrom is set if the expression was put together during a request.
	builtFrom *text
}

func compileVariable(source string) (Variable, error) {
	expression, err := jmespath.Compile(source)
	if err != nil {
		return Variable{}, fmt.Errorf("invalid expression %.200q: %w", source, err)
	}
	return Variable{Source: source, Expression: expression}, nil
}
