package scan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/manifest"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/version"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/htmlpage"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/report"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

const markup = "</script><!--<img src=x onerror=alert(1)>\x1b[2J {0} [a](b)"

// roles has one object with markup in its name, in each of 25 namespaces, and then fails with markup too.
type roles struct{}

func (roles) Get(context.Context, kube.Ref, any) error {
	return apierrors.NewNotFound(schema.GroupResource{}, "")
}

func (roles) Scan(_ context.Context, ref kube.Ref, _ metav1.ListOptions, _ bool, each func([]byte) error) error {
	if ref.Resource.Resource != "roles" {
		return nil
	}
	for i := range 25 {
		item, _ := json.Marshal(map[string]any{"metadata": map[string]string{"name": markup, "namespace": fmt.Sprint("n", i)}})
		if err := each(item); err != nil {
			return err
		}
	}
	return fmt.Errorf("%s", markup)
}

func scanned(t *testing.T) *Findings {
	documents, err := manifest.Parse("my policies/p.yaml", []byte(`# The policy
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: quotes, annotations: {policies.kyverno.io/severity: high}}
spec:
  matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: [v1], operations: [CREATE], resources: [roles]}]}
  validations: [{expression: "object.metadata.namespace == 'n0'", messageExpression: "object.metadata.name"}]
`))
	if err != nil {
		t.Fatal(err)
	}
	policies, _ := input.Compile(documents)
	return Run(t.Context(), Config{
		Policies: policies, Cluster: roles{}, Server: markup, Installation: defaultFlags(), Progress: &Progress{Out: io.Discard},
		Discovery: storeclient.Discovery{Failed: []string{"dead.io/v1"}, Resources: []storeclient.APIResource{
			{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "Role", Plural: "roles", Namespaced: true, Verbs: []string{"list", "delete"}},
		}},
	})
}

func TestThePageHoldsClusterTextAsData(t *testing.T) {
	var out strings.Builder
	if err := scanned(t).HTML(&out); err != nil {
		t.Fatal(err)
	}
	page := out.String()
	if strings.Contains(page, "<img") || strings.Contains(page, "<!--") || strings.Count(page, "</script>") != 2 {
		t.Error("markup from the cluster is in the page")
	}
	between := func(start, end string) string {
		_, rest, _ := strings.Cut(page, start)
		inner, _, _ := strings.Cut(rest, end)
		return inner
	}
	var data pageData
	if err := json.Unmarshal([]byte(between(`id="data">`, "</script>")), &data); err != nil || !slices.Contains(data.Texts, markup) || len(data.Results) != 24 || len(data.Cells) != 25 {
		t.Errorf("the data is %+v: %v", data, err)
	}
	want := fmt.Sprintf("default-src 'none'; base-uri 'none'; form-action 'none'; style-src 'sha256-%s'; script-src 'sha256-%s'",
		htmlpage.Hash(between("<style>", "</style>")), htmlpage.Hash(between("<script>", "</script>")))
	if got := html.UnescapeString(between(`Policy" content="`, `"`)); got != want {
		t.Errorf("the page would not run under\n%s, but under\n%s", got, want)
	}
	if sink := regexp.MustCompile(`(inner|outer|insertAdjacent)HTML|document\.write|https?://`).FindString(page); sink != "" {
		t.Errorf("the page has %s", sink)
	}
}

func TestJSONAndSARIFEscapeControlCharacters(t *testing.T) {
	findings := scanned(t)
	findings.Results[0].Message = "a\u009b2J"
	for name, write := range map[string]func(io.Writer) error{"JSON": findings.JSON, "SARIF": findings.SARIF} {
		var out strings.Builder
		if err := write(&out); err != nil || strings.Contains(out.String(), "\u009b") || !strings.Contains(out.String(), `a\u009b2J`) {
			t.Errorf("%s: %v in %q", name, err, &out)
		}
	}
}

func TestSARIF(t *testing.T) {
	findings := scanned(t)
	findings.Results, findings.Gaps = findings.Results[:1], []string{"no {list}"}
	findings.Results[0].Name, findings.Results[0].Rule = "a", "r"
	findings.Results[0].Workload.Name = "a"
	var out strings.Builder
	var got, want any
	if err := errors.Join(findings.SARIF(&out), json.Unmarshal([]byte(out.String()), &got), json.Unmarshal([]byte(`{
		"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0",
		"runs": [{
			"tool": {"driver": {"name": "plimsoll", "version": "`+version.String()+`", "rules": [
				{"id": "ValidatingPolicy/quotes", "shortDescription": {"text": "quotes"}, "properties": {"security-severity": "8.0"}}]}},
			"invocations": [{"executionSuccessful": false, "toolExecutionNotifications": [
				{"level": "error", "message": {"text": "no {{list}}"}}]}],
			"results": [{
				"ruleId": "ValidatingPolicy/quotes", "ruleIndex": 0, "level": "error",
				"message": {"text": "Role/n1/a, rule r: </script><!--<img src=x onerror=alert(1)>\u001b[2J {{0}} [a] (b)"},
				"locations": [{
					"physicalLocation": {"artifactLocation": {"uri": "my%20policies/p.yaml"}, "region": {"startLine": 2}},
					"logicalLocations": [{"name": "a", "fullyQualifiedName": "Role/n1/a", "kind": "resource"}]}],
				"partialFingerprints": {"object/v1": "5c1a13f0b1f9b839224dabc05904caa8"},
				"properties": {"workload": "Role/n1/a"}}]}]}`), &want)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTextSumsUpTheOtherNamespaces(t *testing.T) {
	var out strings.Builder
	p := terminal.NewPrinter(&out, false)
	scanned(t).Text(p, true)
	if err := p.Flush(); err != nil || strings.Contains(out.String(), "\x1b") ||
		!strings.HasSuffix(out.String(), "(5 more)   4     0     0      1     0\n\nworkloads with findings: 24, never intercepted: 0\nobjects: 25, pass: 1, fail: 24, warn: 0, error: 0, skip: 0\n") {
		t.Errorf("%v:\n%s", err, &out)
	}
}

func TestStreamedFormatsHaveTheBytesOfTheWholeDocument(t *testing.T) {
	findings := scanned(t)
	var got, want, page, sarif strings.Builder
	data, rowOf := findings.pageData()
	for _, r := range findings.Results {
		data.Results = append(data.Results, rowOf(r))
	}
	wholeData, err := json.Marshal(data)
	if err := errors.Join(err, findings.JSON(&got), report.WriteJSON(&want, findings), findings.HTML(&page), findings.SARIF(&sarif)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want.String(), got.String()); diff != "" || !strings.Contains(got.String(), `"rule": "",`+"\n      "+`"apiVersion": `) {
		t.Errorf("JSON: %s\n%s", diff, &got)
	}
	if !strings.Contains(page.String(), `id="data">`+string(wholeData)+"</script>") {
		t.Errorf("the page lacks %s", wholeData)
	}
	want.Reset()
	if err := report.WriteJSON(&want, json.RawMessage(sarif.String())); err != nil || want.String() != sarif.String() {
		t.Errorf("SARIF: %v\n%s", err, cmp.Diff(want.String(), sarif.String()))
	}
}
