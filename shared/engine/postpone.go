package engine

import (
	"context"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Postponed is a rule that can neither refuse its request nor warn, and that would have had to wait for a lookup.
type Postponed struct {
	set  *Set
	rule eval.Postponed
}

// ValidatePromptly is Validate for a request that has Arrived, and whose requester waits. The rules that it postpones have no
// result, and have sent nothing. Those whose lookups are all answered from memory are never postponed.
// The caller gives these results, and those of Judge, to MeetRequired, which may need a rule that was postponed.
func (s *Set) ValidatePromptly(ctx context.Context, request *policy.Request, env *policy.Env) (results []policy.Result, later []Postponed) {
	postponing := eval.NewPostponing(ctx)
	results = s.Validate(postponing, request, env)
	if len(postponing.Rules) == 0 {
		return results, nil
	}
	// Postponed rules share the request, so none of them may have to change it.
	request.Complete()
	for _, rule := range postponing.Rules {
		later = append(later, Postponed{s, rule})
	}
	return slices.DeleteFunc(results, func(result policy.Result) bool { return postponing.Has(result.Rule) }), later
}

// Rule returns the rule that results will point to.
func (p Postponed) Rule() *policy.Rule { return &p.rule.Policy.Rules[p.rule.Index] }

// Judge runs the rule from its start, on the same request.
func (p Postponed) Judge(ctx context.Context, request *policy.Request, env *policy.Env) []policy.Result {
	run := p.set.newRun(ctx, request, env)
	run.Policy, run.Attachments = p.rule.Policy, p.rule.Attachments
	runRule(run, p.rule.Index)
	for i := range run.Results {
		// An override may have come to match since, but the answer is given.
		run.Results[i].Actions = policy.Audit
	}
	return run.Results
}
