package matchcondition

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
)

// elementName replaces the author's name for a loop's variable, which could hide one of ours.
const elementName = "element"

// term is a value, which can be evaluated without error once all its guards hold.
type term struct {
	guards  []string
	value   string
	literal bool
}

func (t term) guarded(test string) string {
	return "(" + strings.Join(append(slices.Clip(t.guards), test), " && ") + ")"
}

func (t term) where(guard string) term {
	t.guards = append(slices.Clip(t.guards), guard)
	return t
}

func (t term) ofType(names ...string) term {
	tests := make([]string, len(names))
	for i, name := range names {
		tests[i] = fmt.Sprintf("type(%s) == %s", t.value, name)
	}
	return t.where("(" + strings.Join(tests, " || ") + ")")
}

func (t term) withinMaxSize() term { return t.where(fmt.Sprintf("size(%s) <= %d", t.value, maxSize)) }

// term rewrites a constant, a field, or an optional field with its default.
func (s scope) term(e ast.Expr) (term, bool) {
	if value, isConstant := constant(e); isConstant {
		return term{value: value, literal: true}, true
	}
	if call := e.AsCall(); call.FunctionName() == "orValue" && len(call.Args()) == 1 {
		p, known := s.path(call.Target())
		fallback, isConstant := constant(call.Args()[0])
		first := p.firstOptional()
		if !known || !isConstant || first < 0 {
			return term{}, false
		}
		return term{guards: p.guards(first), value: fmt.Sprintf("dyn(%s.orValue(%s))", p.optional(len(p.steps)), fallback)}, true
	}
	p, known := s.path(e)
	if !known || p.firstOptional() >= 0 {
		return term{}, false
	}
	return term{guards: p.guards(len(p.steps)), value: p.plain()}, true
}

// presence rewrites has(field), or else field.hasValue().
func (s scope) presence(e ast.Expr, isHas bool) (term, bool) {
	p, known := s.path(e)
	first := p.firstOptional()
	if first < 0 && isHas {
		first = len(p.steps) - 1
	}
	if !known || first < 0 {
		return term{}, false
	}
	return term{guards: p.guards(first), value: p.optional(len(p.steps)) + ".hasValue()"}, true
}

func text(e ast.Expr) (string, bool) {
	value, isText := e.AsLiteral().(types.String)
	return string(value), isText && utf8.ValidString(string(value))
}

func constant(e ast.Expr) (string, bool) {
	if value, isText := text(e); isText {
		return strconv.Quote(value), true
	}
	switch value := e.AsLiteral().(type) {
	case types.Bool, types.Int:
		return fmt.Sprintf("dyn(%v)", value), true
	case types.Null:
		return "dyn(null)", true
	}
	if e.Kind() == ast.MapKind && e.AsMap().Size() == 0 {
		return "{}", true
	}
	if e.Kind() != ast.ListKind {
		return "", false
	}
	// The API server refuses a list of mixed types, and lists of strings are what conditions have.
	var items []string
	for _, element := range e.AsList().Elements() {
		value, isText := text(element)
		if !isText {
			return "", false
		}
		items = append(items, strconv.Quote(value))
	}
	return "[" + strings.Join(items, ", ") + "]", true
}

// path is a variable and the fields that are selected from it.
type path struct {
	root  string
	steps []step
}

type step struct {
	key string
	// index is set for ['key'], and optional for .?key and [?'key'].
	index, optional bool
}

func (s step) isPlain(keys ...string) bool {
	return !s.index && !s.optional && slices.Contains(keys, s.key)
}

