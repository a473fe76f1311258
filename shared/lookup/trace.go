package lookup

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/tracing"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

// endRead ends the span of a read of cluster data. That an object does not exist is an answer.
func endRead(span trace.Span, query policy.Query, source readSource, err error) {
	if span.IsRecording() {
		span.SetAttributes(tracing.About(query.Resource.GroupResource().String(), query.Namespace, query.Name)...)
		span.SetAttributes(attribute.Stringer("lookup.source", source))
		tracing.End(span, err != nil && !errors.Is(err, policy.ErrNotFound) && !errors.Is(err, waiting.ErrPostponed))
	}
}

// traceCalls gives a span to each lookup that is never cached. Paths and URLs can hold secrets, and are left out.
func traceCalls(env *policy.Env) {
	traced := env.Intercept(func(ctx context.Context, lookup policy.Lookup, next policy.Next) (policy.Answer, error) {
		name := map[policy.Source]string{policy.FromAPI: "lookup API call", policy.FromHTTP: "lookup HTTP call", policy.FromImages: "lookup image"}[lookup.Source]
		ctx, span := tracing.Child(ctx, name)
		answer, err := next(ctx, lookup)
		isMissing := lookup.Source == policy.FromAPI && errors.Is(err, policy.ErrNotFound)
		tracing.End(span, err != nil && !isMissing && !errors.Is(err, waiting.ErrPostponed))
		return answer, err
	})
	env.API, env.HTTP, env.Images = traced.API, traced.HTTP, traced.Images
}
