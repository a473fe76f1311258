package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/admit"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

// Applied is what came of applying policies to resources.
type Applied struct {
	Verdicts []*admit.Verdict
	// AuditWarn reports as warnings the failures that would not refuse a request.
	AuditWarn bool
}

func (a Applied) outcome(result policy.Result) policy.Outcome {
	if a.AuditWarn && result.Outcome == policy.Fail && !result.Actions.Has(policy.Deny) {
		return objectscan.Warn
	}
	return objectscan.Outcome(result)
}

// Totals counts the results.
func (a Applied) Totals() (t objectscan.Summary) {
	for _, v := range a.Verdicts {
		for _, result := range v.Results {
			t.Add(a.outcome(result))
		}
	}
	return t
}

func outcomeSpan(outcome policy.Outcome) terminal.Span {
	style := terminal.Faint
	switch outcome {
	case policy.Pass:
		style = terminal.Green
	case policy.Fail, policy.Error:
		style = terminal.Red
	case objectscan.Warn:
		style = terminal.Yellow
	}
	return style.Of(strings.ToUpper(string(outcome)))
}

func ruleName(result policy.Result) string {
	return joinParts("/", result.Policy.Name, result.Rule.Name)
}

func heading(p *terminal.Printer, v *admit.Verdict) {
	p.Line(terminal.Bold.Of(v.Subject().String()), terminal.Faint.Of(fmt.Sprintf(" (%s:%d)", v.Resource.File, v.Resource.Line)))
}

// TextOptions choose what Text shows beside failures, errors and warnings.
type TextOptions struct {
	// All adds passes and skips.
	All bool
	// Objects adds each mutated or generated object.
	Objects bool
}

// Text writes the results resource by resource, and the totals.
func (a Applied) Text(p *terminal.Printer, options TextOptions) error {
	for _, v := range a.Verdicts {
		var shown []policy.Result
		for _, result := range v.Results {
			if options.All || result.Outcome == policy.Fail || result.Outcome == policy.Error || admit.Changed(result) || len(admit.Written(result)) > 0 {
				shown = append(shown, result)
			}
		}
		if len(shown) == 0 && v.Resource.Review == nil {
			continue
		}
		heading(p, v)
		for _, result := range shown {
			p.Line(terminal.Plain.Of("  "), outcomeSpan(a.outcome(result)), terminal.Plain.Of(" "+ruleName(result)))
			p.Block("    ", result.Message)
			if options.Objects {
				if err := writeWritten(p, result); err != nil {
					return err
				}
			}
		}
		if err := writeEffect(p, v, options.Objects); err != nil {
			return err
		}
		p.Line()
	}
	p.Line(terminal.Bold.Of(a.Totals().String()))
	return nil
}

func writeWritten(p *terminal.Printer, result policy.Result) error {
	for _, object := range admit.Written(result) {
		encoded, err := marshalYAML(object)
		if err != nil {
			return err
		}
		p.Block("      ", "---\n"+string(encoded))
	}
	return nil
}

// writeEffect writes the webhook's answer to a review, or else the mutated object.
func writeEffect(p *terminal.Printer, v *admit.Verdict, object bool) error {
	if v.Resource.Review != nil {
		return writeAnswer(p, v)
	}
	if !object || !v.Mutated() {
		return nil
	}
	encoded, err := marshalYAML(v.Object)
	p.Linef("  mutated:")
	p.Block("    ", string(encoded))
	return err
}

func writeAnswer(p *terminal.Printer, v *admit.Verdict) error {
	for _, warning := range v.Decision.Warnings {
		p.Linef("  warning: %s", warning)
	}
	if !v.Decision.Allowed {
		p.Line(terminal.Plain.Of("  "), terminal.Red.Of("denied:"))
		p.Block("    ", v.Decision.Message)
		return nil
	}
	p.Line(terminal.Plain.Of("  "), terminal.Green.Of("allowed"))
	patch, err := engine.Patch(v.Request.Object, v.Object)
	if len(patch) > 0 {
		p.Linef("  patch: %s", patch)
	}
	return err
}

// resultRow is a fixed interface: scripts rely on every key being there.
type resultRow struct {
	Policy    string         `json:"policy"`
	Rule      string         `json:"rule"`
	Kind      string         `json:"kind"`
	Namespace string         `json:"namespace"`
	Name      string         `json:"name"`
	Result    policy.Outcome `json:"result"`
	Message   string         `json:"message"`
}

func (a Applied) row(subject admit.Subject, result policy.Result) resultRow {
	if target := admit.Target(result); target != nil {
		subject = admit.Identify(target)
	}
	return resultRow{result.Policy.Name, result.Rule.Name, subject.Kind, subject.Namespace, subject.Name, a.outcome(result), result.Message}
}

func (a Applied) rows() []resultRow {
	rows := []resultRow{}
	for _, v := range a.Verdicts {
		subject := v.Subject()
		for _, result := range v.Results {
			rows = append(rows, a.row(subject, result))
		}
	}
	return rows
}

// JSON writes an array with an entry for each result.
func (a Applied) JSON(w io.Writer) error { return WriteJSON(w, a.rows()) }

// YAML writes what JSON does, as YAML.
func (a Applied) YAML(w io.Writer) error { return writeYAML(w, a.rows()) }

// Table writes a line for each result, and the totals.
func (a Applied) Table(p *terminal.Printer) {
	plain := terminal.Plain.Of
	lines := [][]terminal.Span{terminal.Bold.Each("POLICY", "RULE", "RESOURCE", "RESULT", "MESSAGE")}
	for _, row := range a.rows() {
		lines = append(lines, []terminal.Span{
			plain(row.Policy), plain(row.Rule), plain(joinParts("/", row.Kind, row.Namespace, row.Name)),
			outcomeSpan(row.Result), plain(strings.Join(strings.Fields(row.Message), " ")),
		})
	}
	p.Table("", lines)
	p.Line()
	p.Line(terminal.Bold.Of(a.Totals().String()))
}

// JUnit writes a test suite for each policy.
func (a Applied) JUnit(w io.Writer) error {
	var suites []junitSuite
	index := map[string]int{}
	for _, row := range a.rows() {
		if _, found := index[row.Policy]; !found {
			index[row.Policy], suites = len(suites), append(suites, junitSuite{Name: row.Policy})
		}
		entry := junitCase{Class: cmp.Or(row.Rule, row.Policy), Name: joinParts("/", row.Kind, row.Namespace, row.Name)}
		switch note := (&junitNote{Message: row.Message}); row.Result {
		case policy.Fail:
			entry.Failure = note
		case policy.Error:
			entry.Error = note
		case policy.Skip:
			entry.Skipped = note
		case objectscan.Warn:
			entry.Output = "warning: " + row.Message
		}
		s := &suites[index[row.Policy]]
		s.Cases = append(s.Cases, entry)
	}
	return writeJUnit(w, suites)
}
