// Package htmlpage has what the CLI's HTML pages share: the style, and the hashes that their Content-Security-Policy allows.
package htmlpage

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
)

//go:embed page.css
var style string

// Style returns the style sheet.
func Style() string { return style }

// Hash names a script or a style sheet in a Content-Security-Policy, after "sha256-".
func Hash(source string) string {
	sum := sha256.Sum256([]byte(source))
	return base64.StdEncoding.EncodeToString(sum[:])
}
