package main

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	scanName      = "scan"
	backgroundMiB = 64
	podMillis     = 3
	// floodFactor makes 100,000 reviews of the default -requests.
	floodFactor  = 10
	scanPatience = 2 * time.Hour
)

func (b *bench) scan(t harness.T) {
	const name = scanName
	policies := b.patternSet(t)
	b.report.printf("\n%s: %d policies\n", name, len(policies))
	b.cluster.Apply(t, strings.Join(policies, "\n"))
	store := b.env.StartStore(t, b.cluster)

	began, background := time.Now(), b.env.StartBackground(t, b.cluster, store)
	pods := b.awaitScan(t, background)
	cpu := cpuTime(t, background.Pid()) / time.Duration(pods)
	b.report.printf("  first scan: %.0f reports in %s\n", pods, time.Since(began).Round(time.Second))
	b.report.Scans = append(b.report.Scans, scan{plimsoll, int(pods), cpu})
	b.report.atMost(name+": background peak", peakMiB(t, background.Pid()), backgroundMiB, "MiB")
	b.report.atMost(name+": store peak", peakMiB(t, store.Pid()), storeMiB, "MiB")
	b.report.atMost(name+": CPU per Pod, report included", milliseconds(cpu), podMillis, "ms")
	b.checkReports(t, len(policies))
	if b.baseline {
		t.Cleanup(func() {
			background.Stop(t)
			b.deleteReports(t)
		})
	} else {
		b.rescan(t, background)
		harness.Check(t, scoped(func(t harness.T) { b.flood(t, store) }))
	}
	if b.peers != "" {
		b.createVariedPods(t)
		b.awaitScan(t, background)
		b.verdicts[name] = b.reported(t)
	}
}

func (b *bench) rescan(t harness.T, background *harness.Service) {
	background.Stop(t)
	began := time.Now()
	background.Start(t)
	background.WaitReady(t)
	pods := b.awaitScan(t, background)
	b.report.printf("  second scan, by a new process: %s and %.2f ms of CPU per Pod\n", time.Since(began).Round(time.Second), milliseconds(cpuTime(t, background.Pid()))/pods)
	b.report.atMost(scanName+": a second scan", background.Metric(t, "plimsoll_background_report_writes_total"), 0, "writes")
}

// createVariedPods gives a scan something to find.
func (b *bench) createVariedPods(t harness.T) {
	b.cluster.Apply(t, strings.Join(slices.Collect(maps.Values(variedPods(b.namespaceOf(0)))), "\n"))
}

func policyReports() kube.Ref {
	return kube.Ref{Resource: schema.GroupVersionResource{Group: "wgpolicyk8s.io", Version: "v1alpha2", Resource: "policyreports"}}
}

// awaitScan returns the number of reports once every Pod has one and nothing is left to do.
func (b *bench) awaitScan(t harness.T, background *harness.Service) (reports float64) {
	pods := float64(b.countPods(t, ""))
	for began := time.Now(); ; time.Sleep(time.Second) {
		judged, reports := background.Metric(t, "plimsoll_background_scanned_objects_total"), float64(b.count(t, policyReports()))
		if judged >= pods && reports == pods && background.Metric(t, "plimsoll_background_pending_scans") == 0 {
			return reports
		}
		if time.Since(began) > scanPatience {
			t.Fatalf("gave up with %.0f reports for %.0f Pods", reports, pods)
		}
	}
}

// checkReports requires of the crowd's compliant Pods a result from each policy, and no failure.
func (b *bench) checkReports(t harness.T, policies int) {
	harness.Check(t, b.cluster.Client.List(context.Background(), policyReports(), metav1.ListOptions{}, func(item []byte) error {
		var report struct{ Summary map[string]int }
		err := json.Unmarshal(item, &report)
		if s := report.Summary; s["pass"]+s["skip"] < policies || s["fail"]+s["error"] > 0 {
			t.Fatalf("a wrong report: %s", item)
		}
		return err
	}))
}

// flood posts reviews, half of them of a privileged Pod, and counts what they leave in etcd.
func (b *bench) flood(t harness.T, store *harness.Service) {
	admission := b.env.StartAdmission(t, b.cluster, []*harness.Service{store})
	webhook := b.webhookOf(t, admission)
	half, before, began := b.requests*floodFactor/2, b.cluster.StoredKeys(t), time.Now()
	for _, privileged := range []bool{false, true} {
		load(t, webhook, targetClients, half, b.pods(privileged))
	}
	admission.Stop(t)
	events, others := b.cluster.CreatedSince(t, before)
	b.report.printf("  %d reviews in %s created %d Events, and %v\n", 2*half, time.Since(began).Round(time.Second), events, others[:min(len(others), 10)])
	b.report.atMost("scan: reviews create, beside Events", float64(len(others)), 0, "objects")
}

// deleteReports makes the next scan a first one.
func (b *bench) deleteReports(t harness.T) {
	for i := range b.scaled(crowdNamespaces) {
		b.cluster.DeleteCollection(t, "/apis/wgpolicyk8s.io/v1alpha2/namespaces/"+b.namespaceOf(i)+"/policyreports")
	}
}
