package scan

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/version"
)

var (
	//go:embed page/page.html
	pageHTML string
	//go:embed page/page.css
	pageCSS string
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
	// Results are policy, namespace, and the texts of result, kind, name, rule and message.
	Results [][7]int `json:"results"`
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
	}{f, data, version.String(), hashOf(pageCSS), hashOf(pageJS), template.CSS(pageCSS), template.JS(pageJS)}) //nolint:gosec // Both are embedded files.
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
		fmt.Fprintf(out, "%s[%d,%d,%d,%d,%d,%d,%d]", separator, row[0], row[1], row[2], row[3], row[4], row[5], row[6])
		separator = ","
	}
	fmt.Fprintf(out, "%s%s", dataEnd, tail)
	return out.Flush()
}

func hashOf(source string) string {
	sum := sha256.Sum256([]byte(source))
	return base64.StdEncoding.EncodeToString(sum[:])
}

// pageData leaves Results empty, and has the texts of every row that rowOf gives for them.
func (f *Findings) pageData() (data pageData, rowOf func(Result) [7]int) {
	data = pageData{Policies: f.Policies, Namespaces: []string{}, Texts: []string{}, Cells: [][7]int{}, Results: [][7]int{}}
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
	rowOf = func(r Result) [7]int {
		return [7]int{policies[r.source], namespaces[r.Namespace], text(string(r.Result)), text(r.Kind), text(r.Name), text(r.Rule), text(r.Message)}
	}
	for _, r := range f.Results {
		rowOf(r)
	}
	return data, rowOf
}
