package celpolicy

import (
	"cmp"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/policies"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// NativeValidating returns the front end of ValidatingAdmissionPolicy.
func NativeValidating() eval.FrontEnd {
	return eval.FrontEnd{Compile: eval.WithSpec(compileNativeValidating)}
}

// NativeMutating returns the front end of MutatingAdmissionPolicy.
func NativeMutating() eval.FrontEnd {
	return eval.FrontEnd{Compile: eval.WithSpec(compileNativeMutating)}
}

func compileNativeValidating(source eval.Source, spec *admissionv1.ValidatingAdmissionPolicySpec) field.ErrorList {
	common := policies.Common{MatchConditions: spec.MatchConditions, Variables: spec.Variables, FailurePolicy: spec.FailurePolicy}
	cs := &commonSpec{Common: common, phase: policy.Validate, match: spec.MatchConstraints}
	return cs.compileNative(source.Program, spec.ParamKind, func(c *celenv.Compiler) body {
		return &validations{
			checks:             compileChecks(c, field.NewPath("spec", "validations"), spec.Validations, kubernetesFallback),
			annotations:        compileAnnotations(c, field.NewPath("spec", "auditAnnotations"), spec.AuditAnnotations),
			continueAfterError: source.Program.IgnoreErrors,
		}
	})
}

func compileNativeMutating(source eval.Source, spec *admissionv1.MutatingAdmissionPolicySpec) field.ErrorList {
	common := policies.Common{MatchConditions: spec.MatchConditions, Variables: spec.Variables, FailurePolicy: spec.FailurePolicy}
	cs := &commonSpec{Common: common, phase: policy.Mutate, match: spec.MatchConstraints}
	return cs.compileNative(source.Program, spec.ParamKind, func(c *celenv.Compiler) body {
		c.Refuse(setReinvocation(source.Program, spec.ReinvocationPolicy)...)
		return &mutations{steps: compileMutations(c, field.NewPath("spec", "mutations"), spec.Mutations)}
	})
}

// compileNative is compile for Kubernetes' own kinds, which have parameters and no autogen.
func (cs *commonSpec) compileNative(program *eval.Program, paramKind *admissionv1.ParamKind, compileBody func(*celenv.Compiler) body) field.ErrorList {
	c, path := celenv.NewCompiler(celenv.Kubernetes, nil), field.NewPath("spec")
	matcher, problems := cs.compileMatch(program)
	c.Refuse(problems...)
	compileVariables(c, path.Child("variables"), cs.Variables)
	p := &nativePolicy{matcher: matcher, conditions: compileConditions(c, path.Child("matchConditions"), cs.MatchConditions)}
	p.body = compileBody(c)
	p.paramKind = compileParamKind(c, path.Child("paramKind"), paramKind)
	p.variables, _, problems = c.Finish()
	// The API server runs these itself, so our webhooks must not.
	program.Admission = false
	program.Warnings = matcher.warnings(path.Child("matchConstraints"))
	program.AddRule(policy.Rule{Type: cs.phase, Targets: matcher.targets("", cs.phase)}, p)
	return problems
}

// nativePolicy evaluates a ValidatingAdmissionPolicy or MutatingAdmissionPolicy.
type nativePolicy struct {
	matcher    *matcher
	paramKind  *paramKind
	variables  *celenv.Variables
	conditions conditions
	body       body
}

// Evaluate gives a result for each binding that matches. A policy without any is tried as if
// one bound it everywhere, so that it can be tested alone.
func (p *nativePolicy) Evaluate(run *eval.Run) {
	bindings := run.Attachments
	if len(bindings) == 0 {
		bindings = []eval.Attachment{&binding{matcher: &matcher{}, actions: policy.Deny}}
	}
	reason, err := p.matcher.mismatch(run)
	if reason != "" {
		run.NoMatch("%s", reason)
		return
	}
	for _, attachment := range bindings {
		if b, ok := attachment.(*binding); ok {
			p.evaluateBound(run, b, err)
		}
	}
}

func (p *nativePolicy) evaluateBound(run *eval.Run, b *binding, matchErr error) {
	var result policy.Result
	switch reason, err := b.matcher.mismatch(run); {
	case reason != "":
		run.NoMatch("binding %s: %s", b.name, reason)
		return
	case matchErr != nil || err != nil:
		result = errorResult(cmp.Or(matchErr, err))
	default:
		result = p.judge(run, b)
	}
	result.Actions = b.actions
	run.Report(result)
}

func (p *nativePolicy) judge(run *eval.Run, b *binding) policy.Result {
	before := run.Request.Object
	result := p.paramKind.withParams(run, b.paramRef, func(params any) policy.Result {
		s := subject{run: run, variables: p.variables, inputs: inputsOf(run)}
		s.inputs.Params = params
		s.scope = celenv.NewScope(run, p.variables, s.inputs)
		if result := p.conditions.check(s.scope); result.Outcome != policy.Pass {
			if run.Policy.IgnoreErrors {
				result.Outcome = policy.Skip
			}
			return result
		}
		return p.body.apply(s)
	})
	// Each parameter may have changed the object.
	if after := run.Request.Object; result.Outcome == policy.Pass && !patch.Equal(before, after) {
		result.Detail = &policy.Detail{Before: before, After: after}
	}
	return result
}
