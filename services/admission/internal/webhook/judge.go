package webhook

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// prepare completes the request, and reports whether policies apply to it.
func (c call) prepare(ctx context.Context) bool { return c.snapshot.Prepare(ctx, c.request) }

func (h *Handler) validate(ctx context.Context, c call) answer {
	if !c.prepare(ctx) {
		return allow()
	}
	var postponed []engine.Postponed
	verdict := engine.Admit(c.request, engine.Phases{Validate: func(request *policy.Request) (results []policy.Result) {
		results, postponed = c.snapshot.SetFor(c.path, c.arrived).ValidatePromptly(ctx, request, &c.snapshot.Env)
		c.snapshot.All().MeetRequired(ctx, request, &c.snapshot.Env, results)
		return results
	}})
	h.reporter.report(c, verdict.Validations, verdict.Allowed)
	reply := answerOf(verdict.Decision)
	if reply.Allowed && c.caller != stranger {
		reply = h.forward(ctx, c, reply)
	}
	if reply.Allowed {
		h.reportValidations(ctx, c, verdict.Validations, func(rule *policy.Rule) bool { return !isAmong(postponed, rule) })
	}
	h.record(ctx, c, policy.Validate, verdict.Validations, &reply)
	if len(postponed) > 0 {
		h.judgeLater(ctx, answered{c, verdict.Allowed, reply.Allowed}, postponed)
	}
	return reply
}

func (h *Handler) mutate(ctx context.Context, c call) answer {
	if !c.request.IsMutable() || !c.prepare(ctx) {
		return allow()
	}
	verdict := engine.Admit(c.request, engine.Phases{Mutate: func(request *policy.Request) (map[string]any, []policy.Result) {
		return c.snapshot.All().MutateParts(ctx, request, &c.snapshot.Env, webhookplan.PartsAt(c.path))
	}, PinImages: func(request *policy.Request) (map[string]any, []policy.Result) {
		if wanted := webhookplan.PinsAt(c.path); wanted != nil {
			return c.snapshot.All().PinImages(ctx, request, &c.snapshot.Env, wanted)
		}
		return request.Object, nil
	}})
	h.reporter.report(c, verdict.Mutations, verdict.Allowed)
	reply := answerOf(verdict.Decision)
	patch, err := engine.Patch(c.request.Object, verdict.Object)
	if err != nil {
		return deny(metav1.StatusReasonInternalError, "cannot encode the patch: "+err.Error())
	}
	if patch != nil {
		reply.Patch, reply.PatchType = patch, "JSONPatch"
	}
	if reply.Allowed {
		h.reportMutations(c, verdict.Object, verdict.Mutations)
	}
	// A request passes many mutating webhooks, and most have nothing to say of it.
	if patch != nil || slices.ContainsFunc(verdict.Mutations, isFinding) {
		h.record(ctx, c, policy.Mutate, verdict.Mutations, &reply)
	}
	return reply
}
