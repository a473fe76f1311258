package engine

import (
	"context"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Authorize runs the authorization rules that match what a user asks to do.
func (s *Set) Authorize(ctx context.Context, access *authorizationv1.SubjectAccessReviewSpec, env *policy.Env) []policy.Result {
	run := &eval.Run{Context: ctx, Env: env, Request: &policy.Request{}, Access: access, Budget: budget.New(ctx)}
	runSteps(run, s.authorizers)
	return run.Results
}
