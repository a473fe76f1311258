package scan

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

func (w *fakeCluster) wantViolations(want string) {
	w.t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(w.metrics.violations)
	families, err := registry.Gather()
	got := ""
	for _, family := range families {
		for _, m := range family.GetMetric() {
			got += fmt.Sprint(m.GetLabel()[0].GetValue(), " ", m.GetLabel()[1].GetValue(), " ", m.GetGauge().GetValue())
		}
	}
	if err != nil || got != want {
		w.t.Errorf("the violations are %q (%v), want %q", got, err, want)
	}
}

func TestViolationsFollowTheReports(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCluster(t, 20)
		w.wantViolations("")
		w.start()
		pass(3 * time.Minute)
		w.wantViolations(" fail 0")
		w.asked()
		w.put("pods", 20, "1")
		pass(3 * time.Minute)
		w.wantAsked("apply policyreports:1 get pods:1")

		for i := range 3 {
			w.put("pods", i, "2")
		}
		pass(3 * time.Minute)
		w.wantViolations("pods fail 3")
		w.put("pods", 0, "1")
		pass(3 * time.Minute)
		w.wantViolations("pods fail 2")

		// The garbage collector deletes a report a little after its object.
		w.do(func() {
			delete(w.objects["pods"], "n0000/o00001")
			w.watches["pods"](storeclient.Update[struct{}]{
				Changed: []storeclient.Item[struct{}]{{Key: storeclient.Key{Namespace: "n0000", Name: "o00001"}}}, Status: storeclient.Status{State: storeclient.Ready},
			})
		})
		pass(10 * time.Second)
		w.do(func() { delete(w.objects["policyreports"], "n0000/pods-1") })
		pass(3 * time.Minute)
		w.wantViolations("pods fail 1")
		w.asked()
		pass(10 * time.Minute)
		w.wantAsked("")

		// A replica that does not lead has no series, and a new leader has them without writing a report.
		w.stop()
		w.wantViolations("")
		w.start()
		pass(10 * time.Second)
		w.wantViolations("pods fail 1")
	})
}

func TestTenantsHaveABoundedNumberOfViolationSeries(t *testing.T) {
	tally := violationTally{counts: map[violationKey]int{}, series: map[bool]int{}}
	add := func(name string) {
		if err := tally.addReport(fmt.Appendf(nil, `{"results": [{"policy": %q, "result": "fail"}, {"policy": "p", "result": "pass"}]}`, name)); err != nil {
			t.Fatal(err)
		}
	}
	for i := range maxViolationSeries + 5 {
		add(fmt.Sprint("shop/p", i))
	}
	add("bank/p0")
	add("cluster-wide")
	of := func(name string) int { return tally.counts[violationKey{policy: name, result: "fail"}] }
	if len(tally.counts) != maxViolationSeries+2 || of(otherPolicies) != 5 || of("p0") != 2 || of("cluster-wide") != 1 {
		t.Errorf("%d series, with %d, %d and %d", len(tally.counts), of(otherPolicies), of("p0"), of("cluster-wide"))
	}
}
