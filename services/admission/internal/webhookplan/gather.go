package webhookplan

import (
	"maps"
	"path"
	"slices"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// need is the webhook that one policy, or a group of them, asks for in one phase.
type need struct {
	policies      []*policy.Info
	ignoreFailure bool
	timeout       time.Duration
	rules         ruleSet
	filter        filter
	// named are the spared resources that are asked for by name, and so stay intercepted.
	named sets.Set[string]
	// wildcard is set if a rule reaches a spared resource without naming it.
	wildcard bool
	// pinned are the rules that ask for one version of a resource that has several.
	pinned ruleSet
	// exclusions are what the policies' matchConditions take out of the rules.
	exclusions exclusions
	// reinvocations and allowances are those of all the policies. They matter only for mutations.
	reinvocations sets.Set[policy.Reinvocation]
	allowances    allowances
	// group is what gather has made it part of.
	group *need
}

// allowances are the timeouts of mutations that share a webhook and run one after another.
type allowances map[policy.Allowance]bool

func (a allowances) sum() (sum time.Duration) {
	for allowance := range a {
		sum += allowance.Timeout
	}
	return sum
}

func (a allowances) total() time.Duration { return min(a.sum(), MaxTimeout) }

func (n *need) repeatable() bool {
	return !n.reinvocations.HasAny(policy.Cumulative, policy.ReinvokeNever)
}

func (n *need) asksForReinvocation() bool { return n.reinvocations.Has(policy.ReinvokeIfNeeded) }

// tolerance is what policies may differ in and still share a webhook. Each includes those before it.
type tolerance int

const (
	exact tolerance = iota
	namespaceLists
	selectors
	timeoutsAndKinds
	failurePolicies
	versions
)

// gather groups needs as exactly as maxWebhooks allows. If ordered, policies that can meet the same
// request stay in order.
func gather(needs []*need, least tolerance, ordered bool) []*need {
	for t := least; ; t++ {
		if groups, fits := t.gather(needs, ordered); fits {
			return groups
		}
	}
}

func (t tolerance) gather(needs []*need, ordered bool) (groups []*need, fits bool) {
	for _, n := range needs {
		switch group := t.groupFor(groups, n, ordered); {
		case group != nil:
			group.add(n)
			n.group = group
		case len(groups) == maxWebhooks:
			return nil, false
		default:
			n.group = n.clone()
			groups = append(groups, n.group)
		}
	}
	return groups, !ordered || fitInPaths(groups)
}

// groupFor returns the last group that n may join, or nil. If ordered, n does not move ahead of a group that it meets.
func (t tolerance) groupFor(groups []*need, n *need, ordered bool) *need {
	for _, group := range slices.Backward(groups) {
		meets := ordered && group.meets(n)
		if meets && group.canJoin(n) {
			return group
		}
		sameMode := !ordered || t >= timeoutsAndKinds || group.repeatable() == n.repeatable()
		if sameMode && t.allowsCall(group, n) && t.allowsFilter(group.filter, n.filter) {
			return group
		}
		if meets {
			return nil
		}
	}
	return nil
}

// canJoin reports whether mutations can share a webhook with no change in what an outage refuses. That
// saves calls even if their settings differ, since a webhook that another follows needs a top-up.
func (n *need) canJoin(other *need) bool {
	both := maps.Clone(n.allowances)
	maps.Copy(both, other.allowances)
	switch {
	case both.sum() > MaxTimeout, !n.sparesAlike(other), n.missedBeside(other) != "", other.missedBeside(n) != "":
		return false
	case n.asksForReinvocation() && !other.repeatable(), other.asksForReinvocation() && !n.repeatable():
		return false
	case n.ignoreFailure == other.ignoreFailure && exact.allowsFilter(n.filter, other.filter):
		return true
	}
	return n.covers(other) || other.covers(n)
}

// covers reports whether n's webhook is called for every request that other's is, and is at least as strict.
func (n *need) covers(other *need) bool {
	if n.ignoreFailure && !other.ignoreFailure || !n.filter.covers(other.filter) {
		return false
	}
	for unless, rules := range other.exclusions {
		if !n.exclusions[""].covers(rules) && !n.exclusions[unless].covers(rules) {
			return false
		}
	}
	return true
}

// sparesAlike is false if one would lift the other's exemption of a resource from wildcards.
func (n *need) sparesAlike(other *need) bool {
	return !n.wildcard && !other.wildcard || n.named.Equal(other.named)
}

func (t tolerance) allowsCall(a, b *need) bool {
	switch {
	case t >= versions:
		return true
	case a.missedBeside(b) != "" || b.missedBeside(a) != "":
		return false
	case t >= failurePolicies:
		return true
	case a.ignoreFailure != b.ignoreFailure:
		return false
	case t >= timeoutsAndKinds:
		return true
	case t >= namespaceLists && a.filter.only != nil && a.wildcard != b.wildcard:
		// Otherwise one tenant's wildcard would have every kind intercepted for the others.
		return false
	}
	return a.timeout == b.timeout && a.sparesAlike(b)
}

func (t tolerance) allowsFilter(a, b filter) bool {
	switch {
	case t >= timeoutsAndKinds:
		return true
	case (a.only == nil) != (b.only == nil):
		// Otherwise one tenant's rules would be intercepted in every namespace.
		return false
	case t >= selectors:
		return true
	}
	return sameTerms(a.namespace, b.namespace) && sameTerms(a.object, b.object) &&
		a.except.Equal(b.except) && (t >= namespaceLists || a.only.Equal(b.only))
}

// meets reports whether one request can reach both.
func (n *need) meets(other *need) bool {
	if n.filter.meets(other.filter) {
		return n.rules.meets(other.rules, registration.AllScopes)
	}
	return n.rules.meets(other.rules, registration.ClusterScope)
}

// missedBeside names a resource whose requests n would miss if it shared a webhook with other.
// The API server converts a request only if no rule of the webhook takes it as it is.
func (n *need) missedBeside(other *need) (resource string) {
	for pin, wanted := range n.pinned {
		for r, operations := range other.rules {
			if !r.reaches(schema.GroupResource{Group: pin.group, Resource: pin.resource}) || !overlaps(r.subresource, pin.subresource) {
				continue
			}
			asSent := pin
			asSent.version = r.version
			// The least name keeps the answer the same from call to call.
			if name := path.Join(pin.group, pin.resource); wanted&operations&^n.pinned[asSent] != 0 && (resource == "" || name < resource) {
				resource = name
			}
		}
	}
	return resource
}

func (n *need) clone() *need {
	c := *n
	c.policies, c.rules = slices.Clone(n.policies), maps.Clone(n.rules)
	c.filter, c.named, c.pinned = n.filter.clone(), n.named.Clone(), maps.Clone(n.pinned)
	c.reinvocations, c.allowances, c.exclusions = n.reinvocations.Clone(), maps.Clone(n.allowances), exclusions{}
	c.exclusions.addAll(n.exclusions)
	return &c
}

// add widens n to cover other as well.
func (n *need) add(other *need) {
	n.policies = append(n.policies, other.policies...)
	n.ignoreFailure = n.ignoreFailure && other.ignoreFailure
	n.timeout = max(n.timeout, other.timeout)
	n.wildcard = n.wildcard || other.wildcard
	n.rules.addAll(other.rules)
	n.filter.widen(other.filter)
	maps.Copy(n.named, other.named)
	maps.Copy(n.reinvocations, other.reinvocations)
	maps.Copy(n.allowances, other.allowances)
	n.exclusions.addAll(other.exclusions)
	n.pinned.addAll(other.pinned)
}
