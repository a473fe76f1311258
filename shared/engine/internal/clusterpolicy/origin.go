package clusterpolicy

import (
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
)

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
	t.RequestHas = func(match func(string) bool) bool {
		return slices.ContainsFunc(t.requested, func(path []string) bool { return s.requestHas(path, match) })
	}
	return t.Origin
}

func (s *scope) requestLacks(part string) bool {
	return part == "oldObject" && s.oldObject == nil || part == "userInfo" && hasNoUser(s.run)
}

// requestHas reports whether a string at or below a path of a built-in variable satisfies match.
func (s *scope) requestHas(path []string, match func(string) bool) bool {
	// The path of a loop's list covers more than the rule reads of its elements.
	if s.run.Request.Miss() {
		return true
	}
	root, _, _ := s.Lookup(path[0])
	if hasString(s.run.Budget, root, path[1:], match) {
		return true
	}
	// One spelling also sees the labels and annotations of the controller itself.
	return s.rule.podTemplate != nil && len(path) > 2 && hasString(s.run.Budget, s.run.Request.Object, path[2:], match)
}

// hasString passes through lists, as the paths of Reads do.
func hasString(b *budget.Budget, value any, path []string, match func(string) bool) bool {
	const bytesPerStep = 32
	if b.Step(1) != nil {
		return true
	}
	switch v := value.(type) {
	case string:
		return b.Step(len(v)/bytesPerStep) != nil || match(v)
	case []any:
		return slices.ContainsFunc(v, func(item any) bool { return hasString(b, item, path, match) })
	case map[string]any:
		if len(path) > 0 {
			return hasString(b, v[path[0]], path[1:], match)
		}
		for key, item := range v {
			if match(key) || hasString(b, item, nil, match) {
				return true
			}
		}
	}
	return false
}

type tracer struct {
	template.Origin
	seen map[*scope]bool
	// requested are the paths that are read in request and target.
	requested [][]string
}

func (t *tracer) variable(s *scope, variable template.Variable, onVariables bool) {
	if s.run.Budget.Step((1+len(variable.Source))*stepsPerByteTraced) != nil {
		return
	}
	reads, inner := variable.AddTo(&t.Origin)
	for _, each := range inner {
		t.variable(s, each, true)
	}
	t.Paths = append(t.Paths, reads...)
	if !onVariables {
		return
	}
	for _, path := range reads {
		if len(path) == 0 {
			t.Request, t.Lookup, t.requested = true, true, append(t.requested, []string{"request"})
			continue
		}
		if path[0] == "request" || path[0] == "target" {
			t.requested = append(t.requested, path)
			t.Unavailable = t.Unavailable || len(path) > 1 && s.requestLacks(path[1])
		}
		t.name(s, path[0])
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
	case s.entry == nil:
		// A cleanup policy binds its target in this way. Anything else is the index of a loop.
		t.Request = t.Request || name == "target" || name == "request"
	case s.entry.fromImage:
		t.Request = true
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
