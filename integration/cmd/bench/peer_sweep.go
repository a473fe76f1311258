package main

import (
	"fmt"
	"time"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

// peerSweepCut is counted from the first deletion. By then the peer has listed what it is to delete.
const peerSweepCut = 15 * time.Second

func (b *bench) peerSweep(t harness.T) {
	const name = "sweep"
	b.report.printf("\n%s by Kyverno\n", name)
	if b.baseline {
		t.Cleanup(func() { b.restorePods(t) })
	}
	pods := b.count(t, refTo("", "pods", "", ""))
	b.cluster.Apply(t, sweepPolicies)
	process := b.startKyverno(t, cleanupController, b.servingFlags(t, cleanupController, "--cleanupServerPort")...)
	left := func() int {
		time.Sleep(time.Second)
		return b.count(t, refTo("", "pods", "", ""))
	}
	process.Await(t, "Kyverno to delete a Pod", func() error {
		if left() == pods {
			return fmt.Errorf("all %d are there", pods)
		}
		return nil
	})
	for began := time.Now(); time.Since(began) < peerSweepCut; {
		if left() == 0 {
			break
		}
	}
	b.reportPeerPeak(t, name, cleanupController, process)
	process.Kill(t)
	b.report.printf("  it deleted %d of %d Pods, and was given %s from the first\n", pods-left(), pods, peerSweepCut)
}
