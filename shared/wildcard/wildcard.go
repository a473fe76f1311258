// Package wildcard matches Kyverno's wildcards: * for any run of characters and ? for one.
// Unlike path.Match, a slash is an ordinary character and there are no classes or escapes.
package wildcard

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Has reports whether pattern can match anything other than itself.
func Has(pattern string) bool {
	return strings.IndexByte(pattern, '*') >= 0 || strings.IndexByte(pattern, '?') >= 0
}

// Any reports whether one of the patterns matches s.
func Any(patterns []string, s string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return Match(pattern, s) })
}

// Match reports whether pattern matches the whole of s. It backtracks only to the latest
// star, so it never takes exponential time.
func Match(pattern, s string) bool {
	if pattern == s {
		return true
	}
	p, i := 0, 0
	afterStar, retry := -1, 0
	for i < len(s) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			p++
			if p == len(pattern) {
				return true
			}
			afterStar, retry = p, i
		case p < len(pattern) && pattern[p] == '?':
			p, i = p+1, i+runeWidth(s[i:])
		case p < len(pattern) && pattern[p] == s[i]:
			p, i = p+1, i+1
		case afterStar >= 0:
			retry += runeWidth(s[retry:])
			p, i = afterStar, retry
		default:
			return false
		}
	}
	return strings.TrimLeft(pattern[p:], "*") == ""
}

func runeWidth(s string) int {
	_, width := utf8.DecodeRuneInString(s)
	return width
}
