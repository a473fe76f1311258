package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// List writes the items of one list as they come. Its bytes are those of the whole list written at once.
type List interface {
	Add(item any) error
	End() error
}

// JSONList is a List in the form of WriteJSON.
type JSONList struct {
	w io.Writer
	// indent is that of the line on which the list starts.
	indent string
	// head is written before the first item, and tail after the last.
	head, tail []byte
	items      int
}

// NewJSONList starts a document that is one list.
func NewJSONList(w io.Writer) *JSONList { return &JSONList{w: w, tail: []byte("\n")} }

// JSONListIn starts a document whose only long part is the list under a key, at a depth of 1 or more. That list must
// be empty in the envelope, and no other at its depth may have the key.
func JSONListIn(w io.Writer, envelope any, depth int, key string) (*JSONList, error) {
	l := &JSONList{w: w, indent: strings.Repeat("  ", depth)}
	err := l.enclose(envelope, "", key)
	l.tail = append(l.tail, '\n')
	return l, err
}

func (l *JSONList) enclose(envelope any, prefix, key string) error {
	encoded, err := marshalJSON(envelope, prefix)
	if err != nil {
		return err
	}
	// No string holds a line break, so text from a file cannot pass for this.
	line := fmt.Sprintf("\n%s%q: ", l.indent, key)
	at := bytes.Index(encoded, []byte(line+"[]"))
	if at < 0 {
		return fmt.Errorf("internal error: the document has no empty list %s", key)
	}
	l.head, l.tail = encoded[:at+len(line)], encoded[at+len(line)+len("[]"):]
	return nil
}

// separate writes what comes before the next item.
func (l *JSONList) separate() (err error) {
	if l.items++; l.items == 1 {
		_, err = fmt.Fprintf(l.w, "%s[\n%s  ", l.head, l.indent)
	} else {
		_, err = fmt.Fprintf(l.w, ",\n%s  ", l.indent)
	}
	return err
}

// Add implements List.
func (l *JSONList) Add(item any) error {
	encoded, err := marshalJSON(item, l.indent+"  ")
	if err == nil {
		err = l.separate()
	}
	if err == nil {
		_, err = l.w.Write(encoded)
	}
	return err
}

// AddListIn adds an item that has a long list of its own under a key. The caller ends that list before it goes on.
func (l *JSONList) AddListIn(item any, key string) (*JSONList, error) {
	inner := &JSONList{w: l.w, indent: l.indent + "    "}
	if err := inner.enclose(item, l.indent+"  ", key); err != nil {
		return nil, err
	}
	return inner, l.separate()
}

// End implements List.
func (l *JSONList) End() (err error) {
	if l.items == 0 {
		_, err = fmt.Fprintf(l.w, "%s[]%s", l.head, l.tail)
	} else {
		_, err = fmt.Fprintf(l.w, "\n%s]%s", l.indent, l.tail)
	}
	return err
}

// AddAll adds the items to a list, and ends it.
func AddAll[T any](list List, items []T) error {
	for i := range items {
		if err := list.Add(&items[i]); err != nil {
			return err
		}
	}
	return list.End()
}

// maxRememberedBytes bounds the fields that a yamlList remembers.
const maxRememberedBytes = 1 << 20

// yamlList is a List of structs, in the form of writeYAML.
type yamlList struct {
	w io.Writer
	// key, if set, is the field that the list is the value of.
	key   string
	items int
	// fields holds the YAML of recent fields by their JSON. Most repeat, and the conversion is nearly all of the cost.
	fields          map[string][]byte
	rememberedBytes int
}

// NewYAMLList starts a document that is one list.
func NewYAMLList(w io.Writer) List { return &yamlList{w: w} }

func (l *yamlList) Add(item any) error {
	var fields map[string]json.RawMessage
	encoded, err := json.Marshal(item)
	if err == nil {
		err = json.Unmarshal(encoded, &fields)
	}
	if err != nil {
		return err
	}
	var text []byte
	if l.items++; l.items == 1 && l.key != "" {
		text = []byte(l.key + ":\n")
	}
	indent := "- "
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		field, err := l.field(name, fields[name])
		if err != nil {
			return err
		}
		text, indent = append(append(text, indent...), field...), "  "
	}
	_, err = l.w.Write(text)
	return err
}

// field converts one field in the column that it has in the list, since that decides where its lines break.
func (l *yamlList) field(name string, value json.RawMessage) ([]byte, error) {
	key := name + ":" + string(value)
	if known, found := l.fields[key]; found {
		return known, nil
	}
	encoded, err := marshalYAML([]map[string]json.RawMessage{{name: value}})
	if err != nil {
		return nil, err
	}
	encoded = bytes.TrimPrefix(encoded, []byte("- "))
	// A text that ends in blank lines is followed by the end of the document.
	if body, found := bytes.CutSuffix(encoded, []byte("\n...\n")); found {
		encoded = append(body, '\n') //nolint:gocritic // Both are parts of the same bytes.
	}
	if l.fields == nil || l.rememberedBytes > maxRememberedBytes {
		l.fields, l.rememberedBytes = map[string][]byte{}, 0
	}
	l.fields[key], l.rememberedBytes = encoded, l.rememberedBytes+len(key)+len(encoded)
	return encoded, nil
}

func (l *yamlList) End() (err error) {
	switch {
	case l.items > 0:
	case l.key == "":
		_, err = io.WriteString(l.w, "[]\n")
	default:
		_, err = io.WriteString(l.w, l.key+": []\n")
	}
	return err
}
