package celpolicy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// validations are the checks of a policy or rule, and the annotations that go with their result.
type validations struct {
	checks      []validation
	annotations annotations
	// continueAfterError goes on after an error, so that ignoring it cannot hide a later failure.
	continueAfterError bool
}

type validation struct {
	expression *celenv.Expression
	reason     metav1.StatusReason
	// messageExpression, if set, gives the message. Otherwise it is message, or else fallback.
	messageExpression *celenv.Expression
	message, fallback string
}

// fallbackMessage gives the message for the failure of a validation that has no message.
type fallbackMessage func(index int, expression string) string

func kyvernoFallback(index int, _ string) string {
	return fmt.Sprintf("CEL expression validation failed at index %d", index)
}

func kubernetesFallback(_ int, expression string) string {
	return "failed expression: " + strings.TrimSpace(expression)
}

func compileChecks(c *celenv.Compiler, path *field.Path, specs []admissionv1.Validation, fallback fallbackMessage) []validation {
	reasons := []metav1.StatusReason{
		metav1.StatusReasonUnauthorized, metav1.StatusReasonForbidden, metav1.StatusReasonInvalid, metav1.StatusReasonRequestEntityTooLarge,
	}
	checks := make([]validation, len(specs))
	for i, spec := range specs {
		at, check := path.Index(i), &checks[i]
		check.expression = c.Compile(at.Child("expression"), spec.Expression, celenv.Bool)
		check.message, check.fallback = strings.TrimSpace(spec.Message), fallback(i, spec.Expression)
		if spec.MessageExpression != "" {
			check.messageExpression = c.Compile(at.Child("messageExpression"), spec.MessageExpression, celenv.Text)
		}
		if spec.Reason != nil {
			check.reason = *spec.Reason
			if !slices.Contains(reasons, check.reason) {
				c.Refuse(field.NotSupported(at.Child("reason"), check.reason, reasons))
			}
		}
	}
	return checks
}

// evaluate returns a Pass with no message, or the first failure or error.
func (v *validations) evaluate(scope *celenv.Scope) policy.Result {
	result := policy.Result{Outcome: policy.Pass}
	for i := range v.checks {
		check := &v.checks[i]
		holds, err := check.expression.Bool(scope)
		if err == nil && !holds {
			return v.annotations.addTo(check.failed(scope), scope)
		}
		if err != nil && result.Outcome == policy.Pass {
			result = expressionError(check.expression, err)
			if !v.continueAfterError {
				break
			}
		}
	}
	return v.annotations.addTo(result, scope)
}

// failed returns a Fail even if the message expression gives an error, since an Error could be ignored.
func (v *validation) failed(scope *celenv.Scope) policy.Result {
	message := v.message
	if v.messageExpression != nil {
		computed, err := v.messageExpression.Text(scope)
		message = cmp.Or(strings.TrimSpace(computed), message)
		if message == "" && err != nil {
			message = "failed to evaluate message expression: " + err.Error()
		}
	}
	return policy.Result{
		Outcome: policy.Fail,
		Message: cmp.Or(message, v.fallback),
		Detail:  &policy.Detail{Path: v.expression.Path, Reason: v.reason},
	}
}

// annotations are audit annotations.
type annotations []annotation

type annotation struct {
	key   string
	value *celenv.Expression
}

func compileAnnotations(c *celenv.Compiler, path *field.Path, specs []admissionv1.AuditAnnotation) annotations {
	compiled := make(annotations, len(specs))
	for i, spec := range specs {
		if spec.Key == "" {
			c.Refuse(field.Required(path.Index(i).Child("key"), ""))
		}
		compiled[i] = annotation{spec.Key, c.Compile(path.Index(i).Child("valueExpression"), spec.ValueExpression, celenv.TextOrNull)}
	}
	return compiled
}

// addTo sets the result's properties. An annotation that fails turns a Pass into an Error.
func (as annotations) addTo(result policy.Result, scope *celenv.Scope) policy.Result {
	for _, a := range as {
		if err := a.set(&result, scope); err != nil && result.Outcome == policy.Pass {
			return expressionError(a.value, err)
		}
	}
	return result
}

// addIgnoringErrors sets the result's properties, leaving out the annotations that fail.
func (as annotations) addIgnoringErrors(result policy.Result, scope *celenv.Scope) policy.Result {
	for _, a := range as {
		_ = a.set(&result, scope)
	}
	return result
}

func (a annotation) set(result *policy.Result, scope *celenv.Scope) error {
	value, err := a.value.Text(scope)
	if value == "" {
		return err
	}
	if result.Detail == nil {
		result.Detail = &policy.Detail{}
	}
	if result.Detail.Properties == nil {
		result.Detail.Properties = map[string]string{}
	}
	result.Detail.Properties[a.key] = value
	return nil
}

// worse returns the result that matters more: a Fail, then an Error, a Pass and a Skip.
// Of two alike it returns the first.
func worse(first, second policy.Result) policy.Result {
	order := []policy.Outcome{policy.Skip, policy.Pass, policy.Error, policy.Fail}
	if slices.Index(order, second.Outcome) > slices.Index(order, first.Outcome) {
		return second
	}
	return first
}

func (v *validations) apply(s subject) policy.Result {
	result := v.decide(s.scope)
	if result.Outcome == policy.Fail && s.run.Env.Explain {
		return v.explain(result, s.scope, celenv.Origins{Template: s.template})
	}
	return result
}

func (v *validations) decide(scope *celenv.Scope) policy.Result {
	result := v.evaluate(scope)
	if result.Outcome == policy.Pass {
		result.Message = passMessage
	}
	return result
}
