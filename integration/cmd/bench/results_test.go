package main

import (
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

// someFigures sum to 6 × 30 + 20 MiB for Plimsoll, and to 5 × 240 for the peers.
func someFigures(pods int) figures {
	f := figures{Pods: pods, Peaks: []peak{{"b: admission peak", 50}, {"b: peak at tenfold load", 99}}}
	for _, program := range services() {
		f.Peaks = append(f.Peaks, peak{"a: " + program + " peak", 30})
	}
	for _, program := range peerPrograms() {
		f.Peaks = append(f.Peaks, peak{"a: " + program + " peak", 240})
	}
	costs := func(micros int) measurement {
		return measurement{CPU: time.Duration(micros) * time.Microsecond, P50: time.Millisecond, P99: 9 * time.Millisecond}
	}
	f.Rows = []row{
		{patternSetName, plimsoll, 1, false, costs(1)},
		{patternSetName, plimsoll, 8, true, costs(2)},
		{patternSetName, plimsoll, 8, false, costs(200)},
		{patternSetName, kyverno, 8, false, costs(13000)},
		{celSetName, plimsoll, 8, false, costs(400)},
		{celSetName, kyverno, 8, false, costs(2000)},
	}
	f.Scans = []scan{{plimsoll, pods, 2 * time.Millisecond}, {kyverno, 10, 60 * time.Millisecond}}
	return f
}

func TestTargetsBesidePeers(t *testing.T) {
	r := report{out: io.Discard, figures: someFigures(100)}
	r.conclude()
	want := []target{
		{"sum of the six peaks", 200, "MiB", "at most 200", true},
		{"sum of the peaks, the peer's", 6, "x ours", "at least 6", true},
		{"pattern set: CPU per review, 8 clients, the peer's", 65, "x ours", "at least 60", true},
		{"CEL set: CPU per review, 8 clients, the peer's", 5, "x ours", "at least 25", false},
		{"scan: CPU per Pod, the peer's", 30, "x ours", "at least 20", true},
	}
	if diff := cmp.Diff(want, r.Targets); diff != "" {
		t.Error(diff)
	}
}

func TestNoRatioWithoutBothSides(t *testing.T) {
	f := someFigures(100)
	f.Rows, f.Scans = f.Rows[:3], f.Scans[1:]
	f.Peaks = slices.DeleteFunc(f.Peaks, func(p peak) bool { return p.Name == "a: cleanup peak" })
	var got []string
	for _, r := range f.ratios() {
		got = append(got, r.name)
	}
	want := []string{"admission / kyverno", "background / reports-controller", "background / background-controller", "cert-injector / cainjector"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestGrowthIsATargetForPlimsollAlone(t *testing.T) {
	r := report{out: io.Discard}
	r.atMost("scan: store peak", 30, storeMiB, "MiB")
	r.addPeerPeak("scan", reportsController, 900)
	r.compareGrowth(figures{Peaks: []peak{{"scan: store peak", 24}, {"scan: reports-controller peak", 100}}})
	if diff := cmp.Diff([]target{{"scan: store peak, growth", 25, "%", "at most 10", false}}, r.Targets[1:]); diff != "" {
		t.Error(diff)
	}
}

func TestIncrease(t *testing.T) {
	for name, test := range map[string]struct {
		before, after   []float64
		percent, margin float64
	}{
		"drift that both share": {[]float64{100, 200, 300}, []float64{110, 220, 330}, 10, 0},
		"noise in one":          {[]float64{100, 100}, []float64{90, 110}, 0, 20},
	} {
		if percent, margin := increase(test.before, test.after); math.Abs(percent-test.percent)+math.Abs(margin-test.margin) > 1e-9 {
			t.Errorf("%s: got %g ± %g", name, percent, margin)
		}
	}
}

func TestChartsAreRedrawnFromSavedResults(t *testing.T) {
	dir, run := t.TempDir(), results{Sizes: []figures{someFigures(123), someFigures(4567)}}
	harness.Check(t, run.save(dir))
	saved, err := loadResults(dir)
	harness.Check(t, err)
	if diff := cmp.Diff(run.Sizes, saved.Sizes, cmp.AllowUnexported(row{})); diff != "" {
		t.Error(diff)
	}
	harness.Check(t, redraw(dir))
	for file, labels := range map[string][]string{"memory.svg": {"123", "4567", "1200", cainjector}, "latency.svg": {"Kyverno, p99", "Plimsoll, p50"}} {
		svg, err := os.ReadFile(filepath.Join(dir, file))
		harness.Check(t, err)
		for _, label := range labels {
			if !strings.Contains(string(svg), ">"+label+"<") {
				t.Errorf("%s lacks the label %q", file, label)
			}
		}
	}

	run.Failure = "a wrong verdict"
	harness.Check(t, run.save(dir))
	if err := redraw(dir); err == nil || !strings.Contains(err.Error(), run.Failure) {
		t.Errorf("a failed run gave %v", err)
	}
}
