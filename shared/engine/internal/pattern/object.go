package pattern

import (
	"maps"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// object checks its anchors first, since they decide whether the rest applies.
type object struct {
	anchors []member
	rest    []member
	// condition is the wider of Global and Condition that the object holds at any depth, or None.
	condition Anchor
}

type member struct {
	anchor Anchor
	key    string
	// wildcard is set if key stands for every label or annotation that it matches.
	wildcard bool
	// anything is set for the value "*", which any value but null satisfies.
	anything bool
	// required is set for a limit that is unbounded, and not zero, if it is missing.
	required bool
	// local is set if a skip inside the value says nothing about the key's siblings.
	local bool
	value node
}

func (c compiler) compileObject(pattern map[string]any, wildcardKeys, isLimits bool) (node, error) {
	o := &object{}
	var deciding []member
	for _, written := range slices.Sorted(maps.Keys(pattern)) {
		anchor, key := ParseKey(written)
		if anchor == AddIfAbsent {
			anchor, key = None, written
		}
		next := member{anchor: anchor, key: key, wildcard: wildcardKeys && wildcard.Has(key)}
		if !next.wildcard {
			next.key = restore(key)
		}
		next.anything = anchor == None && pattern[written] == "*"
		var err error
		if anchor == Existence {
			next.value, err = c.compileExistence(pattern[written])
		} else {
			next.value, err = c.compile(pattern[written], key)
		}
		if err != nil {
			return nil, err
		}
		next.required = isLimits && anchor == None && isCeiling(key, pattern[written])
		next.local = !next.isCondition() && skipsLocally(next.value)
		o.condition = max(o.condition, conditionIn(next.value))
		if next.isCondition() {
			o.condition = max(o.condition, anchor)
		}
		switch {
		case anchor != None && anchor != Global:
			o.anchors = append(o.anchors, next)
		case anchor == Global || holdsAnchors(next.value):
			deciding = append(deciding, next)
		default:
			o.rest = append(o.rest, next)
		}
	}
	// Keys that may skip the pattern go before those that can only fail it. Their reversed
	// order is Kyverno's, and shows in which path a failure reports.
	slices.Reverse(deciding)
	o.rest = append(deciding, o.rest...)
	return o, nil
}

func isCeiling(resource string, pattern any) bool {
	text, _ := pattern.(string)
	return (resource == "cpu" || resource == "memory" || resource == "ephemeral-storage") &&
		(strings.Contains(text, "<") || strings.HasPrefix(text, "0") && strings.Contains(text, "-"))
}

func (f *member) isCondition() bool { return f.anchor == Condition || f.anchor == Global }

// skipsLocally reports whether each condition in the node picks elements of a list for a check of their own.
// Any other condition is there to decide about the keys around it.
func skipsLocally(n node) bool {
	switch n := n.(type) {
	case *object:
		return n.condition == None || allLocal(n.anchors) && allLocal(n.rest)
	case *list:
		return !slices.ContainsFunc(n.items, func(item node) bool { return !skipsLocally(item) && !isIfThen(item) })
	default:
		return true
	}
}

func allLocal(members []member) bool {
	return !slices.ContainsFunc(members, func(f member) bool { return !f.local })
}

// isIfThen reports whether the node checks something beside its conditions.
func isIfThen(n node) bool {
	o, ok := n.(*object)
	if !ok || o.condition == Global {
		return false
	}
	checks := func(f member) bool {
		s, isScalar := f.value.(*scalar)
		return f.local && (!isScalar || f.key != "name" || !onlyPresent(s.written))
	}
	return slices.ContainsFunc(o.anchors, checks) || slices.ContainsFunc(o.rest, checks)
}

func holdsAnchors(n node) bool {
	switch n := n.(type) {
	case *object:
		// Members that hold anchors are sorted first.
		return len(n.anchors) > 0 || len(n.rest) > 0 && (n.rest[0].anchor == Global || holdsAnchors(n.rest[0].value))
	case *list:
		return slices.ContainsFunc(n.items, holdsAnchors)
	default:
		return false
	}
}

func (o *object) match(m *matcher, value any) Outcome {
	fields, ok := value.(map[string]any)
	if !ok || m.overBudget(1+len(o.anchors)+len(o.rest)) {
		return Failed
	}
	var seen tally
	for i := range o.anchors {
		outcome := o.anchors[i].match(m, fields)
		if outcome == Failed || outcome == Skipped && (o.anchors[i].anchor == Condition || m.global) {
			m.global = false
			return outcome
		}
		seen.add(m, outcome)
	}
	if seen.outcome(m) == Skipped {
		if !allLocal(o.anchors) {
			return Skipped
		}
		return matchAfterSkip(m, o.rest, fields)
	}
	for i := range o.rest {
		switch outcome := o.rest[i].match(m, fields); {
		case outcome == Skipped && o.rest[i].local:
			return matchAfterSkip(m, o.rest[i+1:], fields)
		case outcome != Matched:
			return outcome
		}
	}
	return Matched
}

// matchAfterSkip checks the siblings of a list in which no element met the condition. They can still fail.
func matchAfterSkip(m *matcher, siblings []member, fields map[string]any) Outcome {
	result, path := Skipped, m.path
	for i := range siblings {
		m.path = nil
		switch outcome := siblings[i].match(m, fields); {
		case outcome == Skipped && !siblings[i].local:
			return Skipped
		case outcome == Failed && result != Failed:
			result, path = Failed, m.path
		}
	}
	m.path, m.global = path, false
	return result
}

func (f *member) match(m *matcher, fields map[string]any) Outcome {
	if f.wildcard {
		return f.matchEvery(m, fields)
	}
	return f.matchKey(m, fields, f.key)
}

// matchEvery checks every key that the wildcard matches, so that a harmless label cannot
// hide a forbidden one. A condition holds if one of them satisfies it.
func (f *member) matchEvery(m *matcher, fields map[string]any) Outcome {
	var keys []string
	for key := range fields {
		if m.overBudget(budget.MatchCost(f.key, key)) {
			return Failed
		}
		if matchWildcard(f.key, key) {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return f.matchKey(m, fields, restore(f.key))
	}
	slices.Sort(keys)
	var seen tally
	for _, key := range keys {
		if seen.add(m, f.matchKey(m, fields, key)) == Failed {
			return Failed
		}
	}
	return seen.outcome(m)
}

func (f *member) matchKey(m *matcher, fields map[string]any, key string) Outcome {
	value, present := fields[key]
	switch {
	case f.anything && value == nil:
		return Failed
	case f.anything:
		return Matched
	case f.anchor == Negation && present, f.anchor == Existence && !present, f.required && value == nil:
		return m.at(key, Failed)
	case f.anchor == Condition && !present:
		m.global = false
		return m.at(key, Skipped)
	case f.anchor != None && !present:
		return Matched
	}
	outcome := f.value.match(m, value)
	switch {
	case outcome == Matched:
		return Matched
	case f.isCondition():
		m.global = f.anchor == Global
		return m.at(key, Skipped)
	default:
		return m.at(key, outcome)
	}
}

// tally combines the outcomes of siblings, which are skipped together only if none matched.
type tally struct {
	matched bool
	skipped []string
	// anySkipped is needed because skipped, a path, may be empty.
	anySkipped bool
}

func (t *tally) add(m *matcher, outcome Outcome) Outcome {
	switch outcome {
	case Matched:
		t.matched = true
	case Skipped:
		t.anySkipped, t.skipped, m.path = true, m.path, nil
	case Failed:
	}
	return outcome
}

func (t *tally) outcome(m *matcher) Outcome {
	if t.matched || !t.anySkipped {
		return Matched
	}
	m.path, m.global = t.skipped, false
	return Skipped
}

func onlyPresent(pattern any) bool { return pattern == "*" || pattern == "?*" || pattern == "*?" }
