package clusterpolicy

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// scope is the variables in force at one place in a rule: a chain of bindings, each of which
// sees only those before it, that ends in the built-in variables.
type scope struct {
	*evaluation
	parent *scope

	name  string
	entry *contextEntry
	// loop is set for the element of a foreach.
	loop *loop
	// loaded is set once value, found and err are known.
	loaded bool
	found  bool
	value  any
	err    error
	// isGiven marks a value from an offline run, which is merged into the variable of the same name.
	isGiven bool
}

// define adds context entries, which are loaded on first use.
func (s *scope) define(entries []contextEntry) *scope {
	for i := range entries {
		if entry := &entries[i]; !entry.external || !s.supplies(entry.name) {
			s = &scope{evaluation: s.evaluation, parent: s, name: entry.name, entry: entry}
		}
	}
	return s
}

// Lookup is for expressions between braces.
func (s *scope) Lookup(name string) (any, bool, error) { return s.lookup(name, true) }

// Field is a short cut to a part of request.
func (s *scope) Field(name, field string) (any, bool) { return s.field(name, field, true) }

// All returns every variable, for an expression such as keys(@).
func (s *scope) All() (map[string]any, error) { return s.all(true) }

// unbraced is the scope of expressions written without braces, such as a foreach list. For them
// request.object is null on DELETE, where between braces it is the old object.
type unbraced struct{ scope *scope }

func (b unbraced) Lookup(name string) (any, bool, error) { return b.scope.lookup(name, false) }
func (b unbraced) Field(name, field string) (any, bool)  { return b.scope.field(name, field, false) }
func (b unbraced) All() (map[string]any, error)          { return b.scope.all(false) }

func (s *scope) lookup(name string, braces bool) (any, bool, error) {
	for ; s.parent != nil; s = s.parent {
		if err := s.run.Budget.Step(1); err != nil {
			return nil, false, err
		}
		if s.name != name {
			continue
		}
		if s.isGiven {
			return s.merged(braces)
		}
		s.load()
		if s.found || s.err != nil {
			return s.value, s.found, s.err
		}
	}
	return s.builtIn(name, braces)
}

func (s *scope) field(name, field string, braces bool) (any, bool) {
	// An explanation skips this short cut, so that tests can compare the two ways.
	if name != "request" || s.run.Env.Explain {
		return nil, false
	}
	links := 0
	for ; s.parent != nil; s = s.parent {
		links++
		if s.name == name {
			return nil, false
		}
	}
	value, known := s.requestField(field, braces)
	return value, known && s.run.Budget.Step(links) == nil
}

func (s *scope) load() {
	if s.loaded {
		return
	}
	if s.value, s.err = s.entry.source(s.parent); s.err != nil {
		s.value, s.err = nil, fmt.Errorf("context entry %s: %w", s.entry.name, s.err)
	}
	s.loaded, s.found = true, s.err == nil
	if s.entry.external && errors.Is(s.err, policy.ErrNotLoaded) {
		s.err = nil
	}
}

func (s *scope) all(braces bool) (map[string]any, error) {
	names := []string{"request", "images", "serviceAccountName", "serviceAccountNamespace", "target"}
	for link := s; link.parent != nil; link = link.parent {
		names = append(names, link.name)
	}
	variables := map[string]any{}
	for _, name := range names {
		value, found, err := s.lookup(name, braces)
		if err != nil {
			return nil, err
		}
		if found {
			variables[name] = value
		}
	}
	return variables, nil
}

// Value evaluates a variable between braces.
func (s *scope) Value(variable template.Variable) (any, error) {
	if variable.InPlace && s.target != nil {
		return s.search(variable, map[string]any{"request": map[string]any{"object": s.target}})
	}
	return s.search(variable, s)
}

// Budget implements template.Resolver.
func (s *scope) Budget() *budget.Budget { return s.run.Budget }

// query evaluates an expression without braces on data, which may be unbraced{s}.
func (s *scope) query(expression *template.Expression, data any) (any, error) {
	variable, err := expression.Complete(s)
	if err != nil {
		return nil, err
	}
	return s.search(variable, data)
}

func (s *scope) search(variable template.Variable, data any) (any, error) {
	value, err := variable.Expression.Eval(runtimeOf(s.run), s.dataFor(variable, data))
	if err == nil {
		s.run.Note(variable.Source, value)
	}
	return value, err
}

func runtimeOf(run *eval.Run) *jmespath.Runtime {
	return eval.Once(run, func(run *eval.Run) *jmespath.Runtime {
		rt := &jmespath.Runtime{Budget: run.Budget, Now: run.Clock, DefaultRegistry: run.Env.DefaultRegistry}
		if resolve := run.Env.ResolveHost; resolve != nil {
			rt.ResolveHost = func(host string) ([]netip.Addr, error) { return resolve(run.Asking(), host) }
		}
		return rt
	})
}
