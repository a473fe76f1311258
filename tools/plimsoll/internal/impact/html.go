package impact

import (
	_ "embed"
	"html/template"
	"io"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/version"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/htmlpage"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

//go:embed page.html
var pageHTML string

// HTML writes one page that needs nothing else. It has no script, and its Content-Security-Policy allows none.
func (r *Report) HTML(w io.Writer) error {
	page, err := template.New("page").Funcs(template.FuncMap{"visible": visible}).Parse(pageHTML)
	if err != nil {
		return err
	}
	return page.Execute(w, struct {
		*Report
		Headline, Scope, Version, StyleHash string
		Sections                            []section
		Style                               template.CSS
	}{r, r.headline(), r.scope(), version.String(), htmlpage.Hash(htmlpage.Style()), r.sections(), template.CSS(htmlpage.Style())}) //nolint:gosec // It is an embedded file.
}

// visible spells out the characters that could hide or reorder a line.
func visible(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = terminal.Escape(line)
	}
	return strings.Join(lines, "\n")
}
