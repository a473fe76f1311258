package pattern

import (
	"maps"
	"slices"
	"strconv"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
)

// Failures returns every path at which value fails, where Match stops at the first. An element of a list appears by its
// jsonops.ElementKey, so the paths of two versions of an object can be compared. It is incomplete once the budget is spent.
func (p *Pattern) Failures(b *budget.Budget, value any) []string {
	c := collector{budget: b}
	if c.outcome(p.root, value) == Failed {
		c.node(p.root, value, "/")
	}
	return c.paths
}

// collector descends only into what has failed. A failure that no part explains is reported for the whole.
type collector struct {
	budget *budget.Budget
	paths  []string
}

func (c *collector) outcome(n node, value any) Outcome {
	return n.match(&matcher{budget: c.budget}, value)
}

func (c *collector) node(n node, value any, path string) {
	if c.budget.Alloc(len(path)) != nil {
		return
	}
	before := len(c.paths)
	switch n := n.(type) {
	case *object:
		// A missing object counts as an empty one, so that it fails at the fields that it must have.
		fields, _ := value.(map[string]any)
		c.object(n, fields, path)
	case *list:
		c.elements(elementwise{n}, n.items, value, path)
		elements, _ := value.([]any)
		for _, item := range n.lacking(&matcher{budget: c.budget}, elements) {
			if c.budget.Alloc(len(path)) == nil {
				c.paths = append(c.paths, path+itemMark+strconv.Itoa(item)+"/")
			}
		}
	case *scalar:
		c.elements(n, nil, value, path)
	}
	if len(c.paths) == before {
		c.paths = append(c.paths, path)
	}
}

func (c *collector) elements(n node, items []node, value any, path string) {
	elements, _ := value.([]any)
	for i, element := range elements {
		if c.budget.Alloc(len(path)) != nil || c.outcome(n, elements[i:i+1]) != Failed {
			continue
		}
		at, before := path+jsonops.ElementKey(element)+"/", len(c.paths)
		for _, item := range items {
			if c.outcome(item, element) == Failed {
				c.node(item, element, at)
			}
		}
		if len(c.paths) == before {
			c.paths = append(c.paths, at)
		}
	}
}

func (c *collector) object(o *object, fields map[string]any, path string) {
	for _, f := range slices.Concat(o.anchors, o.rest) {
		if f.match(&matcher{budget: c.budget}, fields) != Failed {
			continue
		}
		for _, key := range f.keysIn(fields) {
			if f.matchKey(&matcher{budget: c.budget}, fields, key) == Failed && c.budget.Alloc(len(path)) == nil {
				c.member(&f, fields[key], path+key+"/")
			}
		}
	}
}

func (c *collector) member(f *member, value any, path string) {
	elements, _ := value.([]any)
	switch {
	case f.anchor != Negation:
		c.node(f.value, value, path)
	case len(elements) == 0:
		c.paths = append(c.paths, path)
	default:
		// Each element of a forbidden list is a failure of its own.
		for _, element := range elements {
			if c.budget.Alloc(len(path)) == nil {
				c.paths = append(c.paths, path+jsonops.ElementKey(element)+"/")
			}
		}
	}
}

// keysIn returns the keys that the member is about.
func (f *member) keysIn(fields map[string]any) []string {
	if !f.wildcard {
		return []string{f.key}
	}
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(fields)), func(key string) bool { return !matchWildcard(f.key, key) })
	if len(keys) == 0 {
		return []string{restore(f.key)}
	}
	return keys
}
