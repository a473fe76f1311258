package service

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/plimsoll-io/plimsoll/shared/version"
)

const traceFlushTimeout = 3 * time.Second

// tracesWanted reads the standard variables that the Go SDK leaves to the program.
func tracesWanted() (bool, error) {
	exporter := os.Getenv("OTEL_TRACES_EXPORTER")
	endpoint := cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"))
	protocol := cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL"), "grpc")
	switch {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), exporter == "none", exporter == "" && endpoint == "":
		return false, nil
	case exporter != "" && exporter != "otlp":
		return false, fmt.Errorf("OTEL_TRACES_EXPORTER is %q, and only otlp and none are supported", exporter)
	case protocol != "grpc":
		return false, fmt.Errorf("the OTLP protocol is %q, and only grpc is supported", protocol)
	}
	return true, nil
}

// startTraces turns tracing on if the environment asks for it. stop flushes the spans that are left.
func (rt *Runtime) startTraces(ctx context.Context) (stop func(), err error) {
	wanted, err := tracesWanted()
	if err != nil {
		// Variables injected for a whole cluster must not keep a webhook from starting.
		rt.Log.Error("traces are off", "error", err)
	}
	if !wanted {
		return func() {}, nil
	}
	origin, err := resource.New(ctx, resource.WithAttributes(
		attribute.String("service.name", rt.component()),
		attribute.String("service.version", version.String()),
	), resource.WithFromEnv())
	if err != nil {
		rt.Log.Warn("ignoring part of OTEL_RESOURCE_ATTRIBUTES", "error", err)
	}
	exporter, err := otlptracegrpc.New(ctx)
	if err != nil {
		return nil, err
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(origin))
	rt.Traces, rt.Tracing = provider, true
	otel.SetTracerProvider(provider)
	otel.SetTextMapPropagator(rt.Propagator)
	return func() {
		flush, cancel := context.WithTimeout(context.WithoutCancel(ctx), traceFlushTimeout)
		defer cancel()
		if err := provider.Shutdown(flush); err != nil {
			rt.Log.Warn("cannot flush traces", "error", err)
		}
	}, nil
}
