package projection

import (
	"bytes"
	"errors"

	"github.com/go-json-experiment/json/jsontext"
)

// keptBufferBytes stops one huge object from holding on to its scratch space.
const keptBufferBytes = 64 << 10

// errMalformed stands in for the parser's error, which may quote the object.
var errMalformed = errors.New("an object is not well-formed JSON")

// Trimmer applies projections, reusing its buffers. The zero value is ready.
type Trimmer struct {
	source  bytes.Buffer
	decoder jsontext.Decoder
	out     []byte
}

// Trim returns the projected object, valid until the next call. It writes apiVersion and kind first, since list
// items lack them and metadata-only responses have the wrong ones.
func (t *Trimmer) Trim(p Projection, apiVersion, kind string, object []byte) ([]byte, error) {
	if cap(t.out) > keptBufferBytes {
		t.out = nil
	}
	t.read(object)
	defer t.read(nil)

	// Quoting fails only on invalid UTF-8, which it replaces.
	t.out, _ = jsontext.AppendQuote(append(t.out[:0], `{"apiVersion":`...), apiVersion)
	t.out, _ = jsontext.AppendQuote(append(t.out, `,"kind":`...), kind)
	if t.decoder.PeekKind() != '{' {
		return nil, errMalformed
	}
	if err := t.members(p.shape); err != nil {
		return nil, errMalformed
	}
	return t.out, nil
}

func (t *Trimmer) read(object []byte) {
	t.source = *bytes.NewBuffer(object)
	t.decoder.Reset(&t.source, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

func (t *Trimmer) value(s *shape) error {
	switch kind := t.decoder.PeekKind(); {
	case kind == '{' && !s.isWhole():
		t.out = append(t.out, '{')
		return t.members(s)
	case kind == '[' && !s.isWhole():
		return t.elements(s)
	default:
		return t.copyValue()
	}
}

func (t *Trimmer) copyValue() error {
	raw, err := t.decoder.ReadValue()
	t.out = append(t.out, raw...)
	return err
}

// members reads an object, whose opening brace the caller has written.
func (t *Trimmer) members(s *shape) error {
	if _, err := t.decoder.ReadToken(); err != nil {
		return err
	}
	for t.decoder.PeekKind() != '}' {
		if err := t.member(s); err != nil {
			return err
		}
	}
	t.out = append(t.out, '}')
	_, err := t.decoder.ReadToken()
	return err
}

func (t *Trimmer) member(s *shape) error {
	quoted, err := t.decoder.ReadValue()
	if err != nil {
		return err
	}
	key := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(key, '\\') >= 0 {
		key, _ = jsontext.AppendUnquote(nil, quoted) // The decoder has checked it.
	}
	child, named := s.keys[string(key)]
	if child == nil && (named || !s.rest) {
		_, err := t.decoder.ReadValue()
		return err
	}
	t.separate()
	t.out = append(append(t.out, quoted...), ':')
	if child == nil {
		return t.copyValue()
	}
	return t.value(child)
}

// elements keeps every element, so that lengths and indices stay true.
func (t *Trimmer) elements(s *shape) error {
	if _, err := t.decoder.ReadToken(); err != nil {
		return err
	}
	t.out = append(t.out, '[')
	for t.decoder.PeekKind() != ']' {
		t.separate()
		if err := t.value(s); err != nil {
			return err
		}
	}
	t.out = append(t.out, ']')
	_, err := t.decoder.ReadToken()
	return err
}

func (t *Trimmer) separate() {
	if last := t.out[len(t.out)-1]; last != '{' && last != '[' {
		t.out = append(t.out, ',')
	}
}
