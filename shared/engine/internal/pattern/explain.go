package pattern

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// WantedAndFound returns the parts of the pattern and of the value that are at the verdict's path.
func (v Verdict) WantedAndFound(pattern, value any) (wanted, found any) {
	for _, step := range v.steps {
		step, item, _ := strings.Cut(step, itemMark)
		pattern, value = patternAt(pattern, step, item), valueAt(value, step)
	}
	return pattern, value
}

// itemMark separates an element's index from that of the pattern's item. It is never part of UTF-8.
const itemMark = "\xff"

func listStep(element, item int) string {
	if item == 0 {
		return strconv.Itoa(element)
	}
	return strconv.Itoa(element) + itemMark + strconv.Itoa(item)
}

func pathOf(steps []string) string {
	var path strings.Builder
	for _, step := range steps {
		step, _, _ = strings.Cut(step, itemMark)
		path.WriteString("/" + step)
	}
	return path.String() + "/"
}

func patternAt(pattern any, step, item string) any {
	if items, isList := pattern.([]any); isList {
		return valueAt(items, cmp.Or(item, "0"))
	}
	fields, _ := pattern.(map[string]any)
	var found any
	for _, written := range slices.Sorted(maps.Keys(fields)) {
		anchor, key := ParseKey(written)
		if !wildcard.Match(key, step) {
			continue
		}
		found = fields[written]
		if anchor == Negation {
			found = nil
		}
		if key == step {
			break
		}
	}
	return found
}

func valueAt(value any, step string) any {
	if items, isList := value.([]any); isList {
		if i, err := strconv.Atoi(step); err == nil && i < len(items) {
			return items[i]
		}
	}
	return jsonvalue.Get(value, step)
}
