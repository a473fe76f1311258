package scan

import (
	"cmp"
	"path"
	"strconv"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/admit"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

const (
	shownNamespaces = 20
	shownWorkloads  = 50
	clusterScoped   = "(cluster-scoped)"
)

// Text writes the summaries by workload, policy and namespace, after each result if they are asked for.
func (f *Findings) Text(p *terminal.Printer, results bool) {
	if results {
		f.writeResults(p)
	}
	f.writeWorkloads(p, results)
	rows := [][]terminal.Span{heading("POLICY", "SEVERITY")}
	for _, one := range f.Policies {
		rows = append(rows, row(one.Name, one.Severity, one.Summary))
	}
	p.Table("", rows)
	p.Line()

	rows = [][]terminal.Span{heading("NAMESPACE", "")}
	for _, one := range f.Namespaces[:min(len(f.Namespaces), shownNamespaces)] {
		rows = append(rows, row(cmp.Or(one.Name, clusterScoped), "", one.Summary))
	}
	if rest := f.Namespaces[len(rows)-1:]; len(rest) > 0 {
		var sum objectscan.Summary
		for _, one := range rest {
			s := one.Summary
			sum = objectscan.Summary{Pass: sum.Pass + s.Pass, Fail: sum.Fail + s.Fail, Warn: sum.Warn + s.Warn, Error: sum.Error + s.Error, Skip: sum.Skip + s.Skip}
		}
		rows = append(rows, row("("+strconv.Itoa(len(rest))+" more)", "", sum))
	}
	if len(rows) > 1 {
		p.Table("", rows)
		p.Line()
	}
	p.Line(terminal.Bold.Of(f.WorkloadSummary()))
	p.Line(terminal.Bold.Of("objects: " + strconv.Itoa(f.Objects) + ", " + f.Summary.String()))
}

// WorkloadSummary counts the workloads that have findings.
func (f *Findings) WorkloadSummary() string {
	exempt := 0
	for _, w := range f.Workloads {
		if w.NotIntercepted != "" {
			exempt++
		}
	}
	return "workloads with findings: " + strconv.Itoa(len(f.Workloads)) + ", never intercepted: " + strconv.Itoa(exempt)
}

func (f *Findings) writeWorkloads(p *terminal.Printer, all bool) {
	shown := f.Workloads
	if len(shown) == 0 {
		return
	}
	if !all {
		shown = shown[:min(len(shown), shownWorkloads)]
	}
	rows := [][]terminal.Span{terminal.Bold.Each("WORKLOAD", "OBJECTS", "RULES")}
	for _, w := range shown {
		rows = append(rows, terminal.Plain.Each(w.String(), strconv.Itoa(w.Objects), w.describeRules()))
	}
	p.Table("", rows)
	if rest := len(f.Workloads) - len(shown); rest > 0 {
		p.Linef("(%d more, which --list shows)", rest)
	}
	p.Line()
}

func (w *Workload) describeRules() string {
	rules := make([]string, len(w.Rules))
	for i, rule := range w.Rules {
		rules[i] = rule.String()
	}
	if w.NotIntercepted != "" {
		return strings.Join(rules, ", ") + " (never intercepted: " + w.NotIntercepted + ")"
	}
	return strings.Join(rules, ", ")
}

func (f *Findings) writeResults(p *terminal.Printer) {
	for _, r := range f.Results {
		style := terminal.Faint
		if objectscan.IsFailure(r.Result) {
			style = terminal.Red
		}
		line := []terminal.Span{style.Of(string(r.Result)), terminal.Plain.Of("  " + r.describe() + "  " + path.Join(r.Policy, r.Rule))}
		if remark := r.remark(); remark != "" {
			line = append(line, terminal.Faint.Of("  ("+remark+")"))
		}
		p.Line(line...)
		if objectscan.IsFailure(r.Result) {
			p.Block("    ", r.Message)
		}
	}
	if len(f.Results) > 0 {
		p.Line()
	}
}

// describe gives Kind/namespace/name.
func (r *Result) describe() string {
	return admit.Subject{Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}.String()
}

func heading(first, second string) []terminal.Span {
	return terminal.Bold.Each(first, second, "FAIL", "WARN", "ERROR", "PASS", "SKIP")
}

func row(first, second string, s objectscan.Summary) []terminal.Span {
	count := func(style terminal.Style, n int) terminal.Span {
		if n == 0 {
			style = terminal.Faint
		}
		return style.Of(strconv.Itoa(n))
	}
	return []terminal.Span{
		terminal.Plain.Of(first), terminal.Plain.Of(second),
		count(terminal.Red, s.Fail), count(terminal.Yellow, s.Warn), count(terminal.Red, s.Error), count(terminal.Green, s.Pass), count(terminal.Plain, s.Skip),
	}
}
