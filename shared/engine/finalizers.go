package engine

import (
	"context"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// releaseFinalizers lets an object that is older than a policy lose its finalizers, or it could never go.
// Only a failure that the stored object has by itself is lifted, so a rule about finalizers still holds.
func (s *Set) releaseFinalizers(ctx context.Context, request *policy.Request, env *policy.Env, results []policy.Result) {
	if !slices.ContainsFunc(results, policy.Result.Blocks) || !mustLetGo(request) || !request.OnlyRemovesFinalizers() {
		return
	}
	stored := *request
	stored.Operation, stored.Object, stored.OldObject = policy.Create, request.OldObject, nil
	existing := s.run(ctx, policy.Validate, &stored, env).Results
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

// mustLetGo is true where nobody could repair the object instead: a Pod's spec is immutable, and
// Kubernetes' own controllers only try again.
func mustLetGo(request *policy.Request) bool {
	return request.Kind.Group == "" && request.Kind.Kind == "Pod" || request.User.IsController()
}
