package mismatch

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

const (
	// maxTextBytes fits an image with its digest.
	maxTextBytes = 160
	// listBytes is where a list or an object stops taking entries.
	listBytes = 100
	// maxPhraseBytes is for each part of a mismatch.
	maxPhraseBytes = 300
)

// What can be wanted of a field. Each completes "wanted ...".
const (
	Set      = "a value"
	Unset    = "unset"
	Null     = "null"
	Empty    = "empty"
	NotEmpty = "a non-empty value"
)

// The beginnings of phrases, which a value completes.
const (
	StartsWith = "text that starts with "
	EndsWith   = "text that ends with "
	Contains   = "text that contains "
	Matches    = "text that matches "
	Like       = "text like "
	NotLike    = "text not like "
	OtherThan  = "a value other than "
	Entry      = "an entry "
	NoEntry    = "no entry "
)

// Compared puts an operator, which is one of ==, !=, <, <=, > and >=, and its operand into words.
func Compared(operator, operand string) string {
	switch operator {
	case "!=":
		if operand == `""` {
			return NotEmpty
		}
		return OtherThan + operand
	case "<":
		return "less than " + operand
	case "<=":
		return "at most " + operand
	case ">":
		return "more than " + operand
	case ">=":
		return "at least " + operand
	default:
		return operand
	}
}

// Negated returns the operator that holds where the given one does not.
func Negated(operator string) string {
	return map[string]string{"==": "!=", "!=": "==", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}[operator]
}

// Mirrored returns the operator that says the same with its operands swapped.
func Mirrored(operator string) string {
	return strings.NewReplacer("<", ">", ">", "<").Replace(operator)
}

// OneOf asks for one of the values of a list or, if isIn is false, for any other.
func OneOf(list any, isIn bool) string {
	items, _ := list.([]any)
	switch {
	case len(items) == 1 && isIn:
		return Show(items[0])
	case len(items) == 1:
		return Compared("!=", Show(items[0]))
	case isIn:
		return "one of " + Show(list)
	default:
		return "none of " + Show(list)
	}
}

// Or joins phrases of which any will do.
func Or(choices []string) string {
	var ordered []string
	for _, choice := range choices {
		if choice != Unset && !slices.Contains(ordered, choice) {
			ordered = append(ordered, choice)
		}
	}
	if slices.Contains(choices, Unset) {
		ordered = append(ordered, Unset)
	}
	var text strings.Builder
	for i, choice := range ordered {
		switch lead := leadOf(choice); {
		case i == 0:
		case lead != "" && lead == leadOf(ordered[i-1]):
			text.WriteString(" or ")
			choice = strings.TrimPrefix(choice, lead)
		case strings.Contains(ordered[i-1], " "):
			// Without the comma, the choice would read as a part of the phrase before it.
			text.WriteString(", or ")
		default:
			text.WriteString(" or ")
		}
		text.WriteString(choice)
	}
	return text.String()
}

func leadOf(phrase string) string {
	for _, lead := range []string{StartsWith, EndsWith, Contains, Matches, Like, Entry} {
		if strings.HasPrefix(phrase, lead+`"`) {
			return lead
		}
	}
	return ""
}

// Show returns a JSON value in short, on one line.
func Show(value any) string {
	var text strings.Builder
	write(&text, value)
	return text.String()
}

func write(text *strings.Builder, value any) {
	entries := func(open, end string, n int, each func(i int)) {
		text.WriteString(open)
		for i := range n {
			if i > 0 {
				text.WriteString(", ")
			}
			if text.Len() > listBytes {
				fmt.Fprintf(text, "%s %d more", truncate.Ellipsis, n-i)
				break
			}
			each(i)
		}
		text.WriteString(end)
	}
	switch v := value.(type) {
	case nil:
		text.WriteString(Null)
	case string:
		text.WriteString(strconv.Quote(truncate.Bytes(v, maxTextBytes)))
	case []any:
		entries("[", "]", len(v), func(i int) { write(text, v[i]) })
	case map[string]any:
		keys := slices.Sorted(maps.Keys(v))
		entries("{", "}", len(keys), func(i int) {
			text.WriteString(truncate.Bytes(keys[i], maxTextBytes) + ": ")
			write(text, v[keys[i]])
		})
	default:
		text.WriteString(jsonops.ScalarText(v))
	}
}

// Shown returns the field's value in short.
func (f *Field) Shown() string {
	if !f.IsSet {
		return "nothing"
	}
	return Show(f.Value)
}
