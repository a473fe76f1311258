package main

import (
	"slices"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

const (
	baselineShare = 0.1
	growthPercent = 10
)

// measureBaseline runs the workloads beside a tenth of the crowd, for their peaks.
func (b *bench) measureBaseline(t harness.T, chosen []workload) figures {
	small := *b
	small.report, small.baseline = &report{out: b.report.out}, true
	small.createCrowd(t, 0, baselineShare)
	small.runAll(t, chosen)
	b.report.printf("\n")
	small.report.Targets = nil // Targets apply only to the run with the whole crowd.
	return small.report.figures
}

// compareGrowth sets each peak beside the baseline's. Only Plimsoll's have a target.
func (r *report) compareGrowth(baseline figures) {
	r.printf("\nPeaks beside a tenth of the crowd, and beside all of it\n")
	for _, before := range baseline.Peaks {
		i := slices.IndexFunc(r.Peaks, func(p peak) bool { return p.Name == before.Name })
		if i < 0 {
			continue
		}
		r.printf("  %-55s %6.1f %6.1f MiB\n", before.Name, before.MiB, r.Peaks[i].MiB)
		if slices.ContainsFunc(r.Targets, func(t target) bool { return t.Name == before.Name }) {
			r.atMost(before.Name+", growth", 100*(r.Peaks[i].MiB/before.MiB-1), growthPercent, "%")
		}
	}
}
