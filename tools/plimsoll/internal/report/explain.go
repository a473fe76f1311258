package report

import (
	"encoding/json"
	"fmt"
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

// fewRules is up to how many rules a brief explanation shows them all.
const fewRules = 3

type explanation struct {
	resultRow
	Path       string      `json:"path,omitempty"`
	Mismatches []mismatch  `json:"mismatches,omitempty"`
	NearMisses []nearMiss  `json:"nearMisses,omitempty"`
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
		all = append(all, a.explanationOf(subject, result))
	}
	return all
}

func (a *Applied) explanationOf(subject admit.Subject, result policy.Result) explanation {
	e, detail := explanation{resultRow: a.row(subject, result), Effect: effectOf(result)}, result.Detail
	if detail == nil {
		return e
	}
	e.Path, e.Exceptions = detail.Path, detail.Exceptions
	for _, m := range detail.Mismatches {
		e.Mismatches = append(e.Mismatches, mismatch(m))
	}
	for _, miss := range detail.NearMisses {
		e.NearMisses = append(e.NearMisses, nearMiss(miss))
	}
	for _, value := range detail.Values {
		e.Values = append(e.Values, usedValue(value))
	}
	if before, after := changeOf(result); after != nil {
		e.Diff = yamldiff.Unified(before, after)
	}
	for _, generated := range detail.Generated {
		e.Generated = append(e.Generated, generated.Object)
	}
	return e
}

// changeOf returns the object that a result changes, which is the request's or an existing one, or else nil.
func changeOf(result policy.Result) (before, after map[string]any) {
	switch detail := result.Detail; {
	case detail == nil:
		return nil, nil
	case detail.Target != nil && detail.Target.After != nil:
		return detail.Target.Before, detail.Target.After
	default:
		return detail.Before, detail.After
	}
}

func effectOf(result policy.Result) string {
	switch {
	case !isFailure(result):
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

// ExplainText says, for each resource, what the rules found. With all, it has every rule and the values that it used.
func (a *Applied) ExplainText(p *terminal.Printer, all bool) error {
	isFirst := true
	return a.each(func(v *admit.Verdict) error {
		if !isFirst {
			p.Line()
		}
		isFirst = false
		heading(p, v)
		if !all {
			a.explainBriefly(p, v)
			return p.Flush()
		}
		for _, e := range a.explanations(v) {
			e.write(p)
		}
		return p.Flush()
	})
}

// explainBriefly writes what fails, warns or changes something, and counts the rest. Someone who gives only a few
// rules, or sees none fail, wants to know why a rule did not apply, so they are told that too.
func (a *Applied) explainBriefly(p *terminal.Printer, v *admit.Verdict) {
	results, leftOut := v.Relevant(), map[policy.Outcome]int{}
	nothingFails := !slices.ContainsFunc(results, isFailure)
	for _, result := range results {
		// A server's results do not list the kinds of a rule, so only the message tells.
		forOtherKinds := result.Outcome == policy.NoMatch && strings.HasPrefix(result.Message, "the rule is for ")
		switch {
		case isFailure(result), admit.Changed(result), len(admit.Written(result)) > 0, result.Detail != nil && result.Detail.Warns:
			Finding(p, result)
		case len(results) <= fewRules, nothingFails && result.Outcome != policy.Pass && !forOtherKinds:
			a.explanationOf(v.Subject(), result).write(p)
		default:
			leftOut[result.Outcome]++
		}
	}
	var counts []string
	add := func(outcome policy.Outcome, label string) {
		if n := leftOut[outcome]; n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, label))
		}
	}
	add(policy.Pass, "passed")
	add(policy.Skip, "skipped")
	add(policy.NoMatch, "did not match")
	if len(counts) > 0 {
		p.Line(terminal.Faint.Of("  Not shown: " + strings.Join(counts, ", ") + ". --all shows every rule."))
	}
}

func isFailure(result policy.Result) bool {
	return result.Outcome == policy.Fail || result.Outcome == policy.Error
}

func (e explanation) write(p *terminal.Printer) {
	p.Line(terminal.Plain.Of("  "), outcomeSpan(e.Result), terminal.Plain.Of(" "+joinParts("/", e.Policy, e.Rule)))
	p.Block("    ", e.Message)
	for _, m := range e.Mismatches {
		m.write(p)
	}
	for _, miss := range e.NearMisses {
		miss.write(p)
	}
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
	return shorten(strings.TrimSpace(text.String()))
}

func shorten(text string) string {
	runes := []rune(text)
	if len(runes) > maxValueRunes {
		return string(runes[:maxValueRunes]) + "…"
	}
	return string(runes)
}
