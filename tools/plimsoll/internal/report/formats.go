// Package report writes what the commands found, as text for people or in a format for programs.
//
// Writers keep the order of what they are given. Every format escapes the text that comes from files.
// They write each result as it comes, unless the format starts with something that depends on them all.
package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

// WriteJSON writes indented JSON that is safe to show on a terminal.
func WriteJSON(w io.Writer, value any) error {
	encoded, err := marshalJSON(value, "")
	if err == nil {
		_, err = w.Write(append(encoded, '\n'))
	}
	return err
}

// marshalJSON starts every line but the first with prefix.
func marshalJSON(value any, prefix string) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent(prefix, "  ")
	err := encoder.Encode(value)
	return escapeJSON(bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))), err
}

// escapeJSON escapes the control characters that JSON allows in a string, such as U+009B.
func escapeJSON(encoded []byte) []byte {
	unsafe := func(r rune) bool { return r != '\n' && terminal.Unsafe(r) }
	if !bytes.ContainsFunc(encoded, unsafe) {
		return encoded
	}
	var escaped bytes.Buffer
	for _, r := range string(encoded) {
		if unsafe(r) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.Bytes()
}

// marshalYAML converts from JSON. It escapes first, because the YAML parser refuses raw control characters.
func marshalYAML(value any) ([]byte, error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return yaml.JSONToYAML(escapeJSON(encoded))
}

func writeYAML(w io.Writer, value any) error {
	encoded, err := marshalYAML(value)
	if err != nil {
		return err
	}
	_, err = w.Write(encoded)
	return err
}

func writeMarkdownHeader(w io.Writer, names ...string) error {
	_, err := io.WriteString(w, "| "+strings.Join(names, " | ")+" |\n"+strings.Repeat("|---", len(names))+"|\n")
	return err
}

func writeMarkdownRow(w io.Writer, cells ...string) error {
	var row strings.Builder
	for _, cell := range cells {
		row.WriteString("| " + markdownCell(cell) + " ")
	}
	_, err := io.WriteString(w, row.String()+"|\n")
	return err
}

func markdownCell(text string) string {
	var cell strings.Builder
	for _, r := range escapeLines(strings.TrimSpace(text)) {
		switch {
		case r == '\n':
			cell.WriteString("<br>")
		case strings.ContainsRune("\\`*_[]<>|&~$@", r):
			cell.WriteString(`\` + string(r))
		default:
			cell.WriteRune(r)
		}
	}
	return cell.String()
}

// escapeLines is terminal.Escape for text that may keep its line breaks.
func escapeLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = terminal.Escape(line)
	}
	return strings.Join(lines, "\n")
}

// joinParts joins the parts that are not empty.
func joinParts(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

// FirstOf lists at most limit names, and counts the rest.
func FirstOf(names []string, limit int) string {
	return andMore(names[:min(len(names), limit)], len(names))
}

func andMore(shown []string, total int) string {
	if total > len(shown) {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), total-len(shown))
	}
	return strings.Join(shown, ", ")
}
