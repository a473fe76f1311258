package template

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// ErrNotText is wrapped by the error for a value that would act as syntax where it stands.
var ErrNotText = errors.New("only the policy's own text can do that")

var (
	identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	word       = regexp.MustCompile(`^\w*$`)
	integer    = regexp.MustCompile(`^-?\d+$`)
)

// sourceWriter puts a JMESPath expression together from the author's text and the values of inner
// variables. It follows the quotes as the JMESPath lexer will, so that no value can end them.
type sourceWriter struct {
	out []byte
	// startsWithKey is set if the expression is applied to one value, and not to all variables.
	startsWithKey bool
	// quote is the quote that is open, or zero. inJSONString is set in a string between backticks.
	quote        byte
	inJSONString bool
	// raw is the content of the open raw string, without escapes.
	raw []byte
}

// syntax adds text that the author wrote.
func (w *sourceWriter) syntax(text string) {
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case w.quote == '\'' && strings.HasPrefix(text[i:], `\'`):
			w.raw = append(w.raw, '\'')
			i++
		case w.quote == '\'' && c == '\'':
			w.closeRaw()
		case w.quote == '\'':
			w.raw = append(w.raw, c)
		case w.quote == 0 && c == '\'':
			w.quote, w.raw = c, w.raw[:0]
		case w.quote != 0 && c == '\\' && i+1 < len(text):
			w.out = append(w.out, c, text[i+1])
			i++
		default:
			w.out = append(w.out, c)
			w.follow(c)
		}
	}
}

func (w *sourceWriter) follow(c byte) {
	switch {
	case w.quote == 0 && (c == '"' || c == '`'):
		w.quote = c
	case w.quote != 0 && c == w.quote:
		w.quote, w.inJSONString = 0, false
	case w.quote == '`' && c == '"':
		w.inJSONString = !w.inJSONString
	}
}

func (w *sourceWriter) closeRaw() {
	w.quote = 0
	content := string(w.raw)
	// A raw string cannot end in a backslash, but a JSON string can.
	if strings.HasSuffix(content, `\`) {
		w.out = append(w.out, "`\""+escapeBackticks(escapeJSON(content))+"\"`"...)
		return
	}
	w.out = append(w.out, "'"+strings.ReplaceAll(content, "'", `\'`)+"'"...)
}

// wantsJSON reports whether the next value stands for a JSON value between backticks.
func (w *sourceWriter) wantsJSON() bool { return w.quote == '`' && !w.inJSONString }

// value adds the value of an inner variable.
func (w *sourceWriter) value(v Value) error {
	switch {
	case w.quote == '\'':
		w.raw = append(w.raw, v.Text...)
	case w.quote == '"':
		w.out = append(w.out, escapeJSON(v.Text)...)
	case w.inJSONString:
		w.out = append(w.out, escapeBackticks(escapeJSON(v.Text))...)
	case w.wantsJSON() && json.Valid([]byte(v.Text)):
		w.out = append(w.out, escapeBackticks(v.Text)...)
	case w.wantsJSON() && v.IsByAuthor():
		w.syntax(v.Text)
	case w.wantsJSON():
		return fmt.Errorf("the value of %.200s is not JSON, and would change the literal around it: %w", v.variable.Source, ErrNotText)
	default:
		return w.unquoted(v)
	}
	return nil
}

// unquoted lets a value that the author did not write be one key or one number. It cannot name a variable.
func (w *sourceWriter) unquoted(v Value) error {
	before := bytes.TrimSpace(w.out)
	continuesKey := len(w.out) > 0 && word.Match(w.out[len(w.out)-1:])
	startsKey := bytes.HasSuffix(before, []byte(".")) || len(before) == 0 && w.startsWithKey ||
		bytes.HasSuffix(before, []byte("|")) && !bytes.HasSuffix(before, []byte("||"))
	switch {
	case continuesKey && word.MatchString(v.Text), startsKey && identifier.MatchString(v.Text), !startsKey && integer.MatchString(v.Text):
		w.out = append(w.out, v.Text...)
	case v.IsByAuthor():
		w.syntax(v.Text)
	case startsKey:
		w.out = append(w.out, `"`+escapeJSON(v.Text)+`"`...)
	default:
		return fmt.Errorf("the value of %.200s would add to the expression around it, so put it between quotes: %w", v.variable.Source, ErrNotText)
	}
	return nil
}

func (w *sourceWriter) source() (string, error) {
	if w.quote != 0 {
		return "", fmt.Errorf("SyntaxError: Unclosed delimiter: %c", w.quote)
	}
	return strings.TrimSpace(string(w.out)), nil
}

// escapeJSON returns the inside of a JSON string.
func escapeJSON(text string) string {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return string(quoted[1 : len(quoted)-1])
}

func escapeBackticks(text string) string { return strings.ReplaceAll(text, "`", "\\`") }
