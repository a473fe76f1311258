package snapshot

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func countedOutcomes() [4]policy.Outcome {
	return [...]policy.Outcome{policy.Pass, policy.Fail, policy.Error, policy.Skip}
}

// denials is where a Tally counts those, after the outcomes.
const denials = 4

// Tally counts a policy's results and denials. It passes from snapshot to snapshot and goes with the policy.
type Tally [denials + 1]atomic.Uint64

// Add counts one result.
func (t *Tally) Add(outcome policy.Outcome) {
	outcomes := countedOutcomes()
	if i := slices.Index(outcomes[:], outcome); i >= 0 {
		t[i].Add(1)
	}
}

// AddDenial counts one request that the policy refused.
func (t *Tally) AddDenial() { t[denials].Add(1) }

// tallyKey has no namespace, so a policy that is copied into every namespace is one series.
type tallyKey struct{ kind, name string }

const (
	// maxTenantTallies bounds the series of namespaced policies, whose names tenants choose.
	maxTenantTallies = 1000
	// otherPolicies is the name that the rest are counted under. No policy can have it.
	otherPolicies = "(other)"
)

// tallier gives the policies of a new snapshot their tallies.
type tallier struct {
	next, previous *Snapshot
	// room is how many more names of namespaced policies may have a series. Those that had one keep it.
	room int
}

func newTallier(next, previous *Snapshot) *tallier {
	return &tallier{next, previous, maxTenantTallies - previous.tenantTallies}
}

func (t *tallier) of(entry *catalog.Entry) *Tally {
	key := tallyKey{entry.Kind.Kind, entry.Object.Name}
	if entry.Kind.Namespaced && t.next.tallies[key] == nil && t.previous.tallies[key] == nil {
		if t.room > 0 {
			t.room--
		} else {
			key.name = otherPolicies
		}
	}
	tally := t.next.tallies[key]
	if tally != nil {
		return tally
	}
	if tally = t.previous.tallies[key]; tally == nil {
		tally = new(Tally)
	}
	t.next.tallies[key] = tally
	if entry.Kind.Namespaced && key.name != otherPolicies {
		t.next.tenantTallies++
	}
	return tally
}

// Collector exports the policies' number, age and results. It reads the current snapshot at each scrape.
func Collector(current func() *Snapshot, age func() time.Duration) prometheus.Collector {
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		if s := current(); s != nil {
			s.collect(out, age())
		}
	})
}

func (s *Snapshot) collect(out chan<- prometheus.Metric, sinceCurrent time.Duration) {
	results := prometheus.NewDesc("plimsoll_admission_policy_results_total",
		"Rule results, by the kind and name of the policy.", []string{"kind", "policy", "result"}, nil)
	denied := prometheus.NewDesc("plimsoll_admission_policy_denials_total",
		"Admission requests that a policy refused, by its kind and name.", []string{"kind", "policy"}, nil)
	policies := prometheus.NewDesc("plimsoll_admission_policies",
		"Stored policies, exceptions and entries, by whether they compile.", []string{"kind", "state"}, nil)
	age := prometheus.NewDesc("plimsoll_admission_policies_age_seconds",
		"Time since the policies were last known to be current.", nil, nil)
	settings := prometheus.NewDesc("plimsoll_admission_invalid_settings",
		"Keys of the settings ConfigMap that have a bad value.", nil, nil)

	out <- prometheus.MustNewConstMetric(age, prometheus.GaugeValue, sinceCurrent.Seconds())
	out <- prometheus.MustNewConstMetric(settings, prometheus.GaugeValue, float64(len(s.Settings.Invalid())))
	counts := map[[2]string]float64{}
	for _, entry := range s.Entries {
		switch {
		case entry.Problem != nil:
			counts[[2]string{entry.Kind.Kind, "invalid"}]++
		case entry.Policy != nil:
			counts[[2]string{entry.Kind.Kind, "valid"}]++
		}
	}
	for labels, count := range counts {
		out <- prometheus.MustNewConstMetric(policies, prometheus.GaugeValue, count, labels[:]...)
	}
	for key, tally := range s.tallies {
		// A rate needs a zero to start from, or it misses the first denial. Access reviews are not counted.
		if key.kind != "AuthorizationPolicy" {
			out <- prometheus.MustNewConstMetric(denied, prometheus.CounterValue, float64(tally[denials].Load()), key.kind, key.name)
		}
		for i, outcome := range countedOutcomes() {
			if count := tally[i].Load(); count > 0 {
				out <- prometheus.MustNewConstMetric(results, prometheus.CounterValue, float64(count), key.kind, key.name, string(outcome))
			}
		}
	}
}
