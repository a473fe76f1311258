// Package offender finds the parts of an object that make it fail a test which only says yes or no, such as an
// expression about all containers. That tells an update that keeps a violation from one that adds another.
//
// It empties the object until the test passes, and puts back as much as it can. What cannot go back offends. Where even
// the emptied object fails, any change to what the test reads counts as an addition. Nothing here modifies a Subject's value.
package offender

import (
	"maps"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
)

// Subject is an object that fails a test. One without a Value has no offenders.
type Subject struct {
	Value map[string]any
	// Passes runs the test on a copy of Value that lacks some parts.
	Passes func(map[string]any) bool
	// Read holds the values that the test looks at, for when its offenders cannot be found.
	Read []any
}

// Added reports whether after fails for a reason that before does not have. The answer means nothing once the budget is spent.
func Added(b *budget.Budget, before, after Subject) bool {
	if before.Value == nil || after.Value == nil {
		return false
	}
	// Where two parts offend together, as a volume and its mount do, the one that goes back last is blamed. So both get a turn.
	return added(b, before, after, false) || added(b, before, after, true)
}

func added(b *budget.Budget, before, after Subject, backward bool) bool {
	known := places{}
	old, found := find(b, known, before, backward)
	if !found {
		return jsonops.Visit(b, after.Read) != nil || !patch.Equal(before.Read, after.Read)
	}
	// Either sign alone can mislead: the update may have repaired an old offender by adding to it, and a test
	// such as a limit on a list's length can blame any element.
	if rest, _ := known.without(after.Value, nil, maps.Clone(old)).(map[string]any); jsonops.Visit(b, after.Value) != nil || after.Passes(rest) {
		return false
	}
	current, found := find(b, known, after, backward)
	if !found {
		return true
	}
	for at, count := range current {
		if count > old[at] && !at.isInside(old) {
			return true
		}
	}
	return false
}

// place is a path in either version of the object. The root is nil.
type place struct {
	parent *place
	step   string
}

// places makes equal paths the same pointer.
type places map[place]*place

func (known places) child(parent *place, step string) *place {
	key := place{parent, step}
	if known[key] == nil {
		known[key] = &key
	}
	return known[key]
}

func (p *place) isInside(offenders map[*place]int) bool {
	return p.parent != nil && (offenders[p.parent] > 0 || p.parent.isInside(offenders))
}

// without returns value less the offenders, whose counts it uses up.
func (known places) without(value any, at *place, offenders map[*place]int) any {
	keep := func(step string, item any) (any, bool) {
		switch inner := known[place{at, step}]; {
		case inner == nil:
			return item, true
		case offenders[inner] > 0:
			offenders[inner]--
			return nil, false
		default:
			return known.without(item, inner, offenders), true
		}
	}
	switch value := value.(type) {
	case map[string]any:
		rest := make(map[string]any, len(value))
		for key, item := range value {
			if kept, ok := keep(key, item); ok {
				rest[key] = kept
			}
		}
		return rest
	case []any:
		rest := make([]any, 0, len(value))
		for _, item := range value {
			if kept, ok := keep(jsonops.ElementKey(item), item); ok {
				rest = append(rest, kept)
			}
		}
		return rest
	default:
		return value
	}
}

// part is a value in the object under trial. It stands whole unless it has been split into parts.
type part struct {
	at      *place
	value   any
	parts   []*part
	omitted bool
}

type search struct {
	budget    *budget.Budget
	known     places
	subject   Subject
	backward  bool
	root      part
	offenders map[*place]int
}

// find counts the offenders at each place. It fails if no reduced form of the subject passes.
func find(b *budget.Budget, known places, subject Subject, backward bool) (offenders map[*place]int, found bool) {
	s := &search{budget: b, known: known, subject: subject, backward: backward, root: part{value: subject.Value}, offenders: map[*place]int{}}
	return s.offenders, s.reduce(&s.root)
}

// reduce looks for the offenders inside an object: first among the elements of its lists, then among its scalars too.
func (s *search) reduce(object *part) bool {
	for _, scalars := range []bool{false, true} {
		if omitted := s.empty(object, scalars, nil); len(omitted) > 0 && s.passes() {
			if s.backward {
				slices.Reverse(omitted)
			}
			s.restore(omitted)
			return true
		}
	}
	return false
}

// empty splits p, and appends to omitted what it leaves out.
func (s *search) empty(p *part, scalars bool, omitted []*part) []*part {
	const bytesPerPart = 128
	p.parts = nil
	if s.budget.Alloc(bytesPerPart) != nil {
		return omitted
	}
	switch value := p.value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			inner := &part{at: s.known.child(p.at, key), value: value[key]}
			p.parts, omitted = append(p.parts, inner), s.empty(inner, scalars, omitted)
		}
	case []any:
		if s.budget.Alloc(bytesPerPart*len(value)) != nil {
			return omitted
		}
		for _, element := range value {
			p.parts = append(p.parts, &part{at: s.known.child(p.at, jsonops.ElementKey(element)), value: element, omitted: true})
		}
		omitted = append(omitted, p.parts...)
	default:
		if scalars {
			p.omitted, omitted = true, append(omitted, p)
		}
	}
	return omitted
}

// restore puts parts back by halves, so that the number of trials grows with the offenders and not with the object.
func (s *search) restore(parts []*part) {
	omit := func(omitted bool) {
		for _, p := range parts {
			p.omitted = omitted
		}
	}
	omit(false)
	if s.passes() || s.budget.Err() != nil {
		return
	}
	if len(parts) > 1 {
		omit(true)
		s.restore(parts[:len(parts)/2])
		s.restore(parts[len(parts)/2:])
		return
	}
	if _, isObject := parts[0].value.(map[string]any); !isObject || !s.reduce(parts[0]) {
		omit(true)
		s.offenders[parts[0].at]++
	}
}

func (s *search) passes() bool {
	object, _ := s.build(&s.root).(map[string]any)
	return s.budget.Err() == nil && s.subject.Passes(object)
}

func (s *search) build(p *part) any {
	if len(p.parts) == 0 || s.budget.Step(len(p.parts)) != nil {
		return p.value
	}
	if _, isList := p.value.([]any); isList {
		list := make([]any, 0, len(p.parts))
		for _, element := range p.parts {
			if !element.omitted {
				list = append(list, s.build(element))
			}
		}
		return list
	}
	object := make(map[string]any, len(p.parts))
	for _, field := range p.parts {
		if !field.omitted {
			object[field.at.step] = s.build(field)
		}
	}
	return object
}
