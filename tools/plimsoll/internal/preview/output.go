package preview

import (
	"fmt"
	"path"
	"time"

	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/report"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

// AddTo writes the result as JSON, one object at a time.
func (r *Result) AddTo(list *report.JSONList) error {
	envelope := *r
	envelope.Objects = []Object{}
	objects, err := list.AddListIn(envelope, "objects")
	if err != nil {
		return err
	}
	return report.AddAll(objects, r.Objects)
}

// Print writes the result as text.
func (r *Result) Print(p *terminal.Printer) {
	heading := fmt.Sprintf("%s: would delete %d of %d", r.Policy, r.Count(Delete), r.Examined)
	if !r.NextRun.IsZero() {
		heading += "; next run at " + r.NextRun.Format(time.RFC3339)
	}
	p.Linef("%s", heading)
	var columns terminal.Columns
	for _, object := range r.Objects {
		columns = columns.Widened(object.cells())
	}
	for _, object := range r.Objects {
		p.Row(columns, "  ", object.cells())
	}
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
