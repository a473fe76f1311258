package webhook

import (
	"net/http"
	"slices"
	"testing"

	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
)

const (
	callersTrace = "0af7651916cd43dd8448eb211c80319c"
	tracedPolicy = `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: named}, spec: {rules: [
  {name: web, match: {any: [{resources: {kinds: [Pod]}}]}, validate: {pattern: {metadata: {name: web}}}}]}}`
)

func (r *rig) trace(options ...sdktrace.TracerProviderOption) {
	r.config.Tracer, r.config.Propagator = sdktrace.NewTracerProvider(options...).Tracer("test"), propagation.TraceContext{}
}

func tracedReview(flags string) *http.Request {
	request := post("/validate", reviewOf("CREATE", "Pod", plainPod))
	request.Header.Set("Traceparent", "00-"+callersTrace+"-b7ad6b7169203331-"+flags)
	return request
}

func TestSpansContinueTheCallersTrace(t *testing.T) {
	r, recorder := newRig(t, tracedPolicy), tracetest.NewSpanRecorder()
	r.trace(sdktrace.WithSpanProcessor(recorder))
	r.send(tracedReview("00"))
	r.send(tracedReview("01"))
	var names []string
	for _, span := range recorder.Ended() {
		names = append(names, span.Name()+" in "+span.Parent().TraceID().String())
	}
	if want := []string{"policy named in " + callersTrace, "validate in " + callersTrace}; !slices.Equal(names, want) {
		t.Errorf("got the spans %q, want those of the sampled review alone: %q", names, want)
	}
}

// The difference is what tracing adds to a review that is not sampled, whatever the number of policies.
func BenchmarkUnsampledTracing(b *testing.B) {
	for _, mode := range []string{"off", "on"} {
		b.Run(mode, func(b *testing.B) {
			r := newRig(b, tracedPolicy)
			if mode == "on" {
				r.trace(sdktrace.WithBatcher(tracetest.NewNoopExporter()))
			}
			b.ReportAllocs()
			for b.Loop() {
				if code := r.send(tracedReview("00")).Code; code != http.StatusOK {
					b.Fatalf("got status %d", code)
				}
			}
		})
	}
}
