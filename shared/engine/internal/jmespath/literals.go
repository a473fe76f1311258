package jmespath

import syntax "github.com/kyverno/go-jmespath"

// Literal is a JSON value that is written in an expression.
type Literal struct {
	Value any
	// IsArgument is set if it stands somewhere in a function's arguments.
	IsArgument bool
}

// Literals returns the literals of an expression, or none if it does not parse.
func Literals(source string) (literals []Literal) {
	tree, err := parse(source)
	if err != nil {
		return nil
	}
	var walk func(n syntax.ASTNode, inCall bool)
	walk = func(n syntax.ASTNode, inCall bool) {
		if n.NodeType == syntax.ASTLiteral {
			literals = append(literals, Literal{n.Value, inCall})
		}
		for _, child := range n.Children {
			walk(child, inCall || n.NodeType == syntax.ASTFunctionExpression)
		}
	}
	walk(tree, false)
	return literals
}
