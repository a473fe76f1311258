package main

import (
	"fmt"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

const (
	recordingPercent = 3
	recordingMiB     = 6
)

// recording measures what recording decisions adds. Two admissions take turns, and only one of them records. Every Pod
// has another name, so each could be a sample. Denials then fill what is left of the budget.
func (b *bench) recording(t harness.T) {
	if b.baseline {
		return
	}
	policies := b.patternSet(t)
	s := b.startSuite(t, "recording", policies)
	var servers [2]server
	var processes [2]*harness.Service
	for i, flags := range [][]string{{"--webhook-url=", "--decision-bytes=0"}, {"--webhook-url="}} {
		processes[i], servers[i] = b.env.StartAdmission(t, b.cluster, []*harness.Service{s.store}, flags...), s.webhook
		servers[i].url, servers[i].pid = processes[i].URL()+"/validate", processes[i].Pid()
		awaitPolicies(t, processes[i], len(policies))
	}
	cpu := b.takeTurns(t, servers)
	for _, one := range servers {
		load(t, one, targetClients, b.requests, b.pods(true))
	}
	held := processes[1].Metric(t, "plimsoll_admission_decision_bytes")
	if held == 0 {
		t.Fatalf("nothing was recorded")
	}
	percent, margin := increase(cpu[0], cpu[1])
	without, with := peakMiB(t, servers[0].pid), peakMiB(t, servers[1].pid)
	b.report.printf("  an allowed review took %.0f µs of CPU without it and %.0f µs with it; the peaks were %.1f and %.1f MiB, with %.1f MiB of records\n",
		mean(cpu[0]), mean(cpu[1]), without, with, held/(1<<20))
	b.report.atMost(fmt.Sprintf("recording: more CPU per allowed review, ± %.1f", margin), percent, recordingPercent, "%")
	b.report.atMost("recording: growth of admission's peak", with-without, recordingMiB, "MiB")
}
