package celpolicy

import (
	"cmp"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/reads"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// RuleSpec is the CEL of a ClusterPolicy's rule: its celPreconditions and validate.cel.
type RuleSpec struct {
	Preconditions    []admissionv1.MatchCondition
	Expressions      []admissionv1.Validation
	Variables        []admissionv1.Variable
	AuditAnnotations []admissionv1.AuditAnnotation
	ParamKind        *admissionv1.ParamKind
	ParamRef         *admissionv1.ParamRef
	// Message is for the expressions that have none.
	Message string
	// Effort is shared by the rules of one policy, so that the limits on compiling are for all of it.
	Effort *Effort
}

// Effort is what has gone into compiling a policy's CEL. The zero value is ready.
type Effort = celenv.Effort

// Rule is a compiled RuleSpec.
type Rule struct {
	variables     *celenv.Variables
	preconditions conditions
	validations   validations
	annotations   annotations
	paramKind     *paramKind
	paramRef      *paramRef
	reads         []policy.Query
	usesRequest   bool
}

// CompileRule compiles the CEL of the rule at rulePath. It may have only preconditions.
func CompileRule(spec RuleSpec, rulePath *field.Path) (*Rule, field.ErrorList) {
	c, path, r := celenv.NewCompiler(celenv.Kubernetes, spec.Effort), rulePath.Child("validate", "cel"), &Rule{}
	c.SplitRequirements()
	compileVariables(c, path.Child("variables"), spec.Variables)
	r.preconditions = compileConditions(c, rulePath.Child("celPreconditions"), spec.Preconditions)
	r.validations.checks = compileChecks(c, path.Child("expressions"), spec.Expressions, kubernetesFallback)
	for i := range r.validations.checks {
		r.validations.checks[i].message = cmp.Or(r.validations.checks[i].message, spec.Message)
	}
	r.annotations = compileAnnotations(c, path.Child("auditAnnotations"), spec.AuditAnnotations)

	var problems field.ErrorList
	r.paramKind = compileParamKind(c, path.Child("paramKind"), spec.ParamKind)
	r.paramRef, problems = compileParamRef(path.Child("paramRef"), spec.ParamRef)
	c.Refuse(problems...)
	switch {
	case spec.ParamKind != nil && spec.ParamRef == nil:
		c.Refuse(field.Required(path.Child("paramRef"), "it goes with paramKind"))
	case spec.ParamKind == nil && spec.ParamRef != nil:
		c.Refuse(field.Required(path.Child("paramKind"), "it goes with paramRef"))
	}
	r.variables, r.reads, problems = c.Finish()
	if len(problems) > 0 {
		return nil, problems
	}
	r.usesRequest = c.UsesRequest()
	r.reads = append(r.reads, r.paramKind.reads(r.paramRef)...)
	return r, nil
}

// Requirement is a rule with one part of one expression, and no audit annotations.
type Requirement struct {
	*Rule
	// Fields are the parts of the object that it reads.
	Fields []reads.Field
}

// Requirements splits the rule into parts that all pass exactly when it does.
func (r *Rule) Requirements() (parts []Requirement) {
	for _, check := range r.validations.checks {
		for _, requirement := range check.expression.Requirements() {
			part := *r
			part.validations.checks, part.annotations = []validation{{expression: requirement.Expression}}, nil
			parts = append(parts, Requirement{&part, requirement.Fields})
		}
	}
	return parts
}

// UsesRequest reports whether the rule reads request data that is not in the stored object.
func (r *Rule) UsesRequest() bool { return r.usesRequest }

// Reads returns the cluster data that the rule reads.
func (r *Rule) Reads() []policy.Query { return r.reads }

// EvaluateAsPod returns an Outcome, a Message unless it is a Pass, and a Detail. False preconditions give a Skip.
// The objects need not be the request's own. With the path of a template, expressions see their Pods.
func (r *Rule) EvaluateAsPod(run *eval.Run, object, oldObject map[string]any, template []string) policy.Result {
	inputs := celenv.Inputs{Object: podOf(run, object, template), OldObject: podOf(run, oldObject, template)}
	return r.paramKind.withParams(run, r.paramRef, func(params any) policy.Result {
		inputs.Params = params
		scope := celenv.NewScope(run, r.variables, inputs)
		result := r.preconditions.check(scope)
		if result.Outcome == policy.Pass {
			result = r.validations.evaluate(scope)
		}
		// In this kind of rule Kyverno counts an expression's error as a failure. A spent budget or an unread Namespace
		// stays an Error: the old object would fail in the same way, so the update would be allowed as an existing violation.
		// So does the error of a policy that expects to see the controller, which is then left for the Pods.
		expectsController := template != nil && run.Policy.Mentions.Controllers
		countsAsFailure := result.Outcome == policy.Error && len(r.validations.checks) > 0 && !scope.Incomplete() && !expectsController
		if run.Env.Explain && (countsAsFailure || result.Outcome == policy.Fail) {
			result = r.validations.explain(result, scope, celenv.Origins{Template: template})
		}
		if countsAsFailure {
			result.Outcome = policy.Fail
		}
		if result.Outcome == policy.Skip {
			return result
		}
		return r.annotations.addIgnoringErrors(result, scope)
	})
}
