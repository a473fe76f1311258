package webhook

import (
	"context"
	"slices"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/admitted"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Reports takes the results that no scan can give, for policy reports. It never blocks.
type Reports interface {
	Add(*backgroundv1.Review)
}

func (h *Handler) isReported(c call, phase policy.RuleType) bool {
	return h.config.Reports != nil && !h.config.Shadow && c.caller == apiServer && c.snapshot.HasUnscanned(phase) && admitted.IsReportable(c.request)
}

// reportValidations is for a request that is allowed, and the results of the rules that were judged.
func (h *Handler) reportValidations(ctx context.Context, c call, results []policy.Result, wasJudged func(*policy.Rule) bool) {
	if !h.isReported(c, policy.Validate) {
		return
	}
	if c.request.Operation == policy.Update {
		// A rule that matches and has nothing to judge, such as a loop over a list that is now empty, loses its result.
		answered := results
		isSilent := func(info *policy.Info, rule *policy.Rule) bool {
			return objectscan.IsUnscanned(info, rule) && wasJudged(rule) &&
				!slices.ContainsFunc(answered, func(result policy.Result) bool { return result.Rule == rule })
		}
		results = slices.Concat(results, c.snapshot.SetFor(c.path, c.arrived).Matching(ctx, policy.Validate, c.request, &c.snapshot.Env, isSilent))
	}
	if !slices.ContainsFunc(results, func(r policy.Result) bool { return objectscan.IsUnscanned(r.Policy, r.Rule) }) {
		return
	}
	c.request.Complete()
	if review := admitted.Validated(c.request, results); review != nil {
		h.config.Reports.Add(review)
	}
}

// reportMutations is for a request that is allowed, as the given object.
func (h *Handler) reportMutations(c call, object map[string]any, results []policy.Result) {
	if !h.isReported(c, policy.Mutate) {
		return
	}
	if review := admitted.Mutated(c.request, object, results); review != nil {
		h.config.Reports.Add(review)
	}
}
