package exceptions

import (
	"fmt"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

// NeedAttention counts the exceptions that have a finding.
func (r *Report) NeedAttention() (count int) {
	for _, e := range r.Exceptions {
		if len(e.Findings) > 0 {
			count++
		}
	}
	return count
}

// Text writes a row for each finding and then a summary. With all, the other exceptions get a row too.
func (r *Report) Text(p *terminal.Printer, all bool) {
	rows, unjudged := [][]terminal.Span{terminal.Bold.Each("NAMESPACE", "NAME", "GROUP", "STATE", "DETAIL")}, 0
	for _, e := range r.Exceptions {
		group, _, _ := strings.Cut(e.APIVersion, "/")
		add := func(state terminal.Span, detail string) {
			rows = append(rows, append(terminal.Plain.Each(e.Namespace, e.Name, group), state, terminal.Plain.Of(detail)))
		}
		for _, f := range e.Findings {
			add(terminal.Yellow.Of(string(f.Problem)), f.Message)
		}
		if len(e.Findings) > 0 {
			continue
		}
		if e.Use == IsUnknown {
			unjudged++
		}
		if all && e.Expires.IsZero() {
			add(terminal.Plain.Of(string(e.Use)), e.UseReason)
		} else if all {
			add(terminal.Plain.Of(string(e.Use)), e.UseReason+"; expires on "+e.Expires.Format(time.RFC3339))
		}
	}
	if len(rows) > 1 {
		p.Table("", rows)
		p.Line()
	}
	summary := fmt.Sprintf("exceptions: %d, need attention: %d", len(r.Exceptions), r.NeedAttention())
	if unjudged > 0 {
		summary += fmt.Sprintf(", use not known: %d", unjudged)
		if !all {
			summary += " (--all says why)"
		}
	}
	p.Line(terminal.Plain.Of(summary))
	if len(r.Gaps) > 0 {
		p.Line(terminal.Yellow.Of("This list is incomplete, so there may be more."))
	}
}
