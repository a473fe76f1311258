package jmespath

import (
	"cmp"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// node is a compiled piece of an expression.
type node interface {
	eval(rt *Runtime, data any) (any, error)
	// trace returns where in the data the result can come from; see Reads.
	trace(data origin) origin
}

// evalOrNull evaluates n where a missing key counts as null.
func evalOrNull(rt *Runtime, n node, data any) (any, error) {
	value, err := n.eval(rt, data)
	if _, missing := err.(*UnknownKeyError); missing { //nolint:errorlint // a wrapped one belongs to another expression
		return nil, nil
	}
	return value, err
}

// evalIgnoringCallErrors evaluates n where a function's error about a missing value counts as null too.
func evalIgnoringCallErrors(rt *Runtime, n node, data any) (any, error) {
	value, err := evalOrNull(rt, n, data)
	if failure, failed := err.(*callError); failed && !failure.unreadable { //nolint:errorlint // as above
		return nil, nil
	}
	return value, err
}

type literal struct{ value any }

func (n literal) eval(rt *Runtime, _ any) (any, error) { return n.value, rt.Budget.Step(1) }

// path is a run of keys and indexes. The empty path is @.
type path []step

type step struct {
	key   *UnknownKeyError // nil for an index; made in advance so that a miss allocates nothing
	index int
}

func (n path) eval(rt *Runtime, data any) (any, error) {
	if err := rt.Budget.Step(n.cost()); err != nil {
		return nil, err
	}
	if scope, ok := data.(Scope); ok {
		return n.evalScope(scope)
	}
	return n.follow(data)
}

// cost counts the keys' length too, since a variable can put a long text in a key's place.
func (n path) cost() int {
	size := 0
	for _, s := range n {
		size += bytesPerStep
		if s.key != nil {
			size += len(s.key.Key)
		}
	}
	return 1 + size/(4*bytesPerStep)
}

func (n path) follow(data any) (any, error) {
	for _, s := range n {
		if s.key == nil {
			data = elementAt(jsonvalue.List(data), s.index)
			continue
		}
		object, ok := data.(map[string]any)
		if !ok {
			return nil, nil
		}
		data, ok = object[s.key.Key]
		if !ok {
			return nil, s.key
		}
	}
	return data, nil
}

func (n path) evalScope(scope Scope) (any, error) {
	if len(n) == 0 {
		all, err := scope.All()
		if err != nil {
			return nil, scopeError{err}
		}
		return all, nil
	}
	if n[0].key == nil {
		return nil, nil
	}
	if len(n) > 1 && n[1].key != nil {
		if value, known := scope.Field(n[0].key.Key, n[1].key.Key); known {
			return n[2:].follow(value)
		}
	}
	value, found, err := scope.Lookup(n[0].key.Key)
	if err != nil {
		return nil, scopeError{err}
	}
	if !found {
		return nil, n[0].key
	}
	return n[1:].follow(value)
}

func elementAt(list []any, index int) any {
	if index < 0 {
		index += len(list)
	}
	if index < 0 || index >= len(list) {
		return nil
	}
	return list[index]
}

// chain is left.right, where one side is more than a path.
type chain struct{ left, right node }

func (n *chain) eval(rt *Runtime, data any) (any, error) {
	left, err := n.left.eval(rt, data)
	if err != nil {
		return nil, err
	}
	return n.right.eval(rt, left)
}

type pipe struct{ left, right node }

func (n *pipe) eval(rt *Runtime, data any) (any, error) {
	left, err := evalOrNull(rt, n.left, data)
	if err != nil {
		return nil, err
	}
	return evalOrNull(rt, n.right, left)
}

type or struct{ left, right node }

func (n *or) eval(rt *Runtime, data any) (any, error) {
	left, err := evalOrNull(rt, n.left, data)
	if err != nil || isTrue(left) {
		return left, err
	}
	return evalOrNull(rt, n.right, data)
}

type and struct{ left, right node }

func (n *and) eval(rt *Runtime, data any) (any, error) {
	left, err := evalOrNull(rt, n.left, data)
	if err != nil || !isTrue(left) {
		return left, err
	}
	return n.right.eval(rt, data)
}

type not struct{ operand node }

func (n *not) eval(rt *Runtime, data any) (any, error) {
	value, err := evalOrNull(rt, n.operand, data)
	if err != nil {
		return nil, err
	}
	return !isTrue(value), rt.Budget.Step(1)
}

// operator is the parser's name for a comparison; it does not export the constants.
type operator string

const (
	opEqual          operator = "tEQ"
	opNotEqual       operator = "tNE"
	opLess           operator = "tLT"
	opLessOrEqual    operator = "tLTE"
	opGreater        operator = "tGT"
	opGreaterOrEqual operator = "tGTE"
)

type comparison struct {
	operator    operator
	left, right node
}

func (n *comparison) eval(rt *Runtime, data any) (any, error) {
	left, err := evalOrNull(rt, n.left, data)
	if err != nil {
		return nil, err
	}
	right, err := evalOrNull(rt, n.right, data)
	if err != nil {
		return nil, err
	}
	if n.operator == opEqual || n.operator == opNotEqual {
		same, err := equal(rt.Budget, left, right)
		return same == (n.operator == opEqual), err
	}
	if !kindNumber.has(left) || !kindNumber.has(right) {
		return nil, nil
	}
	if x, y, ok := bothIntegers(left, right); ok {
		return holds(n.operator, x, y), nil
	}
	return holds(n.operator, toFloat(left), toFloat(right)), nil
}

func holds[T cmp.Ordered](op operator, x, y T) bool {
	switch op {
	case opLess:
		return x < y
	case opLessOrEqual:
		return x <= y
	case opGreater:
		return x > y
	case opGreaterOrEqual:
		return x >= y
	default:
		return false
	}
}
