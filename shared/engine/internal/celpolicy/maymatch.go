package celpolicy

import (
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// MayMatch implements eval.Matcher.
func (p *kyvernoPolicy) MayMatch(run *eval.Run) bool {
	if !p.MayApply(run) {
		return false
	}
	rule := run.Rule
	if rule.Type == policy.Mutate || rule.Type == policy.MutateExisting || p.conditionsUseRequest || rule.Effect != nil && rule.Effect.NeedsRequest {
		return true
	}
	// Under failurePolicy: Ignore, a condition that cannot be evaluated here would pass for a false one.
	own, strict := run.Policy, *run.Policy
	strict.IgnoreErrors, run.Policy = false, &strict
	defer func() { run.Policy = own }()
	probe := *p
	probe.body = noBody{}
	return probe.judge(run).Outcome != policy.Skip
}

type noBody struct{}

func (noBody) apply(subject) policy.Result { return policy.Result{Outcome: policy.Pass} }
