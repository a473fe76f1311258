package celpolicy

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/policies"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// passMessage is what Kyverno's reports say of a CEL policy that passed.
const passMessage = "success"

// Validating returns the front end of ValidatingPolicy and NamespacedValidatingPolicy.
func Validating() eval.FrontEnd {
	return eval.FrontEnd{Compile: eval.WithSpec(compileValidating), StandIn: standInValidating, Vet: vetValidating}
}

func validatingCommon(spec *policies.ValidatingSpec) *commonSpec {
	cs := &commonSpec{Common: spec.Common, phase: policy.Validate, match: spec.MatchConstraints}
	if spec.Evaluation != nil {
		cs.evaluation = *spec.Evaluation
	}
	if spec.Autogen != nil {
		cs.controllers = spec.Autogen.PodControllers
		cs.warnings = notGenerated(spec.Autogen.ValidatingAdmissionPolicy, "validatingAdmissionPolicy", "ValidatingAdmissionPolicy")
	}
	return cs
}

func compileValidating(source eval.Source, spec *policies.ValidatingSpec) field.ErrorList {
	path := field.NewPath("spec")
	actions, problems := compileActions(spec.ValidationActions)
	problems = append(problems, validatingCommon(spec).compile(source.Program, actions, func(c *celenv.Compiler) body {
		return &validations{
			checks:      compileChecks(c, path.Child("validations"), spec.Validations, kyvernoFallback),
			annotations: compileAnnotations(c, path.Child("auditAnnotations"), spec.AuditAnnotations),
		}
	})...)
	noteAutogen(source)
	return problems
}

// compileActions reads spec.validationActions. None means Deny, and so does one that is unknown.
func compileActions(specs []admissionv1.ValidationAction) (actions policy.Actions, problems field.ErrorList) {
	if len(specs) == 0 {
		return policy.Deny, nil
	}
	for i, action := range specs {
		switch action {
		case admissionv1.Audit:
			actions |= policy.Audit
		case admissionv1.Warn:
			actions |= policy.Warn
		case admissionv1.Deny:
			actions |= policy.Deny
		default:
			actions |= policy.Deny
			path := field.NewPath("spec", "validationActions").Index(i)
			problems = append(problems, field.NotSupported(path, action, []string{"Deny", "Audit", "Warn"}))
		}
	}
	return actions, problems
}
