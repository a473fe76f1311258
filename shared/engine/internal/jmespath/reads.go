package jmespath

import (
	"maps"
	"slices"
)

// Past these limits the analysis gives up precision and reads whole values.
const (
	maxPlaces    = 32
	maxReadDepth = 32
)

// Reads returns the key paths from the root that can affect the result, sorted and with none a
// prefix of another. Lists are transparent. A path stands for everything under it, and the empty
// path for all the data.
//
// Data pruned to these paths gives the same result, provided that pruning removes only keys:
// lists keep their length, and whatever is on the way to a path stays, even if it ends up empty.
func (e *Expression) Reads() [][]string {
	root := &place{}
	e.root.trace(origin{places: []*place{root}}).read()
	if !root.whole && len(root.keys) == 0 {
		return nil
	}
	return root.paths([]string{}, nil)
}

// Place is a key path that an expression visits.
type Place struct {
	Path []string
	// IsRead is set if everything under it matters, and IsResult if the result can be its value, or hold that within lists.
	IsRead, IsResult bool
}

// Places is Reads for a caller that goes on to read only a part of the result.
func (e *Expression) Places() []Place {
	root := &place{}
	results := e.root.trace(origin{places: []*place{root}}).places
	var (
		found []Place
		visit func(p *place, path []string)
	)
	visit = func(p *place, path []string) {
		if isResult := slices.Contains(results, p); p.whole || isResult || len(p.keys) == 0 && p != root {
			found = append(found, Place{Path: path, IsRead: p.whole, IsResult: isResult})
		}
		for name, below := range p.keys {
			visit(below, append(slices.Clip(path), name))
		}
	}
	visit(root, nil)
	return found
}

// place is a key path that the expression visits.
type place struct {
	keys  map[string]*place
	depth int
	whole bool // everything under it matters
}

func (p *place) key(name string) *place {
	if p.depth == maxReadDepth {
		p.whole = true
		return p
	}
	if p.keys[name] == nil {
		if p.keys == nil {
			p.keys = map[string]*place{}
		}
		p.keys[name] = &place{depth: p.depth + 1}
	}
	return p.keys[name]
}

// paths includes a place that is only visited, since its presence and type matter.
func (p *place) paths(prefix []string, found [][]string) [][]string {
	if p.whole || len(p.keys) == 0 {
		return append(found, slices.Clone(prefix))
	}
	for _, name := range slices.Sorted(maps.Keys(p.keys)) {
		found = p.keys[name].paths(append(prefix, name), found)
	}
	return found
}

// origin describes a value: the places of the data that it may be, or hold within lists.
// A value that is computed from what is already read has none.
type origin struct {
	places []*place
	isList bool // or null, so pruning cannot change its length
}

// read notes that all of the value matters.
func (o origin) read() {
	for _, p := range o.places {
		p.whole = true
	}
}

// readSize notes that the value's length or truth matters.
func (o origin) readSize() {
	if !o.isList {
		o.read()
	}
}

func (o origin) elements() origin { return origin{places: o.places} }

func (o origin) inList() origin { return origin{places: o.places, isList: true} }

func (o origin) union(other origin) origin {
	both := origin{slices.Concat(o.places, other.places), o.isList && other.isList}
	if len(both.places) > maxPlaces {
		both.read()
		both.places = nil
	}
	return both
}

func (literal) trace(origin) origin { return origin{} }

func (n path) trace(data origin) origin {
	for _, s := range n {
		data = origin{places: slices.Clone(data.places)}
		if s.key == nil {
			continue
		}
		for i, p := range data.places {
			data.places[i] = p.key(s.key.Key)
		}
	}
	return data
}

func (n *chain) trace(data origin) origin { return n.right.trace(n.left.trace(data)) }

func (n *pipe) trace(data origin) origin { return n.right.trace(n.left.trace(data)) }

func (n *or) trace(data origin) origin { return traceEither(n.left, n.right, data) }

func (n *and) trace(data origin) origin { return traceEither(n.left, n.right, data) }

func traceEither(left, right node, data origin) origin {
	first := left.trace(data)
	first.readSize()
	return first.union(right.trace(data))
}

func (n *not) trace(data origin) origin {
	n.operand.trace(data).readSize()
	return origin{}
}

func (n *comparison) trace(data origin) origin {
	n.left.trace(data).read()
	n.right.trace(data).read()
	return origin{}
}

func (n *projection) trace(data origin) origin {
	element := n.list.trace(data).elements()
	if n.filter != nil {
		n.filter.trace(element).readSize()
	}
	return n.each.trace(element).inList()
}

func (n *objectValues) trace(data origin) origin {
	n.object.trace(data).read()
	return origin{}
}

func (n *flatten) trace(data origin) origin { return n.list.trace(data).inList() }

func (*slice) trace(data origin) origin { return data.inList() }

func (n selectList) trace(data origin) origin {
	var all origin
	for _, element := range n {
		all = all.union(element.trace(data))
	}
	return all.inList()
}

func (n selectObject) trace(data origin) origin {
	for _, field := range n {
		field.value.trace(data).read()
	}
	return origin{}
}

// trace can ignore an &expression: it sees only elements of another argument, which is read whole.
func (n *call) trace(data origin) origin {
	for _, arg := range n.args {
		if value := arg.trace(data); n.name == "length" {
			value.readSize()
		} else {
			value.read()
		}
	}
	return origin{}
}
