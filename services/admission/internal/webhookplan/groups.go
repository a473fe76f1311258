package webhookplan

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// groupsOf gathers the needs of one phase, and notes those that had to share across versions.
func (r *resolver) groupsOf(policies []*policy.Info, phase policy.RuleType) []*need {
	own, manyTenants := r.needsOf(policies, phase)
	// So many tenants have to share webhooks, so those with one footprint can go as one. Mutations cannot, as they keep their order.
	pooled, least := manyTenants && phase == policy.Validate, exact
	if pooled {
		least = namespaceLists
	}
	var needs []*need
	for i, n := range own {
		switch info := policies[i]; {
		case n == nil:
		case n.policies[0] == info:
			needs = append(needs, n)
		case pooled:
			n.filter.only.Insert(info.Namespace)
		default:
			alike := *n
			alike.policies, alike.filter.only = []*policy.Info{info}, sets.New(info.Namespace)
			own[i], needs = &alike, append(needs, &alike)
		}
	}
	groups := gather(needs, least, phase == policy.Mutate)
	for _, group := range groups {
		group.policies = nil
	}
	for i, n := range own {
		if n == nil {
			continue
		}
		n.group.policies = append(n.group.policies, policies[i])
		if resource := n.missedBeside(n.group); resource != "" {
			r.note(policies[i], func(g *Gaps) *[]string { return &g.Unconverted }, resource)
		}
	}
	return groups
}

// needsOf returns for each policy its need, that of an earlier one with the same footprint, or nil.
// It also reports whether more namespaces have needs than there can be webhooks.
func (r *resolver) needsOf(policies []*policy.Info, phase policy.RuleType) (own []*need, manyTenants bool) {
	own = make([]*need, len(policies))
	byFootprint, tenants := map[policy.Footprint]*need{}, sets.New[string]()
	for i, info := range policies {
		if info.Namespace != "" && slices.Contains(r.exemptions.Namespaces, info.Namespace) {
			r.gaps[info] = Gaps{Exempt: []string{"namespace " + info.Namespace}}
			continue
		}
		n := byFootprint[info.Footprint]
		if n == nil {
			refused := r.guesses.refused
			n = r.needOf(info, phase)
			// Another namespace may have room for the guesses that this one has not.
			if info.Footprint.IsSet() && r.guesses.refused == refused && (len(n.rules) == 0 || n.filter.only != nil) {
				byFootprint[info.Footprint] = n
			}
		} else {
			r.copyGaps(n.policies[0], info)
		}
		if len(n.rules) == 0 {
			continue
		}
		own[i] = n
		if info.Namespace != "" && len(tenants) <= maxWebhooks {
			tenants.Insert(info.Namespace)
		}
	}
	return own, len(tenants) > maxWebhooks
}

// copyGaps copies those that follow from a policy's footprint.
func (r *resolver) copyGaps(from, to *policy.Info) {
	if gaps, found := r.gaps[from]; found {
		r.gaps[to] = Gaps{Unserved: slices.Clip(gaps.Unserved), Exempt: slices.Clip(gaps.Exempt), Unconverted: r.gaps[to].Unconverted}
	}
}
