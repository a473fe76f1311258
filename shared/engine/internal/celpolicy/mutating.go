package celpolicy

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/policies"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Mutating returns the front end of MutatingPolicy and NamespacedMutatingPolicy.
func Mutating() eval.FrontEnd {
	return eval.FrontEnd{Compile: eval.WithSpec(compileMutating), StandIn: standInMutating, Vet: vetMutating}
}

func mutatingCommon(spec *policies.MutatingSpec) *commonSpec {
	cs := &commonSpec{Common: spec.Common, phase: policy.Mutate, match: spec.MatchConstraints}
	if spec.Evaluation != nil {
		cs.evaluation = spec.Evaluation.Evaluation
	}
	if spec.Autogen != nil {
		cs.controllers = spec.Autogen.PodControllers
		cs.warnings = notGenerated(spec.Autogen.MutatingAdmissionPolicy, "mutatingAdmissionPolicy", "MutatingAdmissionPolicy")
	}
	return cs
}

func compileMutating(source eval.Source, spec *policies.MutatingSpec) field.ErrorList {
	path := field.NewPath("spec")
	switch {
	case spec.Evaluation != nil && spec.Evaluation.Mode == policies.ModeJSON:
		return field.ErrorList{eval.Unsupported(path.Child("evaluation", "mode"), "mutating a JSON payload")}
	case hasTargets(spec):
		return compileTargetMutation(source.Program, spec)
	}
	problems := mutatingCommon(spec).compile(source.Program, policy.Deny, func(c *celenv.Compiler) body {
		c.Refuse(setReinvocation(source.Program, spec.ReinvocationPolicy)...)
		m := newMutations(c, spec)
		markControllerPatches(m.steps, spec)
		source.Program.PatchesControllers = slices.ContainsFunc(m.steps, func(step mutation) bool { return step.forController })
		return m
	})
	noteAutogen(source)
	if len(problems) == 0 && spec.Evaluation != nil && spec.Evaluation.MutateExisting.Or(false) {
		return compileTargetMutation(source.Program, spec)
	}
	if len(spec.TargetMatchConditions) > 0 {
		source.Program.Warnings = append(source.Program.Warnings, "spec.targetMatchConditions has no effect: the policy mutates no existing objects")
	}
	return problems
}

func newMutations(c *celenv.Compiler, spec *policies.MutatingSpec) *mutations {
	path := field.NewPath("spec")
	return &mutations{
		steps:          compileMutations(c, path.Child("mutations"), spec.Mutations),
		annotations:    compileAnnotations(c, path.Child("auditAnnotations"), spec.AuditAnnotations),
		hasVariables:   len(spec.Variables) > 0,
		replacesAtomic: spec.Evaluation != nil && spec.Evaluation.UseServerSideApply,
	}
}

// hasTargets reports whether the policy changes other objects than the one being admitted.
func hasTargets(spec *policies.MutatingSpec) bool {
	targets := spec.TargetMatchConstraints
	return targets != nil && (targets.Expression != "" || len(targets.ResourceRules) > 0 || len(targets.ExcludeResourceRules) > 0 ||
		targets.NamespaceSelector.Size() > 0 || targets.ObjectSelector.Size() > 0)
}

func setReinvocation(program *eval.Program, spec admissionv1.ReinvocationPolicyType) field.ErrorList {
	switch spec {
	case admissionv1.IfNeededReinvocationPolicy:
		program.Reinvocation = policy.ReinvokeIfNeeded
	case "", admissionv1.NeverReinvocationPolicy:
		program.Reinvocation = policy.ReinvokeNever
	default:
		return field.ErrorList{field.NotSupported(field.NewPath("spec", "reinvocationPolicy"), spec, []string{"IfNeeded", "Never"})}
	}
	return nil
}
