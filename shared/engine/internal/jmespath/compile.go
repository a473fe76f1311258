package jmespath

import (
	"errors"
	"fmt"
	"strings"

	syntax "github.com/kyverno/go-jmespath"
)

const (
	// maxSourceBytes fits a whole ConfigMap value that a nested variable put into a literal.
	maxSourceBytes = 2 << 20
	// maxOperators and maxNesting bound the parser's recursion.
	maxOperators = 8192
	maxNesting   = 128
)

var errMalformed = errors.New("SyntaxError: malformed expression")

// Compile parses source. An unknown function or a wrong number of arguments is an error here,
// as is an expression with more than 2 MiB, 8,192 operators or 128 levels of brackets.
func Compile(source string) (*Expression, error) {
	tree, err := parse(source)
	if err != nil {
		return nil, err
	}
	c := compiler{regexpSizeLeft: maxKeptRegexpSize}
	root := c.compile(tree)
	if c.err != nil {
		return nil, c.err
	}
	return &Expression{root}, nil
}

func parse(source string) (tree syntax.ASTNode, err error) {
	if err := checkSize(source); err != nil {
		return tree, err
	}
	// The library indexes past its tables on some malformed input.
	defer func() {
		if recover() != nil {
			err = errMalformed
		}
	}()
	return syntax.NewParser().Parse(source)
}

func checkSize(source string) error {
	if len(source) > maxSourceBytes {
		return fmt.Errorf("the expression is longer than the limit of %d MiB", maxSourceBytes>>20)
	}
	operators, depth := 0, 0
	for i := 0; i < len(source); i++ {
		switch source[i] {
		case '\'', '"', '`':
			i = closingQuote(source, i)
			operators++
		case '(', '[', '{':
			operators, depth = operators+1, depth+1
		case ')', ']', '}':
			depth--
		case '.', ',', '|', '&', '!', '<', '>', '=', '*', '@', ':':
			operators++
		}
		if operators > maxOperators {
			return fmt.Errorf("the expression has more than the limit of %d operators", maxOperators)
		}
		if depth > maxNesting {
			return fmt.Errorf("the expression is nested deeper than the limit of %d", maxNesting)
		}
	}
	return nil
}

func closingQuote(source string, open int) int {
	quote := source[open]
	i := open + 1
	for ; i < len(source) && source[i] != quote; i++ {
		// In a raw string, a backslash escapes nothing but the quote.
		if source[i] == '\\' && (quote != '\'' || strings.HasPrefix(source[i+1:], "'")) {
			i++
		}
	}
	return i
}

// compiler keeps the first error, so that building a node needs no check per child.
type compiler struct {
	regexpSizeLeft int
	err            error
}

func (c *compiler) fail(err error) node {
	if c.err == nil {
		c.err = err
	}
	return literal{}
}

func (c *compiler) compile(n syntax.ASTNode) node {
	child := func(i int) node { return c.compile(n.Children[i]) }
	name, _ := n.Value.(string)
	switch n.NodeType {
	case syntax.ASTLiteral:
		return literal{withIntegers(n.Value)}
	case syntax.ASTIdentity, syntax.ASTCurrentNode:
		return path{}
	case syntax.ASTField:
		return path{{key: &UnknownKeyError{name}}}
	case syntax.ASTIndex:
		index, _ := n.Value.(int)
		return path{{index: index}}
	case syntax.ASTSubexpression, syntax.ASTIndexExpression:
		return chainOf(child(0), child(1))
	case syntax.ASTSlice:
		bounds, _ := n.Value.([]*int)
		return &slice{start: bounds[0], stop: bounds[1], step: bounds[2]}
	case syntax.ASTPipe:
		return &pipe{child(0), child(1)}
	case syntax.ASTOrExpression:
		return &or{child(0), child(1)}
	case syntax.ASTAndExpression:
		return &and{child(0), child(1)}
	case syntax.ASTNotExpression:
		return &not{child(0)}
	case syntax.ASTComparator:
		return &comparison{operator(fmt.Sprint(n.Value)), child(0), child(1)}
	case syntax.ASTFlatten:
		return &flatten{lenient(child(0))}
	case syntax.ASTProjection:
		return &projection{list: child(0), each: child(1)}
	case syntax.ASTFilterProjection:
		return &projection{list: lenient(child(0)), each: child(1), filter: child(2)}
	case syntax.ASTValueProjection:
		return &projection{list: &objectValues{child(0)}, each: child(1)}
	case syntax.ASTMultiSelectList:
		return selectList(c.compileAll(n.Children))
	case syntax.ASTMultiSelectHash:
		return c.compileSelectObject(n.Children)
	case syntax.ASTFunctionExpression:
		return c.compileCall(name, n.Children)
	case syntax.ASTExpRef:
		return c.fail(errors.New("an &expression is allowed only in map, sort_by, min_by and max_by"))
	default:
		return c.fail(errMalformed)
	}
}

func (c *compiler) compileAll(trees []syntax.ASTNode) []node {
	nodes := make([]node, len(trees))
	for i, tree := range trees {
		nodes[i] = c.compile(tree)
	}
	return nodes
}

func (c *compiler) compileSelectObject(pairs []syntax.ASTNode) node {
	fields := make(selectObject, len(pairs))
	for i, pair := range pairs {
		fields[i].key, _ = pair.Value.(string)
		fields[i].value = c.compile(pair.Children[0])
	}
	return fields
}

// chainOf joins neighbouring paths, so that a.b[0].c is one loop.
func chainOf(left, right node) node {
	l, leftIsPath := left.(path)
	r, rightIsPath := right.(path)
	switch {
	case leftIsPath && rightIsPath:
		return append(l, r...)
	case leftIsPath && len(l) == 0:
		return right
	}
	return &chain{left, right}
}

func (c *compiler) compileCall(name string, trees []syntax.ASTNode) node {
	f, ok := functions[name]
	if !ok {
		return c.fail(fmt.Errorf("unknown function: %s", name))
	}
	if len(f.params) == 0 {
		trees = nil // Kyverno ignores arguments to a function that takes none
	}
	if len(trees) < len(f.params) || (len(trees) > len(f.params) && !f.variadic) {
		return c.fail(fmt.Errorf("incorrect number of args: %s takes %d, not %d", name, len(f.params), len(trees)))
	}
	args := make([]node, len(trees))
	for i, tree := range trees {
		switch param := f.param(i); {
		case param == kindExpression && tree.NodeType != syntax.ASTExpRef:
			return c.fail(fmt.Errorf("argument #%d of %s must be an &expression", i+1, name))
		case param == kindExpression:
			args[i] = literal{c.compile(tree.Children[0])}
		case param == kindRegexp:
			args[i] = c.precompileRegexp(c.compile(tree))
		default:
			args[i] = c.compile(tree)
		}
	}
	return &call{name: name, function: f, args: args}
}
