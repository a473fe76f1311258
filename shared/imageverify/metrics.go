package imageverify

import (
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
)

type metrics struct {
	requests        *prometheus.CounterVec
	lookups, misses prometheus.Counter
}

func newMetrics() metrics {
	return metrics{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "plimsoll_image_registry_requests_total", Help: "Requests to registries, by their result.",
		}, []string{"result"}),
		lookups: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "plimsoll_image_cache_lookups_total", Help: "Times that a digest's verdict or metadata was asked for.",
		}),
		misses: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "plimsoll_image_cache_misses_total", Help: "Times that a digest's verdict or metadata had to be worked out.",
		}),
	}
}

func (v *Verifier) register(registerer prometheus.Registerer) error {
	if registerer == nil {
		return nil
	}
	for _, collector := range []prometheus.Collector{
		v.metrics.requests, v.metrics.lookups, v.metrics.misses,
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "plimsoll_image_cache_bytes", Help: "The part of --image-cache-budget that is in use.",
		}, func() float64 { return float64(v.facts.Bytes()) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "plimsoll_image_trusted_root_age_seconds", Help: "Time since the trusted root was last fetched, or 0 if it never was.",
		}, func() float64 { return v.roots.Age().Seconds() }),
	} {
		if err := registerer.Register(collector); err != nil {
			return fmt.Errorf("registering image metrics: %w", err)
		}
	}
	return nil
}
