package webhook

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
	"github.com/plimsoll-io/plimsoll/shared/engine"
)

// prepare completes the request, and reports whether policies apply to it.
func (c call) prepare(ctx context.Context) bool { return c.snapshot.Prepare(ctx, c.request) }

func (h *Handler) validate(ctx context.Context, c call) answer {
	if !c.prepare(ctx) {
		return allow()
	}
	results := c.snapshot.SetFor(c.path, c.arrived).Validate(ctx, c.request, &c.snapshot.Env)
	decision := engine.Decide(c.request, results)
	h.reporter.report(c, results, decision.Allowed)
	if decision.Allowed && !c.anonymous {
		return h.forward(ctx, c, answerOf(decision))
	}
	return answerOf(decision)
}

func (h *Handler) mutate(ctx context.Context, c call) answer {
	request := c.request
	if !request.IsMutable() || !c.prepare(ctx) {
		return allow()
	}
	object, results := c.snapshot.All().MutateParts(ctx, request, &c.snapshot.Env, webhookplan.PartsAt(c.path))
	decision := engine.Decide(request, results)
	h.reporter.report(c, results, decision.Allowed)
	verdict := answerOf(decision)
	if !verdict.Allowed {
		return verdict
	}
	patch, err := engine.Patch(request.Object, request.KeepFixedFields(object))
	if err != nil {
		return deny(metav1.StatusReasonInternalError, "cannot encode the patch: "+err.Error())
	}
	if patch != nil {
		verdict.Patch, verdict.PatchType = patch, "JSONPatch"
	}
	return verdict
}

func metadataOf(object map[string]any) map[string]any {
	metadata, _ := object["metadata"].(map[string]any)
	return metadata
}