// path reads a chain of selections that means the same in the API server as in admission.
func (s scope) path(e ast.Expr) (path, bool) {
	var p path
	for e.Kind() != ast.IdentKind {
		next, operand, known := lastStep(e)
		if !known {
			return path{}, false
		}
		p.steps, e = append([]step{next}, p.steps...), operand
	}
	p.root = e.AsIdent()
	if p.root == s.element {
		p.root = elementName
		return p, true
	}
	if p.root == "request" && len(p.steps) > 0 && p.steps[0].isPlain("object", "oldObject") {
		p = path{root: p.steps[0].key, steps: p.steps[1:]}
	}
	switch p.root {
	case "request":
		p.root = "dyn(request)"
		return p, isSameInAPIServer(p.steps)
	case "object", "oldObject":
		return s.view.locate(p)
	}
	return path{}, false
}

func lastStep(e ast.Expr) (last step, operand ast.Expr, known bool) {
	if e.Kind() == ast.SelectKind {
		return step{key: e.AsSelect().FieldName()}, e.AsSelect().Operand(), true
	}
	call := e.AsCall()
	switch name := call.FunctionName(); name {
	case operators.OptSelect, operators.Index, operators.OptIndex:
		key, isText := text(call.Args()[1])
		return step{key: key, index: name != operators.OptSelect, optional: name != operators.Index}, call.Args()[0], isText
	}
	return step{}, nil, false
}

// isSameInAPIServer leaves out the fields that the API server lacks, or fills in before it converts a request.
func isSameInAPIServer(steps []step) bool {
	if len(steps) == 0 {
		return false
	}
	switch steps[0].key {
	case "name", "namespace", "operation", "subResource", "dryRun", "userInfo", "requestKind", "requestResource":
		return true
	case "kind", "resource":
		return len(steps) == 2 && steps[1].key != "version"
	}
	return false
}

// locate finds a field of a controller's Pod in the controller. It does not know those that autogen makes up, such as kind.
func (v View) locate(p path) (path, bool) {
	starts := func(keys ...string) bool {
		return len(p.steps) >= len(keys) && slices.EqualFunc(p.steps[:len(keys)], keys, func(s step, key string) bool { return s.key == key })
	}
	switch {
	case v.Template == nil, starts("metadata", "name"), starts("metadata", "namespace"):
		return p, true
	case !starts("spec") && !starts("metadata", "labels") && !starts("metadata", "annotations"):
		return path{}, false
	}
	var template []step
	for _, key := range v.Template {
		template = append(template, step{key: key})
	}
	p.steps = append(template, p.steps...)
	return p, true
}

func (p path) firstOptional() int {
	return slices.IndexFunc(p.steps, func(s step) bool { return s.optional })
}

func (p path) plain() string { return p.spell(len(p.steps), "") }

// optional spells the first n steps so that a missing field is no error.
func (p path) optional(n int) string { return p.spell(n, "?") }

func (p path) spell(n int, mark string) string {
	var spelt strings.Builder
	spelt.WriteString(p.root)
	for _, s := range p.steps[:n] {
		if s.index {
			fmt.Fprintf(&spelt, "[%s%q]", mark, s.key)
		} else {
			fmt.Fprintf(&spelt, ".%s%s", mark, s.key)
		}
	}
	return spelt.String()
}

// guards hold if the first n steps are present, and no step is tried on a list, which is an error.
func (p path) guards(n int) []string {
	var guards []string
	for i := range p.steps {
		switch {
		case i == 0 && p.root == elementName:
			guards = append(guards, "type("+elementName+") != list")
		case i > 0 && !p.isKnownMap(i):
			guards = append(guards, fmt.Sprintf("type(%s.orValue(dyn(0))) != list", p.optional(i)))
		}
	}
	if n > 0 {
		guards = append(guards, p.optional(n)+".hasValue()")
	}
	return guards
}

// isKnownMap reports whether the first n steps lead to what is a map in every request.
func (p path) isKnownMap(n int) bool {
	switch p.root {
	case elementName:
		return false
	case "object", "oldObject":
		return p.steps[0].key == "metadata" && (n == 1 || n == 2 && (p.steps[1].key == "labels" || p.steps[1].key == "annotations"))
	default:
		return n == 1
	}
}
