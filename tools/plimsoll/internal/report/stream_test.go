package report

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/admit"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

func awkwardTexts() []string {
	return []string{
		"", "plain", "yes", "010", "- a: b", "two\nlines\n", "blank lines\n\n\n", "  indented\n...\n", "\x1b[2J\u009b\u202e\x00<&>]]>", "\xff",
		"\n  \"results\": []", strings.Repeat("a long line that has to be folded: ", 9), strings.Repeat("'quoted' and é ", 12) + "\t",
	}
}

// verdictsOf gives so many verdicts, with every awkward text in every place, and then fails if told to.
func verdictsOf(count int, failure error) admit.Verdicts {
	texts, outcomes := awkwardTexts(), []policy.Outcome{policy.Pass, policy.Fail, policy.Error, policy.Skip}
	return func(visit func(*admit.Verdict) error) error {
		for i := range count {
			text := func(step int) string { return texts[(i+step)%len(texts)] }
			object := input.Object{"apiVersion": "v1", "kind": "Pod", "metadata": map[string]any{"name": text(0)}}
			v := &admit.Verdict{Request: &policy.Request{Name: text(0), Namespace: "shop", Object: object}, Object: object}
			for step := range 3 {
				v.Results = append(v.Results, policy.Result{
					Policy: &policy.Info{Name: text(step)}, Rule: &policy.Rule{Name: text(step + 1)}, Outcome: outcomes[(i+step)%len(outcomes)], Message: text(2 * step),
				})
			}
			if err := visit(v); err != nil {
				return err
			}
		}
		return failure
	}
}

func printed(w io.Writer, write func(*terminal.Printer) error) error {
	return write(terminal.NewPrinter(w, false))
}

func streamedFormats() map[string]func(*Applied, io.Writer) error {
	return map[string]func(*Applied, io.Writer) error{
		"json":        func(a *Applied, w io.Writer) error { return a.Rows(NewJSONList(w)) },
		"yaml":        func(a *Applied, w io.Writer) error { return a.Rows(NewYAMLList(w)) },
		"report":      func(a *Applied, w io.Writer) error { return a.PolicyReport(w, false, time.Unix(7, 0)) },
		"json report": func(a *Applied, w io.Writer) error { return a.PolicyReport(w, true, time.Unix(7, 0)) },
		"explain":     (*Applied).ExplainJSON,
		"review":      (*Applied).Reviews,
		"junit":       (*Applied).JUnit,
		"table":       func(a *Applied, w io.Writer) error { return printed(w, a.Table) },
		"text": func(a *Applied, w io.Writer) error {
			return printed(w, func(p *terminal.Printer) error { return a.Text(p, TextOptions{All: true}) })
		},
	}
}

type gathered struct{ items []any }

func (g *gathered) Add(item any) error {
	g.items = append(g.items, item)
	return nil
}

func (*gathered) End() error { return nil }

