// Package tracing is how services add to traces. Until a service's start-up turns tracing on, it records nothing.
//
// Spans hold names and outcomes. They never hold a message or an error's text, which can quote a Secret.
package tracing

import (
	"context"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

const (
	scope        = "plimsoll"
	parentHeader = "traceparent"
)

// Root begins a trace about an object.
func Root(ctx context.Context, name string, about ...attribute.KeyValue) (context.Context, trace.Span) {
	return otel.Tracer(scope).Start(ctx, name, trace.WithNewRoot(), trace.WithAttributes(about...))
}

// Child begins a span within the one in ctx. If that is not being recorded, it costs nothing.
func Child(ctx context.Context, name string) (context.Context, trace.Span) {
	parent := trace.SpanFromContext(ctx)
	if !parent.IsRecording() {
		return ctx, noop.Span{}
	}
	return parent.TracerProvider().Tracer(scope).Start(ctx, name)
}

// Parent returns the W3C traceparent by which another process can follow the span in ctx, or "" if it is not sampled.
func Parent(ctx context.Context) string {
	if !trace.SpanContextFromContext(ctx).IsSampled() {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[parentHeader]
}

// Follow begins a span under the one that [Parent] named.
func Follow(parent, name string) trace.Span {
	ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{parentHeader: parent})
	_, span := otel.Tracer(scope).Start(ctx, name)
	return span
}

// About names an object, or without a name a collection.
func About(resource, namespace, name string) []attribute.KeyValue {
	return []attribute.KeyValue{
		attribute.String("object.resource", resource), attribute.String("object.namespace", namespace), attribute.String("object.name", name),
	}
}

// End ends a span, as an error if it failed.
func End(span trace.Span, failed bool) {
	if failed {
		span.SetStatus(codes.Error, "")
	}
	span.End()
}

// Logger names a span in each line, for code that logs without a context.
func Logger(log *slog.Logger, span trace.Span) *slog.Logger {
	if id := span.SpanContext(); id.IsValid() {
		return log.With("trace_id", id.TraceID().String(), "span_id", id.SpanID().String())
	}
	return log
}

// Observe adds a value to a histogram, with its trace as an exemplar if that is sampled.
func Observe(histogram prometheus.Observer, value float64, span trace.SpanContext) {
	if linked, ok := histogram.(prometheus.ExemplarObserver); ok && span.IsSampled() {
		linked.ObserveWithExemplar(value, prometheus.Labels{"trace_id": span.TraceID().String()})
	} else {
		histogram.Observe(value)
	}
}
