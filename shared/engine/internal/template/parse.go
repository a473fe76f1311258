package template

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	opening = "{{"
	escaped = `\{{`
	// maxNesting is how deep variables may stand inside variables.
	maxNesting = 16
	// mark stands on both sides of the number of a variable that has been parsed. It is never part of UTF-8.
	mark = "\xff"
)

// variableSyntax finds innermost variables. One level of single braces is a multiselect hash.
var variableSyntax = regexp.MustCompile(`\{\{(?:\{[^{}]*\}|[^{}])*\}\}`)

// parser reads the variables of one string, from the innermost outwards.
type parser struct {
	at    Location
	slots []slot
}

func parse(s string, at Location) (*text, error) {
	p := &parser{at: at}
	s = strings.ToValidUTF8(s, "\uFFFD")
	for depth := 0; strings.Contains(s, opening); depth++ {
		known := len(p.slots)
		var err error
		if s, err = p.markInnermost(s); err != nil {
			return nil, err
		}
		if len(p.slots) == known {
			break
		}
		if depth == maxNesting {
			return nil, fmt.Errorf("variables are nested more than %d deep", maxNesting)
		}
	}
	return p.split(s), nil
}

func (p *parser) markInnermost(s string) (string, error) {
	var out strings.Builder
	from := 0
	for _, span := range variableSyntax.FindAllStringIndex(s, -1) {
		// In \{{{ the escape also takes the brace with which this match starts.
		if before := s[:span[0]]; strings.HasSuffix(before, `\`) || strings.HasSuffix(before, `\{`) {
			continue
		}
		next, err := p.slot(s[span[0]:span[1]])
		if err != nil {
			return "", err
		}
		out.WriteString(s[from:span[0]] + mark + strconv.Itoa(len(p.slots)) + mark)
		p.slots, from = append(p.slots, next), span[1]
	}
	return out.String() + s[from:], nil
}

func (p *parser) slot(marked string) (s slot, err error) {
	// In Kyverno, {{- keeps a value from being scanned for variables. No value is scanned here, so the dash is dropped.
	source := strings.TrimSpace(strings.TrimPrefix(marked[2:len(marked)-2], "-"))
	if strings.Contains(source, mark) {
		return slot{inner: p.split(source), written: p.split(marked).asWritten()}, nil
	}
	inPlace := source == "@"
	if inPlace {
		source = p.at.inRequestObject()
	}
	s.Variable, err = compileVariable(source)
	s.InPlace, s.written = inPlace, marked
	return s, err
}

// split takes a string apart at its marks.
func (p *parser) split(marked string) *text {
	t := &text{}
	for i, part := range strings.Split(marked, mark) {
		if i%2 == 0 {
			t.literals = append(t.literals, unescape(part))
			continue
		}
		number, _ := strconv.Atoi(part) // markInnermost wrote it.
		t.slots = append(t.slots, p.slots[number])
	}
	return t
}

// Escape keeps what looks like a variable in a policy's text from being one.
func Escape(s string) string { return strings.ReplaceAll(s, opening, escaped) }

func unescape(s string) string { return strings.ReplaceAll(s, escaped, opening) }
