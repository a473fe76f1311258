package pattern

import (
	"maps"
	"slices"
	"strconv"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// WantedAndFound returns the parts of the pattern and of the value that are at the verdict's path.
func (v Verdict) WantedAndFound(pattern, value any) (wanted, found any) {
	for _, step := range v.steps {
		pattern, value = patternAt(pattern, step), valueAt(value, step)
	}
	return pattern, value
}

func patternAt(pattern any, step string) any {
	if items, isList := pattern.([]any); isList && len(items) > 0 {
		if _, byPosition := items[0].([]any); byPosition {
			return valueAt(items, step)
		}
		return items[0]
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
