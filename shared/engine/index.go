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

// plan is the rules to run for one shape.
type plan struct {
	clusterWide []step
	namespaced  map[string][]step
	// rules is the number of rules in clusterWide.
	rules     int
	selection planSelection
}

// step is one policy, its place in the Set, and the indexes of the rules to run.
type step struct {
	order  int
	member *member
	rules  []int
}

// stepsIn returns the steps for a request in the given namespace, in the Set's order.
func (p *plan) stepsIn(namespace string) []step {
	local := p.namespaced[namespace]
	if len(local) == 0 {
		return p.clusterWide
	}
	steps := slices.Concat(p.clusterWide, local)
	slices.SortFunc(steps, func(a, b step) int { return cmp.Compare(a.order, b.order) })
	return steps
}

// planFor remembers a plan for each shape that it sees, so that policies for other kinds cost nothing.
func (s *Set) planFor(phase policy.RuleType, request *policy.Request) *plan {
	key := shape{phase, eval.ShapeOf(request)}
	known, _ := s.plans.Load(key)
	if p, found := known.(*plan); found {
		return p
	}
	p := newPlan(key, s.members)
	if key.Bytes() <= maxShapeBytes && s.planCount.Add(1) <= maxPlans {
		s.plans.Store(shape{phase, key.Clone()}, p)
	}
	return p
}

// stepsOf returns a step for each member that has a wanted rule.
func stepsOf(members []member, wanted func(*policy.Rule) bool) (steps []step) {
	for order := range members {
		next := step{order: order, member: &members[order]}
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

func newPlan(s shape, members []member) *plan {
	p := &plan{namespaced: map[string][]step{}}
	for _, next := range stepsOf(members, s.includes) {
		switch program := next.member.program; {
		case program.Namespace == "" || s.Payload:
			p.clusterWide = append(p.clusterWide, next)
			p.rules += len(next.rules)
		case s.Namespaced:
			p.namespaced[program.Namespace] = append(p.namespaced[program.Namespace], next)
		}
	}
	return p
}
