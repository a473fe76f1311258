package scan

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/background/internal/reports"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

const (
	// Counting takes at most a twentieth of the time, and happens at most once a minute.
	countRestFactor = 20
	leastCountRest  = time.Minute
	// collectorLag is how long the garbage collector is given to remove a deleted object's report.
	collectorLag  = 20 * time.Second
	countPoll     = 5 * time.Second
	countPageSize = 100

	// maxViolationSeries bounds those of cluster-wide policies, and apart from them those of namespaced ones, whose names tenants choose.
	maxViolationSeries = 1000
	maxLabelBytes      = 253
	// otherPolicies is the name that the rest are counted under. No policy can have it.
	otherPolicies = "(other)"
)

// violationKey has no namespace, so a policy that is copied into every namespace is one series.
type violationKey struct {
	source, policy string
	result         policy.Outcome
}

// violationGauge exports the last count. It has no series while that is not known.
type violationGauge struct {
	counts atomic.Pointer[map[violationKey]int]
	// isScraped stays set after the first scrape.
	isScraped atomic.Bool
}

func violationsDesc() *prometheus.Desc {
	return prometheus.NewDesc("plimsoll_background_violations",
		"Results in the stored reports that are fail, warn or error.", []string{"source", "policy", "result"}, nil)
}

func (*violationGauge) Describe(out chan<- *prometheus.Desc) { out <- violationsDesc() }

func (g *violationGauge) Collect(out chan<- prometheus.Metric) {
	g.isScraped.Store(true)
	if counts := g.counts.Load(); counts != nil {
		desc := violationsDesc()
		if len(*counts) == 0 { // None is not the same as unknown.
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, 0, "", "", string(policy.Fail))
		}
		for key, count := range *counts {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(count), key.source, key.policy, string(key.result))
		}
	}
}

// violationCounter reads the stored reports again when their violations may have changed, if anyone scrapes the metrics.
// Counting writes instead would take memory for each object, and miss the reports that the garbage collector deletes.
type violationCounter struct {
	config Config
	gauge  *violationGauge
	// changed and removed are the times, in Unix nanoseconds, of the last event that may have added or removed a violation.
	changed, removed atomic.Int64
}

func newViolationCounter(config Config) *violationCounter {
	return &violationCounter{config: config, gauge: config.Metrics.violations}
}

func (c *violationCounter) noteChange() { c.changed.Store(time.Now().UnixNano()) }

// noteRemoval costs no count while there is no violation.
func (c *violationCounter) noteRemoval() { c.removed.Store(time.Now().Add(collectorLag).UnixNano()) }

// run first counts after a change, such as the term's first list of reports.
func (c *violationCounter) run(ctx context.Context) {
	defer c.gauge.counts.Store(nil)
	var (
		countedAt      int64 = 1
		hasSome, fails bool
		rest           time.Duration
	)
	for ; ctx.Err() == nil; backoff.Sleep(ctx, rest) {
		rest = countPoll
		isOutdated := fails || c.changed.Load() >= countedAt || hasSome && c.removed.Load() >= countedAt
		if !isOutdated || !c.gauge.isScraped.Load() {
			continue
		}
		began := time.Now()
		counts, err := c.count(ctx)
		if err == nil {
			c.gauge.counts.Store(&counts)
		} else {
			c.gauge.counts.Store(nil)
			if !fails && ctx.Err() == nil {
				c.config.Log.Warn("the metric of violations is missing; trying again", "error", err)
			}
		}
		countedAt, hasSome, fails = began.UnixNano(), len(counts) > 0, err != nil
		rest = max(leastCountRest, countRestFactor*time.Since(began))
	}
}

func (c *violationCounter) count(ctx context.Context) (map[violationKey]int, error) {
	tally := violationTally{counts: map[violationKey]int{}, series: map[bool]int{}}
	for _, resource := range c.config.API.Resources() {
		options := metav1.ListOptions{LabelSelector: reports.Selector, Limit: countPageSize}
		if err := c.config.Cluster.Scan(ctx, kube.Ref{Resource: resource}, options, false, tally.addReport); err != nil {
			return nil, fmt.Errorf("cannot list %s: %w", resource.GroupResource(), err)
		}
	}
	return tally.counts, nil
}

type violationTally struct {
	counts map[violationKey]int
	// series counts them by whether their policy is namespaced.
	series map[bool]int
}

func (t violationTally) addReport(item []byte) error {
	var report struct {
		Results []struct {
			Source, Policy string
			Result         policy.Outcome
		}
	}
	if err := json.Unmarshal(item, &report); err != nil {
		return err
	}
	for _, r := range report.Results {
		if r.Result != policy.Fail && r.Result != policy.Error && r.Result != objectscan.Warn {
			continue
		}
		slash := strings.LastIndex(r.Policy, "/")
		key := violationKey{truncate.Bytes(r.Source, maxLabelBytes), truncate.Bytes(r.Policy[slash+1:], maxLabelBytes), r.Result}
		switch isNamespaced := slash >= 0; {
		case t.counts[key] > 0:
		case t.series[isNamespaced] < maxViolationSeries:
			t.series[isNamespaced]++
		default:
			key.source, key.policy = "", otherPolicies
		}
		t.counts[key]++
	}
	return nil
}
