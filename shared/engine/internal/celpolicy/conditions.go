package celpolicy

import (
	"cmp"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/autogen"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/celvalue"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/matchcondition"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// conditions are match conditions or preconditions.
type conditions []condition

type condition struct {
	name       string
	expression *celenv.Expression
}

func compileConditions(c *celenv.Compiler, path *field.Path, specs []admissionv1.MatchCondition) conditions {
	compiled := make(conditions, len(specs))
	for i, spec := range specs {
		compiled[i] = condition{spec.Name, c.CompileCondition(path.Index(i).Child("expression"), spec.Expression)}
	}
	return compiled
}

// narrowWebhooks sets Unless in the rules' targets, so that the API server can apply the match conditions. They must have compiled.
func narrowWebhooks(rules []policy.Rule, specs []admissionv1.MatchCondition) {
	unless := matchcondition.Unless(specs, matchcondition.View{})
	for _, rule := range rules {
		for i, target := range rule.Targets {
			rule.Targets[i].Unless = unless
			if rule.Autogen {
				view := matchcondition.View{Template: autogen.TemplateOfResource(target.Resource)}
				rule.Targets[i].Unless = matchcondition.Unless(specs, view)
			}
		}
	}
}

func compileVariables(c *celenv.Compiler, path *field.Path, specs []admissionv1.Variable) {
	seen := map[admissionv1.Variable]bool{}
	for i, spec := range specs {
		// Kyverno accepts a repeated variable name. We accept it only if the expression is the same.
		if !seen[spec] {
			c.Variable(path.Index(i), spec.Name, spec.Expression)
		}
		seen[spec] = true
	}
}

// check returns a Skip if a condition is false, else an Error if one fails, else a Pass.
func (cs conditions) check(scope *celenv.Scope) policy.Result {
	result := policy.Result{Outcome: policy.Pass}
	for _, c := range cs {
		switch holds, err := c.expression.Bool(scope); {
		case err == nil && !holds:
			return policy.Result{
				Outcome: policy.Skip,
				Message: fmt.Sprintf("condition %q is false", cmp.Or(c.name, c.expression.Path)),
				Detail:  &policy.Detail{Path: c.expression.Path},
			}
		case err != nil && result.Outcome == policy.Pass:
			result = expressionError(c.expression, err)
		}
	}
	return result
}

// expressionError is the result of an expression that could not be evaluated or applied.
func expressionError(expression *celenv.Expression, err error) policy.Result {
	return policy.Result{
		Outcome: policy.Error,
		Message: expression.Path + ": " + err.Error(),
		Detail:  &policy.Detail{Path: expression.Path},
	}
}

func errorResult(err error) policy.Result {
	return policy.Result{Outcome: policy.Error, Message: err.Error()}
}

// payload is a request's payload as expressions see it.
type payload struct{ value any }

func newPayload(run *eval.Run) *payload { return &payload{celvalue.WithDoubles(run.Request.Payload)} }

// inputsOf returns the request's objects as they are.
func inputsOf(run *eval.Run) celenv.Inputs {
	request := run.Request
	if request.Payload != nil {
		return celenv.Inputs{Object: eval.Once(run, newPayload).value}
	}
	return celenv.Inputs{Object: jsonops.OrNull(request.Object), OldObject: jsonops.OrNull(request.OldObject)}
}
