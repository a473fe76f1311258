package jsontree

import "strings"

// maxExactDigits is the length up to which a whole number is sure to be in range.
const maxExactDigits = 18

// Skip checks a value as Value does, and builds nothing. The value does not count towards MaxBytes.
func (r *Reader) Skip() {
	switch r.peek() {
	case '"':
		r.skipText()
	case '{':
		for more := r.open('}'); more; more = r.next('}') {
			if r.atName() {
				r.skipText()
				r.colon()
			}
			r.Skip()
		}
	case '[':
		for more := r.open(']'); more; more = r.next(']') {
			r.Skip()
		}
	case 't', 'f', 'n':
		r.Value()
	default:
		from := r.at
		if isWhole := r.skipNumber(); !isWhole || r.at-from > maxExactDigits {
			r.parseNumber(from, isWhole)
		}
	}
}

func (r *Reader) skipText() {
	data := r.data
	for at := plainEnd(data, r.at+1); at < len(data) && data[at] >= ' '; at = plainEnd(data, at) {
		switch data[at] {
		case '"':
			r.at = at + 1
			return
		case '\\':
			size := escapeSize(data[at:])
			if size == 0 {
				size = len(data) - at
			}
			at += size
		default:
			at++
		}
	}
	r.encodedText() // It names the fault.
}

// escapeSize is 0 for an escape that JSON does not have.
func escapeSize(text []byte) int {
	const unicodeSize = len(`\u0000`)
	if len(text) > 1 && strings.IndexByte(`"\/bfnrt`, text[1]) >= 0 {
		return 2
	}
	if len(text) < unicodeSize || text[1] != 'u' {
		return 0
	}
	for _, digit := range text[2:unicodeSize] {
		if strings.IndexByte("0123456789abcdefABCDEF", digit) < 0 {
			return 0
		}
	}
	return unicodeSize
}
