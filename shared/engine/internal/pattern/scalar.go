package pattern

import (
	"strconv"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
)

// scalar is a null, boolean, number or string in a pattern. A list satisfies it if each element does.
type scalar struct {
	written any
	// alternatives is a string split at | and then at &.
	alternatives [][]term
}

func (c compiler) compileScalar(pattern any) (node, error) {
	const termBytes = 256
	s := &scalar{written: pattern}
	text, ok := pattern.(string)
	if !ok {
		return s, nil
	}
	if hasLiterals(text) {
		s.written = restore(text)
	}
	if err := c.budget.Alloc(termBytes * (1 + strings.Count(text, "|") + strings.Count(text, "&"))); err != nil {
		return nil, err
	}
	for alternative := range strings.SplitSeq(text, "|") {
		var terms []term
		for part := range strings.SplitSeq(alternative, "&") {
			terms = append(terms, parseTerm(strings.TrimSpace(part)))
		}
		s.alternatives = append(s.alternatives, terms)
	}
	return s, nil
}

func (s *scalar) match(m *matcher, value any) Outcome {
	elements, isList := value.([]any)
	if !isList {
		elements = []any{value}
	}
	for _, element := range elements {
		if m.overBudget(1) || !s.accepts(m, element) {
			return Failed
		}
	}
	return Matched
}

func (s *scalar) accepts(m *matcher, value any) bool {
	switch want := s.written.(type) {
	case nil:
		number, isNumber := jsonops.Number(value)
		return value == nil || value == false || value == "" || isNumber && number == 0
	case bool:
		return value == want
	case string:
		// Patterns mostly write a boolean in quotes.
		if truth, isBool := value.(bool); isBool && want == strconv.FormatBool(truth) {
			return true
		}
		return value == want || s.satisfies(m, value)
	default:
		return equalsNumber(value, want)
	}
}

func (s *scalar) satisfies(m *matcher, value any) bool {
alternatives:
	for _, terms := range s.alternatives {
		for i := range terms {
			if !terms[i].holds(m, value) {
				continue alternatives
			}
		}
		return true
	}
	return false
}

func equalsNumber(value, want any) bool {
	if text, ok := value.(string); ok {
		parsed, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return false
		}
		value = parsed
	}
	order, ordered := jsonops.CompareNumbers(value, want)
	return ordered && order == 0
}
