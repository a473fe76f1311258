package expiry

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics has series for resources, and none for an object or its namespace.
type Metrics struct {
	objects *prometheus.CounterVec
	tracked *prometheus.GaugeVec
	delay   prometheus.Histogram
}

// NewMetrics registers the metrics.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	with := promauto.With(registry)
	return &Metrics{
		objects: with.NewCounterVec(prometheus.CounterOpts{
			Name: "plimsoll_cleanup_ttl_objects_total", Help: "Objects with a TTL that were deleted, could not be, or have an invalid label.",
		}, []string{"resource", "result"}),
		tracked: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "plimsoll_cleanup_ttl_tracked_objects", Help: "Objects with a TTL, for each resource that has some and on which the label takes effect.",
		}, []string{"resource"}),
		delay: with.NewHistogram(prometheus.HistogramOpts{
			Name: "plimsoll_cleanup_ttl_delay_seconds", Help: "Time from a deadline to the deletion.", Buckets: []float64{0.1, 0.5, 1, 2, 10, 60, 600},
		}),
	}
}
