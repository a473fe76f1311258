package pattern

import (
	"strings"
	"unicode/utf8"

	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// Operators are the characters that have a meaning in a pattern's strings.
const Operators = "*?|&!<>"

// A character that is meant literally is replaced by a byte that UTF-8 never uses, so that no parser of
// operators, ranges or anchors sees it. The i-th of hideable becomes firstHidden + i.
const (
	hideable    = Operators + "-("
	firstHidden = 0xF5
)

// Literal returns what matches text and nothing else, as a value or as a key.
func Literal(text string) string {
	anchor, _ := ParseKey(text)
	_, isRange := parseRange(strings.TrimSpace(text))
	if anchor == None && !isRange && !strings.ContainsAny(text, Operators) {
		return text
	}
	return hide(text, hideable)
}

func hide(text, characters string) string {
	hidden := []byte(text)
	for i, c := range hidden {
		if strings.IndexByte(characters, c) >= 0 {
			hidden[i] = firstHidden + byte(strings.IndexByte(hideable, c))
		}
	}
	return string(hidden)
}

func hasLiterals(text string) bool { return !utf8.ValidString(text) }

func restore(text string) string { return reveal(text, hideable) }

func reveal(text, characters string) string {
	if !hasLiterals(text) {
		return text
	}
	plain := []byte(text)
	for i, c := range plain {
		if at := int(c) - firstHidden; at >= 0 && at < len(hideable) && strings.IndexByte(characters, hideable[at]) >= 0 {
			plain[i] = hideable[at]
		}
	}
	return string(plain)
}

// matchWildcard lets a literal * or ? in the pattern match only itself.
func matchWildcard(pattern, text string) bool {
	if !hasLiterals(pattern) {
		return wildcard.Match(pattern, text)
	}
	const wildcards = "*?"
	return wildcard.Match(reveal(pattern, strings.TrimPrefix(hideable, wildcards)), hide(text, wildcards))
}

// Readable returns a part of a pattern with its literals as they were given.
func Readable(pattern any) any {
	switch p := pattern.(type) {
	case string:
		return restore(p)
	case []any:
		items := make([]any, len(p))
		for i := range p {
			items[i] = Readable(p[i])
		}
		return items
	case map[string]any:
		fields := make(map[string]any, len(p))
		for key, value := range p {
			fields[restore(key)] = Readable(value)
		}
		return fields
	default:
		return pattern
	}
}
