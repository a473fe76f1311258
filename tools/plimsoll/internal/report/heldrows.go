package report

import (
	"cmp"
	"io"
	"strings"
	"unique"

	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

// A table starts with the widths of all its rows, and JUnit with their counts, so these two formats wait for the end.

// heldRow is a resultRow in 24 bytes. Its parts repeat, and are held once.
type heldRow struct {
	rule     unique.Handle[heldRule]
	resource unique.Handle[string]
	message  unique.Handle[string]
}

type heldRule struct {
	policy, name string
	result       policy.Outcome
}

func (a *Applied) holdRows(keep func(heldRow)) error {
	return a.eachRow(func(row resultRow) error {
		keep(heldRow{unique.Make(heldRule{row.Policy, row.Rule, row.Result}), unique.Make(joinParts("/", row.Kind, row.Namespace, row.Name)), unique.Make(row.Message)})
		return nil
	})
}

// Table writes a line for each result, and the totals.
func (a *Applied) Table(p *terminal.Printer) error {
	header := terminal.Bold.Each("POLICY", "RULE", "RESOURCE", "RESULT", "MESSAGE")
	var rows []heldRow
	columns := terminal.Columns{}.Widened(header)
	err := a.holdRows(func(row heldRow) { rows, columns = append(rows, row), columns.Widened(row.cells()) })
	if err != nil {
		return err
	}
	p.Row(columns, "", header)
	for _, row := range rows {
		p.Row(columns, "", row.cells())
	}
	p.Line()
	p.Line(terminal.Bold.Of(a.Totals.String()))
	return p.Flush()
}

func (r heldRow) cells() []terminal.Span {
	plain, rule := terminal.Plain.Of, r.rule.Value()
	return []terminal.Span{
		plain(rule.policy), plain(rule.name), plain(r.resource.Value()), outcomeSpan(rule.result), plain(strings.Join(strings.Fields(r.message.Value()), " ")),
	}
}

// JUnit writes a test suite for each policy.
func (a *Applied) JUnit(w io.Writer) error {
	var suites []junitSuite
	byPolicy := map[string][]heldRow{}
	err := a.holdRows(func(row heldRow) {
		name := row.rule.Value().policy
		if byPolicy[name] == nil {
			suites = append(suites, junitSuite{name, func(yield func(junitCase) bool) {
				for _, row := range byPolicy[name] {
					if !yield(row.junitCase()) {
						return
					}
				}
			}})
		}
		byPolicy[name] = append(byPolicy[name], row)
	})
	if err != nil {
		return err
	}
	return writeJUnit(w, suites)
}

func (r heldRow) junitCase() junitCase {
	rule := r.rule.Value()
	entry := junitCase{Class: cmp.Or(rule.name, rule.policy), Name: r.resource.Value()}
	switch note := (&junitNote{Message: r.message.Value()}); rule.result {
	case policy.Fail:
		entry.Failure = note
	case policy.Error:
		entry.Error = note
	case policy.Skip:
		entry.Skipped = note
	case objectscan.Warn:
		entry.Output = "warning: " + note.Message
	}
	return entry
}
