package patch

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
)

// Operation is one step of a JSON patch: add, remove or replace.
type Operation struct {
	Op, Path string
	Value    any
}

// MarshalJSON writes the value even if it is null, except for a remove, which has none.
func (o Operation) MarshalJSON() ([]byte, error) {
	wire := struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value *any   `json:"value,omitempty"`
	}{Op: o.Op, Path: o.Path}
	if o.Op != "remove" {
		wire.Value = &o.Value
	}
	return json.Marshal(wire)
}

// Diff returns the RFC 6902 patch that turns before into after, or nil if they are equal.
// Keys come in sorted order. List elements are followed by name or by content, so an insertion
// is one add however many elements it shifts.
func Diff(before, after map[string]any) []Operation {
	var d differ
	d.objects(before, after)
	return d.operations
}

type differ struct {
	path       []string
	operations []Operation
}

func (d *differ) emit(op, token string, value any) {
	var path strings.Builder
	for _, t := range append(d.path, token) {
		path.WriteByte('/')
		path.WriteString(escapeToken(t))
	}
	d.operations = append(d.operations, Operation{op, path.String(), value})
}

func (d *differ) values(token string, before, after any) {
	if shallowEqual(before, after) {
		return
	}
	oldObject, wasObject := before.(map[string]any)
	newObject, isObject := after.(map[string]any)
	oldList, wasList := before.([]any)
	newList, isList := after.([]any)
	if (!wasObject || !isObject) && (!wasList || !isList) {
		d.emit("replace", token, after)
		return
	}
	d.path = append(d.path, token)
	if isObject {
		d.objects(oldObject, newObject)
	} else {
		d.lists(oldList, newList)
	}
	d.path = d.path[:len(d.path)-1]
}

func (d *differ) objects(before, after map[string]any) {
	if jsonops.Same(before, after) {
		return
	}
	keys := make([]string, 0, 8)
	for key, old := range before {
		if value, kept := after[key]; !kept || !shallowEqual(old, value) {
			keys = append(keys, key)
		}
	}
	for key := range after {
		if _, had := before[key]; !had {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	for _, key := range keys {
		old, had := before[key]
		value, has := after[key]
		switch {
		case !had:
			d.emit("add", key, value)
		case !has:
			d.emit("remove", key, nil)
		default:
			d.values(key, old, value)
		}
	}
}

// lists works from left to right, so each index is the element's place in after.
func (d *differ) lists(before, after []any) {
	i, j := 0, 0
	for _, pair := range append(align(before, after), pair{len(before), len(after)}) {
		for ; i < pair.before && j < pair.after; i, j = i+1, j+1 {
			d.unpaired(strconv.Itoa(j), before[i], after[j])
		}
		for ; i < pair.before; i++ {
			d.emit("remove", strconv.Itoa(j), nil)
		}
		for ; j < pair.after; j++ {
			d.emit("add", strconv.Itoa(j), after[j])
		}
		if i < len(before) {
			d.values(strconv.Itoa(j), before[i], after[j])
			i, j = i+1, j+1
		}
	}
}

// unpaired handles two elements that only share an index. If they have different names, one
// replace is clearer than a change to every field.
func (d *differ) unpaired(token string, before, after any) {
	start := len(d.operations)
	d.values(token, before, after)
	if len(d.operations) > start+1 && nameOf(before) != nameOf(after) {
		d.operations = d.operations[:start]
		d.emit("replace", token, after)
	}
}
