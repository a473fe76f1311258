package webhook

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/authorcheck"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func (h *Handler) checkTTL(ctx context.Context, c call) answer {
	if h.config.Cleanup == nil || c.request.Object == nil {
		return allow()
	}
	warnings, err := h.config.Cleanup.TTL(ctx, c.request)
	return allow().withAuthorCheck(c.request, warnings, err)
}

// checkAuthor judges a compiled policy that a service would carry out with its own rights.
func (h *Handler) checkAuthor(ctx context.Context, c call, info *policy.Info) (warnings []string, err error) {
	if h.config.Cleanup != nil && info.Deletion != nil {
		return h.config.Cleanup.Policy(ctx, c.request, info, c.snapshot.APIs)
	}
	if h.config.Forwarder == nil && slices.ContainsFunc(info.Rules, func(rule policy.Rule) bool { return len(rule.Forwarded()) > 0 }) {
		warnings = []string{"a rule needs the admission request, and will not get it: admission has no --background-addr"}
	}
	return warnings, authorcheck.MayCauseEffects(ctx, h.config.Cluster, c.request, info, c.snapshot.APIs)
}

// withAuthorCheck adds the outcome of a check on the author to the verdict so far.
func (a answer) withAuthorCheck(request *policy.Request, warnings []string, err error) answer {
	switch {
	case errors.Is(err, authorcheck.ErrUnchecked):
		return answer{Status: &apierrors.NewInternalError(err).ErrStatus}
	case err != nil:
		return answer{Status: &apierrors.NewForbidden(request.Resource.GroupResource(), snapshot.NameOf(request), err).ErrStatus}
	}
	a.warn(warnings...)
	return a
}
