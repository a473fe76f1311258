package jsontree

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"sigs.k8s.io/json"
)

// windowBytes of the input are copied at a time, in place of one allocation for each string.
const windowBytes = 4096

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
	for i, c := range r.data[from:] {
		if c == '"' {
			r.at = from + i + 1
			return r.cut(from, from+i)
		}
		if c == '\\' || c < ' ' || c >= utf8.RuneSelf {
			break
		}
	}
	return r.encodedText()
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
	if r.err != nil {
		return nil
	}
	text := r.cut(from, r.at)
	if r.at == wholeEnd {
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

// take takes the next byte if it is one of those given.
func (r *Reader) take(oneOf string) bool {
	if r.at < len(r.data) && strings.IndexByte(oneOf, r.data[r.at]) >= 0 {
		r.at++
		return true
	}
	return false
}
