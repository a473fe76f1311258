package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/lint"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

// Lint is what lint found.
type Lint []lint.Finding

// JSON writes an array with an entry for each finding.
func (findings Lint) JSON(w io.Writer) error { return AddAll(NewJSONList(w), findings) }

// Text writes each finding, and the totals.
func (findings Lint) Text(p *terminal.Printer) {
	totals, warnings, differing := map[lint.Status]int{}, 0, 0
	for _, f := range findings {
		totals[f.Status]++
		warnings += len(f.Warnings)
		differing += min(len(f.Differences), 1)
		style := terminal.Red
		if f.Status == lint.OK {
			style = terminal.Green
		}
		name := joinParts(" ", f.Kind, joinParts("/", f.Namespace, f.Name))
		if name == "" {
			name = f.File
		} else {
			name += fmt.Sprintf(" (%s:%d)", f.File, f.Line)
		}
		p.Line(style.Of(strings.ToUpper(string(f.Status))), terminal.Plain.Of(" "+name))
		for _, problem := range f.Problems {
			p.Block("  ", problem.Err().Error())
		}
		for _, warning := range f.Warnings {
			p.Line(terminal.Yellow.Of("  warning: "), terminal.Plain.Of(warning))
		}
		for _, difference := range f.Differences {
			p.Line(terminal.Yellow.Of("  differs from Kyverno: "), terminal.Plain.Of(difference))
		}
		for _, data := range f.Caches {
			p.Line(terminal.Faint.Of("  caches: "), terminal.Plain.Of(data))
		}
		for _, objects := range f.Writes {
			p.Line(terminal.Faint.Of("  writes: "), terminal.Plain.Of(objects))
		}
	}
	p.Line()
	summary := fmt.Sprintf("%d ok, %d invalid, %d unsupported, %s",
		totals[lint.OK], totals[lint.Invalid], totals[lint.Unsupported], count(warnings, "warning", "warnings"))
	if differing > 0 {
		summary += "; " + count(differing, "policy", "policies") + " can get another answer than under Kyverno"
	}
	p.Line(terminal.Bold.Of(summary))
}
