package main

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

const (
	unrelatedPolicies = 1000
	unrelatedPercent  = 5
	unrelatedRounds   = 50
)

// unrelated measures what policies for other kinds add to a Pod's review. A machine's speed drifts by more than
// that within a minute, so an admission that has them takes turns with one that never learns of them.
func (b *bench) unrelated(t harness.T) {
	if b.baseline {
		return
	}
	const name = "1,000 more policies"
	policies := b.patternSet(t)
	s := b.startSuite(t, name, policies)
	controlStore := b.env.StartStore(t, b.cluster)
	control := b.env.StartAdmission(t, b.cluster, []*harness.Service{controlStore}, "--webhook-url=")
	controlStore.Stop(t)

	t.Cleanup(func() {
		s.admission.Stop(t)
		control.Stop(t)
		b.cluster.DeleteCollection(t, "/apis/kyverno.io/v1/clusterpolicies")
	})
	b.createUnrelatedPolicies(t)
	awaitPolicies(t, s.admission, len(policies)+unrelatedPolicies)
	awaitPolicies(t, control, len(policies))
	awaitIdle(t, s.admission.Pid())
	s.store.Stop(t) // Now neither has a store, so both spend the same CPU on reconnecting.

	// The control registers no webhooks, so it takes every caller for the API server.
	controlWebhook := s.webhook
	controlWebhook.url, controlWebhook.pid = control.URL()+"/validate", control.Pid()
	cpu := b.takeTurns(t, [2]server{controlWebhook, s.webhook})
	percent, margin := increase(cpu[0], cpu[1])
	b.report.printf("  a review took %.0f µs of CPU without them and %.0f µs with them: %+.1f%% ± %.1f; admission peaked at %.1f MiB\n",
		mean(cpu[0]), mean(cpu[1]), percent, margin, peakMiB(t, s.admission.Pid()))
	b.report.atMost(fmt.Sprintf("%s: more CPU per review, ± %.1f", name, margin), percent, unrelatedPercent, "%")
}

// takeTurns returns each server's CPU for an allowed review in each round, in microseconds.
func (b *bench) takeTurns(t harness.T, servers [2]server) (cpu [2][]float64) {
	for round := range unrelatedRounds {
		for _, i := range []int{round % 2, 1 - round%2} {
			m := load(t, servers[i], targetClients, b.fewerRequests(), b.pods(false))
			cpu[i] = append(cpu[i], 1000*milliseconds(m.CPU))
		}
	}
	return cpu
}

func (b *bench) createUnrelatedPolicies(t harness.T) {
	ref := refTo("kyverno.io", "clusterpolicies", "", "")
	kinds := []string{"Service", "Ingress", "NetworkPolicy", "PersistentVolumeClaim", "ResourceQuota"}
	for i := range unrelatedPolicies {
		harness.Check(t, b.cluster.Client.Create(context.Background(), ref, fmt.Appendf(nil,
			`{"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "other-%d"}, "spec": {"rules": [{"name": "label",
			"match": {"any": [{"resources": {"kinds": [%q]}}]},
			"validate": {"failureAction": "Enforce", "pattern": {"metadata": {"labels": {"label-%[1]d": "?*"}}}}}]}}`, i, kinds[i%len(kinds)]), nil))
	}
}

// increase compares the means of paired rounds, in percent, with a margin of two standard errors. A median would
// leave out the rounds in which a collection of garbage fell.
func increase(before, after []float64) (percent, margin float64) {
	ratio, squares := mean(after)/mean(before), 0.0
	for i := range before {
		residue := after[i] - ratio*before[i]
		squares += residue * residue
	}
	n := float64(len(before))
	return 100 * (ratio - 1), 100 * 2 * math.Sqrt(squares/(n-1)/n) / mean(before)
}

func mean(samples []float64) (sum float64) {
	for _, sample := range samples {
		sum += sample
	}
	return sum / float64(len(samples))
}

func awaitPolicies(t harness.T, admission *harness.Service, want int) {
	admission.Await(t, "admission's policies", func() error {
		if got := admission.Metric(t, "plimsoll_admission_policies", `state="valid"`); got != float64(want) {
			return fmt.Errorf("it has %.0f, not %d", got, want)
		}
		return nil
	})
}

// awaitIdle waits until admission has finished writing the policies' status.
func awaitIdle(t harness.T, pid int) {
	harness.Eventually(t, "admission to be idle", func() error {
		before := cpuTime(t, pid)
		time.Sleep(2 * time.Second)
		if used := cpuTime(t, pid) - before; used > 20*time.Millisecond {
			return fmt.Errorf("it used %s in 2 s", used)
		}
		return nil
	})
}
