package engine

import (
	"cmp"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	// maxPlans is far above the kinds and operations of a real cluster. Past it, plans are
	// worked out for each request, so made-up kinds cannot fill memory.
	maxPlans = 4096
	// maxShapeBytes keeps requests with very long made-up names out of the cache.
	maxShapeBytes = 1024
)

// shape is the part of a request that decides which rules can match it.
type shape struct {
	phase policy.RuleType
	eval.Shape
}

func (s shape) includes(rule *policy.Rule) bool {
	if s.phase == forwarding {
		return s.FitsRule(&policy.Rule{Targets: rule.Forwarded()})
	}
	return rule.Type == s.phase && s.FitsRule(rule)
}

// plan is the rules to run for one shape. Those of namespaced policies are picked for each request, so that
// a plan's size and cost do not grow with the tenants.
type plan struct {
	shape       shape
	clusterWide []step
	namespaced  map[string][]*member
	// rules is the number of rules in clusterWide.
	rules     int
	selection planSelection
}

// step is one policy, and the indexes of the rules to run.
type step struct {
	member *member
	rules  []int
}

// stepsIn returns the steps for a request in the given namespace, in the Set's order.
func (p *plan) stepsIn(namespace string) []step {
	local := stepsOf(p.namespaced[namespace], p.shape.includes)
	if len(local) == 0 {
		return p.clusterWide
	}
	steps := slices.Concat(p.clusterWide, local)
	slices.SortFunc(steps, func(a, b step) int { return cmp.Compare(a.member.order, b.member.order) })
	return steps
}

// planFor remembers a plan for each shape that it sees, so that policies for other kinds cost nothing.
func (s *Set) planFor(phase policy.RuleType, request *policy.Request) *plan {
	key := shape{phase, eval.ShapeOf(request)}
	known, _ := s.plans.Load(key)
	if p, found := known.(*plan); found {
		return p
	}
	p := s.newPlan(shape{phase, key.Clone()})
	if key.Bytes() <= maxShapeBytes && s.planCount.Add(1) <= maxPlans {
		s.plans.Store(p.shape, p)
	}
	return p
}

// stepsOf returns a step for each member that has a wanted rule.
func stepsOf(members []*member, wanted func(*policy.Rule) bool) (steps []step) {
	for _, m := range members {
		next := step{member: m}
		for i := range next.member.program.Rules {
			if wanted(&next.member.program.Rules[i]) {
				next.rules = append(next.rules, i)
			}
		}
		if len(next.rules) > 0 {
			steps = append(steps, next)
		}
	}
	return steps
}

func (s *Set) newPlan(of shape) *plan {
	p, members := &plan{shape: of}, s.clusterWide
	switch {
	case of.Payload:
		members = nil
		for i := range s.members {
			members = append(members, &s.members[i])
		}
	case of.Namespaced:
		p.namespaced = s.namespaced
	}
	p.clusterWide = stepsOf(members, of.includes)
	for _, next := range p.clusterWide {
		p.rules += len(next.rules)
	}
	return p
}
