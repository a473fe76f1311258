package template

import "github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"

// Sketches returns what Variables leaves out: each expression that holds a variable, with Placeholder for that.
// One that does not compile in this form is missing.
func (t *Template) Sketches() (sketches []*jmespath.Expression) {
	var add func(node)
	add = func(n node) {
		outer, isText := n.(*text)
		if !isText {
			return
		}
		for _, s := range outer.slots {
			if s.inner == nil {
				continue
			}
			if sketch, err := jmespath.Compile(s.inner.sketch()); err == nil {
				sketches = append(sketches, sketch)
			}
			add(s.inner)
		}
	}
	visit(t.root, add)
	return sketches
}
