package lookup

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/tracing"
)

// endRead ends the span of a read of cluster data. That an object does not exist is an answer.
func endRead(span trace.Span, query policy.Query, source readSource, err error) {
	if span.IsRecording() {
		span.SetAttributes(tracing.About(query.Resource.GroupResource().String(), query.Namespace, query.Name)...)
		span.SetAttributes(attribute.Stringer("lookup.source", source))
		tracing.End(span, err != nil && !errors.Is(err, policy.ErrNotFound))
	}
}

// tracedCalls gives a span to each lookup that is never cached. Paths and URLs can hold secrets, and are left out.
type tracedCalls struct{ next policy.Env }

func traceCalls(env *policy.Env) {
	traced := &tracedCalls{*env}
	env.HTTP, env.Images = traced, traced
	if env.API != nil {
		env.API = traced
	}
}

func (t *tracedCalls) Call(ctx context.Context, method, path string, body any) (any, error) {
	ctx, span := tracing.Child(ctx, "lookup API call")
	answer, err := t.next.API.Call(ctx, method, path, body)
	tracing.End(span, err != nil && !errors.Is(err, policy.ErrNotFound))
	return answer, err
}

func (t *tracedCalls) Send(ctx context.Context, call policy.HTTPCall) (policy.HTTPAnswer, error) {
	ctx, span := tracing.Child(ctx, "lookup HTTP call")
	answer, err := t.next.HTTP.Send(ctx, call)
	tracing.End(span, err != nil)
	return answer, err
}

func (t *tracedCalls) Image(ctx context.Context, reference string) (map[string]any, error) {
	ctx, span := tracing.Child(ctx, "lookup image")
	answer, err := t.next.Images.Image(ctx, reference)
	tracing.End(span, err != nil)
	return answer, err
}
