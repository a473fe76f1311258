// Package truncate bounds the messages that go into a status, an Event or a report.
package truncate

import "strings"

// Ellipsis ends a text that was cut.
const Ellipsis = "..."

// Bytes keeps at most n bytes of a text, and adds Ellipsis if that is not all of it. It splits no character.
func Bytes(text string, n int) string {
	if len(text) <= n {
		return text
	}
	return strings.ToValidUTF8(text[:n], "") + Ellipsis
}
