package engine

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// runSteps gives each policy a span of its own if the caller's is being recorded.
func runSteps(run *eval.Run, steps []step) {
	ctx := run.Context
	parent := trace.SpanFromContext(ctx)
	if !parent.IsRecording() {
		for _, step := range steps {
			runPolicy(run, step.member, step.rules)
		}
		return
	}
	tracer := parent.TracerProvider().Tracer("plimsoll")
	for _, step := range steps {
		var span trace.Span
		run.Context, span = tracer.Start(ctx, "policy "+step.member.program.Name)
		before := len(run.Results)
		runPolicy(run, step.member, step.rules)
		describe(span, &step.member.program.Info, run.Results[before:])
		span.End()
	}
	run.Context = ctx
}

// describe leaves out messages, which can quote the object.
func describe(span trace.Span, info *policy.Info, results []policy.Result) {
	outcomes := make([]string, len(results))
	for i, result := range results {
		outcomes[i] = result.Rule.Name + ": " + string(result.Outcome)
		if result.Outcome == policy.Error {
			span.SetStatus(codes.Error, "")
		}
	}
	span.SetAttributes(attribute.String("policy.kind", info.Kind.Kind), attribute.String("policy.namespace", info.Namespace),
		attribute.StringSlice("policy.results", outcomes))
}

// withoutSpans returns a context that records no spans. It keeps the trace ID, for logs.
func withoutSpans(ctx context.Context) context.Context {
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		return trace.ContextWithSpanContext(ctx, span.SpanContext())
	}
	return ctx
}
