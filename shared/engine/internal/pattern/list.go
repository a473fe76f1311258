package pattern

import (
	"cmp"
	"errors"
	"slices"
)

// list holds its elements to all of its items. Only a list of lists is compared by position.
type list struct {
	items []node
	// conditional has the indexes of the items with a global or a conditional anchor, in that order, and plain the others.
	conditional, plain []int
}

func (c compiler) compileList(pattern []any) (node, error) {
	l := &list{items: make([]node, len(pattern))}
	for i, item := range pattern {
		var err error
		if l.items[i], err = c.compile(item, ""); err != nil {
			return nil, err
		}
		if conditionIn(l.items[i]) == None {
			l.plain = append(l.plain, i)
		} else {
			l.conditional = append(l.conditional, i)
		}
	}
	// A global anchor decides whether the other items apply.
	slices.SortStableFunc(l.conditional, func(a, b int) int { return cmp.Compare(conditionIn(l.items[b]), conditionIn(l.items[a])) })
	return l, c.budget.Err()
}

func (l *list) isNested() bool {
	_, isList := firstOf(l.items).(*list)
	return isList
}

func (l *list) match(m *matcher, value any) Outcome {
	outcome := elementwise{l}.match(m, value)
	if elements, _ := value.([]any); outcome == Matched && len(l.lacking(m, elements)) > 0 {
		return l.matchItem(m, 0, elements)
	}
	return outcome
}

// elementwise is what a list asks of each element, without what it asks of them together.
type elementwise struct{ *list }

func (l elementwise) match(m *matcher, value any) Outcome {
	elements, ok := value.([]any)
	if !ok || len(l.items) == 0 {
		return Failed
	}
	if l.isNested() {
		return l.matchByPosition(m, elements)
	}
	var seen tally
	for _, i := range l.conditional {
		outcome := l.matchItem(m, i, elements)
		if outcome == Failed || outcome == Skipped && conditionIn(l.items[i]) == Global {
			return outcome
		}
		seen.add(m, outcome)
	}
	switch len(l.plain) {
	case 0:
		return seen.outcome(m)
	case 1:
		return l.matchItem(m, l.plain[0], elements)
	default:
		return l.matchPlain(m, elements)
	}
}

func (l *list) matchItem(m *matcher, item int, elements []any) Outcome {
	var seen tally
	for at, element := range elements {
		if seen.add(m, l.matchElement(m, item, at, element)) == Failed {
			return Failed
		}
	}
	return seen.outcome(m)
}

func (l *list) matchElement(m *matcher, item, at int, element any) Outcome {
	outcome := l.items[item].match(m, element)
	if _, isScalar := l.items[item].(*scalar); outcome != Matched && !isScalar {
		m.at(listStep(at, item), outcome)
	}
	return outcome
}

// matchOneOf reports the mismatch of the first item if none matches.
func (l *list) matchOneOf(m *matcher, items []int, element any) (outcome Outcome) {
	for _, i := range slices.Backward(items) {
		m.path = nil
		if outcome = l.items[i].match(m, element); outcome == Matched {
			break
		}
	}
	return outcome
}

// matchByPosition lets an element past the last item match any of them.
func (l *list) matchByPosition(m *matcher, elements []any) Outcome {
	if len(elements) < len(l.items) {
		return Failed
	}
	all := make([]int, len(l.items))
	for i := range all {
		all[i] = i
	}
	var seen tally
	for i, element := range elements {
		items := all
		if i < len(all) {
			items = all[i : i+1]
		}
		outcome := l.matchOneOf(m, items, element)
		if outcome != Matched {
			m.at(listStep(i, items[0]), outcome)
		}
		if seen.add(m, outcome) == Failed {
			return Failed
		}
	}
	return seen.outcome(m)
}

// existence needs, for each of its items, some element that matches.
type existence struct {
	items []node
}

func (c compiler) compileExistence(pattern any) (node, error) {
	errShape := errors.New("the value of an existence anchor, ^(), must be a list of objects")
	items, ok := pattern.([]any)
	if !ok || len(items) == 0 {
		return nil, errShape
	}
	e := &existence{}
	for _, item := range items {
		if _, ok := item.(map[string]any); !ok {
			return nil, errShape
		}
		compiled, err := c.compile(item, "")
		if err != nil {
			return nil, err
		}
		e.items = append(e.items, compiled)
	}
	return e, nil
}

func (e *existence) match(m *matcher, value any) Outcome {
	elements, _ := value.([]any)
	for _, item := range e.items {
		if !someMatch(m, item, elements) {
			return Failed
		}
	}
	return Matched
}

func someMatch(m *matcher, item node, elements []any) bool {
	return slices.ContainsFunc(elements, func(element any) bool { return accepts(m, item, element) })
}
