package objectwatch

import (
	"maps"
	"slices"
	"strings"
	"unique"
)

// Labels is an object's labels as one text, which objects with the same labels share. It implements labels.Labels.
type Labels struct{ text unique.Handle[string] }

func labelsOf(set map[string]string) Labels {
	var text strings.Builder
	// No key or value can hold a comma or an equals sign.
	text.WriteByte(',')
	for _, key := range slices.Sorted(maps.Keys(set)) {
		text.WriteString(key + "=" + set[key] + ",")
	}
	return Labels{unique.Make(text.String())}
}

// Lookup returns a label's value, and whether it is set.
func (l Labels) Lookup(key string) (string, bool) {
	_, rest, found := strings.Cut(l.text.Value(), ","+key+"=")
	value, _, _ := strings.Cut(rest, ",")
	return value, found
}

// Has reports whether a label is set.
func (l Labels) Has(key string) bool {
	_, found := l.Lookup(key)
	return found
}

// Get returns a label's value, or "".
func (l Labels) Get(key string) string {
	value, _ := l.Lookup(key)
	return value
}
