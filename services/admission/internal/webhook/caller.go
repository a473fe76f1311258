package webhook

import (
	"context"
	"errors"
	"net/http"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/pathsecret"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Callers tells the API server from anyone else who can reach the port.
type Callers interface {
	Knows(ctx context.Context, path string) bool
}

var errAnonymous = errors.New("only the API server's reviews can use cluster data; this caller did not use a registered path")

var errUnknownSecret = errors.New("the secret in the webhook's path is not known to be current")

// caller is who has sent a review.
type caller int

const (
	apiServer caller = iota
	// unproven has a secret that is not current, or could not be checked. It may still be the API server, so a request
	// that should be forwarded is neither trusted nor dropped silently: it follows the policy's failurePolicy.
	unproven
	stranger
)

func (h *Handler) callerAt(ctx context.Context, path string) caller {
	switch {
	case h.config.Callers == nil || h.config.Callers.Knows(ctx, path):
		return apiServer
	case pathsecret.Has(path):
		return unproven
	}
	return stranger
}

// forAnonymous returns what a review is judged by if anyone could have made it up. It still gets
// a verdict, so that an API server with an outdated path does not leave policies unenforced.
func (h *Handler) forAnonymous(current *snapshot.Snapshot, route *route) (*snapshot.Snapshot, *refusal) {
	switch {
	case h.config.AnonymousLookups:
		return current, nil
	case route != &h.validating && route != &h.mutating && route != &h.admitting:
		// The checks would tell anyone what any user may do.
		return nil, &refusal{http.StatusForbidden, "access", "only the API server may call this route, at the path that is registered"}
	}
	restricted := *current
	restricted.Env = current.Env.Intercept(func(context.Context, policy.Lookup, policy.Next) (policy.Answer, error) {
		return policy.Answer{}, errAnonymous
	})
	restricted.Env.Permit = func(context.Context, string, string) error { return errAnonymous }
	return &restricted, nil
}
