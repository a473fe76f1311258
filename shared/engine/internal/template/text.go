package template

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
)

const (
	opening = "{{"
	escaped = `\{{`
	// maxRounds stops text that keeps substituting to more variables.
	maxRounds = 16
	// stepsPerByteParsed is what an expression that is put together during a request costs.
	stepsPerByteParsed = 16
)

// variableSyntax finds innermost variables. One level of single braces is a multiselect hash.
var variableSyntax = regexp.MustCompile(`\{\{(?:\{[^{}]*\}|[^{}])*\}\}`)

// text is a string with variables: literals[i] comes before slots[i], and one more ends it.
type text struct {
	literals []string
	slots    []slot
	at       Location
}

type slot struct {
	Variable
	written string
	// shallow is {{- ... }}, whose value is not scanned again.
	shallow bool
	// quote is the JMESPath quote that the variable stands in, if it is part of an expression.
	quote byte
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
	t, err := parse(s, slices.Clone(at), false)
	if err != nil {
		return nil, err
	}
	if len(t.slots) == 0 {
		return constant{unescape(s)}, nil
	}
	c.variables = append(c.variables, t.variables()...)
	if strings.Count(s, opening) > len(t.slots) {
		c.nested = append(c.nested, s)
	}
	return t, nil
}

func (t *text) variables() []Variable {
	variables := make([]Variable, len(t.slots))
	for i := range t.slots {
		variables[i] = t.slots[i].Variable
	}
	return variables
}

func parse(s string, at Location, isExpression bool) (*text, error) {
	t := &text{at: at}
	from, quoting := 0, quoting{inExpression: isExpression}
	if strings.Contains(s, opening) {
		for _, span := range variableSyntax.FindAllStringIndex(s, -1) {
			if span[0] > 0 && s[span[0]-1] == '\\' {
				continue
			}
			next, err := parseSlot(s[span[0]:span[1]], at)
			if err != nil {
				return nil, err
			}
			next.quote = quoting.read(s[from:span[0]])
			t.literals, t.slots = append(t.literals, s[from:span[0]]), append(t.slots, next)
			from = span[1]
		}
	}
	t.literals = append(t.literals, s[from:])
	return t, nil
}

func parseSlot(written string, at Location) (slot, error) {
	s := slot{written: written}
	s.Source, s.shallow = strings.CutPrefix(written[2:len(written)-2], "-")
	s.Source = strings.TrimSpace(s.Source)
	inPlace := s.Source == "@"
	if inPlace {
		s.Source = at.inRequestObject()
	}
	var err error
	s.Variable, err = compileVariable(s.Source)
	s.InPlace = inPlace
	return s, err
}

// whole reports whether the text is one variable and nothing else, which keeps its type.
func (t *text) whole() bool { return len(t.slots) == 1 && t.literals[0] == "" && t.literals[1] == "" }

func (t *text) resolve(r Resolver) (any, error) {
	for range maxRounds {
		if t.whole() {
			return t.slots[0].value(r)
		}
		s, err := t.fill(r, false)
		if err != nil || !strings.Contains(s, opening) {
			return s, err
		}
		if err := r.Budget().Step(len(s) * stepsPerByteParsed); err != nil {
			return nil, err
		}
		if t, err = parse(s, t.at, false); err != nil {
			return nil, err
		}
		if len(t.slots) == 0 {
			return unescape(s), nil
		}
	}
	return nil, fmt.Errorf("variables take more than %d rounds: they are nested too deeply, or substitute to themselves", maxRounds)
}

// fill substitutes once. If lenient, a variable that fails stays as it was written.
func (t *text) fill(r Resolver, lenient bool) (string, error) {
	var out strings.Builder
	for i := range t.slots {
		s, err := t.slots[i].text(r)
		if err != nil && lenient {
			s, err = `\`+t.slots[i].written, nil
		}
		if err == nil {
			err = r.Budget().Alloc(len(t.literals[i]) + len(s))
		}
		if err != nil {
			return "", err
		}
		out.WriteString(t.literals[i])
		out.WriteString(s)
	}
	last := t.literals[len(t.slots)]
	out.WriteString(last)
	return out.String(), r.Budget().Alloc(len(last))
}

func (s *slot) value(r Resolver) (any, error) {
	value, err := r.Value(s.Variable)
	if err != nil {
		return nil, fmt.Errorf("failed to resolve %.200s: %w", s.Source, err)
	}
	return value, nil
}

func (s *slot) text(r Resolver) (string, error) {
	value, err := s.value(r)
	if err != nil {
		return "", err
	}
	text, err := jmespath.ToString(r.Budget(), value)
	if err != nil {
		return "", err
	}
	if s.shallow {
		text = Escape(text)
	}
	return escapeFor(s.quote, text)
}

// Escape keeps what looks like a variable in s from being substituted.
func Escape(s string) string { return strings.ReplaceAll(s, opening, escaped) }

func unescape(s string) string { return strings.ReplaceAll(s, escaped, opening) }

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
		return unescape(s)
	}
	return source.outline(func(v int) string { return source.slots[v].written })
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
		outline := root.outline(func(int) string { return Placeholder })
		return outline, !strings.Contains(outline, opening)
	case constant:
		s, ok := root.value.(string)
		return s, ok
	default:
		return "", false
	}
}
