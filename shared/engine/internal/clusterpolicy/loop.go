package clusterpolicy

import (
	"context"
	"fmt"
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
	const maxLoops = 16
	if strings.Contains(list, "{{") {
		c.warn("%s: variables are not substituted in a list; use a context variable", path.Child("list"))
	}
	l.list = c.rootExpression(template.Escape(list), path.Child("list"))
	c.require(strings.TrimSpace(list), path.Child("list"))
	level := strconv.Itoa(c.loops)
	l.elementName, l.indexName = "element"+level, "elementIndex"+level
	outer := len(c.defined)
	c.loops++
	if c.loops == maxLoops+1 {
		c.Refuse(field.Forbidden(path, fmt.Sprintf("foreach is nested more than %d deep", maxLoops)))
	}
	l.context = c.context(entries, path.Child("context"))
	l.preconditions = condition.Compile(c, preconditions.Value(), path.Child("preconditions"))
	return l, func() { c.defined, c.loops = c.defined[:outer], c.loops-1 }
}

// elements evaluates the list. Any other value is a list of itself.
func (l *loop) elements(s *scope) ([]any, error) {
	value, err := s.query(l.list, unbraced{s})
	if err != nil {
		return nil, err
	}
	elements, isList := value.([]any)
	if !isList {
		elements = []any{value}
	}
	return elements, nil
}

// elementLinks is the memory for the variables of one element.
type elementLinks [4]scope

// enter binds an element in links, which it overwrites, and reports whether the preconditions hold for it.
func (l *loop) enter(s *scope, links *elementLinks, index int, element any) (*scope, bool, error) {
	if err := s.run.Budget.Step(stepsPerElement); err != nil {
		return nil, false, err
	}
	*links = elementLinks{
		{name: l.elementName, value: element, loop: l}, {name: l.indexName, value: int64(index)},
		{name: "elementIndex", value: int64(index)}, {name: "element", value: element, loop: l},
	}
	for i := range links {
		links[i].evaluation, links[i].parent, links[i].loaded, links[i].found = s.evaluation, s, true, true
		s = &links[i]
	}
	if len(s.given.Element) > 0 {
		s = s.withValues(s.given.Element)
	}
	s = s.define(l.context)
	holds, _, err := l.preconditions.Evaluate(s)
	return s, holds, err
}

// each visits the elements that are not null and meet the preconditions, and stops at the first error.
func (l *loop) each(s *scope, descending bool, visit func(inner *scope) error) error {
	elements, err := l.elements(s)
	if err != nil {
		return fmt.Errorf("evaluating the foreach list: %w", err)
	}
	for index := range elements {
		if descending {
			index = len(elements) - 1 - index
		}
		if elements[index] == nil {
			continue
		}
		inner, holds, err := l.enter(s, new(elementLinks), index, elements[index])
		if err == nil && holds {
			err = visit(inner)
		}
		if err != nil {
			return fmt.Errorf("element %d: %w", index, err)
		}
	}
	return nil
}

// needsObject reports whether the list is empty whenever request.object is null.
func (l *loop) needsObject() bool {
	fixed, ok := l.list.Fixed()
	if !ok {
		return false
	}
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
