package scheduler

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/run"
	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policystatus"
	"github.com/plimsoll-io/plimsoll/shared/tracing"
)

// observer turns one attempt into logs, Events, metrics and a trace.
type observer struct {
	*worker
	span          trace.Span
	log           *slog.Logger
	began         time.Time
	dryRun        bool
	successEvents bool
	// verb and done are Kyverno's words, which differ between the two families.
	verb, done string
}

func (w *worker) observe(ctx context.Context, settings cleanupplan.Settings) (context.Context, *observer) {
	o := &observer{
		worker: w, began: time.Now(), verb: "clean up", done: "cleaned up",
		dryRun: w.policy.Compiled.Info().Deletion.DryRun, successEvents: settings.WantsSuccessEvents(),
	}
	if !w.policy.Kind.Traits.NamedRules {
		o.verb, o.done = "delete", "deleted"
	}
	ctx, o.span = w.Tracer.Start(ctx, "cleanup run", trace.WithNewRoot(),
		trace.WithAttributes(attribute.String("cleanup.policy", w.policy.String()), attribute.Bool("cleanup.dry_run", o.dryRun)))
	o.log = tracing.Logger(w.log, o.span)
	return ctx, o
}

func (o *observer) event(warning bool, reason, format string, args ...any) {
	o.Record(kube.Event{Object: o.policy.Object(), Warning: warning, Reason: reason, Message: fmt.Sprintf(format, args...)})
}

func (o *observer) Deleted(c *cleanupplan.Candidate) {
	o.log.Info("deleted an object", "object", c.String(), "uid", c.GetUID())
	o.Metrics.count(o.policy, c, "deleted")
	if o.successEvents {
		message := fmt.Sprintf("successfully %s the target resource %s", o.done, c)
		o.Record(kube.Event{Object: o.policy.Object(), Reason: "PolicyApplied", Action: "Resource Cleaned Up", Message: message})
	}
}

func (o *observer) WouldDelete(c *cleanupplan.Candidate) {
	o.log.Info("a dry run would delete an object", "object", c.String(), "uid", c.GetUID())
	o.Metrics.count(o.policy, c, "dry_run")
	o.event(false, "DryRun", "would %s the target resource %s", o.verb, c)
}

func (o *observer) Undecided(c *cleanupplan.Candidate, reason string) {
	o.log.Debug("kept an object on an error", "object", c.String(), "error", reason)
	o.Metrics.count(o.policy, c, "undecided")
}

func (o *observer) Failed(c *cleanupplan.Candidate, err error) {
	o.log.Warn("cannot delete an object", "object", c.String(), "error", err)
	o.Metrics.count(o.policy, c, "failed")
	o.event(true, "PolicyError", "failed to %s the target resource %s: %v", o.verb, c, err)
}

// finish ends the trace. If the run is over, which it is without an error, it returns the condition for it.
func (o *observer) finish(tally *run.Tally, err error) metav1.Condition {
	defer o.span.End()
	reason, summary := "Succeeded", tally.Summary(o.dryRun)
	switch {
	case err != nil:
		reason, summary = "Interrupted", err.Error()
	case tally.OverCap > 0:
		reason = "OverCap"
	case tally.Failed+tally.Undecided > 0:
		reason = "Errors"
	case o.dryRun:
		reason = "DryRun"
	}
	succeeded := reason == "Succeeded" || reason == "DryRun"
	o.span.SetAttributes(attribute.String("cleanup.result", reason), attribute.Int("cleanup.examined", tally.Examined),
		attribute.Int("cleanup.deleted", tally.Deleted), attribute.Int("cleanup.failed", tally.Failed+tally.Undecided))
	if !succeeded {
		o.span.SetStatus(codes.Error, reason)
	}
	o.Metrics.finish(o.policy, reason, time.Since(o.began), o.span.SpanContext())
	if err == nil {
		o.log.Info("a run is over", "result", reason, "summary", summary)
		if !succeeded {
			o.event(true, "Run"+reason, "%s", summary)
		}
	}
	return policystatus.Condition(lastRunType, succeeded, reason, summary)
}
