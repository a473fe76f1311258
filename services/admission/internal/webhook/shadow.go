package webhook

import (
	"context"
	"encoding/json"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// In shadow mode a reply is counted as it is, but what is sent allows the request unchanged.

func (a answer) shadowed() reply { return answer{UID: a.UID, Allowed: true} }

func (r admissionReview) shadowed() reply {
	r.Response = answer{UID: r.Response.UID, Allowed: true}
	return r
}

func (r *accessReview) shadowed() reply { return &accessReview{TypeMeta: r.TypeMeta, Spec: r.Spec} }

// logShadowed says what a verdict would have done. The values of a patch and a message that could quote a secret are left out.
func (h *Handler) logShadowed(ctx context.Context, current *snapshot.Snapshot, request *policy.Request, verdict answer) {
	if verdict.Allowed && verdict.Patch == nil || !h.logged.Allow() {
		return
	}
	log := h.config.Log.With("operation", request.Operation, "request", describe(request))
	if id := verdict.AuditAnnotations[decisionAnnotation]; id != "" {
		log = log.With("id", id)
	}
	switch {
	case verdict.Allowed:
		var operations []struct{ Op, Path string }
		_ = json.Unmarshal(verdict.Patch, &operations) // We encoded it.
		log.InfoContext(ctx, "would mutate", "patch", operations)
	case request.IsSensitive() || current.All().MayQuoteSecrets(request):
		log.InfoContext(ctx, "would deny")
	default:
		log.InfoContext(ctx, "would deny", "message", verdict.Status.Message)
	}
}
