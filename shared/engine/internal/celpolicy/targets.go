package celpolicy

import (
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/policies"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/autogen"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// maxTargets is for one rule's groups, versions and resources multiplied out, and for all of a
// policy's. Past it, a rule's targets are widened to wildcards.
const maxTargets = 1000

// targets returns what a policy in the given namespace, or none, has to be asked about.
func (m *matcher) targets(namespace string, phase policy.RuleType) (targets []policy.Target) {
	for i := range m.spec.ResourceRules {
		rule := &m.spec.ResourceRules[i]
		target, possible := m.targetFor(rule, namespace, phase)
		if !possible {
			continue
		}
		groups, versions, resources := rule.APIGroups, rule.APIVersions, rule.Resources
		if len(targets)+len(groups)*len(versions)*len(resources) > maxTargets {
			groups, versions = []string{"*"}, []string{"*"}
		}
		for _, target.Group = range groups {
			for _, target.Version = range versions {
				for _, resource := range resources {
					target.Resource, target.Subresource, _ = strings.Cut(resource, "/")
					if target.Version != "" && target.Resource != "" {
						targets = append(targets, target)
					}
				}
			}
		}
	}
	return targets
}

// targetFor fills in all but the names of resources.
func (m *matcher) targetFor(rule *resourceRule, namespace string, phase policy.RuleType) (target policy.Target, possible bool) {
	target = policy.Target{Scope: scopeOf(rule), NamespaceSelector: m.spec.NamespaceSelector, ObjectSelector: m.spec.ObjectSelector}
	for _, operation := range policy.Operations() {
		listed := containsOrWildcard(rule.Operations, admissionv1.OperationType(operation))
		if operation == policy.Delete && (phase == policy.Mutate || phase == policy.Generate || phase == policy.MutateExisting) {
			// A deletion has no object to change, and is a trigger only for a policy that names it.
			listed = phase != policy.Mutate && slices.Contains(rule.Operations, admissionv1.Delete)
		}
		if listed {
			target.Operations = append(target.Operations, operation)
		}
	}
	if phase == policy.Cleanup {
		target.Names = rule.ResourceNames
	}
	if namespace != "" {
		if target.Scope == policy.Cluster {
			return target, false
		}
		target.Scope, target.Namespaces = policy.Namespaced, []string{namespace}
	}
	return target, len(target.Operations) > 0
}

// matchesOnlyPods reports whether autogen applies. Names, labels and exclusions that select Pods
// would mean something else for their controllers.
func (m *matcher) matchesOnlyPods() bool {
	if len(m.spec.ResourceRules) != 1 || len(m.spec.ExcludeResourceRules) > 0 || m.objects != nil {
		return false
	}
	rule := m.spec.ResourceRules[0]
	return len(rule.ResourceNames) == 0 && slices.Equal(rule.APIGroups, []string{""}) &&
		slices.Equal(rule.APIVersions, []string{"v1"}) && slices.Equal(rule.Resources, []string{"pods"})
}

// chosenControllers returns the controllers that autogen covers, and a warning for each name
// that is not a controller. ReplicationControllers are covered only when named.
func chosenControllers(spec *policies.PodControllers) (chosen []autogen.Controller, warnings []string) {
	all := autogen.Controllers()
	if spec == nil || spec.Controllers == nil {
		return slices.DeleteFunc(all, func(c autogen.Controller) bool { return c.Group == "" }), nil
	}
	for i, name := range spec.Controllers {
		if !slices.ContainsFunc(all, func(c autogen.Controller) bool { return c.Resource == name }) {
			path := field.NewPath("spec", "autogen", "podControllers", "controllers").Index(i)
			warnings = append(warnings, fmt.Sprintf("%s: %.64q is not a Pod controller; use plurals such as deployments", path, name))
		}
	}
	return slices.DeleteFunc(all, func(c autogen.Controller) bool { return !slices.Contains(spec.Controllers, c.Resource) }), warnings
}

// controllerTargets turns the target for Pods into those for their controllers.
func controllerTargets(pods policy.Target, controllers []autogen.Controller) []policy.Target {
	targets := make([]policy.Target, len(controllers))
	for i, controller := range controllers {
		targets[i] = pods
		targets[i].Group, targets[i].Resource = controller.Group, controller.Resource
	}
	return targets
}
