package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"unicode/utf8"

	yamlv2 "go.yaml.in/yaml/v2"
)

// decoded is a value as a library gave it, and its text.
type decoded struct {
	span
	value any
}

// decodeJSON reads a run of JSON values. It returns nothing for text that does not start like JSON.
func decodeJSON(s span) ([]decoded, *Error) {
	if !startsLikeJSON(s.text) || !utf8.Valid(s.text) {
		return nil, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(s.text))
	decoder.UseNumber()
	var values []decoded
	for rest := s; ; {
		rest = rest.from(len(rest.text) - len(trimSpace(rest.text)))
		if len(rest.text) == 0 {
			return values, nil
		}
		var value any
		if err := decoder.Decode(&value); err != nil {
			return values, locateJSON(rest, err)
		}
		size := int(decoder.InputOffset()) - (len(s.text) - len(rest.text))
		values = append(values, decoded{span{rest.text[:size:size], rest.line}, value})
		rest = rest.from(size)
	}
}

func startsLikeJSON(text []byte) bool {
	text = trimSpace(text)
	if len(text) == 0 || (text[0] != '{' && text[0] != '[') {
		return false
	}
	inside := trimSpace(text[1:])
	return len(inside) > 0 && (text[0] == '[' || inside[0] == '"' || inside[0] == '}')
}

func locateJSON(s span, err error) *Error {
	// A Decoder's offsets leave out the space between values; those of Unmarshal are exact.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(s.text, new(json.RawMessage))); ok {
		return &Error{Line: s.lineAt(int(syntax.Offset) - 1), Err: syntax}
	}
	return &Error{Line: s.line, Err: err}
}

// decodeYAML uses the YAML 1.1 library behind kubectl, where yes is true and 010 is 8.
func decodeYAML(text []byte) (any, error) {
	decoder := yamlv2.NewDecoder(bytes.NewReader(text))
	var value, extra any
	if err := decoder.Decode(&value); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	// Without this, all that follows a line indented less than the first would be lost.
	switch err := decoder.Decode(&extra); {
	case errors.Is(err, io.EOF):
		return value, nil
	case err != nil:
		return nil, err
	}
	return nil, errors.New("a document separator must follow a line ending of LF or CRLF")
}

// errorWithLine finds the line in a syntax error, for which the library has no type. Other messages are passed on whole.
var errorWithLine = regexp.MustCompile(`^yaml: line (\d+): (.*)`)

// locateYAML returns the line and the cause of a document that decodeYAML has refused.
func locateYAML(s span, refusal error) (line int, err error) {
	if key := complexKey(s.tree()); key != nil {
		return s.line + key.Line - 1, errors.New("a key is a map or a list; a value that starts with {{ needs quotes")
	}
	// Blank lines in place of the earlier documents make the library report a line of the file.
	_, err = decodeYAML(append(bytes.Repeat([]byte("\n"), s.line-1), s.text...))
	if err == nil {
		// The library skips a byte-order mark only at the very start.
		return s.line, refusal
	}
	line = s.line
	if parts := errorWithLine.FindStringSubmatch(err.Error()); parts != nil {
		reported, _ := strconv.Atoi(parts[1])
		line, err = max(reported, line), errors.New(parts[2])
	}
	// The library does not say which character it cannot take, and a reader may not see it.
	if at := strayCharacter.FindIndex(s.text); at != nil && s.lineAt(at[1]-1) <= line {
		err = fmt.Errorf("%w; line %d has %+q", err, s.lineAt(at[1]-1), bytes.TrimLeft(s.text[at[0]:at[1]], " "))
	}
	return line, err
}

var strayCharacter = regexp.MustCompile("(?m)^ *(\t|`+)|\u00a0")
