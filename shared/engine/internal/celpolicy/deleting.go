package celpolicy

import (
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/policies"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/deletion"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Deleting returns the front end of DeletingPolicy and NamespacedDeletingPolicy. One that does not
// compile has no stand-in, and so deletes nothing.
func Deleting() eval.FrontEnd { return eval.FrontEnd{Compile: eval.WithSpec(compileDeleting)} }

type deletingPolicy struct {
	matcher    *matcher
	variables  *celenv.Variables
	conditions conditions
}

func compileDeleting(source eval.Source, spec *policies.DeletingSpec) field.ErrorList {
	program, path, c, p := source.Program, field.NewPath("spec"), newCompiler(source.Program), &deletingPolicy{}
	c.Refuse(deletion.Compile(source, spec.Schedule, spec.DeletionPropagationPolicy)...)
	c.Refuse(p.addRule(program, spec.MatchConstraints, path.Child("matchConstraints"))...)
	compileVariables(c, path.Child("variables"), spec.Variables)
	p.conditions = compileConditions(c, path.Child("conditions"), spec.Conditions)
	variables, reads, problems := c.Finish()
	p.variables, program.Reads = variables, append(p.matcher.reads(), reads...)
	program.Deletion.MetadataOnly, program.Calls = c.ReadsOnlyMetadata(), c.Calls()
	return problems
}

func (p *deletingPolicy) addRule(program *eval.Program, match *admissionv1.MatchResources, path *field.Path) (problems field.ErrorList) {
	if match == nil {
		p.matcher = &matcher{}
		program.AddRule(policy.Rule{Type: policy.Cleanup, Payload: true}, p)
		return nil
	}
	match = withEveryOperation(*match)
	p.matcher, problems = compileMatcher(path, match)
	if len(match.ResourceRules) == 0 {
		problems = append(problems, field.Required(path.Child("resourceRules"), ""))
	}
	problems = slices.Concat(problems, checkNoWildcards(match.ResourceRules, path.Child("resourceRules")),
		checkExclusions(match.ExcludeResourceRules, path.Child("excludeResourceRules")))
	if ptr.Deref(match.MatchPolicy, admissionv1.Equivalent) != admissionv1.Exact {
		// An object is the same in every version, so an exclusion holds for the one that is listed.
		for i := range match.ExcludeResourceRules {
			match.ExcludeResourceRules[i].APIVersions = []string{"*"}
		}
	}
	program.Warnings = p.matcher.warnings(path)
	program.AddRule(policy.Rule{Type: policy.Cleanup, Targets: p.matcher.targets(program.Namespace, policy.Cleanup)}, p)
	return problems
}

// checkNoWildcards refuses wildcards. They select nothing in Kyverno, so expanding them here would
// let a policy that has never deleted anything delete across the whole cluster.
func checkNoWildcards(rules []resourceRule, path *field.Path) (problems field.ErrorList) {
	combinations := 0
	for i, rule := range rules {
		check := func(name string, values []string) {
			if j := slices.IndexFunc(values, func(value string) bool { return strings.ContainsAny(value, "*?/") }); j >= 0 {
				problems = append(problems, field.Invalid(path.Index(i).Child(name).Index(j), values[j], "a policy that deletes takes exact names, without wildcards or subresources"))
			}
		}
		check("apiGroups", rule.APIGroups)
		check("apiVersions", rule.APIVersions)
		check("resources", rule.Resources)
		combinations += len(rule.APIGroups) * len(rule.APIVersions) * len(rule.Resources)
	}
	if combinations > maxTargets {
		problems = append(problems, eval.Invalid(path, fmt.Errorf("groups, versions and resources make more than %d combinations", maxTargets)))
	}
	return problems
}

// checkExclusions refuses a rule that looks as if it spared something, and does not.
func checkExclusions(rules []resourceRule, path *field.Path) (problems field.ErrorList) {
	for i, rule := range rules {
		switch at := path.Index(i); {
		case len(rule.APIGroups) == 0 || len(rule.APIVersions) == 0 || len(rule.Resources) == 0:
			problems = append(problems, field.Required(at, "it excludes nothing without apiGroups, apiVersions and resources"))
		case slices.ContainsFunc(rule.Resources, func(r string) bool { return r != strings.ToLower(r) }):
			problems = append(problems, field.Invalid(at.Child("resources"), rule.Resources, "takes lower-case plurals such as pods, not kinds"))
		case slices.ContainsFunc(rule.ResourceNames, func(name string) bool { return strings.ContainsAny(name, "*?") }):
			problems = append(problems, field.Invalid(at.Child("resourceNames"), rule.ResourceNames, "takes exact names, not wildcards"))
		}
	}
	return problems
}

func (p *deletingPolicy) Evaluate(run *eval.Run) {
	if !run.Rule.Payload {
		switch reason, err := p.matcher.mismatch(run); {
		case reason != "":
			run.NoMatch("%s", reason)
			return
		case err != nil:
			run.Report(errorResult(err))
			return
		case p.matcher.namespaces != nil && deletion.IsOutsideNamespaces(run.Request):
			run.NoMatch("namespaceSelector selects no cluster-scoped object but a Namespace")
			return
		}
	}
	run.Report(p.judge(run))
}

func (p *deletingPolicy) judge(run *eval.Run) policy.Result {
	run.Missing = nil
	granted, exceptionErr := matchExceptions(run)
	if result, exempt := granted.exemption(); exempt {
		// A Pass would delete the object, so this is a Skip even under reportResult: pass.
		result.Outcome, result.Message = policy.Skip, "rule is skipped due to policy exception: "+strings.Join(result.Detail.Exceptions, ", ")
		return result
	}
	inputs := inputsOf(run)
	inputs.AllowedImages, inputs.AllowedValues = granted.allowances()
	result := p.conditions.check(celenv.NewScope(run, p.variables, inputs))
	switch {
	case result.Outcome == policy.Skip:
		result.Outcome = policy.Fail
	case result.Outcome == policy.Pass && exceptionErr != nil:
		// The exception might have spared the object.
		return errorResult(exceptionErr)
	case result.Outcome == policy.Pass:
		return deletion.Select(run)
	}
	return result
}
