package pattern

import (
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// disjoint reports whether no value, other than an empty list, can match both patterns. In doubt it is false.
// alone says that the patterns around these two ask for nothing else.
func disjoint(m *matcher, x, y node, alone bool) bool {
	if m.overBudget(1) {
		return false
	}
	switch x := x.(type) {
	case *scalar:
		other, ok := y.(*scalar)
		return ok && disjointScalars(m, x, other)
	case *object:
		other, ok := y.(*object)
		return ok && disjointObjects(m, x, other, alone)
	case *list:
		other, ok := y.(*list)
		return ok && (rulesOutFirst(m, x, other) || rulesOutFirst(m, other, x))
	default:
		return false
	}
}

// rulesOutFirst relies on a list that matches y having an element for y's first item.
func rulesOutFirst(m *matcher, x, y *list) bool {
	return len(y.items) > 0 && !slices.ContainsFunc(x.items, func(item node) bool { return !disjoint(m, item, y.items[0], false) })
}

func disjointObjects(m *matcher, x, y *object, alone bool) bool {
	these, those := slices.Concat(x.anchors, x.rest), slices.Concat(y.anchors, y.rest)
	if m.overBudget(len(these) * len(those)) {
		return false
	}
	alone = alone && len(these) == 1 && len(those) == 1
	for i := range these {
		for j := range those {
			if these[i].key == those[j].key && disjointMembers(m, &these[i], &those[j], alone) {
				return true
			}
		}
	}
	return false
}

func disjointMembers(m *matcher, x, y *member, alone bool) bool {
	if x.anchor > y.anchor {
		x, y = y, x
	}
	switch {
	case x.anchor == None && y.anchor == Negation:
		return !accepts(m, x.value, nil)
	case x.anchor == None && y.anchor == Equality:
		return !accepts(m, x.value, nil) && disjoint(m, x.value, y.value, false)
	case y.anchor == None:
		return disjoint(m, x.value, y.value, alone)
	case x.anchor == Equality && y.anchor == Equality:
		// An object without the key matches both. That is harmless only if neither asks for more.
		return alone && disjoint(m, x.value, y.value, true)
	default:
		return false
	}
}

func disjointScalars(m *matcher, x, y *scalar) bool {
	if _, isText := x.written.(string); !isText {
		return !y.accepts(m, x.written)
	}
	if _, isText := y.written.(string); !isText {
		return !x.accepts(m, y.written)
	}
	for _, these := range x.alternatives {
		for _, those := range y.alternatives {
			if !someTermExcludes(m, these, those) && !someTermExcludes(m, those, these) {
				return false
			}
		}
	}
	return true
}

func someTermExcludes(m *matcher, these, those []term) bool {
	if m.overBudget(len(these) * len(those)) {
		return false
	}
	for i := range these {
		for j := range those {
			if these[i].excludes(m, &those[j]) {
				return true
			}
		}
	}
	return false
}

// excludes covers one order of each pair of forms, so ask both ways.
func (t *term) excludes(m *matcher, other *term) bool {
	if t.outside {
		return false
	}
	last, first := &t.bounds[len(t.bounds)-1], &other.bounds[0]
	switch {
	case last.operator == "" && !wildcard.Has(last.text):
		return !other.holds(m, restore(last.text))
	case last.operator == "" && first.operator == "":
		return !m.overBudget(len(last.text)+len(first.text)) && (endsDiffer(last.text, first.text) || isTooShort(last.text, first.text))
	case last.operator == "" && first.operator == "!":
		return !strings.Contains(first.text, "?") && m.budget.Match(first.text, last.text)
	case strings.HasPrefix(last.operator, "<") && strings.HasPrefix(first.operator, ">") && !other.outside:
		order, ordered := first.compare(last.text)
		return ordered && (order < 0 || order == 0 && (last.operator == "<" || first.operator == ">"))
	default:
		return false
	}
}

// endsDiffer compares two wildcards up to the first star and after the last, since stars can take up whatever is between.
func endsDiffer(x, y string) bool {
	these, those := symbols(x), symbols(y)
	if startsDiffer(these, those) {
		return true
	}
	slices.Reverse(these)
	slices.Reverse(those)
	return startsDiffer(these, those)
}

func startsDiffer(x, y []rune) bool {
	for i := 0; i < min(len(x), len(y)) && x[i] != '*' && y[i] != '*'; i++ {
		if x[i] != y[i] && x[i] != '?' && y[i] != '?' {
			return true
		}
	}
	return false
}

// isTooShort reports whether x has a fixed length, and y needs more characters.
func isTooShort(x, y string) bool {
	return !strings.Contains(x, "*") && len(symbols(x)) < len(symbols(y))-strings.Count(y, "*")
}

// symbols gives a literal * or ? as a character that is no wildcard.
func symbols(pattern string) []rune {
	return []rune(reveal(pattern, strings.TrimPrefix(hideable, "*?")))
}
