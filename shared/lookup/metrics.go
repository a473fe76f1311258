package lookup

import (
	"errors"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/lookup/internal/mirror"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

// readSource is the cache, or the reason that a read went past it.
type readSource int

const (
	fromCache readSource = iota
	alwaysLive
	notCovered
	afterMiss
	whileStale
	whileOverBudget
	readSources
)

func (r readSource) String() string {
	return [readSources]string{"cache", "live", "uncovered", "miss", "stale", "over_budget"}[r]
}

func whileUnusable(status mirror.Status) readSource {
	if status.State == storeclient.OverBudget {
		return whileOverBudget
	}
	return whileStale
}

type readCounts struct {
	bySource [readSources]atomic.Uint64
	failures atomic.Uint64
	// These count the requests that show a cache to be current.
	revisionChecks, metadataChecks atomic.Uint64
	// These count the requests that show one name, or all that a namespace lacks, to be absent.
	nameChecks, namespaceChecks atomic.Uint64
	down, crowded               atomic.Uint64
}

func (r *readCounts) add(source readSource) { r.bySource[source].Add(1) }

func (r *readCounts) skipped(err error) {
	if errors.Is(err, waiting.ErrDown) {
		r.down.Add(1)
	} else {
		r.crowded.Add(1)
	}
}

// collector reads everything at scrape time, so that a series goes when its subscription does.
type collector struct {
	sources                                                         *Sources
	reads, checks, failures, skipped, subscriptions, objects, bytes *prometheus.Desc
}

func newCollector(sources *Sources) *collector {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("plimsoll_lookup_"+name, help, labels, nil)
	}
	return &collector{
		sources:       sources,
		reads:         describe("reads_total", "Reads of cluster data, by whether the cache answered or why not.", "source"),
		checks:        describe("checks_total", "Requests to the API server that show a cached list to be current or an object to be absent, by what they ask for.", "request"),
		failures:      describe("failed_requests_total", "Requests to the API server that failed, other than as not found."),
		skipped:       describe("skipped_total", "Lookups that were failed early, because their destination is down or too many wait for it.", "reason"),
		subscriptions: describe("subscriptions", "Subscriptions that policies have caused.", "resource", "fresh"),
		objects:       describe("cached_objects", "Objects held for policies.", "resource"),
		bytes:         describe("cached_bytes", "Estimated memory of the decoded objects held for policies.", "resource"),
	}
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.reads, c.checks, c.failures, c.skipped, c.subscriptions, c.objects, c.bytes} {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	counts := c.sources.reads
	for source := range readSources {
		out <- prometheus.MustNewConstMetric(c.reads, prometheus.CounterValue, float64(counts.bySource[source].Load()), source.String())
	}
	out <- prometheus.MustNewConstMetric(c.checks, prometheus.CounterValue, float64(counts.revisionChecks.Load()), "revision")
	out <- prometheus.MustNewConstMetric(c.checks, prometheus.CounterValue, float64(counts.metadataChecks.Load()), "metadata")
	out <- prometheus.MustNewConstMetric(c.checks, prometheus.CounterValue, float64(counts.nameChecks.Load()), "name")
	out <- prometheus.MustNewConstMetric(c.checks, prometheus.CounterValue, float64(counts.namespaceChecks.Load()), "namespace")
	out <- prometheus.MustNewConstMetric(c.skipped, prometheus.CounterValue, float64(counts.down.Load()), "down")
	out <- prometheus.MustNewConstMetric(c.skipped, prometheus.CounterValue, float64(counts.crowded.Load()), "crowded")
	out <- prometheus.MustNewConstMetric(c.failures, prometheus.CounterValue, float64(counts.failures.Load()))
	for resource, u := range c.usage() {
		out <- prometheus.MustNewConstMetric(c.subscriptions, prometheus.GaugeValue, u.fresh, resource, "true")
		out <- prometheus.MustNewConstMetric(c.subscriptions, prometheus.GaugeValue, u.unusable, resource, "false")
		out <- prometheus.MustNewConstMetric(c.objects, prometheus.GaugeValue, u.objects, resource)
		out <- prometheus.MustNewConstMetric(c.bytes, prometheus.GaugeValue, u.bytes, resource)
	}
}

type usage struct{ fresh, unusable, objects, bytes float64 }

func (c *collector) usage() map[string]usage {
	byResource := map[string]usage{}
	add := func(resource schema.GroupVersionResource, status mirror.Status) {
		name := resource.GroupResource().String()
		u := byResource[name]
		if c.sources.usable(status) {
			u.fresh++
		} else {
			u.unusable++
		}
		u.objects += float64(status.Objects)
		u.bytes += float64(status.Bytes)
		byResource[name] = u
	}
	current := c.sources.current.Load()
	for _, cache := range current.byKey {
		add(cache.demand.resource, cache.mirror.Status())
	}
	for _, index := range current.bindings {
		add(index.query.Resource, index.mirror.Status())
	}
	return byResource
}
