package pattern

import (
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/mismatch"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// Mismatches returns the fields at which a value fails, or nil if it does not. It means nothing once the budget is spent.
func (p *Pattern) Mismatches(b *budget.Budget, at *mismatch.Field) []mismatch.Finding {
	if d := (describer{b}); d.outcome(p.root, at.Value) == Failed {
		return d.node(p.root, at)
	}
	return nil
}

// describer descends only into what has failed.
type describer struct{ budget *budget.Budget }

func (d describer) matcher() *matcher { return &matcher{budget: d.budget} }

func (d describer) outcome(n node, value any) Outcome { return n.match(d.matcher(), value) }

func (d describer) isDone(found []mismatch.Finding) bool {
	return mismatch.Enough(found) || d.budget.Err() != nil
}

func (d describer) node(n node, at *mismatch.Field) (found []mismatch.Finding) {
	switch n := n.(type) {
	case *object:
		return d.object(n, at)
	case *list:
		return d.list(n, at)
	case *existence:
		for _, item := range n.items {
			if !someMatch(d.matcher(), item, jsonvalue.List(at.Value)) {
				found = append(found, mismatch.Want(at, entryLike(item))...)
			}
		}
	case *scalar:
		elements, isList := at.Value.([]any)
		if !isList {
			return mismatch.Want(at, n.choices()...)
		}
		for i := 0; i < len(elements) && !d.isDone(found); i++ {
			if !n.accepts(d.matcher(), elements[i]) {
				found = append(found, mismatch.Want(at.Item(i), n.choices()...)...)
			}
		}
	}
	return found
}

func (d describer) object(o *object, at *mismatch.Field) (found []mismatch.Finding) {
	fields, isObject := at.Value.(map[string]any)
	// A missing object is told by the fields that it must have, if there are any.
	if !isObject && (at.Value != nil || d.outcome(o, map[string]any{}) != Failed) {
		return mismatch.Want(at, "an object")
	}
	for _, f := range slices.Concat(o.anchors, o.rest) {
		switch outcome := f.match(d.matcher(), fields); {
		case outcome == Skipped && !f.local && len(found) > 0:
			// A condition does not hold, so the fields after it may not be asked for.
			return found
		case outcome == Failed:
			for _, key := range f.keysIn(fields) {
				if !d.isDone(found) && f.matchKey(d.matcher(), fields, key) == Failed {
					found = append(found, d.member(&f, at.Key(key))...)
				}
			}
		}
	}
	return found
}

func (d describer) member(f *member, at *mismatch.Field) []mismatch.Finding {
	if f.anchor == Negation {
		return mismatch.Want(at, mismatch.Unset)
	}
	found := d.node(f.value, at)
	if f.anchor == Equality && len(found) == 1 && found[0].Field == at {
		found[0].Wanted = append(found[0].Wanted, mismatch.Unset)
	}
	return found
}

func (d describer) list(l *list, at *mismatch.Field) (found []mismatch.Finding) {
	elements, isList := at.Value.([]any)
	switch {
	case l.isNested():
		return mismatch.Want(at, "the lists that the pattern has")
	case len(l.items) == 0:
		return mismatch.Want(at, "a match for an empty list, which no value is")
	case !isList && len(l.items) == 1 && len(l.plain) == 1:
		return mismatch.Want(at, "a list, such as one with "+entryLike(l.items[0]))
	case !isList:
		return mismatch.Want(at, "a list")
	}
	for i := 0; i < len(elements) && !d.isDone(found); i++ {
		found = append(found, d.element(l, at.Item(i))...)
	}
	for _, item := range l.lacking(d.matcher(), elements) {
		found = append(found, mismatch.Want(at, entryLike(l.items[item]))...)
	}
	return found
}

// element follows matchPlain: items that cannot hold together are alternatives.
func (d describer) element(l *list, at *mismatch.Field) (found []mismatch.Finding) {
	for _, i := range l.conditional {
		if d.outcome(l.items[i], at.Value) == Failed {
			found = append(found, d.node(l.items[i], at)...)
		}
	}
	var met, missed []int
	for _, i := range l.plain {
		if d.outcome(l.items[i], at.Value) == Matched {
			met = append(met, i)
		} else {
			missed = append(missed, i)
		}
	}
	excludes := func(i int, others []int) bool {
		return slices.ContainsFunc(others, func(other int) bool { return other != i && disjoint(d.matcher(), l.items[i], l.items[other], true) })
	}
	var alternatives [][]mismatch.Finding
	for _, i := range missed {
		switch {
		case excludes(i, met), d.isDone(found):
		case excludes(i, missed):
			alternatives = append(alternatives, d.node(l.items[i], at))
		default:
			found = append(found, d.node(l.items[i], at)...)
		}
	}
	return append(found, mismatch.Either(alternatives...)...)
}

// entryLike says what an item of a list's pattern asks of an element.
func entryLike(item node) string {
	if s, isScalar := item.(*scalar); isScalar {
		return "an entry that is " + mismatch.Or(s.choices())
	}
	if all := demands(item, mismatch.Root(nil, nil)); len(all) > 0 {
		return "an entry whose " + strings.Join(all, " and ")
	}
	return "an entry"
}

func demands(n node, at *mismatch.Field) (all []string) {
	const maxDemands = 10
	switch n := n.(type) {
	case *scalar:
		return []string{at.Name() + " is " + mismatch.Or(n.choices())}
	case *object:
		for _, f := range slices.Concat(n.anchors, n.rest) {
			switch child := at.Key(restore(f.key)); {
			case len(all) >= maxDemands:
			case f.anchor == Negation:
				all = append(all, child.Name()+" is "+mismatch.Unset)
			case f.anchor == Equality:
				for _, demand := range demands(f.value, child) {
					all = append(all, demand+" (if set)")
				}
			default:
				all = append(all, demands(f.value, child)...)
			}
		}
		return all
	default:
		return []string{at.Name() + " is a list as in the pattern"}
	}
}

// choices puts the scalar into words.
func (s *scalar) choices() (choices []string) {
	if s.written == nil {
		return []string{mismatch.Empty, mismatch.Unset}
	}
	if s.alternatives == nil {
		return []string{mismatch.Show(s.written)}
	}
	const maxTerms = 50
	for _, terms := range s.alternatives[:min(maxTerms, len(s.alternatives))] {
		var parts []string
		for _, t := range terms[:min(maxTerms, len(terms))] {
			parts = append(parts, t.words())
		}
		choices = append(choices, strings.Join(parts, " and "))
	}
	return choices
}

func (t *term) words() string {
	first := &t.bounds[0]
	text := restore(first.text)
	switch isWildcard := wildcard.Has(first.text); {
	case t.outside:
		return "less than " + text + " or more than " + t.bounds[1].text
	case len(t.bounds) == 2:
		return "from " + text + " to " + t.bounds[1].text
	case t.except != nil:
		return "a value outside " + text
	case first.operator == "" && first.text == "*":
		return mismatch.Set
	case first.operator == "" && onlyPresent(first.text):
		return mismatch.NotEmpty
	case first.operator == "" && isWildcard:
		return mismatch.Like + mismatch.Show(text)
	case first.operator == "!" && isWildcard:
		return mismatch.NotLike + mismatch.Show(text)
	}
	// Patterns mostly write booleans and numbers in quotes.
	if !first.isQuantity && !first.isDuration && text != "true" && text != "false" {
		text = mismatch.Show(text)
	}
	if first.operator == "!" {
		return mismatch.Compared("!=", text)
	}
	return mismatch.Compared(first.operator, text)
}
