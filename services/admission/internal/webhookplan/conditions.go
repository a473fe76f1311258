package webhookplan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
)

const (
	// PolicyCondition is the name of the match condition that stands for those of a webhook's policies.
	PolicyCondition = ConditionPrefix + "matches-a-policy"

	// The API server limits the size and the cost of an expression. Exclusions past these are left to admission.
	maxConditionBytes = 32 << 10
	maxAccessChecks   = 2
)

// exclusions holds a webhook's rules by the policy.Target.Unless that they came with.
type exclusions map[string]ruleSet

func (e exclusions) add(unless string, r rule, wanted operations) {
	if e[unless] == nil {
		e[unless] = ruleSet{}
	}
	e[unless][r] |= wanted
}

func (e exclusions) addAll(other exclusions) {
	for unless, rules := range other {
		for r, wanted := range rules {
			e.add(unless, r, wanted)
		}
	}
}

// none reports whether no rule came with an exclusion.
func (e exclusions) none() bool { return len(e) == 0 || len(e) == 1 && e[""] != nil }

// condition is true of a request that some policy of the webhook has not excluded.
func (e exclusions) condition() []registration.MatchCondition {
	if e.none() {
		return nil
	}
	var alternatives []string
	always := exclusions{"": maps.Clone(e[""])}
	size, checks := 0, 0
	shortestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
	for _, unless := range slices.SortedFunc(maps.Keys(e), shortestFirst) {
		if unless == "" || e[""].covers(e[unless]) {
			continue
		}
		alternative := "!" + unless
		if len(e) > 1 {
			alternative = fmt.Sprintf("(%s) && %s", e[unless].expression(), alternative)
		}
		asked := strings.Count(unless, "authorizer.")
		if size+len(alternative) > maxConditionBytes || checks+asked > maxAccessChecks {
			always.addAll(exclusions{"": e[unless]})
			continue
		}
		alternatives, size, checks = append(alternatives, alternative), size+len(alternative), checks+asked
	}
	if len(alternatives) == 0 {
		return nil
	}
	if rules := always[""]; len(rules) > 0 {
		alternatives = slices.Insert(alternatives, 0, rules.expression())
	}
	return []registration.MatchCondition{{Name: PolicyCondition, Expression: strings.Join(alternatives, " || ")}}
}

// expression is true, in CEL, at least of each request that the rules match. It leaves out versions, and
// groups where it can, because a match condition sees a request before the API server converts it.
func (s ruleSet) expression() string {
	var alternatives []string
	resources := map[string][]string{}
	for r, wanted := range s {
		var names []string
		for _, operation := range wanted.list() {
			names = append(names, string(operation))
		}
		rest := "request.operation in " + listOf(names)
		if r.subresource != all {
			rest += " && request.?subResource.orValue('') == " + strconv.Quote(r.subresource)
		}
		switch {
		case r.resource != all:
			resources[rest] = append(resources[rest], r.resource)
		case r.group == all:
			alternatives = append(alternatives, rest)
		default:
			// Events are the one resource that two groups serve.
			alternatives = append(alternatives, fmt.Sprintf("(request.resource.group == %q || request.resource.resource == 'events') && %s", r.group, rest))
		}
	}
	for rest, names := range resources {
		alternatives = append(alternatives, fmt.Sprintf("request.resource.resource in %s && %s", listOf(names), rest))
	}
	slices.Sort(alternatives)
	return strings.Join(slices.Compact(alternatives), " || ")
}

func listOf(names []string) string {
	var quoted []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		quoted = append(quoted, strconv.Quote(name))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
