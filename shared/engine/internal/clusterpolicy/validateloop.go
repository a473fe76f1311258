package clusterpolicy

import (
	"errors"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// loopChecks is validate.foreach. It skips a missing list, a null element and an element whose
// preconditions fail to evaluate. A failed lookup, or a value that cannot be read, is still an error.
type loopChecks []loopCheck

type loopCheck struct {
	loop
	elementScope *bool
	body         check
}

func (c *compiler) loopChecks(written []kyverno.ValidateForEach, message *template.Template, path *field.Path) loopChecks {
	loops := make(loopChecks, len(written))
	for i := range written {
		w, at := &written[i], path.Index(i)
		head, leave := c.loop(w.List, w.Context, w.Preconditions, at)
		loops[i] = loopCheck{loop: head, elementScope: w.ElementScope}
		switch c.exactlyOne(at, choice{"pattern", w.Pattern.IsSet()}, choice{"anyPattern", w.AnyPattern.IsSet()},
			choice{"deny", w.Deny != nil}, choice{"foreach", len(w.ForEach) > 0}) {
		case "pattern":
			loops[i].body = c.patternCheck(w.Pattern, message, at.Child("pattern"))
		case "anyPattern":
			loops[i].body = c.anyPatternCheck(w.AnyPattern, message, at.Child("anyPattern"))
		case "deny":
			loops[i].body = c.denyCheck(w.Deny, message, at.Child("deny"))
		case "foreach":
			loops[i].body = c.loopChecks(w.ForEach, message, at.Child("foreach"))
		}
		leave()
	}
	return loops
}

func (loops loopChecks) check(s *scope, in input) policy.Result {
	verdict := policy.Result{Message: "no element of a foreach list applied"}
	for i := range loops {
		elements, err := loops[i].elements(s)
		if err != nil && !isMissingList(s, err) {
			return errorResult("failed to evaluate the foreach list", err)
		}
		if len(elements) == 0 {
			continue
		}
		// No result points into an element's scope, so the next element can have its memory.
		links := new(elementLinks)
		for index, element := range elements {
			switch result := loops[i].checkElement(s, links, in, index, element); result.Outcome {
			case policy.Pass:
				verdict = policy.Result{Outcome: policy.Pass, Message: "rule passed"}
			case policy.Fail, policy.Error:
				result.Message = "validation failure: " + result.Message
				if result.Outcome == policy.Fail && s.run.Env.Explain {
					return loops[i:].explainRest(s, in, result, index)
				}
				return result
			default:
			}
		}
	}
	return verdict
}

// isMissingList reports whether an error only means that the list is absent. A DELETE has no object,
// so there a function that fails on null counts too.
func isMissingList(s *scope, err error) bool {
	_, isUnknownKey := errors.AsType[*jmespath.UnknownKeyError](err)
	return !mustSurface(err) && (isUnknownKey || s.operation == policy.Delete)
}

func (l *loopCheck) checkElement(s *scope, links *elementLinks, in input, index int, element any) policy.Result {
	inner, result := l.enterElement(s, links, &in, index, element)
	if inner == nil {
		return result
	}
	return l.body.check(inner, in)
}

// enterElement returns the scope for the loop's body, or else an error result, or neither if the element is passed over.
func (l *loopCheck) enterElement(s *scope, links *elementLinks, in *input, index int, element any) (*scope, policy.Result) {
	if element == nil {
		return nil, policy.Result{}
	}
	object, isObject := element.(map[string]any)
	switch {
	case l.elementScope != nil && *l.elementScope && !isObject:
		return nil, errorResult("failed to process foreach", errors.New("elementScope is true, but an element is not an object"))
	case isObject && (l.elementScope == nil || *l.elementScope):
		in.element = object
	}
	inner, holds, err := l.enter(s, links, index, element)
	switch {
	case mustSurface(err), errors.Is(err, jmespath.ErrUnreadable):
		return nil, errorResult("failed to evaluate preconditions", err)
	case err != nil || !holds:
		return nil, policy.Result{}
	default:
		return inner, policy.Result{}
	}
}
