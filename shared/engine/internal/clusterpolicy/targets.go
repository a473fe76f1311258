package clusterpolicy

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// targets describes the requests that the rule can judge, as narrowly as a webhook can.
func (r *rule) targets(namespace string) []policy.Target {
	var targets []policy.Target
	for _, group := range r.match.alternatives() {
		for _, target := range r.match.kindsOf(group) {
			if r.effect != nil && target.Subresource == ephemeralContainers && slices.ContainsFunc(r.match.kindsOf(group), isPod) {
				// Only rules that validate or mutate the request need the ephemeralcontainers subresource.
				continue
			}
			target.Operations = r.operations
			for i := range group {
				group[i].narrow(&target)
			}
			for _, excluded := range r.exclude.alternatives() {
				if len(excluded) == 1 {
					excluded[0].subtractFrom(&target)
				}
			}
			if r.ruleType == policy.Cleanup {
				target.Names = exactNames(group)
			}
			if namespace != "" {
				target.Scope, target.Namespaces = policy.Namespaced, []string{namespace}
			}
			if len(target.Operations) > 0 {
				targets = append(targets, target)
			}
		}
	}
	return targets
}

// maxTargetCells bounds the size of a policy's targets, which is the product of its kinds, namespaces and selectors.
const maxTargetCells = 500_000

// chargeTargets refuses a rule whose targets would pass the policy's limit, before they are built.
func (c *compiler) chargeTargets(r *rule, path *field.Path) {
	const cellsPerTarget = 10
	perTarget, allKinds := cellsPerTarget, 1
	for _, f := range r.match.filters {
		allKinds += len(f.kinds)
	}
	for _, f := range r.exclude.filters {
		perTarget += len(f.kinds) + len(f.namespaces) + f.cells()
	}
	cells := 0
	for _, group := range r.match.alternatives() {
		kinds, own := 0, 0
		for _, f := range group {
			kinds, own = cmp.Or(kinds, len(f.kinds)), own+len(f.namespaces)+f.cells()
		}
		cells += cmp.Or(kinds, allKinds) * (perTarget + own)
	}
	if c.targetCells+cells > maxTargetCells {
		c.Refuse(field.Forbidden(path, "the policy matches and excludes too many combinations of kinds, namespaces and selectors; split it"))
		return
	}
	c.targetCells += cells
}

func (f *filter) cells() int {
	cells := 1 + len(f.operations)
	for _, s := range []*selector{f.selector, f.namespaceSelector} {
		if s != nil {
			cells += len(s.exact.MatchLabels) + len(s.exact.MatchExpressions)
		}
	}
	return cells
}

// alternatives returns the groups of filters of which one must hold in full.
func (m *match) alternatives() [][]filter {
	if m.all {
		return [][]filter{m.filters}
	}
	return slices.Collect(slices.Chunk(m.filters, 1))
}

// kindsOf returns the kinds of a group. A group that names none takes the kinds of the other filters,
// because Kyverno registers its webhook for those only.
func (m *match) kindsOf(group []filter) []policy.Target {
	for i := range group {
		if len(group[i].kinds) > 0 {
			return group[i].kinds
		}
	}
	var kinds []policy.Target
	for i := range m.filters {
		kinds = append(kinds, m.filters[i].kinds...)
	}
	if len(kinds) == 0 {
		return []policy.Target{{Group: "*", Version: "*", Kind: "*"}}
	}
	return kinds
}

func (f *filter) narrow(target *policy.Target) {
	if len(f.operations) > 0 {
		target.Operations = slices.DeleteFunc(slices.Clone(target.Operations), func(operation policy.Operation) bool {
			return !slices.Contains(f.operations, operation)
		})
	}
	if len(f.namespaces) > 0 && !slices.ContainsFunc(f.namespaces, wildcard.Has) {
		target.Namespaces = f.namespaces
	}
	if f.namespaceSelector != nil {
		target.NamespaceSelector = andSelectors(target.NamespaceSelector, f.namespaceSelector.exact)
	}
	if f.selector != nil && hasOwnLabels(target) {
		target.ObjectSelector = andSelectors(target.ObjectSelector, f.selector.exact)
	}
}