// writtenWhole gives each format as its library writes it from one value.
func writtenWhole(t *testing.T, count int) map[string]string {
	a, rows, results := &Applied{Verdicts: verdictsOf(count, nil)}, &gathered{[]any{}}, &gathered{[]any{}}
	explanations := []explanation{}
	err := errors.Join(a.Rows(rows), (&Applied{Verdicts: a.Verdicts}).addResults(results, time.Unix(7, 0)), a.Verdicts(func(v *admit.Verdict) error {
		explanations = append(explanations, a.explanations(v)...)
		return nil
	}))
	whole := clusterReport{reportHeader{"openreports.io/v1alpha1", "ClusterReport", metav1.ObjectMeta{Name: "merged"}}, []reportResult{}, a.Totals}
	for _, result := range results.items {
		whole.Results = append(whole.Results, result.(reportResult))
	}
	texts := map[string]string{}
	write := func(name string, as func(io.Writer, any) error, value any) {
		var out strings.Builder
		err, texts[name] = errors.Join(err, as(&out, value)), out.String()
	}
	write("json", WriteJSON, rows.items)
	write("yaml", writeYAML, rows.items)
	write("report", writeYAML, whole)
	write("json report", WriteJSON, whole)
	write("explain", WriteJSON, explanations)
	write("junit", writeWholeJUnit, a)
	write("table", func(w io.Writer, _ any) error {
		lines := [][]terminal.Span{terminal.Bold.Each("POLICY", "RULE", "RESOURCE", "RESULT", "MESSAGE")}
		for _, item := range rows.items {
			row := item.(resultRow)
			lines = append(lines, terminal.Plain.Each(
				row.Policy, row.Rule, joinParts("/", row.Kind, row.Namespace, row.Name), strings.ToUpper(string(row.Result)), strings.Join(strings.Fields(row.Message), " ")))
		}
		p := terminal.NewPrinter(w, false)
		p.Table("", lines)
		p.Linef("")
		p.Linef("%s", whole.Summary)
		return p.Flush()
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return texts
}

func writeWholeJUnit(w io.Writer, applied any) error {
	type element struct {
		XMLName  xml.Name
		Name     *string     `xml:"name,attr"`
		Tests    int         `xml:"tests,attr"`
		Failures int         `xml:"failures,attr"`
		Errors   int         `xml:"errors,attr"`
		Skipped  int         `xml:"skipped,attr"`
		Cases    []junitCase `xml:"testcase"`
		Suites   []*element
	}
	root, byPolicy := &element{XMLName: xml.Name{Local: "testsuites"}}, map[string]*element{}
	err := applied.(*Applied).holdRows(func(row heldRow) {
		rule := row.rule.Value()
		if byPolicy[rule.policy] == nil {
			byPolicy[rule.policy] = &element{XMLName: xml.Name{Local: "testsuite"}, Name: &rule.policy}
			root.Suites = append(root.Suites, byPolicy[rule.policy])
		}
		s := byPolicy[rule.policy]
		s.Cases = append(s.Cases, row.junitCase())
		for _, e := range []*element{root, s} {
			e.Tests++
			if count := map[policy.Outcome]*int{policy.Fail: &e.Failures, policy.Error: &e.Errors, policy.Skip: &e.Skipped}[rule.result]; count != nil {
				*count++
			}
		}
	})
	encoded, marshalErr := xml.MarshalIndent(root, "", "  ")
	fmt.Fprint(w, xml.Header, escapeLines(string(encoded)), "\n")
	return errors.Join(err, marshalErr)
}

func TestAStreamHasTheBytesOfTheWholeDocument(t *testing.T) {
	for _, count := range []int{0, 1, 3 * len(awkwardTexts())} {
		for name, want := range writtenWhole(t, count) {
			var got strings.Builder
			out := NewOutput(&got)
			if err := out.Finish(streamedFormats()[name](&Applied{Verdicts: verdictsOf(count, nil)}, out)); err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(want, got.String()); diff != "" {
				t.Errorf("%s of %d (-whole +streamed):\n%s", name, count, diff)
			}
		}
	}
}

func TestAListInsideAnItemHasTheBytesOfTheWholeDocument(t *testing.T) {
	type item struct {
		Before string   `json:"before"`
		Texts  []string `json:"results"`
		After  []string `json:"after"`
	}
	items := []item{{"\n    \"results\": []", awkwardTexts(), []string{}}, {"", []string{}, []string{"a"}}}
	var got, want strings.Builder
	list := NewJSONList(&got)
	for _, one := range items {
		inner, err := list.AddListIn(item{one.Before, []string{}, one.After}, "results")
		if err := errors.Join(err, AddAll(inner, one.Texts)); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(list.End(), WriteJSON(&want, items)); err != nil || got.String() != want.String() {
		t.Errorf("%v:\n%s", err, cmp.Diff(want.String(), got.String()))
	}
}

func TestAFailureLeavesNothingThatLooksComplete(t *testing.T) {
	failure := errors.New("the server has gone")
	for name, write := range streamedFormats() {
		for _, count := range []int{2, 700} {
			var got strings.Builder
			out := NewOutput(&got)
			if err := out.Finish(write(&Applied{Verdicts: verdictsOf(count, failure)}, out)); !errors.Is(err, failure) {
				t.Errorf("%s: got %v", name, err)
			}
			text, waits := got.String(), count == 2 || name == "table" || name == "junit"
			if waits != (text == "") {
				t.Errorf("%s of %d wrote %d bytes before the failure", name, count, len(text))
			}
			if !waits && (!strings.HasSuffix(text, "\n"+incomplete) || json.Valid([]byte(text)) || name != "review" && yaml.Unmarshal([]byte(text), new(any)) == nil) {
				t.Errorf("%s ends in %q", name, text[max(0, len(text)-200):])
			}
		}
	}
}

func TestAFileThatCannotBeFinishedIsLeftEmpty(t *testing.T) {
	path, failure := filepath.Join(t.TempDir(), "a.yaml"), errors.New("the disk is full")
	err := WriteFile(path, 0o600, func(w io.Writer) error {
		fmt.Fprintln(w, "a: b")
		return failure
	})
	if content, readErr := os.ReadFile(path); !errors.Is(err, failure) || readErr != nil || len(content) > 0 {
		t.Errorf("got %v, and the file has %q: %v", err, content, readErr)
	}
}
