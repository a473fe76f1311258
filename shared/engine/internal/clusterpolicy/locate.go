package clusterpolicy

import (
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/mismatch"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// locator traces variables back to the object's fields, through loops and context entries. It implements condition.Locator.
type locator struct{ *scope }

// Value fails once a lookup has, since a default may have taken the place of its answer.
func (l locator) Value(variable template.Variable) (any, error) {
	value, err := l.scope.Value(variable)
	if l.run.Missing != nil {
		return nil, l.run.Missing
	}
	return value, err
}

func (l locator) Locate(variable template.Variable, value any) jmespath.Located {
	return confirmed(l.locate(variable), value)
}

func (l locator) Element() *mismatch.Field { return l.locateVariable("element").Field }

// confirmed drops fields that do not hold the value, as where a test has given a variable.
func confirmed(located jmespath.Located, value any) jmespath.Located {
	if !patch.Equal(located.Value(), value) {
		return jmespath.Located{}
	}
	return located
}

// root is request.object as it is between braces.
func (s *scope) root() *mismatch.Field {
	if s.object == nil {
		return mismatch.Root(s.asPod(s.oldObject), s.podTemplate)
	}
	return mismatch.Root(s.asPod(s.object), s.podTemplate)
}

func (s *scope) locate(variable template.Variable) jmespath.Located {
	return variable.Expression.Locate(runtimeOf(s.run), jmespath.Located{Key: s.locateVariable})
}

func (s *scope) locateExpression(expression *template.Expression) jmespath.Located {
	variable, err := expression.Complete(s)
	if err != nil {
		return jmespath.Located{}
	}
	return s.locate(variable)
}

func (s *scope) locateVariable(name string) jmespath.Located {
	for below, link := s, s; link.parent != nil; below, link = link, link.parent {
		switch {
		case link.name != name || link.isGiven:
		case link.loop != nil && name == "element":
			name = link.loop.elementName
		case link.loop != nil:
			// See enter: the index is bound next to the element.
			index, _ := below.value.(int64)
			return confirmed(link.parent.locateElement(link.loop, int(index)), link.value)
		case link.entry != nil && link.entry.inputs != nil && link.entry.inputs.onVariables:
			located := link.parent.locateExpression(link.entry.inputs.expression)
			if located.Field != nil && located.Value() == nil && link.loaded {
				located.Default = link.value
			}
			return located
		default:
			return jmespath.Located{}
		}
	}
	if name != "request" {
		return jmespath.Located{}
	}
	return jmespath.Located{Key: func(part string) (located jmespath.Located) {
		if part == "object" {
			located.Field = s.root()
		}
		return located
	}}
}

func (s *scope) locateElement(l *loop, index int) jmespath.Located {
	list := s.locateExpression(l.list)
	if _, isList := list.Value().([]any); !isList {
		return list
	}
	// A list that was traced only in part would put the elements in other places.
	actual, err := l.elements(s)
	if elements := confirmed(list, actual).Elements(); err == nil && index < len(elements) {
		return elements[index]
	}
	return jmespath.Located{}
}

// elementField returns the element that patterns apply to, which may be that of an outer loop.
func (s *scope) elementField(element map[string]any) *mismatch.Field {
	for link := s; link.parent != nil; link = link.parent {
		if link.loop == nil || !jsonops.Same(jsonvalue.Object(link.value), element) {
			continue
		}
		if located := link.locateVariable(link.name); located.Field != nil && located.Default == nil {
			return located.Field
		}
		break
	}
	return mismatch.Named("element", element)
}
