package pattern

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Differences notes each place where the pattern can give another answer than under Kyverno.
func (p *Pattern) Differences(path *field.Path, note func(*field.Path, string)) {
	differences(p.root, path, note)
}

func differences(n node, path *field.Path, note func(*field.Path, string)) {
	switch n := n.(type) {
	case *scalar:
		if slices.ContainsFunc(slices.Concat(n.alternatives...), func(t term) bool { return t.except != nil }) {
			note(path, "! before a range rules out the whole range, and Kyverno rules out only that text")
		}
	case *list:
		if n.isNested() {
			note(path, "elements past the last entry of this list are checked, and Kyverno ignores them")
		} else if len(n.items) > 1 {
			note(path, "every entry of this list is checked, and Kyverno checks only the first")
		}
		for i, item := range n.items {
			differences(item, path.Index(i), note)
		}
	case *object:
		for _, f := range slices.Concat(n.anchors, n.rest) {
			at := path.Child(f.key)
			switch {
			case f.anchor == Existence:
				note(at, "^() fails if the list is missing, and passes in Kyverno")
			case f.required:
				note(at, "a missing limit fails, and Kyverno takes it for zero")
			case f.local && conditionIn(f.value) != None && n.hasPlainSibling(&f):
				note(at, "the keys beside this one are checked even if no element meets its condition, and Kyverno may skip them")
			}
			differences(f.value, at, note)
		}
	}
}

func (o *object) hasPlainSibling(of *member) bool {
	return slices.ContainsFunc(o.rest, func(f member) bool { return f.key != of.key })
}

func firstOf(items []node) node {
	if len(items) == 0 {
		return nil
	}
	return items[0]
}
