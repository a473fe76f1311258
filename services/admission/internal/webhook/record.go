package webhook

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/decision"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

const (
	// decisionAnnotation gets the webhook's name as its prefix from the API server.
	decisionAnnotation = "decision"
	maxLoggedPolicies  = 20
	maxLoggedBytes     = 512
)

func isFinding(result policy.Result) bool {
	return result.Outcome == policy.Fail || result.Outcome == policy.Error
}

// record keeps a decision, and tells a requester who is denied how to ask about it.
func (h *Handler) record(ctx context.Context, c call, phase policy.RuleType, results []policy.Result, reply *answer) {
	// Anyone could blame a made-up request on any user, and push out the real ones.
	if c.caller != apiServer && !h.config.AnonymousLookups {
		return
	}
	var id string
	if h.config.Decisions != nil {
		held := holdingOf(ctx)
		review := decision.Review{
			Phase: phase, Path: c.path, Body: held.body.Bytes(), Request: c.request, Snapshot: c.snapshot, Trail: &held.trail, Results: results,
			Allowed: reply.Allowed, Warnings: reply.Warnings, Shadow: h.config.Shadow,
		}
		if reply.Status != nil {
			review.Message = reply.Status.Message
		}
		if h.config.Tracer != nil {
			review.Trace = trace.SpanContextFromContext(ctx).TraceID()
		}
		if record := h.config.Decisions.Add(&review); record != nil && !reply.Allowed {
			id = record.ID
			// The API server cuts off warnings past a limit, so this one goes first.
			reply.Warnings = slices.Insert(reply.Warnings, 0, "plimsoll why "+id)
			reply.AuditAnnotations = map[string]string{decisionAnnotation: id}
		}
	}
	if !reply.Allowed && !h.config.Shadow {
		h.denials.log(ctx, id, c.request, results)
	}
}

// denialLog has a rate of its own, so that other lines do not crowd it out.
type denialLog struct {
	logger  *slog.Logger
	limiter *rate.Limiter
	skipped atomic.Int64
}

func newDenialLog(logger *slog.Logger) *denialLog {
	return &denialLog{logger: logger, limiter: rate.NewLimiter(linesPerSecond, lineBurst)}
}

// log leaves out the message, which can quote the object and what policies looked up.
func (d *denialLog) log(ctx context.Context, id string, request *policy.Request, results []policy.Result) {
	if !d.limiter.Allow() {
		d.skipped.Add(1)
		return
	}
	policies := []string{}
	for _, result := range results {
		if result.Blocks() && len(policies) < maxLoggedPolicies && !slices.Contains(policies, result.Policy.Key()) {
			policies = append(policies, result.Policy.Key())
		}
	}
	short := func(text string) string { return truncate.Bytes(text, maxLoggedBytes) }
	d.logger.InfoContext(ctx, "denied", "id", id, "user", short(request.User.Username), "operation", request.Operation, "object", short(describe(request)),
		"subresource", short(request.Subresource), "policies", policies, "dryRun", request.DryRun, "review", short(request.UID), "skippedLines", d.skipped.Swap(0))
}
