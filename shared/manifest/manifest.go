// Package manifest reads YAML and JSON files into the values that kubectl would send, and
// remembers where each came from so that an error can name its line.
//
// Documents come back in file order. They own their bytes, never the caller's, but documents
// of one file share memory, so treat JSON and Source as read-only. Only Files and Read do I/O.
package manifest

import (
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/textfile"
)

const (
	// maxFileBytes leaves room for a dump of some ten thousand Pods.
	maxFileBytes = 128 << 20
	// Aliases may grow a file to expansionFactor times its size, plus expansionAllowance.
	expansionFactor    = 8
	expansionAllowance = 16 << 20
)

var (
	errTooLarge = fmt.Errorf("the file is larger than the limit of %d MiB", maxFileBytes>>20)
	errExpands  = fmt.Errorf("aliases expand the file past the limit of %d times its size plus %d MiB",
		expansionFactor, expansionAllowance>>20)
)

// Document is one YAML document, JSON value or List item.
type Document struct {
	File string
	// Line is the first line that is neither blank nor a comment, counted from 1.
	Line int
	// JSON is the value in compact form, with sorted keys.
	JSON []byte
	// Source is the document's own text in UTF-8. It starts at Line.
	Source []byte

	// These are empty where the document lacks them; it need not be a Kubernetes object.
	APIVersion, Kind, Namespace, Name string
}

// Error is a problem at a place in a file.
type Error struct {
	File string
	// Line is 0 for a problem with the file as a whole.
	Line int
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Parse reads a stream of YAML documents or JSON values. It drops empty documents and replaces
// a List by its items. If some documents are malformed, the error is an *Error for the first of
// them, and the others are returned beside it.
//
// The limits are 128 MiB, 10,000 levels of nesting, and aliases that expand the data to 8 times
// its size plus 16 MiB.
func Parse(file string, data []byte) ([]Document, error) {
	if len(data) > maxFileBytes {
		return nil, &Error{File: file, Err: errTooLarge}
	}
	text := textfile.DecodeJoined(data)
	p := parser{file: file, bytesLeft: expansionFactor*len(text) + expansionAllowance}
	for s := range split(text) {
		if len(s.text) >= largeListBytes && p.parseItemwise(s) {
			continue
		}
		p.parse(s)
		if p.bytesLeft < 0 {
			break
		}
	}
	return p.documents, p.err
}

// parser collects the documents of one file.
type parser struct {
	file      string
	bytesLeft int // what values may still take once aliases are expanded
	documents []Document
	err       error
}

func (p *parser) parse(s span) {
	values, jsonErr := decodeJSON(s)
	// What starts like JSON and is not may still be YAML in flow style.
	if len(values) == 0 || jsonErr != nil {
		value, yamlErr := decodeYAML(s.text)
		switch {
		case yamlErr == nil:
			values, jsonErr = []decoded{{s, value}}, nil
		case jsonErr == nil && p.err == nil:
			p.fail(locateYAML(s, yamlErr))
		}
	}
	for _, d := range values {
		value, err := p.normalize(d.value)
		if err != nil {
			p.fail(d.lineOf(err.path()), err)
			continue
		}
		p.add(d.span, value, 0)
	}
	if jsonErr != nil {
		p.fail(jsonErr.Line, jsonErr.Err)
	}
}

func (p *parser) add(s span, value any, listDepth int) {
	if value == nil {
		return
	}
	object, _ := value.(map[string]any)
	if isList(object) {
		p.addItems(s, object, listDepth)
		return
	}
	encoded, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		p.fail(s.line, err)
		return
	}
	metadata := jsonvalue.Object(object, "metadata")
	p.documents = append(p.documents, Document{
		File: p.file, Line: s.line, JSON: encoded, Source: s.text,
		APIVersion: jsonvalue.String(object, "apiVersion"), Kind: jsonvalue.String(object, "kind"),
		Namespace: jsonvalue.String(metadata, "namespace"), Name: jsonvalue.String(metadata, "name"),
	})
}

func (p *parser) fail(line int, err error) {
	if p.err == nil {
		p.err = &Error{File: p.file, Line: line, Err: err}
	}
}
