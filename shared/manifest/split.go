package manifest

import (
	"bytes"
	"iter"
)

// span is a piece of a file and the line on which it starts.
type span struct {
	text []byte
	line int
}

// lineAt is the file line of a byte of the text.
func (s span) lineAt(offset int) int {
	return s.line + bytes.Count(s.text[:min(max(offset, 0), len(s.text))], []byte("\n"))
}

// from is the rest of the span from offset on.
func (s span) from(offset int) span { return span{s.text[offset:], s.lineAt(offset)} }

// split yields the documents that have content, each from its first significant line. Cutting
// the text first, as kubectl does, keeps one malformed document from hiding those after it.
func split(text []byte) iter.Seq[span] {
	return func(yield func(span) bool) {
		start, startLine := -1, 0
		end, number := 0, 0
		inDirectives := false
		for line := range bytes.Lines(text) {
			lineStart := end
			end, number = end+len(line), number+1
			content, marked := cutMarker(line)
			switch {
			case marked && inDirectives:
				inDirectives = false
			case marked && start >= 0:
				if !yield(span{text[start:lineStart:lineStart], startLine}) {
					return
				}
				start = -1
			}
			if start < 0 && isSignificant(content) {
				start, startLine, inDirectives = end-len(line), number, line[0] == '%'
			}
		}
		if start >= 0 {
			yield(span{text[start:], startLine})
		}
	}
}

// cutMarker removes the --- or ... that starts or ends a document.
func cutMarker(line []byte) (rest []byte, found bool) {
	if !bytes.HasPrefix(line, []byte("---")) && !bytes.HasPrefix(line, []byte("...")) {
		return line, false
	}
	rest = line[3:]
	if len(rest) > 0 && bytes.IndexByte([]byte(" \t\r\n#"), rest[0]) < 0 {
		return line, false
	}
	return rest, true
}

func isSignificant(line []byte) bool {
	// In YAML a lone CR ends a comment too.
	for part := range bytes.SplitSeq(line, []byte("\r")) {
		part = trimSpace(part)
		if len(part) > 0 && part[0] != '#' {
			return true
		}
	}
	return false
}

func trimSpace(text []byte) []byte { return bytes.TrimLeft(text, " \t\r\n") }
