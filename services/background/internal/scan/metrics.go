package scan

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics outlive a term. None has a label that grows with the cluster.
type Metrics struct {
	objects                   prometheus.Counter
	scans, writes             *prometheus.CounterVec
	reports, failing, pending prometheus.Gauge
	violations                *violationGauge
}

// NewMetrics registers the metrics.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	const prefix = "plimsoll_background_"
	with := promauto.With(registry)
	violations := &violationGauge{}
	registry.MustRegister(violations)
	return &Metrics{
		violations: violations,
		objects:    with.NewCounter(prometheus.CounterOpts{Name: prefix + "scanned_objects_total", Help: "Objects that were judged."}),
		scans:      with.NewCounterVec(prometheus.CounterOpts{Name: prefix + "scans_total", Help: "Scans of one resource."}, []string{"outcome"}),
		writes:     with.NewCounterVec(prometheus.CounterOpts{Name: prefix + "report_writes_total", Help: "Requests that change a report."}, []string{"verb", "outcome"}),
		reports:    with.NewGauge(prometheus.GaugeOpts{Name: prefix + "reports", Help: "Stored reports, when they were last listed."}),
		failing:    with.NewGauge(prometheus.GaugeOpts{Name: prefix + "failing_resources", Help: "Resources whose reports are incomplete."}),
		pending:    with.NewGauge(prometheus.GaugeOpts{Name: prefix + "pending_scans", Help: "Lists that are under way or planned, apart from retries."}),
	}
}

func (m *Metrics) scanned(err error) { m.scans.WithLabelValues(outcome(err)).Inc() }

func (m *Metrics) wrote(verb string, err error) { m.writes.WithLabelValues(verb, outcome(err)).Inc() }

func (m *Metrics) reset() {
	m.reports.Set(0)
	m.failing.Set(0)
	m.pending.Set(0)
}

func outcome(err error) string {
	if err != nil {
		return "error"
	}
	return "success"
}
