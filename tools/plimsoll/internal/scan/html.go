package scan

import (
	"bufio"
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/version"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/htmlpage"
)

var (
	//go:embed page/page.html
	pageHTML string
	//go:embed page/page.js
	pageJS string
)

// pageData is what the page's script draws from. Rows refer to the lists by index, which keeps a large page small.
type pageData struct {
	Policies   []*Policy `json:"policies"`
	Namespaces []string  `json:"namespaces"`
	Texts      []string  `json:"texts"`
	// Cells are policy, namespace, and the counts of fail, error, warn, pass and skip.
	Cells [][7]int `json:"cells"`
	// Workloads are namespace, the count of objects, and the texts of kind, name and rules, and then the policies.
	Workloads [][]int `json:"workloads"`
	// Results are policy, namespace, and the texts of result, kind, name, rule, message and remark.
	Results [][8]int `json:"results"`
}

// HTML writes one page that needs nothing else. Text from the cluster and the policies reaches it only as
// escaped data, and its Content-Security-Policy lets nothing run or load but its own script and style.
func (f *Findings) HTML(w io.Writer) error {
	page, err := template.New("page").Parse(pageHTML)
	if err != nil {
		return err
	}
	data, rowOf := f.pageData()
	var rest bytes.Buffer
	err = page.Execute(&rest, struct {
		*Findings
		Data                           pageData
		Version, StyleHash, ScriptHash string
		Style                          template.CSS
		Script                         template.JS
	}{f, data, version.String(), htmlpage.Hash(htmlpage.Style()), htmlpage.Hash(pageJS), template.CSS(htmlpage.Style()), template.JS(pageJS)}) //nolint:gosec // Both are embedded files.
	if err != nil {
		return err
	}
	// The rows are only numbers, and go straight to where the data ends. Escaped text cannot pass for that place.
	const dataEnd = "]}</script>"
	head, tail, _ := bytes.Cut(rest.Bytes(), []byte(dataEnd))
	out := bufio.NewWriter(w)
	_, _ = out.Write(head) // Flush reports the first failure.
	separator := ""
	for _, r := range f.Results {
		row := rowOf(r)
		fmt.Fprintf(out, "%s[%d,%d,%d,%d,%d,%d,%d,%d]", separator, row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7])
		separator = ","
	}
	fmt.Fprintf(out, "%s%s", dataEnd, tail)
	return out.Flush()
}

// pageData leaves Results empty, and has the texts of every row that rowOf gives for them.
func (f *Findings) pageData() (data pageData, rowOf func(Result) [8]int) {
	data = pageData{Policies: f.Policies, Namespaces: []string{}, Texts: []string{}, Cells: [][7]int{}, Results: [][8]int{}}
	policies, namespaces, texts := map[*Policy]int{}, map[string]int{}, map[string]int{}
	for i, p := range f.Policies {
		policies[p] = i
	}
	for i, namespace := range f.Namespaces {
		namespaces[namespace.Name], data.Namespaces = i, append(data.Namespaces, cmp.Or(namespace.Name, clusterScoped))
	}
	text := func(value string) int {
		if _, known := texts[value]; !known {
			texts[value], data.Texts = len(data.Texts), append(data.Texts, value)
		}
		return texts[value]
	}
	for c, s := range f.cells {
		data.Cells = append(data.Cells, [7]int{policies[c.policy], namespaces[c.namespace.Name], s.Fail, s.Error, s.Warn, s.Pass, s.Skip})
	}
	slices.SortFunc(data.Cells, func(a, b [7]int) int { return slices.Compare(a[:], b[:]) })
	data.Workloads = [][]int{}
	for _, w := range f.Workloads {
		namespace, isScanned := namespaces[w.Namespace]
		if !isScanned {
			namespace = -1 // A cluster-scoped owner of namespaced objects.
		}
		row := []int{namespace, w.Objects, text(w.Kind), text(w.Name), text(w.describeRules())}
		for _, rule := range w.Rules {
			row = append(row, slices.IndexFunc(f.Policies, func(p *Policy) bool { return p.Kind == rule.PolicyKind && p.Name == rule.Policy }))
		}
		data.Workloads = append(data.Workloads, row)
	}
	rowOf = func(r Result) [8]int {
		return [8]int{policies[r.source], namespaces[r.Namespace], text(string(r.Result)), text(r.Kind), text(r.Name), text(r.Rule), text(r.Message), text(r.remark())}
	}
	for _, r := range f.Results {
		rowOf(r)
	}
	return data, rowOf
}
