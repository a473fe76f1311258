package jsontree

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"strconv"
	"unicode/utf8"

	"sigs.k8s.io/json"
)

// windowBytes of the input are copied at a time, in place of one allocation for each string.
const windowBytes = 4096

// Source returns a copy of the whole input. If it is called first, the strings of a short input share that copy.
func (r *Reader) Source() string {
	if len(r.data) <= windowBytes && r.at == 0 {
		return r.cut(0, len(r.data))
	}
	return string(r.data)
}

func (r *Reader) cut(from, to int) string {
	if to > r.windowStart+len(r.window) {
		r.windowStart, r.window = from, string(r.data[from:max(to, min(from+windowBytes, len(r.data)))])
		r.spent += len(r.window)
	}
	return r.window[from-r.windowStart : to-r.windowStart]
}

// text reads the string whose opening quote is next.
func (r *Reader) text() string {
	from := r.at + 1
	if end := plainEnd(r.data, from); end < len(r.data) && r.data[end] == '"' {
		r.at = end + 1
		return r.cut(from, end)
	}
	return r.encodedText()
}

// plainEnd returns the place of the next quote, backslash, control character or byte that is not ASCII.
func plainEnd(data []byte, at int) int {
	const ones, highBits, wordBytes = 0x0101010101010101, 0x8080808080808080, 8
	for ; at+wordBytes <= len(data); at += wordBytes {
		// A byte that is below the one subtracted from it gets its high bit set. A borrow only affects later bytes.
		word := binary.LittleEndian.Uint64(data[at:])
		if found := (word | (word - ' '*ones) | ((word ^ '"'*ones) - ones) | ((word ^ '\\'*ones) - ones)) & highBits; found != 0 {
			return at + bits.TrailingZeros64(found)/wordBytes
		}
	}
	for at < len(data) && data[at] != '"' && data[at] != '\\' && data[at] >= ' ' && data[at] < utf8.RuneSelf {
		at++
	}
	return at
}

// encodedText leaves escapes and UTF-8 to the library.
func (r *Reader) encodedText() (text string) {
	end := r.at + 1
	for ; end < len(r.data) && r.data[end] != '"'; end++ {
		if r.data[end] == '\\' {
			end++
		}
	}
	end = min(end+1, len(r.data))
	if err := json.UnmarshalCaseSensitivePreserveInts(r.data[r.at:end], &text); err != nil {
		r.fail(fmt.Errorf("in the string at byte %d: %w", r.at, err))
		return ""
	}
	r.at, r.spent = end, r.spent+len(text)
	return text
}

func (r *Reader) word(word string) {
	if end := r.at + len(word); end <= len(r.data) && string(r.data[r.at:end]) == word {
		r.at = end
		return
	}
	for i := range len(word) {
		if !r.take(word[i : i+1]) {
			r.unexpected(word)
			return
		}
	}
}

// number gives an int64 for digits alone, if they fit.
func (r *Reader) number() any {
	from := r.at
	return r.parseNumber(from, r.skipNumber())
}

func (r *Reader) skipNumber() (isWhole bool) {
	r.take("-")
	if !r.take("0") {
		r.digits("a value")
	}
	wholeEnd := r.at
	if r.take(".") {
		r.digits("a digit")
	}
	if r.take("eE") {
		r.take("+-")
		r.digits("a digit")
	}
	return r.at == wholeEnd
}

// parseNumber reads the number that has just been skipped.
func (r *Reader) parseNumber(from int, isWhole bool) any {
	if r.err != nil {
		return nil
	}
	text := r.cut(from, r.at)
	if isWhole {
		if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
			return whole
		}
	}
	number, err := strconv.ParseFloat(text, 64)
	if err != nil {
		r.fail(fmt.Errorf("the number %.32s at byte %d is out of range", text, from))
	}
	return number
}

func (r *Reader) digits(expected string) {
	from := r.at
	for r.at < len(r.data) && '0' <= r.data[r.at] && r.data[r.at] <= '9' {
		r.at++
	}
	if r.at == from {
		r.unexpected(expected)
	}
}

// take takes the next byte if it is one of the one or two given.
func (r *Reader) take(oneOf string) bool {
	if r.at < len(r.data) && (r.data[r.at] == oneOf[0] || r.data[r.at] == oneOf[len(oneOf)-1]) {
		r.at++
		return true
	}
	return false
}
