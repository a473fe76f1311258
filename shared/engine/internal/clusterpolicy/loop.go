package clusterpolicy

import (
	"context"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/condition"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
)

// stepsPerElement is about what a turn of a loop costs before its body runs.
const stepsPerElement = 20

// loop is what the foreach blocks of validation and mutation have in common.
type loop struct {
	list          *template.Expression
	context       []contextEntry
	preconditions *condition.Conditions
	// The names that reach this loop's element from a loop inside it, such as element0.
	elementName, indexName string
}

// loop compiles the head of a foreach block and opens its scope, which leave closes.
func (c *compiler) loop(list string, entries []kyverno.ContextEntry, preconditions kyverno.JSON, path *field.Path) (l loop, leave func()) {
	if strings.Contains(list, "{{") {
		c.warn("%s: variables are not substituted in a list; use a context variable", path.Child("list"))
	}
	l.list = c.rootExpression(template.Escape(list), path.Child("list"))
	if strings.TrimSpace(list) == "" {
		c.Refuse(field.Required(path.Child("list"), ""))
	}
	level := strconv.Itoa(c.loops)
	l.elementName, l.indexName = "element"+level, "elementIndex"+level
	leave = c.enterLoop(path)
	l.context = c.context(entries, path.Child("context"))
	l.preconditions = condition.Compile(c, preconditions.Value(), path.Child("preconditions"))
	return l, leave
}

// elements evaluates the list. Any other value is a list of itself.
func (l *loop) elements(s *scope) ([]any, error) {
	value, err := s.query(l.list, bare{s})
	if err != nil {
		return nil, err
	}
	elements, isList := value.([]any)
	if !isList {
		elements = []any{value}
	}
	return elements, nil
}

// enter binds an element, and reports whether the preconditions hold for it.
func (l *loop) enter(s *scope, index int, element any) (*scope, bool, error) {
	if err := s.run.Budget.Step(stepsPerElement); err != nil {
		return nil, false, err
	}
	links := &[4]scope{
		{name: l.elementName, value: element, loop: l}, {name: l.indexName, value: int64(index)},
		{name: "elementIndex", value: int64(index)}, {name: "element", value: element, loop: l},
	}
	for i := range links {
		links[i].subject, links[i].parent, links[i].loaded, links[i].found = s.subject, s, true, true
		s = &links[i]
	}
	if len(s.given.Element) > 0 {
		s = s.give(s.given.Element)
	}
	s = s.define(l.context)
	holds, _, err := l.preconditions.Evaluate(s)
	return s, holds, err
}

// needsObject reports whether the list is empty whenever request.object is null.
func (l *loop) needsObject() bool {
	fixed, _ := l.list.Fixed()
	for _, path := range fixed.Expression.Reads() {
		if len(path) < 2 || path[0] != "request" || path[1] != "object" {
			return false
		}
	}
	rt := &jmespath.Runtime{Budget: budget.New(context.Background())}
	value, err := fixed.Expression.Eval(rt, map[string]any{"request": map[string]any{"object": nil}})
	elements, isList := value.([]any)
	return err == nil && (value == nil || isList && len(elements) == 0)
}
