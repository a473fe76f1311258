package pattern

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
)

// stepsPerParse is about what reading a quantity costs.
const stepsPerParse = 8

var rangeSyntax = regexp.MustCompile(`^([-+]?\d+(?:\.\d+)?[A-Za-z]*)(!?)-([-+]?\d+(?:\.\d+)?[A-Za-z]*)$`)

// term is one comparison, or the two ends of a range.
type term struct {
	bounds []bound
	// outside is set for a!-b, where one bound is enough.
	outside bool
	// except is set for !a-b, which rules out the range as well as that text.
	except *Range
}

// bound compares with an operand, as a duration if both sides are one, else as a quantity, else as text.
type bound struct {
	operator   string
	text       string
	duration   time.Duration
	quantity   resource.Quantity
	isDuration bool
	isQuantity bool
}

func parseTerm(text string) term {
	if len(text) >= 2 {
		for _, operator := range []string{">=", "<=", ">", "<", "!"} {
			if operand, found := strings.CutPrefix(text, operator); found {
				t := term{bounds: []bound{newBound(operator, operand)}}
				if operator == "!" {
					t.except, _ = ParseRange(t.bounds[0].text)
				}
				return t
			}
		}
	}
	if t, isRange := parseRange(text); isRange {
		return t
	}
	return term{bounds: []bound{newBound("", text)}}
}

func parseRange(text string) (term, bool) {
	if !strings.Contains(text, "-") {
		return term{}, false
	}
	switch parts := rangeSyntax.FindStringSubmatch(text); {
	case parts == nil:
		return term{}, false
	case parts[2] == "!":
		return term{bounds: []bound{newBound("<", parts[1]), newBound(">", parts[3])}, outside: true}, true
	default:
		return term{bounds: []bound{newBound(">=", parts[1]), newBound("<=", parts[3])}}, true
	}
}

func newBound(operator, operand string) bound {
	b := bound{operator: operator, text: strings.TrimSpace(operand)}
	b.duration, b.isDuration = jsonops.Duration(b.text)
	b.quantity, b.isQuantity = jsonops.Quantity(b.text)
	return b
}

func (t *term) holds(m *matcher, value any) bool {
	if t.except != nil && t.except.inside.holds(m, value) {
		return false
	}
	for i := range t.bounds {
		if t.bounds[i].holds(m, value) == t.outside {
			return t.outside
		}
	}
	return !t.outside
}

func (b *bound) holds(m *matcher, value any) bool {
	if b.isDuration || b.isQuantity {
		if m.overBudget(stepsPerParse) {
			return false
		}
		if order, ordered := b.compare(value); ordered {
			return b.allows(order)
		}
	}
	if b.operator != "" && b.operator != "!" {
		return false
	}
	text := jsonops.ScalarText(value)
	isScalar := text != "" || value == ""
	if !isScalar || m.overBudget(budget.MatchCost(b.text, text)) {
		return false
	}
	return matchWildcard(b.text, text) == (b.operator == "")
}

func (b *bound) compare(value any) (order int, ordered bool) {
	// A missing field counts as zero.
	text := "0"
	if value != nil {
		text = jsonops.ScalarText(value)
	}
	if b.isDuration {
		if duration, ok := jsonops.Duration(text); ok {
			return cmp.Compare(duration, b.duration), true
		}
	}
	if b.isQuantity {
		if quantity, ok := jsonops.Quantity(text); ok {
			// Cmp may convert its operand in place, and the pattern is shared.
			return quantity.Cmp(b.quantity.DeepCopy()), true
		}
	}
	return 0, false
}

func (b *bound) allows(order int) bool {
	switch b.operator {
	case ">=":
		return order >= 0
	case "<=":
		return order <= 0
	case ">":
		return order > 0
	case "<":
		return order < 0
	case "!":
		return order != 0
	default:
		return order == 0
	}
}

// Range is a closed interval of numbers, quantities or durations, written a-b.
type Range struct {
	inside term
}

// ParseRange reads a-b, and reports whether text was one.
func ParseRange(text string) (*Range, bool) {
	inside, ok := parseRange(text)
	if !ok || inside.outside {
		return nil, false
	}
	return &Range{inside: inside}, true
}

// Contains reports whether text is in the range.
func (r *Range) Contains(b *budget.Budget, text string) bool {
	return r.inside.holds(&matcher{budget: b}, text)
}

// CanOrder reports whether text is an amount like the ends of the range.
func (r *Range) CanOrder(b *budget.Budget, text string) bool {
	isUnordered := func(end bound) bool {
		_, ordered := end.compare(text)
		return !ordered
	}
	return b.Step(stepsPerParse) == nil && !slices.ContainsFunc(r.inside.bounds, isUnordered)
}
