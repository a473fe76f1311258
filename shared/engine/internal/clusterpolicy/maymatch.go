package clusterpolicy

import (
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// MayMatch implements eval.Matcher.
func (r *rule) MayMatch(run *eval.Run) bool {
	probe := *r
	if r.matchConditions != nil && (r.matchConditions.UsesRequest() || r.ruleType == policy.Mutate || r.ruleType == policy.MutateExisting) {
		probe.matchConditions = nil
	}
	return probe.MayApply(run)
}
