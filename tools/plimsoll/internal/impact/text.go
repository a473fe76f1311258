package impact

import "github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"

// Text writes the headline and then the lists. Notes and gaps are the caller's to write.
func (r *Report) Text(p *terminal.Printer) {
	if !r.Refuses() {
		p.Line(terminal.Bold.Of(r.headline()))
		p.Line()
	}
	for _, s := range r.sections() {
		p.Line(terminal.Bold.Of(s.Title))
		p.Line()
		for _, e := range s.Entries {
			s.writeEntry(p, e)
		}
		p.Line()
	}
	p.Linef("Judged %s.", r.scope())
	if r.Refuses() && len(r.Gaps()) > 0 {
		p.Line(terminal.Yellow.Of("This run is incomplete, so there may be more."))
	}
}

func (s section) writeEntry(p *terminal.Printer, e entry) {
	name := []terminal.Span{terminal.Plain.Of(e.Name)}
	if s.IsNew {
		name[0].Style = terminal.Red
	}
	if e.Remark != "" {
		name = append(name, terminal.Faint.Of(" ("+e.Remark+")"))
	}
	p.Line(name...)
	for _, why := range e.Reasons {
		p.Line(terminal.Plain.Of("  "+why.Rule), terminal.Faint.Of(" ("+why.Request+")"))
		if s.IsNew {
			p.Block("    ", why.Message)
		}
	}
}
