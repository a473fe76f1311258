package impact

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/owners"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

func reportOf(name string, workloads int) *Report {
	r := NewReport(time.Time{})
	r.AddCluster("", "test").Gaps = []string{name}
	ref := owners.Ref{Kind: "Role", Namespace: "shop", Name: name}
	for range workloads {
		r.Workloads = append(r.Workloads, Finding{Ref: ref, Rules: []Rule{{Source: ref, Operation: "CREATE", Kind: "Pod", Message: name, key: ruleKey{policy: "p", rule: "r"}}}})
	}
	return r
}

func TestHostileNamesStayText(t *testing.T) {
	r := reportOf("``<img src=x>\x1b[2J\n# @all", 1)
	var text, markdown, page strings.Builder
	p := terminal.NewPrinter(&text, false)
	r.Text(p)
	if err := errors.Join(p.Flush(), r.Markdown(&markdown), r.HTML(&page)); err != nil {
		t.Fatal(err)
	}
	ticks := strings.NewReplacer("'", "`")
	if diff := cmp.Diff(ticks.Replace(`1 workload in 1 namespace could not replace its Pods

Role/shop/''<img src=x>\x1b[2J\n# @all
  p/r (CREATE Pod)
    ''<img src=x>\x1b[2J
    # @all

Judged 0 workloads in test.
This run is incomplete, so there may be more.
## 1 workload in 1 namespace could not replace its Pods

Judged '0 workloads in test'.

**This run is incomplete.** The gaps are listed below.

- ''' Role/shop/''<img src=x>\x1b[2J\n# @all '''
  - 'p/r' refuses 'CREATE Pod': ''' ''<img src=x>\x1b[2J; # @all '''

### Gaps

- ''' ''<img src=x>\x1b[2J\n# @all '''
`), text.String()+markdown.String()); diff != "" {
		t.Error(diff)
	}
	if strings.ContainsAny(page.String(), "\x1b") || strings.Contains(page.String(), "<img") || !strings.Contains(page.String(), "&lt;img src=x&gt;") {
		t.Error(page.String())
	}
}

func TestMarkdownFitsInAComment(t *testing.T) {
	var out strings.Builder
	if err := reportOf(strings.Repeat("a", 200), 1000).Markdown(&out); err != nil || out.Len() > 65_536 || !strings.Contains(out.String(), "more, which the other formats list.\n") {
		t.Errorf("%d bytes: %v", out.Len(), err)
	}
}

func TestASecretStaysOutOfTheReport(t *testing.T) {
	config, _ := configFor(t, object("Secret/s", "", "data: {key: Y2FuYXJ5}"),
		clusterPolicy("quotes", "Secret", `validate: {message: "has {{request.object.data.key}}", pattern: {data: {key: other}}}`))
	var out strings.Builder
	if err := run(t, config).JSON(&out); err != nil || strings.Contains(out.String(), "Y2FuYXJ5") || !strings.Contains(out.String(), "has [redacted]") {
		t.Errorf("%v in %s", err, &out)
	}
}
