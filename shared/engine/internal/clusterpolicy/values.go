package clusterpolicy

import (
	"maps"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// withValues binds the values that an offline run supplies. Their keys are dotted paths.
func (s *scope) withValues(values map[string]any) *scope {
	for _, path := range slices.Sorted(maps.Keys(values)) {
		keys := splitPath(path)
		s = &scope{evaluation: s.evaluation, parent: s, name: keys[0], value: jsonvalue.With(nil, keys[1:], values[path]), isGiven: true}
	}
	return s
}

// merged lays a given value over what the name held before. As in Kyverno's CLI, the object's
// own images win.
func (s *scope) merged(braces bool) (any, bool, error) {
	outer, found, err := s.parent.lookup(s.name, braces)
	if s.name == "images" && found {
		return jsonops.Merge(s.value, outer), true, err
	}
	return jsonops.Merge(outer, s.value), true, err
}

// supplies reports whether an offline run gives the variable, or a part of it.
func (s *evaluation) supplies(name string) bool {
	for path := range s.given.Variables {
		if splitPath(path)[0] == name {
			return true
		}
	}
	return false
}

// splitPath splits at dots that are not between double quotes.
func splitPath(path string) []string {
	keys := []string{""}
	for i, part := range strings.Split(path, `"`) {
		pieces := []string{part}
		if i%2 == 0 {
			pieces = strings.Split(part, ".")
		}
		keys[len(keys)-1] += pieces[0]
		keys = append(keys, pieces[1:]...)
	}
	return keys
}
