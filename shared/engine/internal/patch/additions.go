package patch

import (
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/pattern"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/mergeschema"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// addition is a template whose only anchors are +(), such as {name: FOO, +(value): bar}. If it gives
// the list's merge key, it is added where no element has that key.
type addition struct {
	overlay map[string]any
	// at is how many plain elements come before it in the overlay.
	at int
}

// mayBeNew reports whether a template has a plain field that could be a merge key.
func mayBeNew(template map[string]any) bool {
	if hasDirective(template) || wildcard.Has(jsonops.ScalarText(template[nameKey])) {
		return false
	}
	for key, value := range template {
		if anchor, _ := pattern.ParseKey(key); anchor == pattern.None && jsonops.ScalarText(value) != "" {
			return true
		}
	}
	return false
}

// withAdditions returns the plain elements of a patch, with its additions in their places among them.
func (m merger) withAdditions(current []any, patch listPatch, s schema) ([]any, error) {
	if len(patch.additions) == 0 {
		return patch.elements, nil
	}
	list, err := s.list()
	if err != nil || !list.Merged || len(list.Keys) == 0 {
		return patch.elements, err
	}
	byKey := make(map[string][]*slot, len(current))
	for _, element := range current {
		key := firstKey(element, list.Keys)
		byKey[key] = append(byKey[key], &slot{element: element})
	}
	var elements []any
	taken := 0
	for _, a := range patch.additions {
		element, err := m.elementFor(a.overlay, byKey[firstKey(a.overlay, list.Keys)], list.Keys, s)
		if err != nil {
			return nil, err
		}
		if element != nil {
			elements = append(append(elements, patch.elements[taken:a.at]...), element)
			taken = a.at
		}
	}
	return append(elements, patch.elements[taken:]...), nil
}

// elementFor returns a new element or, for one that exists, only its keys, so that the new ones after it go behind it.
// It returns nil for a template that cannot stand alone.
func (m merger) elementFor(overlay map[string]any, namesakes []*slot, keys []mergeschema.Key, s schema) (map[string]any, error) {
	isWildcard := func(key mergeschema.Key) bool { return wildcard.Has(keyText(overlay, key)) }
	if jsonops.ScalarText(overlay[keys[0].Name]) == "" || slices.ContainsFunc(keys, isWildcard) {
		return nil, nil
	}
	if found := m.matchingSlots(namesakes, overlay, keys); len(found) > 0 {
		named := map[string]any{}
		copyMissing(named, jsonvalue.Object(found[0].element), keys)
		return named, nil
	}
	plain, err := m.resolver.object(overlay, nil)
	if err != nil {
		return nil, err
	}
	element, err := m.object(nil, plain, s)
	if required := requiredIn(s.name); err != nil || required != "" && element[required] == nil {
		return nil, err
	}
	return element, nil
}

// requiredIn names the field without which the API server refuses an element of a list. A template that
// lacks it, such as one that gives the container "proxy" a default limit, is meant only for an existing element.
func requiredIn(list string) string {
	switch list {
	case "containers", "initContainers", "ephemeralContainers":
		return "image"
	case "volumeMounts", "volumeDevices":
		return nameKey
	}
	return ""
}

// hasOnlyTemplates reports whether a patch holds nothing but lists of templates, which make no parent unless they add to it.
func hasOnlyTemplates(patch any) bool {
	if list, isList := patch.(listPatch); isList {
		return list.anchored && len(list.elements) == 0
	}
	fields := jsonvalue.Object(patch)
	for _, value := range fields {
		if !hasOnlyTemplates(value) {
			return false
		}
	}
	return len(fields) > 0
}
