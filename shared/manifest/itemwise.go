package manifest

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// largeListBytes is the size from which a List is read one item at a time. Read whole, YAML takes fifty times its size.
const largeListBytes = 256 << 10

// placeholder replaces the items in the text of a List. If it then parses as the List's items, the cut was right.
const placeholder = "(read one by one)"

// parseItemwise reads a List as kubectl writes it. It reads nothing and returns false for any other document, and
// for one with a problem or with aliases between its items.
func (p *parser) parseItemwise(s span) bool {
	cut, isJSON := cutYAMLItems, startsLikeJSON(s.text)
	if isJSON {
		cut = cutJSONItems
	}
	rest, items := cut(s)
	if len(items) == 0 {
		return false
	}
	trial := parser{file: p.file, bytesLeft: p.bytesLeft}
	list := trial.object(span{rest, s.line}, isJSON)
	if list["items"] != placeholder {
		return false
	}
	list["items"] = nil
	if !isList(list) {
		return false
	}
	for _, item := range items {
		object := trial.object(item, isJSON)
		if object == nil || !trial.addItem(s, list, item, object, 0) || trial.err != nil {
			return false
		}
	}
	p.bytesLeft, p.documents = trial.bytesLeft, append(p.documents, trial.documents...)
	return true
}

// object returns nil unless the text is one valid object.
func (p *parser) object(s span, isJSON bool) map[string]any {
	var value any
	if !isJSON {
		value, _ = decodeYAML(s.text)
	} else if values, err := decodeJSON(s); err == nil && len(values) == 1 {
		value = values[0].value
	}
	value, _ = p.normalize(value)
	object, _ := value.(map[string]any)
	return object
}

func withPlaceholder(text []byte, start, end int) []byte {
	return slices.Concat(text[:start], []byte(` "`+placeholder+"\"\n"), text[end:])
}

func cutJSONItems(s span) (rest []byte, items []span) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(s.text))
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return nil, nil
	}
	for decoder.PeekKind() == '"' {
		if name, err := decoder.ReadToken(); err == nil && name.String() == "items" {
			break
		}
		if decoder.SkipValue() != nil {
			return nil, nil
		}
	}
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '[' {
		return nil, nil
	}
	start := int(decoder.InputOffset()) - 1
	for at := s; decoder.PeekKind() != ']'; {
		item, err := decoder.ReadValue()
		if err != nil {
			return nil, nil
		}
		at = at.from(int(decoder.InputOffset()) - len(item) - (len(s.text) - len(at.text)))
		items = append(items, span{at.text[:len(item):len(item)], at.line})
	}
	if _, err := decoder.ReadToken(); err != nil {
		return nil, nil
	}
	return withPlaceholder(s.text, start, int(decoder.InputOffset())), items
}

// cutYAMLItems goes by the first column. A cut through a quoted or bracketed value leaves a piece that does not parse.
func cutYAMLItems(s span) (rest []byte, items []span) {
	start, end, number := -1, 0, s.line-1
lines:
	for line := range bytes.Lines(s.text) {
		number++
		switch {
		case start < 0:
			if string(bytes.TrimRight(line, " \r\n")) == "items:" {
				start = end + len("items:")
			}
		case len(line) > 2 && line[0] == '-' && line[1] == ' ' && line[2] > '#':
			items = append(items, span{append([]byte("  "), line[2:]...), number})
		case line[0] == '-' || len(items) == 0:
			return nil, nil
		case line[0] <= ' ' || line[0] == '#':
			items[len(items)-1].text = append(items[len(items)-1].text, line...)
		default:
			break lines
		}
		end += len(line)
	}
	// An alias after the items could mean an anchor among them.
	if start < 0 || bytes.Contains(s.text[end:], []byte("*")) {
		return nil, nil
	}
	return withPlaceholder(s.text, start, end), items
}
