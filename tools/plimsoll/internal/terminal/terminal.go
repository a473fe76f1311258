// Package terminal writes text for people. Whatever it is given is printed as text: only the
// package's own styles become escape sequences, and only on a terminal.
//
// A Printer buffers, and belongs to one goroutine.
package terminal

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Style is a colour or weight, as the parameter of an ANSI escape sequence.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
)

// Span is text in one style.
type Span struct {
	Style Style
	Text  string
}

// Of returns text in this style.
func (s Style) Of(text string) Span { return Span{s, text} }

// Each returns a span in this style for each text.
func (s Style) Each(texts ...string) (spans []Span) {
	for _, text := range texts {
		spans = append(spans, s.Of(text))
	}
	return spans
}

// Printer writes lines.
type Printer struct {
	out    *bufio.Writer
	colour bool
}

// WantsColour reports whether w is a terminal whose user has not turned colour off.
func WantsColour(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && term.IsTerminal(int(file.Fd()))
}

// NewPrinter returns a Printer on w.
func NewPrinter(w io.Writer, colour bool) *Printer {
	return &Printer{out: bufio.NewWriter(w), colour: colour}
}

// Line writes one line. A line break inside a span is shown as \n.
func (p *Printer) Line(spans ...Span) {
	for _, span := range spans {
		text := Escape(span.Text)
		if p.colour && span.Style != Plain && text != "" {
			text = "\x1b[" + string(span.Style) + "m" + text + "\x1b[0m"
		}
		_, _ = p.out.WriteString(text) // Flush reports the first failure
	}
	_ = p.out.WriteByte('\n')
}

// Linef writes one plain line.
func (p *Printer) Linef(format string, args ...any) { p.Line(Plain.Of(fmt.Sprintf(format, args...))) }

// Block writes each line of text after indent, so that no line from a file can be mistaken for our own output.
func (p *Printer) Block(indent, text string) {
	for line := range strings.Lines(strings.TrimSpace(text)) {
		p.Line(Plain.Of(strings.TrimRight(indent+line, " \r\n")))
	}
}

// Diff writes a unified diff after indent.
func (p *Printer) Diff(indent, diff string) {
	for line := range strings.Lines(diff) {
		style := Plain
		switch line[0] {
		case '+':
			style = Green
		case '-':
			style = Red
		case '@':
			style = Faint
		}
		p.Line(Plain.Of(indent), style.Of(strings.TrimSuffix(line, "\n")))
	}
}

// Flush writes what is buffered, and returns the first error of any write.
func (p *Printer) Flush() error { return p.out.Flush() }

// Escape spells out control characters, direction overrides and bytes that are not UTF-8.
func Escape(text string) string {
	if !strings.ContainsFunc(text, Unsafe) {
		return text
	}
	var escaped strings.Builder
	for _, r := range text {
		if Unsafe(r) {
			escaped.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

// Unsafe reports whether a terminal may act on r instead of showing it.
func Unsafe(r rune) bool {
	return unicode.IsControl(r) || r >= utf8.RuneSelf && (r == utf8.RuneError || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp))
}
