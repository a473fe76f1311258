package manifest

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// maxListDepth bounds Lists within Lists, since each level is scanned again for its lines.
const maxListDepth = 8

func isList(object map[string]any) bool {
	kind := jsonvalue.String(object, "kind")
	items, present := object["items"]
	_, isArray := items.([]any)
	return kind == "List" || (strings.HasSuffix(kind, "List") && present && (isArray || items == nil))
}

func (p *parser) addItems(s span, list map[string]any, depth int) {
	items, isArray := list["items"].([]any)
	if !isArray && list["items"] != nil {
		p.fail(s.lineOf("items"), fmt.Errorf("items: a %s needs a list here", list["kind"]))
		return
	}
	if depth == maxListDepth {
		p.fail(s.line, fmt.Errorf("more than %d Lists are nested", maxListDepth))
		return
	}
	_, spans := cutJSONItems(s)
	if spans == nil {
		spans = yamlItemSpans(s)
	}
	for i, item := range items {
		itemSpan := span{line: s.line}
		if len(spans) == len(items) {
			itemSpan = spans[i]
		}
		if !p.addItem(s, list, itemSpan, item, depth) {
			return
		}
	}
}

// addItem returns false once the file has expanded past its limit.
func (p *parser) addItem(listSpan span, list map[string]any, itemSpan span, item any, depth int) bool {
	// The API server leaves the type out of the items of a typed List.
	itemKind := strings.TrimSuffix(jsonvalue.String(list, "kind"), "List")
	object, ok := item.(map[string]any)
	if ok && itemKind != "" && object["kind"] == nil && object["apiVersion"] == nil {
		object["apiVersion"], object["kind"] = list["apiVersion"], itemKind
		p.bytesLeft -= len(itemKind) + len(jsonvalue.String(list, "apiVersion"))
		if p.bytesLeft < 0 {
			p.fail(listSpan.line, errExpands)
			return false
		}
	}
	p.add(itemSpan, item, depth+1)
	return true
}

// yamlItemSpans finds the text of each item. It runs up to the next item, or the List's next key.
func yamlItemSpans(s span) []span {
	root := s.tree()
	key, items := child(root, "items")
	if items == nil || items.Kind != yaml.SequenceNode {
		return nil
	}
	var after *yaml.Node
	for i := 0; i+2 < len(root.Content); i += 2 {
		if root.Content[i] == key {
			after = root.Content[i+2]
		}
	}
	at := cursor{text: s.text, line: 1, column: 1}
	spans := make([]span, len(items.Content))
	for i, item := range items.Content {
		next := after
		if i+1 < len(items.Content) {
			next = items.Content[i+1]
		}
		start, end := at.seek(item), len(s.text)
		if next != nil {
			end = at.seek(next)
		}
		spans[i] = span{itemText(s.text[start:end], item, items), s.line + item.Line - 1}
	}
	return spans
}

// itemText makes the text between two items stand alone as a document.
func itemText(text []byte, item, items *yaml.Node) []byte {
	if items.Style&yaml.FlowStyle != 0 {
		return bytes.TrimRight(text, " \t\r\n,")
	}
	if last := bytes.LastIndexByte(text, '\n'); len(bytes.Trim(text[last+1:], " -")) == 0 {
		text = text[:last+1]
	}
	return append(bytes.Repeat([]byte(" "), item.Column-1), text...)
}

// cursor turns lines and columns into offsets. It only moves forward, so a whole List takes one pass.
type cursor struct {
	text                 []byte
	offset, line, column int
}

func (c *cursor) seek(to *yaml.Node) int {
	for c.offset < len(c.text) && (c.line < to.Line || (c.line == to.Line && c.column < to.Column)) {
		r, width := utf8.DecodeRune(c.text[c.offset:])
		c.offset, c.column = c.offset+width, c.column+1
		if r == '\n' {
			c.line, c.column = c.line+1, 1
		}
	}
	return c.offset
}
