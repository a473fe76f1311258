package main

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// peerScanCut is counted from the start of the process. A whole scan would take a quarter of an hour.
const peerScanCut = 2 * time.Minute

// peerScan has the reports controller scan the crowd. Beside it run admission, which marks the policies as ready,
// and the background controller, which has nothing to generate.
func (b *bench) peerScan(t harness.T) {
	b.report.printf("\n%s by Kyverno\n", scanName)
	policies := b.patternSet(t)
	b.createVariedPods(t)
	b.cluster.Apply(t, strings.Join(policies, "\n"))
	admission := b.startKyvernoAdmission(t)
	admission.Await(t, "Kyverno's webhook", func() error {
		_, err := b.kyvernoWebhook(admission)
		return err
	})
	background, reports := b.startKyverno(t, backgroundController), b.startKyverno(t, reportsController)

	pods, began := b.countPods(t, crowdSelector), time.Now()
	var startUp time.Duration // CPU before the first result, which a scan that is cut short could not spread over all Pods
	for started := false; reports.Running() && time.Since(began) < peerScanCut && b.count(t, policyReports()) < pods; time.Sleep(time.Second) {
		cpu := cpuTime(t, reports.Pid())
		started = started || b.count(t, ephemeralReports())+b.count(t, policyReports()) > 0
		if !started {
			startUp = cpu
		}
	}
	b.reportPeerPeak(t, scanName, reportsController, reports)
	b.reportPeerPeak(t, scanName, backgroundController, background)
	cpu, took := cpuTime(t, reports.Pid())-startUp, time.Since(began).Round(time.Second)
	reports.Kill(t)

	theirs := b.reported(t)
	harness.Check(t, b.verdicts[scanName].confirm(theirs))
	judged, failing := b.countJudged(t), 0
	for _, results := range theirs {
		if strings.Contains(results, "=fail") {
			failing++
		}
	}
	if len(theirs) < pods {
		b.report.printf("  CUT SHORT:")
	}
	b.report.printf("  after %s it had judged %d of %d Pods; its %d reports, %d with failures, have the same results as Plimsoll's\n", took, judged, pods, len(theirs), failing)
	b.report.Scans = append(b.report.Scans, scan{kyverno, judged, cpu / time.Duration(judged)})
}

// ephemeralReports hold Kyverno's results until it merges them into a PolicyReport.
func ephemeralReports() kube.Ref {
	return refTo("reports.kyverno.io", "ephemeralreports", "", "")
}

// countJudged gives the peer credit for the Pods whose results it has yet to merge.
func (b *bench) countJudged(t harness.T) int {
	owners := map[string]bool{}
	for _, ref := range []kube.Ref{policyReports(), ephemeralReports()} {
		harness.Check(t, b.cluster.Client.Scan(context.Background(), ref, metav1.ListOptions{}, true, func(item []byte) error {
			var report metav1.PartialObjectMetadata
			err := json.Unmarshal(item, &report)
			for _, owner := range report.OwnerReferences {
				owners[string(owner.UID)] = true
			}
			return err
		}))
	}
	if len(owners) == 0 {
		t.Fatalf("none of the peer's reports has an owner")
	}
	return len(owners)
}
