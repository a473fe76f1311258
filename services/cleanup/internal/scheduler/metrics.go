package scheduler

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/trace"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/policies"
	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/tracing"
)

// Metrics has series for the policies that this replica runs, and none for an object or its namespace.
type Metrics struct {
	objects, runs     *prometheus.CounterVec
	ready, last, next *prometheus.GaugeVec
	duration          prometheus.Histogram
}

// NewMetrics registers the metrics.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	with := promauto.With(registry)
	labels := func(more ...string) []string {
		return append([]string{"policy_kind", "policy_namespace", "policy_name"}, more...)
	}
	gauge := func(name, help string) *prometheus.GaugeVec {
		return with.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels())
	}
	return &Metrics{
		objects: with.NewCounterVec(prometheus.CounterOpts{
			Name: "plimsoll_cleanup_objects_total", Help: "Objects that a policy deleted, would have in a dry run, kept on an error, or failed to delete.",
		}, labels("resource", "result")),
		runs:  with.NewCounterVec(prometheus.CounterOpts{Name: "plimsoll_cleanup_runs_total", Help: "Sweeps, by how they ended."}, labels("result")),
		ready: gauge("plimsoll_cleanup_policy_ready", "1 if the policy will run when it is due."),
		last:  gauge("plimsoll_cleanup_last_run_timestamp_seconds", "When the policy's last run ended."),
		next:  gauge("plimsoll_cleanup_next_run_timestamp_seconds", "When the policy is due."),
		duration: with.NewHistogram(prometheus.HistogramOpts{
			Name: "plimsoll_cleanup_run_duration_seconds", Help: "How long sweeps take.", Buckets: prometheus.ExponentialBuckets(0.05, 4, 9),
		}),
	}
}

func valuesOf(p *policies.Policy, more ...string) []string {
	return append([]string{p.Kind.Kind, p.Metadata.Namespace, p.Metadata.Name}, more...)
}

func (m *Metrics) count(p *policies.Policy, c *cleanupplan.Candidate, result string) {
	m.objects.WithLabelValues(valuesOf(p, c.Ref().Resource.GroupResource().String(), result)...).Inc()
}

func (m *Metrics) finish(p *policies.Policy, result string, took time.Duration, span trace.SpanContext) {
	m.runs.WithLabelValues(valuesOf(p, result)...).Inc()
	tracing.Observe(m.duration, took.Seconds(), span)
}

func (m *Metrics) schedule(p *policies.Policy, ready bool, last *metav1.Time, next time.Time) {
	values, isReady := valuesOf(p), 0.0
	if ready {
		isReady = 1
	}
	m.ready.WithLabelValues(values...).Set(isReady)
	if last != nil {
		m.last.WithLabelValues(values...).Set(float64(last.Unix()))
	}
	if next.IsZero() {
		m.next.DeleteLabelValues(values...)
	} else {
		m.next.WithLabelValues(values...).Set(float64(next.Unix()))
	}
}

func (m *Metrics) forget(p *policies.Policy) {
	own := prometheus.Labels{"policy_kind": p.Kind.Kind, "policy_namespace": p.Metadata.Namespace, "policy_name": p.Metadata.Name}
	for _, vec := range []*prometheus.MetricVec{m.objects.MetricVec, m.runs.MetricVec, m.ready.MetricVec, m.last.MetricVec, m.next.MetricVec} {
		vec.DeletePartialMatch(own)
	}
}
