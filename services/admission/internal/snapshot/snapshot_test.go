package snapshot

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
	"github.com/plimsoll-io/plimsoll/shared/discovery/discoverytest"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/settings"
)

func build(t *testing.T, previous *Snapshot, policies ...string) *Snapshot {
	input := Input{State: catalog.State{Entries: catalogtest.Entries(t, policies...), Settings: &settings.Settings{}, APIs: discoverytest.Index(), Compiler: engine.Builtin()}, Exemptions: &webhookplan.Exemptions{}}
	return New(input, previous)
}

func onSecrets(name, failurePolicy string) string {
	return catalogtest.Validating(name, "secrets", "true", "failurePolicy: "+failurePolicy)
}

func expectRun(t *testing.T, s *Snapshot, path string, now time.Time, want ...string) {
	t.Helper()
	request := &policy.Request{
		Operation: policy.Create, Namespace: "shop", Object: map[string]any{},
		Kind: schema.GroupVersionKind{Version: "v1", Kind: "Secret"}, Resource: schema.GroupVersionResource{Version: "v1", Resource: "secrets"},
	}
	var got []string
	for _, result := range s.SetFor(path, now).Validate(t.Context(), request, &s.Env) {
		s.Member(result.Policy).Tally.Add(result.Outcome)
		got = append(got, result.Policy.Name)
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s ran %v, want %v", path, got, want)
	}
}

func TestNoEditLeavesAPolicyWithoutAWebhook(t *testing.T) {
	first := build(t, nil, onSecrets("a", "Fail"), onSecrets("b", "Ignore"), onSecrets("c", "Fail"))
	failing, ignoring := first.Plan.Validating[0].Path, first.Plan.Validating[1].Path
	expectRun(t, first, failing, time.Now(), "a", "c")
	expectRun(t, first, ignoring, time.Now(), "b")
	expectRun(t, first, "/validate", time.Now(), "a", "b", "c")

	// c moves to a webhook that the API server does not have yet.
	added := build(t, first, onSecrets("a", "Fail"), onSecrets("b", "Ignore"), onSecrets("c", "Fail")+"\n  webhookConfiguration: {timeoutSeconds: 3}")
	expectRun(t, added, failing, time.Now(), "a", "b", "c")
	expectRun(t, added, added.Plan.Validating[0].Path, time.Now(), "a")

	// c moves between two webhooks that stay as they are, and another replica may not know yet.
	before := time.Now()
	moved := build(t, first, onSecrets("a", "Fail"), onSecrets("b", "Ignore"), onSecrets("c", "Ignore"))
	expectRun(t, moved, failing, before, "a", "b", "c")
	expectRun(t, moved, failing, time.Now().Add(2*settleTime), "a")
}

func TestSeriesLastAsLongAsTheirPolicy(t *testing.T) {
	var current *Snapshot
	registry := prometheus.NewRegistry()
	registry.MustRegister(Collector(func() *Snapshot { return current }, func() time.Duration { return 0 }))

	first := build(t, nil, onSecrets("a", "Fail"), onSecrets("b", "Fail"))
	expectRun(t, first, "/validate", time.Now(), "a", "b")
	second := build(t, first, onSecrets("a", "Ignore"))
	expectRun(t, second, "/validate", time.Now(), "a")
	current = second

	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	results := families[len(families)-1]
	if !strings.HasSuffix(results.GetName(), "results_total") || len(results.GetMetric()) != 1 ||
		results.GetMetric()[0].GetLabel()[1].GetValue() != "a" || results.GetMetric()[0].GetCounter().GetValue() != 2 {
		t.Errorf("got %v, want two results of a and no series for b", results)
	}
}

func TestTenantsHaveABoundedNumberOfSeries(t *testing.T) {
	entries := func(from, to int) (all []*catalog.Entry) {
		for i := from; i < to; i++ {
			entry := &catalog.Entry{Kind: engine.Kind{Kind: "Policy", Namespaced: true}}
			entry.Object.Name = strconv.Itoa(i)
			all = append(all, entry)
		}
		return all
	}
	tally := func(previous *Snapshot, entries []*catalog.Entry) *Snapshot {
		s := &Snapshot{tallies: map[tallyKey]*Tally{}}
		tallies := newTallier(s, previous)
		for _, entry := range entries {
			tallies.of(entry)
		}
		return s
	}
	other := tallyKey{"Policy", otherPolicies}
	full := tally(&Snapshot{}, entries(1, maxTenantTallies+1))
	over := tally(full, entries(0, maxTenantTallies+1))
	if full.tallies[other] != nil || over.tallies[other] == nil || over.tallies[tallyKey{"Policy", "0"}] != nil || len(over.tallies) != maxTenantTallies+1 {
		t.Errorf("there are %d series at the limit, and %d past it", len(full.tallies), len(over.tallies))
	}
}
