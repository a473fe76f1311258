package server

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const (
	resultVerified   = "verified"
	resultUnverified = "unverified"
	resultRead       = "read"
	resultNotFound   = "not_found"
	resultError      = "error"
	resultOverloaded = "overloaded"
)

type metrics struct {
	calls    *prometheus.CounterVec
	duration prometheus.Histogram
	inFlight prometheus.Gauge
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	m := &metrics{
		calls: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "plimsoll_image_verifier_calls_total", Help: "Calls from the other services that have ended.",
		}, []string{"result"}),
		duration: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "plimsoll_image_verifier_call_duration_seconds", Help: "How long calls took, with their waits for registries.",
			Buckets: []float64{.001, .01, .05, .1, .25, .5, 1, 2.5, 5, 10, 30},
		}),
		inFlight: factory.NewGauge(prometheus.GaugeOpts{Name: "plimsoll_image_verifier_calls_in_flight", Help: "Calls that wait for an answer."}),
	}
	// A rate needs a zero before the first event.
	for _, result := range []string{resultVerified, resultUnverified, resultRead, resultNotFound, resultError, resultOverloaded} {
		m.calls.WithLabelValues(result)
	}
	return m
}
