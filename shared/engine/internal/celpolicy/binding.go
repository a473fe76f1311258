package celpolicy

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// ValidatingBinding returns the front end of ValidatingAdmissionPolicyBinding.
func ValidatingBinding() eval.FrontEnd {
	return eval.FrontEnd{Compile: eval.WithSpec(compileValidatingBinding)}
}

// MutatingBinding returns the front end of MutatingAdmissionPolicyBinding.
func MutatingBinding() eval.FrontEnd {
	return eval.FrontEnd{Compile: eval.WithSpec(compileMutatingBinding)}
}

func compileValidatingBinding(source eval.Source, spec *admissionv1.ValidatingAdmissionPolicyBindingSpec) field.ErrorList {
	return compileBinding(source.Program, "ValidatingAdmissionPolicy", spec)
}

func compileMutatingBinding(source eval.Source, spec *admissionv1.MutatingAdmissionPolicyBindingSpec) field.ErrorList {
	return compileBinding(source.Program, "MutatingAdmissionPolicy", &admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: spec.PolicyName, ParamRef: spec.ParamRef, MatchResources: spec.MatchResources,
	})
}

// binding puts a native policy in force for some requests, with some parameters.
type binding struct {
	name     string
	matcher  *matcher
	paramRef *paramRef
	actions  policy.Actions
}

func (b *binding) Key() string { return b.name }

func compileBinding(program *eval.Program, kind string, spec *admissionv1.ValidatingAdmissionPolicyBindingSpec) field.ErrorList {
	path := field.NewPath("spec")
	matcher, matchProblems := compileMatcher(path.Child("matchResources"), spec.MatchResources)
	ref, refProblems := compileParamRef(path.Child("paramRef"), spec.ParamRef)
	actions, actionProblems := compileActions(spec.ValidationActions)
	problems := slices.Concat(matchProblems, refProblems, actionProblems)
	if spec.PolicyName == "" {
		problems = append(problems, field.Required(path.Child("policyName"), ""))
	}
	program.Warnings = matcher.warnings(path.Child("matchResources"))
	program.Background = true
	program.AttachesTo = []eval.Ref{{Kind: kind, Name: spec.PolicyName}}
	program.Attachment = &binding{name: program.Name, matcher: matcher, paramRef: ref, actions: actions}
	return problems
}
