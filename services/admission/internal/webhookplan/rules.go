package webhookplan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	registration "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const all = "*"

// rule is one resource in a webhook's terms: each field is a name or *.
type rule struct {
	group, version, resource, subresource string
	scope                                 registration.ScopeType
}

// operations has a bit for each of policy.Operations.
type operations uint8

type ruleSet map[rule]operations

func operationsOf(list ...policy.Operation) operations {
	var set operations
	for i, operation := range policy.Operations() {
		if slices.Contains(list, operation) {
			set |= 1 << i
		}
	}
	return set
}

func (o operations) list() []registration.OperationType {
	var list []registration.OperationType
	for i, operation := range policy.Operations() {
		if o&(1<<i) != 0 {
			list = append(list, registration.OperationType(operation))
		}
	}
	return list
}

// overlaps reports whether two fields of rules can match the same name.
func overlaps[T ~string](a, b T) bool { return a == b || a == all || b == all }

func (r rule) reaches(resource schema.GroupResource) bool {
	return overlaps(r.group, resource.Group) && overlaps(r.resource, resource.Resource)
}

func (s ruleSet) addAll(other ruleSet) {
	for r, wanted := range other {
		s[r] |= wanted
	}
}

func (s ruleSet) reaches(resource schema.GroupResource) bool {
	for r := range s {
		if r.reaches(resource) {
			return true
		}
	}
	return false
}

// meets reports whether one request in a scope can match both sets. Versions do not count, as they convert.
func (s ruleSet) meets(other ruleSet, scope registration.ScopeType) bool {
	for a, these := range s {
		for b, those := range other {
			if these&those != 0 && overlaps(a.resource, b.resource) && overlaps(a.group, b.group) &&
				overlaps(a.subresource, b.subresource) && overlaps(a.scope, b.scope) && overlaps(a.scope, scope) && overlaps(b.scope, scope) {
				return true
			}
		}
	}
	return false
}

// uncovered returns the operations of r that no wider rule has. The API server refuses a list in
// which one resource covers another.
func (s ruleSet) uncovered(r rule) operations { return s[r] &^ s.widerThan(r) }

// covers reports whether s matches every request that other does.
func (s ruleSet) covers(other ruleSet) bool {
	for r, wanted := range other {
		if wanted&^(s[r]|s.widerThan(r)) != 0 {
			return false
		}
	}
	return true
}

// widerThan returns the operations of the rules that differ from r only in having more wildcards.
func (s ruleSet) widerThan(r rule) (found operations) {
	const fields = 5
	for mask := 1; mask < 1<<fields; mask++ {
		wider := r
		for i, field := range [fields]*string{&wider.group, &wider.version, &wider.resource, &wider.subresource, (*string)(&wider.scope)} {
			if mask&(1<<i) != 0 {
				*field = all
			}
		}
		if wider != r {
			found |= s[wider]
		}
	}
	return found
}

// heading is what the resources of one rendered rule have in common.
type heading struct {
	group, version string
	scope          registration.ScopeType
	operations     operations
}

// render returns the set as few rules, in a fixed order.
func (s ruleSet) render() []registration.RuleWithOperations {
	resources := map[heading][]string{}
	for r := range s {
		h, name := heading{r.group, r.version, r.scope, s.uncovered(r)}, r.resource
		if r.subresource != "" {
			name += "/" + r.subresource
		}
		if h.operations != 0 {
			resources[h] = append(resources[h], name)
		}
	}
	var rules []registration.RuleWithOperations
	for _, h := range slices.SortedFunc(maps.Keys(resources), compareHeadings) {
		slices.Sort(resources[h])
		rules = append(rules, registration.RuleWithOperations{
			Operations: h.operations.list(),
			Rule:       registration.Rule{APIGroups: []string{h.group}, APIVersions: []string{h.version}, Resources: resources[h], Scope: &h.scope},
		})
	}
	return rules
}

func compareHeadings(a, b heading) int {
	return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.version, b.version), cmp.Compare(a.scope, b.scope), cmp.Compare(a.operations, b.operations))
}

func describeRules(rules []registration.RuleWithOperations) []string {
	lines := make([]string, len(rules))
	for i, r := range rules {
		lines[i] = fmt.Sprintf("%s/%s %v %v %s", r.APIGroups[0], r.APIVersions[0], r.Resources, r.Operations, *r.Scope)
	}
	return lines
}
