package engine

import (
	"context"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// releaseFinalizers lets an object that is older than a policy lose its finalizers, so that it is not stuck in Terminating.
// It skips only the failures that the stored object has too, so a rule about finalizers still holds.
func (s *Set) releaseFinalizers(ctx context.Context, request *policy.Request, env *policy.Env, results []policy.Result) {
	if !slices.ContainsFunc(results, policy.Result.Blocks) || !cannotBeRepaired(request) || !request.OnlyRemovesFinalizers() {
		return
	}
	stored := *request
	stored.Operation, stored.Object, stored.OldObject = policy.Create, request.OldObject, nil
	// Only rules that can refuse matter here, so what is postponed is dropped.
	existing := s.run(eval.NewPostponing(ctx), policy.Validate, &stored, env).Results
	for i := range results {
		result := &results[i]
		same := func(old policy.Result) bool {
			return old.Rule == result.Rule && old.Outcome == policy.Fail && old.Message == result.Message
		}
		if result.Outcome == policy.Fail && result.Blocks() && slices.ContainsFunc(existing, same) {
			result.Outcome, result.Message = policy.Skip, "the update only removes finalizers, and the object already failed the rule"
		}
	}
}

// cannotBeRepaired reports whether the requester has no way to make the object pass: a Pod's spec is immutable, and
// Kubernetes' own controllers only send the same update again.
func cannotBeRepaired(request *policy.Request) bool {
	return request.Kind.Group == "" && request.Kind.Kind == "Pod" || request.User.IsController()
}
