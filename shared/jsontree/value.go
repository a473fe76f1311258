package jsontree

import "fmt"

// What Go takes for each part of a value, with the room that maps and slices leave to grow into.
const (
	emptyObjectBytes = 48
	smallObjectBytes = 288 // for one to eight members
	smallObject      = 8
	memberBytes      = 96
	shortList        = 4
	listBytes        = 24
	itemBytes        = 32
	scalarBytes      = 16
)

// Value reads any value.
func (r *Reader) Value() any {
	switch r.peek() {
	case '"':
		if !r.spend(scalarBytes) {
			return nil
		}
		return r.text()
	case '{':
		return r.object()
	case '[':
		return r.list(nil)
	case 't':
		r.word("true")
		return true
	case 'f':
		r.word("false")
		return false
	case 'n':
		r.word("null")
		return nil
	default:
		r.spend(scalarBytes)
		return r.number()
	}
}

func (r *Reader) object() map[string]any {
	// Holding back the first members lets nearly every map be made at its final size.
	var first [2 * smallObject]struct {
		name  string
		value any
	}
	count, more := 0, r.open('}')
	for ; more && count < len(first); more = r.next('}') {
		first[count].name = r.name()
		first[count].value = r.Value()
		count++
	}
	r.spend(objectBytes(count))
	object := make(map[string]any, count)
	for i := range count {
		object[first[i].name] = first[i].value
	}
	for ; more && r.spend(memberBytes); more = r.next('}') {
		name := r.name()
		object[name] = r.Value()
	}
	return object
}

func objectBytes(members int) int {
	if members > smallObject {
		return emptyObjectBytes + members*memberBytes
	}
	return emptyObjectBytes + min(members, 1)*smallObjectBytes
}

// list reads the selected part of each element, or all of it if selection is nil.
func (r *Reader) list(selection *Selection) []any {
	r.spend(listBytes)
	// A short list is gathered on the stack, and then made at its final size.
	list := make([]any, 0, shortList)
	var long []any
	for more := r.open(']'); more && r.spend(itemBytes); more = r.next(']') {
		var item any
		if selection == nil {
			item = r.Value()
		} else {
			item = r.selected(selection, true)
		}
		switch {
		case len(list) < shortList:
			list = append(list, item)
		case long == nil:
			long = append(append(make([]any, 0, 2*shortList), list...), item)
		default:
			long = append(long, item)
		}
	}
	if long != nil {
		return long
	}
	return append(make([]any, 0, len(list)), list...)
}

// open takes an opening bracket, and reports whether anything comes before the closing one.
func (r *Reader) open(closing byte) bool {
	r.at++
	r.depth++
	if r.depth > maxDepth {
		r.fail(fmt.Errorf("it is nested more than the limit of %d deep", maxDepth))
		return false
	}
	if r.peek() != closing {
		return true
	}
	return r.next(closing)
}

// next takes a comma or the closing bracket, and reports whether it was the comma.
func (r *Reader) next(closing byte) bool {
	switch r.peek() {
	case ',':
		r.at++
		return true
	case closing:
		r.at++
		r.depth--
	default:
		r.unexpected("a comma or " + string(closing))
	}
	return false
}

// name reads a member's name and its colon.
func (r *Reader) name() string {
	if !r.atName() {
		return ""
	}
	name := r.text()
	r.colon()
	return name
}

func (r *Reader) atName() bool {
	if r.peek() == '"' {
		return true
	}
	r.unexpected("a name in quotes")
	return false
}

func (r *Reader) colon() {
	if r.peek() == ':' {
		r.at++
	} else {
		r.unexpected("a colon")
	}
}

// peek skips white space and returns the next byte, or 0 at the end.
func (r *Reader) peek() byte {
	for ; r.at < len(r.data); r.at++ {
		if c := r.data[r.at]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}
