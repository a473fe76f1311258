package template

import (
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
)

// stepsPerByteParsed is what an expression that is put together during a request costs.
const stepsPerByteParsed = 16

// text is a string with variables: literals[i] comes before slots[i], and one more ends it.
type text struct {
	literals []string
	slots    []slot
	guard    Guard
}

// slot is one variable. If its expression holds variables, it has inner in place of Variable.
type slot struct {
	Variable
	inner   *text
	written string
}

func (c *compiler) compileString(s string, at Location) (node, error) {
	value, err := c.expandReferences(s, at)
	if err != nil {
		return nil, err
	}
	s, isString := value.(string)
	if !isString {
		return constant{value}, nil
	}
	t, err := parse(s, at)
	if err != nil {
		return nil, err
	}
	if len(t.slots) == 0 {
		return constant{unescape(s)}, nil
	}
	c.variables = append(c.variables, t.variables()...)
	if t.isNested() {
		c.nested = append(c.nested, s)
	}
	return t, nil
}

// variables returns the innermost variables.
func (t *text) variables() (variables []Variable) {
	for i := range t.slots {
		if inner := t.slots[i].inner; inner != nil {
			variables = append(variables, inner.variables()...)
		} else {
			variables = append(variables, t.slots[i].Variable)
		}
	}
	return variables
}

func (t *text) isNested() bool {
	return slices.ContainsFunc(t.slots, func(s slot) bool { return s.inner != nil })
}

// isOneVariable reports whether the text is one variable and nothing else, which keeps its type.
func (t *text) isOneVariable() bool {
	return len(t.slots) == 1 && t.literals[0] == "" && t.literals[1] == ""
}

func (t *text) resolve(r Resolver) (any, error) {
	if !t.isOneVariable() {
		return t.fill(r, false)
	}
	variable, value, err := t.slots[0].evaluate(r)
	guard := t.guardFor(r)
	if err != nil || guard == nil {
		return value, err
	}
	return guardAll(guard, Value{variable: variable, resolver: r}, value)
}

// fill substitutes each variable. If lenient, one that fails stays as it was written.
func (t *text) fill(r Resolver, lenient bool) (string, error) {
	var out strings.Builder
	for i := range t.slots {
		out.WriteString(t.literals[i])
		v, err := t.slots[i].text(r)
		if guard := t.guardFor(r); err == nil && guard != nil {
			v.Before = out.String()
			v.Text, err = guard(v)
		}
		if err != nil && lenient {
			v.Text, err = t.slots[i].written, nil
		}
		if err == nil {
			err = r.Budget().Alloc(len(t.literals[i]) + len(v.Text))
		}
		if err != nil {
			return "", err
		}
		out.WriteString(v.Text)
	}
	last := t.literals[len(t.slots)]
	out.WriteString(last)
	return out.String(), r.Budget().Alloc(len(last))
}

// complete substitutes the variables of an expression, and compiles it.
func (t *text) complete(r Resolver, startsWithKey bool) (Variable, error) {
	w := sourceWriter{startsWithKey: startsWithKey}
	for i := range t.slots {
		w.syntax(t.literals[i])
		v, err := t.slots[i].text(r)
		if err == nil {
			err = r.Budget().Alloc(len(t.literals[i]) + len(v.Text))
		}
		if err == nil {
			err = w.value(v)
		}
		if err != nil {
			return Variable{}, err
		}
	}
	w.syntax(t.literals[len(t.slots)])
	source, err := w.source()
	if err != nil {
		return Variable{}, fmt.Errorf("invalid expression %.200q: %w", t.asWritten(), err)
	}
	if err := r.Budget().Step(len(source) * stepsPerByteParsed); err != nil {
		return Variable{}, err
	}
	variable, err := compileVariable(source)
	variable.builtFrom = t
	return variable, err
}

func (s *slot) evaluate(r Resolver) (variable Variable, value any, err error) {
	variable = s.Variable
	if s.inner != nil {
		if variable, err = s.inner.complete(r, false); err != nil {
			return variable, nil, err
		}
	}
	if value, err = r.Value(variable); err != nil {
		return variable, nil, fmt.Errorf("failed to resolve %.200s: %w", variable.Source, err)
	}
	return variable, value, nil
}

func (s *slot) text(r Resolver) (Value, error) {
	variable, value, err := s.evaluate(r)
	if err != nil {
		return Value{}, err
	}
	text, err := jmespath.ToString(r.Budget(), value)
	return Value{Text: text, variable: variable, resolver: r}, err
}

// Message resolves a template of one string for a person to read. It cannot fail: a variable
// that does is shown as it was written, so that a denial never loses its reason.
func (t *Template) Message(r Resolver) string {
	value, err := t.Resolve(r)
	if err == nil {
		if s, err := jmespath.ToString(r.Budget(), value); err == nil {
			return s
		}
	}
	source, ok := t.root.(*text)
	if !ok {
		return ""
	}
	if s, err := source.fill(r, true); err == nil {
		return s
	}
	return source.asWritten()
}

func (t *text) asWritten() string {
	return t.outline(func(i int) string { return t.slots[i].written })
}

// outline returns the text with each variable replaced by what stand gives for its index.
func (t *text) outline(stand func(index int) string) string {
	var out strings.Builder
	for i := range t.slots {
		out.WriteString(t.literals[i] + stand(i))
	}
	return out.String() + t.literals[len(t.slots)]
}

// Outline returns a template of one string with Placeholder in place of each variable, which
// shows what is fixed at compile time. It is false if variables are nested.
func (t *Template) Outline() (string, bool) {
	switch root := t.root.(type) {
	case *text:
		return root.outline(func(int) string { return Placeholder }), !root.isNested()
	case constant:
		s, ok := root.value.(string)
		return s, ok
	default:
		return "", false
	}
}
