package main

import (
	"fmt"
	"io"
	"time"
)

const suiteMiB = 200

// report prints measurements as they come and keeps them, to print the targets together at the end.
type report struct {
	out io.Writer
	figures
}

func (r *report) printf(format string, args ...any) { fmt.Fprintf(r.out, format, args...) }

func (r *report) printHeader() {
	r.printf("  %-18s %7s %11s %8s %8s %8s %9s\n", "server", "clients", "CPU µs/req", "x floor", "p50 ms", "p99 ms", "req/s")
}

func (r *report) addRow(w row, floor measurement) {
	r.Rows = append(r.Rows, w)
	name := w.Server
	if w.Denied {
		name += ": denied"
	}
	r.printf("  %-18s %7d %11.0f %8.2f %8.2f %8.2f %9.0f\n", name, w.Clients, 1000*milliseconds(w.CPU),
		float64(w.CPU)/float64(floor.CPU), milliseconds(w.P50), milliseconds(w.P99), w.PerSecond)
}

func (r *report) atMost(name string, value, limit float64, unit string) {
	if unit == "MiB" {
		r.Peaks = append(r.Peaks, peak{name, value})
	}
	r.Targets = append(r.Targets, target{name, value, unit, fmt.Sprintf("at most %g", limit), value <= limit})
}

func (r *report) addPeerPeak(workload, program string, mib float64) {
	r.Peaks = append(r.Peaks, peak{workload + ": " + program + " peak", mib})
	r.printf("  %s peaked at %.0f MiB\n", program, mib)
}

// conclude adds the targets that span workloads, and prints them all.
func (r *report) conclude() {
	if sum := r.sum(services()...); sum > 0 {
		r.atMost("sum of the six peaks", sum, suiteMiB, "MiB")
	}
	r.compareWithPeers()
	if len(r.Targets) > 0 {
		r.printf("\nTargets\n")
	}
	for _, t := range r.Targets {
		verdict := "MISSED"
		if t.Met {
			verdict = "met"
		}
		r.printf("  %-6s  %-55s %7.2f %s (%s)\n", verdict, t.Name, t.Value, t.Unit, t.Bound)
	}
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
