package webhook

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/trace"

	"github.com/plimsoll-io/plimsoll/shared/tracing"
)

type metrics struct {
	reviews, refused *prometheus.CounterVec
	duration         *prometheus.HistogramVec
}

// routeMetrics are looked up once, not for each review.
type routeMetrics struct {
	allowed, denied prometheus.Counter
	duration        prometheus.Observer
}

func newMetrics(registry prometheus.Registerer) metrics {
	factory := promauto.With(registry)
	m := metrics{
		reviews: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "plimsoll_admission_reviews_total",
			Help: "Reviews that were answered.",
		}, []string{"route", "verdict"}),
		refused: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "plimsoll_admission_refused_requests_total",
			Help: "Requests that got an HTTP error instead of a verdict.",
		}, []string{"reason"}),
		duration: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "plimsoll_admission_review_duration_seconds",
			Help:    "Time from a review's headers to its answer.",
			Buckets: []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .1, .5, 2.5, 10},
		}, []string{"route"}),
	}
	m.refused.WithLabelValues("overloaded") // An alert on its rate needs a zero to start from.
	return m
}

func (m metrics) of(route string) routeMetrics {
	return routeMetrics{
		allowed:  m.reviews.WithLabelValues(route, "allowed"),
		denied:   m.reviews.WithLabelValues(route, "denied"),
		duration: m.duration.WithLabelValues(route),
	}
}

func (m routeMetrics) observe(allowed bool, took time.Duration, span trace.SpanContext) {
	if allowed {
		m.allowed.Inc()
	} else {
		m.denied.Inc()
	}
	tracing.Observe(m.duration, took.Seconds(), span)
}
