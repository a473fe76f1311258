// Package jsontree decodes JSON into the values that policies work on: maps, slices, strings, int64, float64, bool and nil.
//
// It gives what sigs.k8s.io/json gives, which the tests check, in one pass and with a bound on the memory that
// the result takes. Decoding is otherwise the largest part of a review.
//
// A [Selection] leaves out the fields that nobody reads. They are still checked.
//
// Short strings are cut from shared copies of the input, so one that is kept holds on to up to 4 KiB.
package jsontree

import (
	"errors"
	"fmt"
)

const (
	// MaxBytes bounds the memory of one decoded document. Kubernetes objects take up to ten times their text,
	// but a list of tiny objects takes fifty.
	MaxBytes = 96 << 20
	// maxDepth is the API server's.
	maxDepth = 10_000
)

// ErrTooLarge is the error for a document that would take more than MaxBytes.
var ErrTooLarge = fmt.Errorf("it has so many values that they would take more than the limit of %d MiB", MaxBytes>>20)

// Reader walks one document. After its first error it reads nothing more, and End returns that error.
type Reader struct {
	data []byte
	at   int
	err  error

	depth, spent int
	// field is the latest name that Fields gave out.
	field string
	// window is a copy of data from windowStart on.
	window      string
	windowStart int
}

// NewReader reads data, which the results do not refer to.
func NewReader(data []byte) *Reader { return &Reader{data: data} }

// End checks that nothing follows the value that was read.
func (r *Reader) End() error {
	r.peek()
	if r.at < len(r.data) {
		r.unexpected("nothing more")
	}
	return r.err
}

// Fields reads an object without building it, and reports whether it was not null. each must read one value.
func (r *Reader) Fields(each func(name string)) bool {
	if !r.expect('{', "an object") {
		return false
	}
	for more := r.open('}'); more; more = r.next('}') {
		r.field = r.name()
		each(r.field)
	}
	return true
}

// Object reads an object, or null.
func (r *Reader) Object() map[string]any {
	if !r.expect('{', "an object") {
		return nil
	}
	return r.object()
}

// Strings reads a list of strings, or null.
func (r *Reader) Strings() []string {
	if !r.expect('[', "a list") {
		return nil
	}
	list := []string{}
	for more := r.open(']'); more && r.spend(itemBytes); more = r.next(']') {
		list = append(list, r.Text())
	}
	return list
}

// Text reads a string. Null is empty.
func (r *Reader) Text() string {
	if !r.expect('"', "a string") {
		return ""
	}
	return r.text()
}

// Bool reads a boolean. Null is false.
func (r *Reader) Bool() bool {
	value := r.Value()
	truth, ok := value.(bool)
	if !ok && value != nil {
		r.mistyped("true or false")
	}
	return truth
}

// expect reports whether the next value starts with first. If not, it takes that value, which must be null.
func (r *Reader) expect(first byte, what string) bool {
	if r.peek() == first {
		return true
	}
	if r.Value() != nil {
		r.mistyped(what)
	}
	return false
}

func (r *Reader) mistyped(expected string) {
	if r.field == "" {
		r.fail(errors.New("expected " + expected))
	} else {
		r.fail(fmt.Errorf("expected %s for %.64q", expected, r.field))
	}
}

func (r *Reader) unexpected(expected string) {
	if r.at >= len(r.data) {
		r.fail(errors.New("unexpected end of JSON input"))
	} else {
		r.fail(fmt.Errorf("invalid character %q at byte %d; expected %s", r.data[r.at], r.at, expected))
	}
}

// fail skips to the end, so that every loop stops.
func (r *Reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.at = len(r.data)
}

func (r *Reader) spend(bytes int) bool {
	r.spent += bytes
	if r.spent > MaxBytes {
		r.fail(ErrTooLarge)
	}
	return r.err == nil
}
