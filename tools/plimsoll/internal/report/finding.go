package report

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/admit"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

// maxChanges is how many of a mutation's changes a finding lists.
const maxChanges = 5

// Finding writes one result in a few lines, indented to go under a heading: the rule and its effect, its message, the
// fields that are wrong or that it changes, and the exceptions that nearly applied. The caller flushes p.
func Finding(p *terminal.Printer, result policy.Result) {
	title := []terminal.Span{terminal.Plain.Of("  "), outcomeSpan(objectscan.Outcome(result)), terminal.Plain.Of(" " + ruleName(result))}
	if effect := effectOf(result); effect != "" {
		title = append(title, terminal.Faint.Of(" ("+effect+")"))
	}
	p.Line(title...)
	detail := result.Detail
	if detail == nil || len(detail.Mismatches) == 0 {
		p.Block("    ", result.Message)
	} else {
		p.Block("    ", shorten(withoutPaths(result)))
	}
	if detail == nil {
		return
	}
	for _, m := range detail.Mismatches {
		mismatch(m).write(p)
	}
	if len(detail.Mismatches) == policy.MaxMismatches {
		p.Line(terminal.Faint.Of("    There may be more."))
	}
	for _, miss := range detail.NearMisses {
		nearMiss(miss).write(p)
	}
	writeChanges(p, result)
	for _, generated := range detail.Generated {
		p.Linef("    generates %s", admit.Identify(generated.Object))
	}
}

// withoutPaths returns a failure's message on one line, less the engine's own list of fields, which the mismatches replace.
func withoutPaths(result policy.Result) string {
	message := result.Message
	for strings.HasPrefix(message, "validation failure: ") {
		message = strings.TrimPrefix(message, "validation failure: ")
	}
	message, rule := strings.TrimPrefix(message, "validation error: "), "rule "+result.Rule.Name
	for _, start := range []string{rule + " failed at path /", rule + "[", ": (Forbidden reason: "} {
		if own, paths, found := strings.Cut(message, start); found {
			message = own
			// A remark on an update comes last.
			if at := strings.LastIndex(paths, " (the "); at >= 0 {
				message += paths[at:]
			}
		}
	}
	return strings.Join(strings.Fields(message), " ")
}

func writeChanges(p *terminal.Printer, result policy.Result) {
	before, after := changeOf(result)
	if after == nil {
		return
	}
	var operations []struct {
		Op, Path string
		Value    json.RawMessage
	}
	patch, err := engine.Patch(before, after)
	if err == nil && patch != nil {
		err = json.Unmarshal(patch, &operations)
	}
	if err != nil {
		p.Linef("    the change cannot be shown: %v", err)
	}
	for i, operation := range operations {
		switch {
		case i == maxChanges:
			p.Line(terminal.Faint.Of(fmt.Sprintf("    and %d more", len(operations)-i)))
			return
		case operation.Op == "remove":
			p.Linef("    removes %s", operation.Path)
		case operation.Op == "add":
			p.Linef("    adds %s: %s", operation.Path, abbreviate(operation.Value))
		default:
			p.Linef("    sets %s: %s", operation.Path, abbreviate(operation.Value))
		}
	}
}

type mismatch struct {
	Container string `json:"container,omitempty"`
	Field     string `json:"field"`
	Wanted    string `json:"wanted"`
	Found     string `json:"found"`
}

func (m mismatch) write(p *terminal.Printer) {
	where := m.Field
	if m.Container != "" {
		where = "container " + m.Container + ", " + where
	}
	p.Line(terminal.Plain.Of("    "), terminal.Bold.Of(where), terminal.Plain.Of(": wanted "+m.Wanted+", found "+m.Found))
}

type nearMiss struct {
	Exception string `json:"exception"`
	Reason    string `json:"reason"`
	Detail    string `json:"detail,omitempty"`
}

func (n nearMiss) write(p *terminal.Printer) {
	subject := "the exception " + n.Exception
	if n.Exception == "" {
		subject = "an exception" // The user may not list it.
	}
	p.Line(terminal.Plain.Of("    "), terminal.Yellow.Of(joinParts(": ", subject+" "+n.Reason, n.Detail)))
}
