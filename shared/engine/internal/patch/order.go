package patch

import (
	"maps"
	"slices"
	"strconv"

	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/mergeschema"
)

// InOrderOf returns an apply configuration whose lists name the existing elements of object in their present order.
// Server-side apply would otherwise give them the configuration's. The types come from the schema of like.
func InOrderOf(object, configuration map[string]any, like *typed.TypedValue) map[string]any {
	root := schema{custom: &customPlace{load: func() (*typed.TypedValue, error) { return like, nil }}}
	return jsonvalue.Object(inOrderOf(object, configuration, root))
}

func inOrderOf(current, wanted any, s schema) any {
	if current == nil || shallowEqual(current, wanted) {
		return wanted
	}
	switch w := wanted.(type) {
	case map[string]any:
		ordered := maps.Clone(w)
		for name, value := range w {
			ordered[name] = inOrderOf(jsonvalue.Get(current, name), value, s.field(name))
		}
		return ordered
	case []any:
		// The schema is at hand, so there is no error.
		if list, _ := s.list(); list.Merged {
			return listInOrderOf(jsonvalue.List(current), w, list.Keys, s)
		}
	}
	return wanted
}

func listInOrderOf(current, wanted []any, keys []mergeschema.Key, s schema) []any {
	identify := func(element any) string {
		id := []byte(strconv.Quote(firstKey(element, keys)))
		for _, key := range keys {
			id = strconv.AppendQuote(id, keyText(element, key))
		}
		return string(id)
	}
	indexes := make(map[string]int, len(current))
	for i, element := range current {
		indexes[identify(element)] = i
	}
	// The existing elements trade places among themselves, and new ones stay where they are.
	var places []int
	var existing []*slot
	for i, element := range wanted {
		if index, found := indexes[identify(element)]; found {
			places, existing = append(places, i), append(existing, &slot{element: inOrderOf(current[index], element, s), place: index})
		}
	}
	slices.SortStableFunc(existing, func(a, b *slot) int { return a.place - b.place })
	ordered := slices.Clone(wanted)
	for i, place := range places {
		ordered[place] = existing[i].element
	}
	return ordered
}