// hasOwnLabels is false of subresources such as exec, which no objectSelector matches.
func hasOwnLabels(target *policy.Target) bool {
	return target.Subresource == "" || target.Subresource == ephemeralContainers
}

// subtractFrom removes what an exclude filter selects from the target, if a webhook can express that:
// the filter must cover the target's kind and set only one other field.
func (f *filter) subtractFrom(target *policy.Target) {
	sameKind := func(kind policy.Target) bool {
		return (kind.Group == "*" || kind.Group == target.Group) && (kind.Version == "*" || kind.Version == target.Version) &&
			(kind.Kind == "*" || kind.Kind == target.Kind) && kind.Subresource == target.Subresource
	}
	if len(f.kinds) > 0 && !slices.ContainsFunc(f.kinds, sameKind) {
		return
	}
	switch {
	case f.onlyHas(func(rest *filter) { rest.namespaces = nil }):
		target.ExceptNamespaces = append(target.ExceptNamespaces, slices.DeleteFunc(slices.Clone(f.namespaces), wildcard.Has)...)
	case f.onlyHas(func(rest *filter) { rest.operations = nil }):
		target.Operations = slices.DeleteFunc(slices.Clone(target.Operations), func(operation policy.Operation) bool {
			return slices.Contains(f.operations, operation)
		})
	case f.onlyHas(func(rest *filter) { rest.namespaceSelector = nil }) && !wildcard.Match(target.Kind, "Namespace"):
		target.NamespaceSelector = andSelectors(target.NamespaceSelector, f.namespaceSelector.negated())
	case f.onlyHas(func(rest *filter) { rest.selector = nil }) && hasOwnLabels(target):
		target.ObjectSelector = andSelectors(target.ObjectSelector, f.selector.negated())
	}
}

// onlyHas reports whether the filter asks for nothing but kinds once clearPart has removed one part.
func (f *filter) onlyHas(clearPart func(*filter)) bool {
	rest := *f
	rest.kinds = nil
	clearPart(&rest)
	return !rest.hasCriteria()
}

// negated returns the selector that matches exactly what s does not. It is nil unless s has exactly one requirement.
func (s *selector) negated() *metav1.LabelSelector {
	if s == nil || len(s.wildcards) > 0 {
		return nil
	}
	requirements := requirementsOf(s.exact)
	if len(requirements) != 1 {
		return nil
	}
	requirements[0].Operator = map[metav1.LabelSelectorOperator]metav1.LabelSelectorOperator{
		metav1.LabelSelectorOpIn:           metav1.LabelSelectorOpNotIn,
		metav1.LabelSelectorOpNotIn:        metav1.LabelSelectorOpIn,
		metav1.LabelSelectorOpExists:       metav1.LabelSelectorOpDoesNotExist,
		metav1.LabelSelectorOpDoesNotExist: metav1.LabelSelectorOpExists,
	}[requirements[0].Operator]
	return &metav1.LabelSelector{MatchExpressions: requirements}
}

// andSelectors requires both a and b. It may reuse the memory of a, which must be nil or an earlier result.
func andSelectors(a, b *metav1.LabelSelector) *metav1.LabelSelector {
	requirements := requirementsOf(b)
	if a != nil {
		requirements = append(a.MatchExpressions, requirements...)
	}
	if len(requirements) == 0 {
		return nil
	}
	return &metav1.LabelSelector{MatchExpressions: requirements}
}

func requirementsOf(s *metav1.LabelSelector) []metav1.LabelSelectorRequirement {
	if s == nil {
		return nil
	}
	requirements := slices.Clone(s.MatchExpressions)
	for _, key := range slices.Sorted(maps.Keys(s.MatchLabels)) {
		requirements = append(requirements, metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{s.MatchLabels[key]}})
	}
	return requirements
}
