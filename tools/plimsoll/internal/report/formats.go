// Package report writes what the commands found, as text for people or in a format for programs.
//
// Writers keep the order of what they are given. Every format escapes the text that comes from files.
package report

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

// WriteJSON writes indented JSON that is safe to show on a terminal.
func WriteJSON(w io.Writer, value any) error {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := w.Write(escapeJSON(buffer.Bytes()))
	return err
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

func writeMarkdown(w io.Writer, header []string, rows [][]string) error {
	var table strings.Builder
	table.WriteString("| " + strings.Join(header, " | ") + " |\n" + strings.Repeat("|---", len(header)) + "|\n")
	for _, row := range rows {
		for _, cell := range row {
			table.WriteString("| " + markdownCell(cell) + " ")
		}
		table.WriteString("|\n")
	}
	_, err := io.WriteString(w, table.String())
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

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
	Skipped  int `xml:"skipped,attr"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string     `xml:"classname,attr"`
	Name    string     `xml:"name,attr"`
	Failure *junitNote `xml:"failure"`
	Error   *junitNote `xml:"error"`
	Skipped *junitNote `xml:"skipped"`
	Output  string     `xml:"system-out,omitempty"`
}

type junitNote struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func (n *junitCounts) add(c junitCase) {
	n.Tests++
	switch {
	case c.Failure != nil:
		n.Failures++
	case c.Error != nil:
		n.Errors++
	case c.Skipped != nil:
		n.Skipped++
	}
}

func writeJUnit(w io.Writer, suites []junitSuite) error {
	root := struct {
		XMLName xml.Name `xml:"testsuites"`
		junitCounts
		Suites []junitSuite `xml:"testsuite"`
	}{Suites: suites}
	for i := range suites {
		for _, c := range suites[i].Cases {
			suites[i].add(c)
			root.add(c)
		}
	}
	encoded, err := xml.MarshalIndent(root, "", "  ")
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, xml.Header+escapeLines(string(encoded))+"\n")
	return err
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
