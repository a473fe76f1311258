// Package matchcondition rewrites a policy's matchConditions so that the API server can apply them.
//
// They cannot be copied into a webhook as they are. A webhook is wider than each of its policies, and an
// expression that fails in the API server refuses the request, or skips every policy of the webhook. They may
// also use libraries and variables that the API server lacks.
//
// So the rewritten expression never fails, and it is true only if some condition is certain to be false.
// Whatever it cannot decide is left to admission.
package matchcondition

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/parser"
	admissionv1 "k8s.io/api/admissionregistration/v1"
)

const (
	// maxSourceBytes and maxDepth keep the result within what the API server parses.
	maxSourceBytes = 4 << 10
	maxDepth       = 24
	// maxSize bounds the strings and lists that are searched, because passing the API server's cost limit is a failure too.
	maxSize = 256
)

// View says where the fields of a Pod are in the object that the API server has. The zero value is the object itself.
type View struct {
	// Template is the path of a controller's Pod template.
	Template []string
}

// Unless returns an expression that is true only for requests that the conditions exclude, or "" if it knows of none.
func Unless(conditions []admissionv1.MatchCondition, view View) string {
	if len(conditions) == 0 {
		return ""
	}
	// Without macros, has and exists are plain calls.
	p, err := parser.NewParser(parser.EnableOptionalSyntax(true), parser.MaxRecursionDepth(maxDepth))
	if err != nil {
		return ""
	}
	var unless string
	for _, condition := range conditions {
		if len(condition.Expression) > maxSourceBytes {
			continue
		}
		parsed, problems := p.Parse(common.NewTextSource(condition.Expression))
		if len(problems.GetErrors()) == 0 {
			unless = either(unless, scope{view: view}.certainly(parsed.Expr(), false))
		}
	}
	return unless
}

// scope is what names mean at one place in an expression.
type scope struct {
	view View
	// element is the variable of the loop around, if there is one.
	element string
}

// certainly returns an expression that is true only if e has the wanted value. An empty one is never true.
func (s scope) certainly(e ast.Expr, wanted bool) string {
	call := e.AsCall()
	switch name, args := call.FunctionName(), call.Args(); {
	case name == operators.LogicalNot:
		return s.certainly(args[0], !wanted)
	case name == operators.LogicalAnd && wanted, name == operators.LogicalOr && !wanted:
		return both(s.certainly(args[0], wanted), s.certainly(args[1], wanted))
	case name == operators.LogicalAnd, name == operators.LogicalOr:
		return either(s.certainly(args[0], wanted), s.certainly(args[1], wanted))
	case (name == operators.Exists || name == operators.All) && call.IsMemberFunction() && len(args) == 2:
		return s.loop(call, wanted)
	}
	t, known := s.test(e)
	switch {
	case !known:
		return ""
	case wanted:
		return t.guarded(t.value)
	default:
		return t.guarded("!(" + t.value + ")")
	}
}

func (s scope) loop(call ast.CallExpr, wanted bool) string {
	list, known := s.term(call.Target())
	inner := scope{view: s.view, element: call.Args()[0].AsIdent()}
	if !known || s.element != "" || inner.element == "" {
		return ""
	}
	body := inner.certainly(call.Args()[1], wanted)
	if body == "" {
		return ""
	}
	macro := operators.All
	if wanted == (call.FunctionName() == operators.Exists) {
		macro = operators.Exists
	}
	return list.ofType("list", "map").withinMaxSize().guarded(fmt.Sprintf("%s.%s(%s, %s)", list.value, macro, elementName, body))
}

// test rewrites an expression that gives a bool and has no logical operator at its top.
func (s scope) test(e ast.Expr) (t term, known bool) {
	call := e.AsCall()
	switch name, args := call.FunctionName(), call.Args(); {
	case name == operators.Equals || name == operators.NotEquals || name == operators.In:
		return s.comparison(name, args[0], args[1])
	case name == operators.Has && len(args) == 1:
		return s.presence(args[0], true)
	case name == "hasValue" && len(args) == 0:
		return s.presence(call.Target(), false)
	case name == "allowed" && len(args) == 0 && s.element == "":
		check, known := accessCheck(call.Target())
		return term{value: check + ".allowed()"}, known
	case call.IsMemberFunction() && len(args) == 1 && name != "orValue":
		return s.search(name, call.Target(), args[0])
	}
	t, known = s.term(e)
	return t.ofType("bool"), known
}

func (s scope) comparison(operator string, left, right ast.Expr) (term, bool) {
	a, knownLeft := s.term(left)
	b, knownRight := s.term(right)
	// Comparing two fields costs as much as they are large.
	if !knownLeft || !knownRight || !a.literal && !b.literal {
		return term{}, false
	}
	if operator == operators.In && !b.literal {
		// Only a string can be looked up in both a list and a map.
		if _, isText := text(left); !isText || s.element != "" {
			return term{}, false
		}
		b = b.ofType("list", "map").withinMaxSize()
	} else if operator == operators.In && right.Kind() != ast.ListKind {
		return term{}, false
	}
	symbol, _ := operators.FindReverseBinaryOperator(operator)
	return term{guards: append(a.guards, b.guards...), value: a.value + " " + symbol + " " + b.value}, true
}

// search rewrites the functions that look for one string in another.
func (s scope) search(function string, target, argument ast.Expr) (term, bool) {
	t, known := s.term(target)
	wanted, isText := text(argument)
	t = t.ofType("string")
	switch function {
	case "startsWith", "endsWith":
	case "contains":
		known = known && s.element == ""
	case "matches":
		_, err := regexp.Compile(wanted)
		known = known && s.element == "" && err == nil
	default:
		known = false
	}
	t = t.withinMaxSize()
	t.value = fmt.Sprintf("%s.%s(%q)", t.value, function, wanted)
	return t, known && isText
}

// accessCheck rewrites a question to the authorizer that is made of constants.
func accessCheck(e ast.Expr) (check string, known bool) {
	var steps []string
	for ; e.Kind() == ast.CallKind && e.AsCall().IsMemberFunction(); e = e.AsCall().Target() {
		call := e.AsCall()
		if len(call.Args()) != 1 {
			return "", false
		}
		name := call.FunctionName()
		argument, isText := text(call.Args()[0])
		// A blank resource or path is an error.
		if !isText || strings.TrimSpace(argument) == "" && name != "group" {
			return "", false
		}
		switch name {
		case "path", "group", "resource", "subresource", "namespace", "name", "check":
			steps = append([]string{fmt.Sprintf(".%s(%q)", name, argument)}, steps...)
		default:
			return "", false
		}
	}
	return "authorizer" + strings.Join(steps, ""), e.AsIdent() == "authorizer"
}

func both(a, b string) string {
	if a == "" || b == "" {
		return ""
	}
	return "(" + a + " && " + b + ")"
}

func either(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return "(" + a + " || " + b + ")"
}
