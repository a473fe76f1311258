package template

import (
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
)

// Origin is what a variable's value can be made of.
type Origin struct {
	// Request and Lookup are set if the value depends on the request, or on data that is looked up.
	Request, Lookup bool
	// Literals are the strings in the policy that can be the whole value.
	Literals []string
	// Fragments are the strings in the policy that can be put together with other values.
	Fragments []string
	// Paths are what the expressions on the way to the value read, each from its own variable.
	Paths [][]string
	// Unavailable is set if the value depends on the old object of a creation, or on the user of a scan.
	Unavailable bool
	// RequestHas, if set, reports whether a string satisfies match in the parts of the request that the value depends on.
	RequestHas func(match func(string) bool) bool
}

// Value is the text of a variable that is about to be substituted.
type Value struct {
	// Before is the string so far.
	Before string
	Text   string

	variable Variable
	resolver Resolver
}

// Source is the variable's expression.
func (v Value) Source() string { return v.variable.Source }

// Origin traces the variable. That is costly, so call it only for a value that holds syntax.
func (v Value) Origin() Origin { return v.resolver.Origin(v.variable) }

// IsByAuthor reports whether the policy's author wrote the text.
func (v Value) IsByAuthor() bool { return v.Origin().AuthorWrote(v.Text) }

// AuthorWrote reports whether the policy's author wrote text. A request may still have chosen among such texts.
func (o Origin) AuthorWrote(text string) bool {
	return !o.Request && !o.Lookup || slices.Contains(o.Literals, text)
}

// AuthorAdds reports whether the author may have put one of these characters into the value, as in "{{ name }}-*".
func (o Origin) AuthorAdds(characters string) bool {
	return slices.ContainsFunc(o.Fragments, func(fragment string) bool { return strings.ContainsAny(fragment, characters) })
}

// MayBePattern reports whether the operators in text come from the author or from a lookup.
// If a value has several sources, text that the request holds too is taken to be the requester's.
func (o Origin) MayBePattern(text, operators string) bool {
	if !o.Request {
		return true
	}
	if !o.Lookup && !o.AuthorWrote(text) && !o.AuthorAdds(operators) {
		return false
	}
	// A function whose arguments have operators, as a regular expression does, may have cut the text out of a longer one.
	mayBeCut := !o.Lookup && !o.AuthorWrote(text)
	return o.RequestHas == nil || !o.RequestHas(func(s string) bool {
		return strings.ContainsAny(s, operators) && (strings.Contains(text, s) || mayBeCut && strings.Contains(s, text))
	})
}

// Guard escapes or refuses a value that would act as syntax in the string around it, such as a URL.
type Guard func(Value) (string, error)

// Guard makes every variable of the template pass through guard, and returns the template.
// Call it before the template is used.
func (t *Template) Guard(guard Guard) *Template {
	visit(t.root, func(n node) {
		if s, ok := n.(*text); ok {
			s.guard = guard
		}
	})
	return t
}

// guarded is a resolver that brings its own guard.
type guarded struct {
	Resolver
	guard Guard
}

// ResolveGuarded is Resolve with every variable passed through guard.
func (t *Template) ResolveGuarded(r Resolver, guard Guard) (any, error) {
	return t.Resolve(guarded{r, guard})
}

func (t *text) guardFor(r Resolver) Guard {
	if g, ok := r.(guarded); ok {
		return g.guard
	}
	return t.guard
}

// Origins traces each of the template's variables.
func (t *Template) Origins(r Resolver) (origins []Origin) {
	for _, variable := range t.AddTo(&Origin{}) {
		origins = append(origins, r.Origin(variable))
	}
	return origins
}

// AddTo adds the template's own strings to an origin, and returns the variables that remain to be traced.
func (t *Template) AddTo(origin *Origin) (variables []Variable) {
	visit(t.root, func(n node) {
		switch n := n.(type) {
		case constant:
			origin.Literals = appendStrings(origin.Literals, n.value)
		case *text:
			origin.Fragments = append(origin.Fragments, n.literals...)
			variables = append(variables, n.outermost()...)
		}
	})
	return variables
}

func (t *text) outermost() []Variable {
	variables := make([]Variable, len(t.slots))
	for i := range t.slots {
		variables[i] = t.slots[i].Variable
		variables[i].builtFrom = t.slots[i].inner
	}
	return variables
}

// AddTo adds the expression's literals to an origin. It returns what the expression reads, and the
// variables inside it, which remain to be traced.
func (v Variable) AddTo(origin *Origin) (reads [][]string, inner []Variable) {
	source, expression := v.Source, v.Expression
	if v.builtFrom != nil {
		// The values that were substituted look like literals, but are not the author's.
		source, inner = v.builtFrom.sketch(), v.builtFrom.outermost()
	}
	if expression == nil {
		expression, _ = jmespath.Compile(source)
	}
	reads = [][]string{nil}
	if expression != nil {
		reads = expression.Reads()
	}
	for _, literal := range jmespath.Literals(source) {
		origin.Literals = appendStrings(origin.Literals, literal.Value)
		if literal.IsArgument {
			origin.Fragments = appendStrings(origin.Fragments, literal.Value)
		}
	}
	return reads, inner
}

func visit(n node, each func(node)) {
	each(n)
	var children []node
	switch n := n.(type) {
	case list:
		children = n
	case *object:
		children = slices.Concat(n.keys, n.values)
	case scalar:
		children = []node{n.text}
	}
	for _, child := range children {
		visit(child, each)
	}
}

func appendStrings(to []string, value any) []string {
	switch v := value.(type) {
	case string:
		to = append(to, v)
	case []any:
		for _, item := range v {
			to = appendStrings(to, item)
		}
	case map[string]any:
		for key, item := range v {
			to = appendStrings(append(to, key), item)
		}
	}
	return to
}

// guardAll passes every string of a JSON value, keys included, through the guard.
func guardAll(guard Guard, v Value, value any) (_ any, err error) {
	switch typed := value.(type) {
	case string:
		v.Text = typed
		guarded, err := guard(v)
		if guarded == typed {
			return value, err
		}
		return guarded, err
	case []any:
		if err := charge(v.resolver, len(typed)); err != nil {
			return nil, err
		}
		items := make([]any, len(typed))
		for i := range typed {
			if items[i], err = guardAll(guard, v, typed[i]); err != nil {
				return nil, err
			}
		}
		return items, nil
	case map[string]any:
		if err := charge(v.resolver, len(typed)); err != nil {
			return nil, err
		}
		fields := make(map[string]any, len(typed))
		for key, item := range typed {
			v.Text = key
			if key, err = guard(v); err != nil {
				return nil, err
			}
			if fields[key], err = guardAll(guard, v, item); err != nil {
				return nil, err
			}
		}
		return fields, nil
	default:
		return value, nil
	}
}
