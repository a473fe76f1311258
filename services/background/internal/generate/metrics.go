package generate

import "github.com/prometheus/client_golang/prometheus"

type metrics struct {
	writes, requests   *prometheus.CounterVec
	failures, orphaned prometheus.Counter
	pending, failing   prometheus.Gauge
}

func newMetrics(registry prometheus.Registerer) metrics {
	m := metrics{
		writes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "plimsoll_generate_writes_total", Help: "Objects that rules have created, updated, deleted or mutated.",
		}, []string{"action"}),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "plimsoll_generate_requests_total", Help: "Requests from admission, for each rule, by what came of them.",
		}, []string{"outcome"}),
		failures: prometheus.NewCounter(prometheus.CounterOpts{Name: "plimsoll_generate_failures_total", Help: "Tries of a rule on a trigger that failed."}),
		orphaned: prometheus.NewCounter(prometheus.CounterOpts{Name: "plimsoll_generate_orphaned_rules_total", Help: "Deleted rules whose objects stay because their last version is not known."}),
		pending:  prometheus.NewGauge(prometheus.GaugeOpts{Name: "plimsoll_generate_pending", Help: "Pairs of a rule and a trigger that wait, or wait to be tried again."}),
		failing:  prometheus.NewGauge(prometheus.GaugeOpts{Name: "plimsoll_generate_failing_policies", Help: "Policies whose condition BackgroundApplied is False."}),
	}
	// An alert on an increase misses the first sample of a series.
	m.requests.WithLabelValues("failed")
	m.requests.WithLabelValues("unproven")
	registry.MustRegister(m.writes, m.requests, m.failures, m.orphaned, m.pending, m.failing)
	return m
}
