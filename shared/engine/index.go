package engine

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	// maxPlans is far above the kinds and operations of a real cluster. Past it, plans are
	// worked out for each request, so made-up kinds cannot fill memory.
	maxPlans = 4096
	// maxShapeBytes keeps the remembered names as short as real ones.
	maxShapeBytes = 1024
)

// shape is the part of a request that decides which rules can match it.
type shape struct {
	phase policy.RuleType
	eval.Shape
}

func shapeOf(phase policy.RuleType, request *policy.Request) shape {
	return shape{phase, eval.ShapeOf(request)}
}

func (s shape) takes(rule *policy.Rule) bool {
	if s.phase == forwarding {
		return s.FitsRule(&policy.Rule{Targets: rule.Forwarded()})
	}
	return rule.Type == s.phase && s.FitsRule(rule)
}

// plan is the rules to run for one shape.
type plan struct {
	clusterWide []step
	namespaced  map[string][]step
	// rules counts those of clusterWide.
	rules int
}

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

// index remembers a plan for each shape seen, so that policies for other kinds cost nothing.
type index struct {
	plans sync.Map // shape to *plan
	size  atomic.Int64
}

func (x *index) planFor(s shape, members []member) *plan {
	if known, found := x.plans.Load(s); found {
		if p, ok := known.(*plan); ok {
			return p
		}
	}
	p := newPlan(s, members)
	if s.Bytes() <= maxShapeBytes && x.size.Add(1) <= maxPlans {
		x.plans.Store(shape{s.phase, s.Clone()}, p)
	}
	return p
}

func newPlan(s shape, members []member) *plan {
	p := &plan{namespaced: map[string][]step{}}
	for order := range members {
		next := step{order: order, member: &members[order]}
		program := next.member.program
		for i := range program.Rules {
			if rule := &program.Rules[i]; s.takes(rule) {
				next.rules = append(next.rules, i)
			}
		}
		switch {
		case len(next.rules) == 0:
		case program.Namespace == "" || s.Payload:
			p.clusterWide = append(p.clusterWide, next)
			p.rules += len(next.rules)
		case s.Namespaced:
			p.namespaced[program.Namespace] = append(p.namespaced[program.Namespace], next)
		}
	}
	return p
}
