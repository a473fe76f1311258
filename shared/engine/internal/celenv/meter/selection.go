package meter

import (
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/jsontree"
)

// maxSources bounds the places that one value is followed to. With more, all of each is read.
const maxSources = 32

// Select adds what the expression reads of object and oldObject, which is all of them unless it has a direct form.
// That holds for cel-go's evaluation too.
func (p Program) Select(object *jsontree.Selection) {
	if p.direct == nil {
		object.All()
		return
	}
	t := &tracer{object: object, variables: map[int][]source{}}
	t.read(p.direct)
}

// source is a place in the object that a value may be, or that a list may hold the elements of.
type source struct {
	*jsontree.Selection
	// isElement is set for an element of the list at that place.
	isElement bool
}

type tracer struct {
	object    *jsontree.Selection
	locals    [maxLocals][]source
	variables map[int][]source
}

// read notes that all of each node's value matters. It returns no source, as befits a value that is computed from them.
func (t *tracer) read(nodes ...directNode) []source {
	for _, n := range nodes {
		readAll(n.trace(t))
	}
	return nil
}

func readAll(sources []source) {
	for _, s := range sources {
		s.All()
	}
}

// readEntries notes that the number of entries matters, and an object's keys.
func readEntries(sources []source) []source {
	for _, s := range sources {
		if s.isElement {
			s.All()
		} else {
			s.AllOfObject()
		}
	}
	return sources
}

func union(a, b []source) []source {
	both := slices.Concat(a, b)
	if len(both) > maxSources {
		readAll(both)
		return nil
	}
	return both
}

func (*constant) trace(*tracer) []source { return nil }

func (n input) trace(t *tracer) []source {
	switch n {
	case "object", "oldObject":
		return []source{{Selection: t.object}}
	case "request":
		t.object.All()
	}
	return nil
}

func (n local) trace(t *tracer) []source { return t.locals[n] }

func (n *variable) trace(t *tracer) []source {
	sources, found := t.variables[n.index]
	if !found {
		outer := t.locals
		sources = n.program.direct.trace(t)
		t.variables[n.index], t.locals = sources, outer
	}
	return sources
}

func (n *path) trace(t *tracer) []source {
	base, steps := n.base, n.steps
	if name, isInput := base.(input); isInput && name == "request" && len(steps) > 0 && steps[0].key == nil {
		base, steps = &constant{}, steps[1:]
		if field := n.steps[0].name; field == "object" || field == "oldObject" {
			base = input(field)
		}
	}
	sources := slices.Clone(base.trace(t))
	for _, step := range steps {
		if step.key != nil {
			t.read(step.key)
			sources = elementsOf(readEntries(sources))
			continue
		}
		for i, s := range sources {
			sources[i] = source{Selection: s.Key(step.name)}
		}
	}
	return sources
}

func elementsOf(lists []source) []source {
	elements := make([]source, len(lists))
	for i, s := range lists {
		elements[i] = source{s.Selection, true}
	}
	return elements
}

func (n presence) trace(t *tracer) []source {
	n.path.trace(t)
	return nil
}

func (n *withDefault) trace(t *tracer) []source { return union(n.path.trace(t), n.fallback.trace(t)) }

func (n *logical) trace(t *tracer) []source { return t.read(n.left, n.right) }

func (n *not) trace(t *tracer) []source { return t.read(n.operand) }

func (n *conditional) trace(t *tracer) []source {
	t.read(n.test)
	return union(n.then.trace(t), n.otherwise.trace(t))
}

func (n *operands) trace(t *tracer) []source { return t.read(n.left, n.right) }

func (n *equality) trace(t *tracer) []source {
	// As in oldObject == null, which reads nothing inside it.
	if fixed, isFixed := n.right.(*constant); isFixed && fixed.value == nil {
		n.left.trace(t)
		return nil
	}
	return n.operands.trace(t)
}

func (n *addition) trace(t *tracer) []source {
	return readEntries(union(n.left.trace(t), n.right.trace(t)))
}

func (n *sizeOf) trace(t *tracer) []source {
	readEntries(n.operand.trace(t))
	return nil
}

// trace reads the elements whole, so map and filter give lists that come from nowhere.
func (n listOf) trace(t *tracer) []source { return t.read(n...) }

func (n *pureCall) trace(t *tracer) []source { return t.read(n.args...) }

func (n *loop) trace(t *tracer) []source {
	t.locals[n.slot], t.locals[n.slot+1] = elementsOf(readEntries(n.over.trace(t))), nil
	return t.read(n.condition, n.step, n.result)
}
