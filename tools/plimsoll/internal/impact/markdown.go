package impact

import (
	"fmt"
	"io"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/truncate"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

// GitHub refuses a comment of more than 65,536 characters. The lists end at maxMarkdownBytes, which leaves room for the last entry, the gaps and the notes.
const (
	maxMarkdownBytes = 35_000
	maxCodeBytes     = 500
	maxReasons       = 10
)

// Markdown writes a comment for a pull request.
func (r *Report) Markdown(w io.Writer) error {
	var out strings.Builder
	fmt.Fprintf(&out, "## %s\n\nJudged %s.\n", r.headline(), code(r.scope()))
	if len(r.Gaps()) > 0 {
		out.WriteString("\n**This run is incomplete.** The gaps are listed below.\n")
	}
	for i, s := range r.sections() {
		if i > 0 || !s.IsNew {
			fmt.Fprintf(&out, "\n### %s\n", s.Title)
		}
		out.WriteString("\n")
		for shown, e := range s.Entries {
			if out.Len() > maxMarkdownBytes {
				fmt.Fprintf(&out, "- And %d more, which the other formats list.\n", len(s.Entries)-shown)
				break
			}
			writeEntry(&out, e)
		}
	}
	writeList(&out, "Gaps", r.Gaps())
	writeList(&out, "Notes", r.AllNotes())
	_, err := io.WriteString(w, out.String())
	return err
}

func writeList(out *strings.Builder, title string, items []string) {
	if len(items) > 0 {
		fmt.Fprintf(out, "\n### %s\n\n", title)
	}
	for _, item := range items[:min(len(items), maxReasons)] {
		fmt.Fprintf(out, "- %s\n", code(item))
	}
	if len(items) > maxReasons {
		fmt.Fprintf(out, "- And %d more.\n", len(items)-maxReasons)
	}
}

func writeEntry(out *strings.Builder, e entry) {
	fmt.Fprintln(out, strings.TrimSpace("- "+code(e.Name)+" "+code(e.Remark)))
	for _, why := range e.Reasons[:min(len(e.Reasons), maxReasons)] {
		fmt.Fprintf(out, "  - %s refuses %s: %s\n", code(why.Rule), code(why.Request), code(strings.ReplaceAll(why.Message, "\n", "; ")))
	}
	if len(e.Reasons) > maxReasons {
		fmt.Fprintf(out, "  - And %d more.\n", len(e.Reasons)-maxReasons)
	}
}

// code makes a code span, the one place where neither Markdown nor GitHub's mentions and links have any effect.
func code(text string) string {
	text = truncate.Bytes(terminal.Escape(text), maxCodeBytes)
	if text == "" {
		return ""
	}
	fence := "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}
