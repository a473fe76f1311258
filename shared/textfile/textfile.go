// Package textfile turns what a person has saved into UTF-8.
package textfile

import (
	"bytes"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode follows a byte-order mark, as editors and PowerShell write one, and removes it. Data without one, which
// may be binary, is returned as it is.
func Decode(data []byte) []byte {
	// The decoders replace what they cannot read, and so give no error.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text
}

// DecodeJoined is Decode for a format whose files are joined with cat, which leaves their marks at the start of lines.
func DecodeJoined(data []byte) []byte {
	return bytes.ReplaceAll(Decode(data), []byte("\n\ufeff"), []byte("\n"))
}
