package scan

import (
	"cmp"
	"path"
	"strconv"

	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/admit"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

const (
	shownNamespaces = 20
	clusterScoped   = "(cluster-scoped)"
)

// Text writes the summaries by policy and by namespace, after each result if they are asked for.
func (f *Findings) Text(p *terminal.Printer, results bool) {
	if results {
		f.writeResults(p)
	}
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
	p.Line(terminal.Bold.Of("objects: " + strconv.Itoa(f.Objects) + ", " + f.Summary.String()))
}

func (f *Findings) writeResults(p *terminal.Printer) {
	for _, r := range f.Results {
		style := terminal.Faint
		if objectscan.IsFailure(r.Result) {
			style = terminal.Red
		}
		p.Line(style.Of(string(r.Result)), terminal.Plain.Of("  "+r.describe()+"  "+path.Join(r.Policy, r.Rule)))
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
