package pattern

import (
	"cmp"
	"errors"
	"slices"
)

// list holds every element to every group of its items. Only a list of lists is compared by position.
type list struct {
	items  []node
	groups []group
}

func (c compiler) compileList(pattern []any) (node, error) {
	l := &list{items: make([]node, len(pattern))}
	for i, item := range pattern {
		var err error
		if l.items[i], err = c.compile(item, ""); err != nil {
			return nil, err
		}
		l.addToGroup(c.budget, pattern, i)
	}
	// A global anchor decides whether the other items apply.
	slices.SortStableFunc(l.groups, func(a, b group) int { return cmp.Compare(b.anchor, a.anchor) })
	return l, c.budget.Err()
}

func (l *list) match(m *matcher, value any) Outcome {
	elements, ok := value.([]any)
	if !ok || len(l.items) == 0 {
		return Failed
	}
	if _, isNested := l.items[0].(*list); isNested {
		return l.matchByPosition(m, elements)
	}
	var seen tally
	for _, g := range l.groups {
		outcome := l.matchGroup(m, g, elements)
		if outcome == Failed || outcome == Skipped && g.anchor == Global {
			return outcome
		}
		seen.add(m, outcome)
	}
	return seen.outcome(m)
}

func (l *list) matchGroup(m *matcher, g group, elements []any) Outcome {
	_, isScalar := l.items[g.items[0]].(*scalar)
	var seen tally
	for i, element := range elements {
		outcome := l.matchOneOf(m, g.items, element)
		if outcome != Matched && !isScalar {
			m.at(listStep(i, g.items[0]), outcome)
		}
		if seen.add(m, outcome) == Failed {
			return Failed
		}
	}
	return seen.outcome(m)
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
	for _, element := range elements {
		outcome := item.match(m, element)
		m.path = nil
		if outcome == Matched {
			return true
		}
	}
	return false
}
