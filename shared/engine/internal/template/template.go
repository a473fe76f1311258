// Package template substitutes {{ expressions }} and $(references) in a JSON value.
//
// Only the policy's own text is searched for variables, once, when it is compiled. A value stays text:
// it is never searched, and inside an outer variable it cannot add to the expression.
//
// A Template is immutable. Resolving it shares every part that holds no variable.
package template

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
)

// Resolver gives variables their values.
type Resolver interface {
	Value(variable Variable) (any, error)
	// Origin says what the value of a variable can be made of.
	Origin(variable Variable) Origin
	Budget() *budget.Budget
}

// Template is a compiled JSON value.
type Template struct {
	root node
	// variables leaves out expressions that are only complete once an inner one is substituted.
	variables []Variable
	// nested holds the strings in which that is so.
	nested []string
}

type node interface {
	resolve(r Resolver) (any, error)
}

// Error is a fault at a place in the value.
type Error struct {
	At  Location
	Err error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Compile prepares value. Its error is an *Error.
func Compile(value any) (*Template, error) {
	c := &compiler{document: value}
	root, err := c.compile(value, nil)
	if err != nil {
		return nil, err
	}
	return &Template{root: root, variables: c.variables, nested: c.nested}, nil
}

// Resolve returns the value with every variable substituted.
func (t *Template) Resolve(r Resolver) (any, error) { return t.root.resolve(r) }

// String resolves a template that must give a string.
func (t *Template) String(r Resolver) (string, error) {
	value, err := t.Resolve(r)
	if err != nil {
		return "", err
	}
	return asString(value)
}

// Constant returns the value if it holds no variable.
func (t *Template) Constant() (any, bool) {
	c, ok := t.root.(constant)
	return c.value, ok
}

// Variables returns the expressions that are known at compile time.
func (t *Template) Variables() []Variable { return t.variables }

// HasNested reports whether a variable stands inside another, so that Variables leaves an expression out.
func (t *Template) HasNested() bool { return len(t.nested) > 0 }

// Mentions reports whether a string with nested variables contains text.
func (t *Template) Mentions(text string) bool {
	return slices.ContainsFunc(t.nested, func(s string) bool { return strings.Contains(s, text) })
}

// Matches reports whether syntax matches a template of one string, or else one of the strings with nested variables.
func (t *Template) Matches(syntax *regexp.Regexp) bool {
	switch root := t.root.(type) {
	case *text:
		return syntax.MatchString(root.asWritten())
	case constant:
		source, _ := root.value.(string)
		return syntax.MatchString(source)
	default:
		return slices.ContainsFunc(t.nested, syntax.MatchString)
	}
}

func asString(value any) (string, error) {
	switch v := value.(type) {
	case string:
		return v, nil
	case Bare:
		return v.Text, nil
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64), nil
	case int64, bool:
		return fmt.Sprint(v), nil
	case nil:
		return "", errors.New("expected a string, got null")
	default:
		return "", errors.New("expected a string, got a list or an object")
	}
}

type compiler struct {
	document  any
	variables []Variable
	nested    []string
	// leaf, if set, compiles strings in place of compileString.
	leaf func(text string, at Location) (node, error)
}

func (c *compiler) compile(value any, at Location) (node, error) {
	switch v := value.(type) {
	case string:
		compile := c.compileString
		if c.leaf != nil {
			compile = c.leaf
		}
		n, err := compile(v, at)
		if err != nil {
			return nil, &Error{At: slices.Clone(at), Err: err}
		}
		return n, nil
	case []any:
		return c.compileList(v, at)
	case map[string]any:
		return c.compileObject(v, at)
	default:
		return constant{value}, nil
	}
}

type constant struct{ value any }

func (c constant) resolve(Resolver) (any, error) { return c.value, nil }

func isConstant(n node) bool {
	_, ok := n.(constant)
	return ok
}

// fold turns a list or object with nothing left to substitute into a constant.
func fold(n node, parts ...[]node) (node, error) {
	if slices.ContainsFunc(slices.Concat(parts...), func(part node) bool { return !isConstant(part) }) {
		return n, nil
	}
	value, err := n.resolve(nil)
	return constant{value}, err
}

// charge pays for building values. It is free without a resolver, which is while constants are folded.
func charge(r Resolver, values int) error {
	const bytesPerValue = 48
	if r == nil {
		return nil
	}
	return r.Budget().Alloc(values * bytesPerValue)
}

type list []node

func (c *compiler) compileList(items []any, at Location) (node, error) {
	l := make(list, len(items))
	for i, item := range items {
		var err error
		if l[i], err = c.compile(item, append(at, Step{Index: i, InList: true})); err != nil {
			return nil, err
		}
	}
	return fold(l, l)
}

func (l list) resolve(r Resolver) (any, error) {
	if err := charge(r, len(l)); err != nil {
		return nil, err
	}
	items := make([]any, len(l))
	for i, item := range l {
		var err error
		if items[i], err = item.resolve(r); err != nil {
			return nil, err
		}
	}
	return items, nil
}

type object struct{ keys, values []node }

func (c *compiler) compileObject(fields map[string]any, at Location) (node, error) {
	o := &object{}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		below := append(slices.Clip(at), Step{Key: name})
		key, err := c.compile(name, below)
		if err != nil {
			return nil, err
		}
		value, err := c.compile(fields[name], below)
		if err != nil {
			return nil, err
		}
		o.keys, o.values = append(o.keys, key), append(o.values, value)
	}
	return fold(o, o.keys, o.values)
}

func (o *object) resolve(r Resolver) (any, error) {
	if err := charge(r, len(o.keys)); err != nil {
		return nil, err
	}
	fields := make(map[string]any, len(o.keys))
	for i := range o.keys {
		key, err := o.keys[i].resolve(r)
		if err != nil {
			return nil, err
		}
		name, err := asString(key)
		if err != nil {
			return nil, fmt.Errorf("in a key: %w", err)
		}
		if fields[name], err = o.values[i].resolve(r); err != nil {
			return nil, err
		}
	}
	return fields, nil
}
