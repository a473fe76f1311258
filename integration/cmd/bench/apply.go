package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

const (
	applyPods = 10000
	// One Pod in privilegedShare breaks the policies.
	privilegedShare = 100
	applyTextMiB    = 200
	applyTimesText  = 1.5
)

// applyFormat says how to tell that an output is whole: by the lines that start with perResult or perPod, and its last.
type applyFormat struct{ flags, perResult, perPod, last string }

func applyFormats() []applyFormat {
	return []applyFormat{
		{flags: "-o table", last: "pass: "},
		{flags: "-o json", perResult: `    "result": `, last: "]"},
		{flags: "-o yaml", perResult: "  result: ", last: "  rule: "},
		{flags: "-o junit", perResult: "    <testcase ", last: "</testsuites>"},
		{flags: "-o policy-report", perResult: "  result: ", last: "  warn: "},
		{flags: "-o policy-report --output-format json", perResult: `      "result": `, last: "}"},
		{flags: "-o review", perPod: `    "allowed": `, last: "}"},
	}
}

// apply has the CLI judge a List of Pods, once for each format.
func (b *bench) apply(t harness.T) {
	const name = "apply"
	if b.baseline {
		return
	}
	pods, policies := min(b.scaled(applyPods), applyPods), b.patternSet(t)
	b.report.printf("\n%s: %d policies on %d Pods in one YAML file\n", name, len(policies), pods)
	args := []string{"apply", harness.WriteFile(t, "policies.json", strings.Join(policies, "\n")), "-r", harness.WriteFile(t, "pods.yaml", podList(t, pods))}

	text := b.runApply(t, args, "-o text", "Pod/")
	var pass, fail, warn, failed, skip int
	if _, err := fmt.Sscanf(text.last, "pass: %d, fail: %d, warn: %d, error: %d, skip: %d", &pass, &fail, &warn, &failed, &skip); err != nil ||
		failed > 0 || pass < pods || text.matching != (pods+privilegedShare-1)/privilegedShare {
		t.Fatalf("-o text names %d Pods, and ends in %q", text.matching, text.last)
	}
	b.report.atMost(name+" -o text: peak", text.peak, applyTextMiB, "MiB")
	for _, format := range applyFormats() {
		prefix, want := format.perResult, pass+fail+warn+skip
		if format.perPod != "" {
			prefix, want = format.perPod, pods
		} else if prefix == "" {
			want += 3 // A table has a header, a blank line and the totals.
		}
		got := b.runApply(t, args, format.flags, prefix)
		if got.matching != want || !strings.HasPrefix(got.last, format.last) {
			t.Fatalf("%s has %d entries, want %d, and ends in %q", format.flags, got.matching, want, got.last)
		}
		if format.flags == "-o policy-report" {
			b.report.atMost(name+" -o policy-report: peak over that of text", got.peak/text.peak, applyTimesText, "times")
		}
	}
}

// podList is as kubectl writes it.
func podList(t harness.T, count int) string {
	var list strings.Builder
	list.WriteString("apiVersion: v1\nitems:\n")
	for i := range count {
		item, err := yaml.JSONToYAML([]byte("[" + podJSON(i, fmt.Sprint("team-", i%crowdNamespaces), i%privilegedShare == 0) + "]"))
		harness.Check(t, err)
		list.Write(item)
	}
	list.WriteString("kind: List\n")
	return list.String()
}

type applyRun struct {
	peak     float64
	matching int
	last     string
}

// runApply counts the lines that start with a prefix.
func (b *bench) runApply(t harness.T, args []string, flags, prefix string) (run applyRun) {
	cmd := exec.CommandContext(context.Background(), b.env.Binary(t, "plimsoll"), append(args[:len(args):len(args)], strings.Fields(flags)...)...)
	var notes strings.Builder
	cmd.Stderr = &notes
	out, err := cmd.StdoutPipe()
	harness.Check(t, err)
	harness.Check(t, cmd.Start())
	peak := make(chan float64, 1)
	go func() { peak <- finalPeakMiB(cmd.Process.Pid) }()
	lines := bufio.NewScanner(out)
	for lines.Scan() {
		if run.last = lines.Text(); strings.HasPrefix(run.last, prefix) {
			run.matching++
		}
	}
	_, _ = io.Copy(io.Discard, out) // After a line that is too long, the command must still end.
	run.peak = <-peak
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 1 || lines.Err() != nil || run.peak == 0 {
		t.Fatalf("apply %s: %v, %v, with a peak of %.0f MiB\n%s", flags, err, lines.Err(), run.peak, &notes)
	}
	b.report.printf("  %-40s %5.0f MiB %6.1f s of CPU\n", flags, run.peak, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds())
	return run
}

// finalPeakMiB follows a child until it has exited. The figure that wait gives would include its parent's peak.
func finalPeakMiB(pid int) (mib float64) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		var kib float64
		if _, scanErr := fmt.Sscan(rest, &kib); err != nil || scanErr != nil {
			return mib
		}
		mib = kib / 1024
	}
}
