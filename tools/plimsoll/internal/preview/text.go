package preview

import (
	"fmt"
	"path"
	"time"

	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

// Print writes the result as text.
func (r *Result) Print(p *terminal.Printer) {
	heading := fmt.Sprintf("%s: would delete %d of %d", r.Policy, r.Count(Delete), r.Examined)
	if !r.NextRun.IsZero() {
		heading += "; next run at " + r.NextRun.Format(time.RFC3339)
	}
	p.Linef("%s", heading)
	var rows [][]terminal.Span
	for _, object := range r.Objects {
		rows = append(rows, object.cells())
	}
	p.Table("  ", rows)
	for _, note := range r.Notes {
		p.Line(terminal.Yellow.Of("  note: "), terminal.Plain.Of(note))
	}
}

func (o Object) cells() []terminal.Span {
	style, detail := terminal.Yellow, o.Reason
	if o.Action == Delete {
		style, detail = terminal.Red, o.When.Format(time.RFC3339)
	}
	return []terminal.Span{style.Of(string(o.Action)), terminal.Plain.Of(path.Join(o.Kind, o.Namespace, o.Name)), terminal.Plain.Of(detail)}
}
