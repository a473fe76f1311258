package clusterpolicy

import "github.com/plimsoll-io/plimsoll/shared/engine/internal/template"

// stepsPerByteTraced is about what it costs to parse an expression again.
const stepsPerByteTraced = 16

// variableInputs are what a context variable is computed from.
type variableInputs struct {
	templates  []*template.Template
	expression *template.Expression
	// onVariables is set if the expression is applied to all variables, and not to the entry's value.
	onVariables bool
}

// Origin follows a variable back through context entries and loops, to tell the author's text from everyone else's.
func (s *scope) Origin(variable template.Variable) template.Origin {
	t := tracer{seen: map[*scope]bool{}}
	t.variable(s, variable, true)
	if s.run.Budget.Step(len(t.Literals)+len(t.Fragments)) != nil {
		return template.Origin{Request: true}
	}
	return t.Origin
}

type tracer struct {
	template.Origin
	seen map[*scope]bool
}

func (t *tracer) variable(s *scope, variable template.Variable, onVariables bool) {
	if s.run.Budget.Step((1+len(variable.Source))*stepsPerByteTraced) != nil {
		return
	}
	reads, inner := variable.AddTo(&t.Origin)
	for _, each := range inner {
		t.variable(s, each, true)
	}
	if !onVariables {
		return
	}
	for _, path := range reads {
		if len(path) == 0 {
			t.Request, t.Lookup = true, true
		} else {
			t.name(s, path[0])
		}
	}
}

func (t *tracer) name(s *scope, name string) {
	for s.parent != nil && s.name != name && s.run.Budget.Step(1) == nil {
		s = s.parent
	}
	if s.parent != nil && t.seen[s] {
		return
	}
	t.seen[s] = true
	switch {
	case s.parent == nil:
		t.Request = true
	case s.isGiven:
		// Such a value stands in for a lookup, or is laid over what the name held before.
		t.Lookup = t.Lookup || name != "request"
		t.name(s.parent, name)
	case s.loop != nil:
		t.variable(s.outsideLoop(), s.loop.list.AsVariable(), true)
	case s.entry == nil: // The index of a loop.
	case s.entry.inputs == nil:
		t.Lookup = true
	default:
		t.inputs(s.parent, s.entry.inputs)
	}
}

func (t *tracer) inputs(s *scope, r *variableInputs) {
	for _, each := range r.templates {
		for _, variable := range each.AddTo(&t.Origin) {
			t.variable(s, variable, true)
		}
	}
	if r.expression != nil {
		t.variable(s, r.expression.AsVariable(), r.onVariables)
	}
}

// outsideLoop returns the scope in which the list of an element's loop was evaluated.
func (s *scope) outsideLoop() *scope {
	for first := s.loop.elementName; s.name != first; {
		s = s.parent
	}
	return s.parent
}
