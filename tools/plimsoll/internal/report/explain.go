package report

import (
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/admit"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/yamldiff"
)

// maxValueRunes is how much of a value text shows. JSON has all of it.
const maxValueRunes = 300

type explanation struct {
	resultRow
	Path       string      `json:"path,omitempty"`
	Values     []usedValue `json:"values,omitempty"`
	Exceptions []string    `json:"exceptions,omitempty"`
	// Effect is what a failure or error does to a request.
	Effect    string           `json:"effect,omitempty"`
	Diff      string           `json:"diff,omitempty"`
	Generated []map[string]any `json:"generated,omitempty"`
}

type usedValue struct {
	Expression string `json:"expression"`
	Value      any    `json:"value"`
}

func (a *Applied) explanations(v *admit.Verdict) []explanation {
	var all []explanation
	subject := v.Subject()
	for _, result := range v.Relevant() {
		e := explanation{resultRow: a.row(subject, result), Effect: effectOf(result)}
		if detail := result.Detail; detail != nil {
			e.Path, e.Exceptions = detail.Path, detail.Exceptions
			for _, value := range detail.Values {
				e.Values = append(e.Values, usedValue(value))
			}
			if admit.Changed(result) {
				e.Diff = yamldiff.Unified(detail.Before, detail.After)
			}
			if target := detail.Target; target != nil && target.After != nil {
				e.Diff = yamldiff.Unified(target.Before, target.After)
			}
			for _, generated := range detail.Generated {
				e.Generated = append(e.Generated, generated.Object)
			}
		}
		all = append(all, e)
	}
	return all
}

func effectOf(result policy.Result) string {
	switch {
	case result.Outcome != policy.Fail && result.Outcome != policy.Error:
		return ""
	case result.Rule.Effect != nil:
		return "nothing is written for it, and the request is not affected"
	case result.Blocks():
		return "the request is denied"
	case result.Actions.Has(policy.Deny):
		return "none, since failurePolicy is Ignore"
	case result.Actions.Has(policy.Warn):
		return "the request gets a warning"
	}
	return "audit only"
}

// ExplainJSON writes the entries of Rows, with the rules that did not match and the details.
func (a *Applied) ExplainJSON(w io.Writer) error {
	list := NewJSONList(w)
	err := a.each(func(v *admit.Verdict) error {
		for _, e := range a.explanations(v) {
			if err := list.Add(e); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return list.End()
}

// ExplainText says, for each resource, what each rule did and why.
func (a *Applied) ExplainText(p *terminal.Printer) error {
	isFirst := true
	return a.each(func(v *admit.Verdict) error {
		if !isFirst {
			p.Line()
		}
		isFirst = false
		heading(p, v)
		for _, e := range a.explanations(v) {
			e.write(p)
		}
		return p.Flush()
	})
}

func (e explanation) write(p *terminal.Printer) {
	p.Line(terminal.Plain.Of("  "), outcomeSpan(e.Result), terminal.Plain.Of(" "+joinParts("/", e.Policy, e.Rule)))
	p.Block("    ", e.Message)
	detail := func(label, text string) {
		if text != "" {
			p.Line(terminal.Faint.Of("    "+label+": "), terminal.Plain.Of(text))
		}
	}
	var shown []string
	for _, used := range e.Values {
		if line := strings.Join(strings.Fields(used.Expression), " ") + " = " + abbreviate(used.Value); !slices.Contains(shown, line) {
			shown = append(shown, line)
			detail("value", line)
		}
	}
	detail("exception", strings.Join(e.Exceptions, ", "))
	detail("path", e.Path)
	detail("effect", e.Effect)
	p.Diff("    ", e.Diff)
	for _, object := range e.Generated {
		detail("object", abbreviate(object))
	}
}

func abbreviate(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err.Error()
	}
	runes := []rune(strings.TrimSpace(text.String()))
	if len(runes) > maxValueRunes {
		return string(runes[:maxValueRunes]) + "…"
	}
	return string(runes)
}
