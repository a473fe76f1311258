package snapshot

import (
	"context"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// NearMisses returns up to three of the snapshot's exceptions that were probably meant for a result that failed.
// The result may be from another compilation of its policy. It looks at every exception, so it is not for a review.
func (s *Snapshot) NearMisses(ctx context.Context, request *policy.Request, env *policy.Env, result policy.Result) []policy.NearMiss {
	var (
		policies   []*engine.Policy
		exceptions []engine.StoredException
	)
	for _, entry := range s.Entries {
		switch {
		case entry.Kind.Role == engine.RoleException:
			stored := engine.StoredException{Namespace: entry.Object.Namespace, Name: entry.Object.Name, Document: entry.Document}
			// The catalog compiles only those that it honours.
			if entry.Problem == nil && entry.Policy != nil {
				stored.Compiled, stored.Honoured = entry.Policy, true
			}
			exceptions = append(exceptions, stored)
		case entry.Kind.Role == engine.RolePolicy && entry.Policy != nil:
			policies = append(policies, entry.Policy)
		}
	}
	return engine.NewNearMissFinder(s.Compiler, policies, exceptions).Find(ctx, request, env, result)
}
