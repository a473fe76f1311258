package patch

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/mergeschema"
)

// list returns nil for a list that is to be removed.
func (m merger) list(current []any, present bool, patch listPatch, s schema) (_ any, err error) {
	if m.asKyverno {
		if patch, s, err = m.kyvernoList(current, patch, s); err != nil {
			return nil, err
		}
	}
	merged, err := m.applyTemplates(current, patch.templates, s)
	if err == nil {
		patch.elements, err = m.withAdditions(merged, patch, s)
	}
	if err != nil {
		return nil, err
	}
	how, elements, err := cutListDirective(patch.elements)
	onlyTemplates := patch.anchored && len(elements) == 0
	if err != nil || how == directiveDelete || onlyTemplates && !present {
		return nil, err
	}
	switch {
	case onlyTemplates:
	case how == directiveReplace && !patch.anchored:
		merged, err = m.addElements(nil, elements, false, s)
	default:
		merged, err = m.addElements(merged, elements, patch.anchored || slices.ContainsFunc(patch.elements, hasDirective), s)
	}
	if err = cmp.Or(err, m.budget.Step(len(current)+len(elements))); err != nil {
		return nil, err
	}
	if present && Equal(merged, current) {
		return current, nil
	}
	return merged, nil
}

// cutListDirective removes an element that holds only $patch, which speaks for the whole list.
func cutListDirective(patch []any) (directive, []any, error) {
	for i, element := range patch {
		if object, _ := element.(map[string]any); len(object) == 1 && object[directiveKey] != nil {
			how, err := directiveOf(object)
			return how, slices.Concat(patch[:i], patch[i+1:]), err
		}
	}
	return directiveMerge, patch, nil
}

func hasDirective(element any) bool { return jsonvalue.Get(element, directiveKey) != nil }

// addElements merges elements into a list, or puts them in its place if the schema says so. With keep
// it merges them whatever the schema says, by name if they all have one.
func (m merger) addElements(current, elements []any, keep bool, s schema) (_ []any, err error) {
	list := s.builtInList()
	// Otherwise a custom resource gets the same list under any schema.
	if s.custom != nil && len(current) > 0 && !Equal(current, elements) {
		if list, err = s.list(); err != nil {
			return nil, err
		}
	}
	if list.Merged {
		return m.mergeElements(current, elements, list.Keys, s)
	}
	if !keep || m.asKyverno {
		replacement, err := m.literal(elements, current)
		return jsonvalue.List(replacement), err
	}
	if !slices.ContainsFunc(elements, func(element any) bool { return jsonvalue.Get(element, nameKey) == nil }) {
		list.Keys = []mergeschema.Key{{Name: nameKey}}
	}
	return m.mergeElements(current, elements, list.Keys, s)
}

// slot is one element of a merged list, with the patches for it.
type slot struct {
	// element is what was there or, if isNew, the patch that adds it.
	element any
	isNew   bool
	// place is how many of the existing elements come no later than this one.
	place   int
	patches []any
	// rank counts from 1 in the order in which the patch names the elements.
	rank int
}

// mergeElements keeps the existing elements in their order. As under kubectl patch and in Kyverno, a new one goes
// to the front, or else behind the elements that the patch names before it. Without keys, the list is a set.
func (m merger) mergeElements(current, patch []any, keys []mergeschema.Key, s schema) ([]any, error) {
	slots := make([]*slot, len(current), len(current)+len(patch))
	byKey := make(map[string][]*slot, len(current))
	for i, element := range current {
		slots[i] = &slot{element: element, place: i + 1}
		key := firstKey(element, keys)
		byKey[key] = append(byKey[key], slots[i])
	}
	// Where a second key is in use, as among ports, Kyverno puts every new element first.
	hasSecondKey := func(element any) bool { return len(keys) > 1 && jsonvalue.Get(element, keys[1].Name) != nil }
	toFront := slices.ContainsFunc(current, hasSecondKey) || slices.ContainsFunc(patch, hasSecondKey)
	place := 0
	for i, written := range patch {
		element, err := m.identified(written, elementAt(current, i), keys, s)
		if err != nil {
			return nil, err
		}
		if element == nil {
			continue
		}
		key := firstKey(element, keys)
		targets := m.matchingSlots(byKey[key], element, keys)
		if len(targets) == 0 || targets[0].isNew {
			if element, err = m.literal(element, elementAt(current, i)); err != nil {
				return nil, inField(key, err)
			}
		}
		if len(targets) == 0 {
			targets = []*slot{{element: element, isNew: true, place: place, patches: []any{element}, rank: i + 1}}
			byKey[key], slots = append(byKey[key], targets...), append(slots, targets...)
			continue
		}
		for _, target := range targets {
			target.rank = cmp.Or(target.rank, i+1)
			if len(keys) > 0 || hasDirective(element) {
				target.patches = append(target.patches, element)
			}
			if !toFront && jsonvalue.String(element, directiveKey) != string(directiveDelete) {
				place = max(place, target.place)
			}
		}
	}
	slices.SortStableFunc(slots, func(a, b *slot) int { return cmp.Compare(a.place, b.place) })
	if m.asKyverno && !toFront {
		slices.SortStableFunc(slots, namedFirst)
	}
	return m.fill(slots, keys, s)
}

// identified works out as much of a patch's element as it takes to find its match. It returns nil for one that says nothing.
func (m merger) identified(element, atSameIndex any, keys []mergeschema.Key, s schema) (any, error) {
	object, isObject := element.(map[string]any)
	if len(keys) == 0 {
		if _, isList := element.([]any); (isObject || isList) && s.builtInList().Merged {
			return nil, fmt.Errorf("cannot merge %s into a list of strings", typeName(element))
		}
		return m.literal(element, atSameIndex)
	}
	if isObject && len(object) == 0 {
		return nil, nil
	}
	for _, key := range keys {
		if inPlace, ok := object[key.Name].(InPlace); ok {
			value, err := inPlace.Over(jsonvalue.Get(atSameIndex, key.Name))
			if err != nil {
				return nil, err
			}
			element = jsonvalue.With(element, []string{key.Name}, value)
		}
	}
	if !isObject || keyText(element, keys[0]) == "" && keys[0].Default == nil {
		return nil, fmt.Errorf("each element needs the merge key %q", keys[0].Name)
	}
	return element, nil
}

func keyText(element any, key mergeschema.Key) string {
	if value := jsonvalue.Get(element, key.Name); value != nil {
		return jsonops.ScalarText(value)
	}
	return jsonops.ScalarText(key.Default)
}

// firstKey is the same for any two elements that match. In a set it is a scalar's own text.
func firstKey(element any, keys []mergeschema.Key) string {
	if len(keys) == 0 {
		return jsonops.ScalarText(element)
	}
	return keyText(element, keys[0])
}

// matchingSlots finds the slots with the same keys. Failing that, it finds the first whose keys differ only
// in those that one side lacks and that have no default.
func (m merger) matchingSlots(candidates []*slot, element any, keys []mergeschema.Key) []*slot {
	var exact, loose []*slot
	for _, candidate := range candidates {
		if m.budget.Step(1) != nil {
			return nil
		}
		same, compatible := len(keys) > 0 || m.contains(candidate.element, element), len(keys) > 0
		for _, key := range keys {
			if keyText(candidate.element, key) != keyText(element, key) {
				isLacking := jsonvalue.Get(candidate.element, key.Name) == nil || jsonvalue.Get(element, key.Name) == nil
				same, compatible = false, compatible && isLacking && key.Default == nil
			}
		}
		if same {
			exact = append(exact, candidate)
		} else if compatible && loose == nil {
			loose = []*slot{candidate}
		}
	}
	if exact == nil {
		return loose
	}
	return exact
}

// contains allows for the defaults that an element has gained since it was added, so that an update does not add it again.
func (m merger) contains(have, want any) bool {
	if m.budget.Step(1) != nil {
		return false
	}
	switch want := want.(type) {
	case map[string]any:
		object, isObject := have.(map[string]any)
		for key, value := range want {
			if key != directiveKey && !m.contains(object[key], value) {
				return false
			}
		}
		return isObject
	case []any:
		return slices.EqualFunc(jsonvalue.List(have), want, m.contains)
	}
	return Equal(have, want)
}

func (m merger) fill(slots []*slot, keys []mergeschema.Key, s schema) ([]any, error) {
	merged := make([]any, 0, len(slots))
	for _, slot := range slots {
		element := slot.element
		if slot.isNew {
			element = nil
		}
		// Go backwards, so that the first of two patches for an element wins.
		for _, patch := range slices.Backward(slot.patches) {
			var err error
			if !slot.isNew {
				patch, _, err = m.resolver.value(patch, slot.element)
			}
			if err == nil {
				element, err = m.value(element, patch, s)
			}
			if err != nil {
				return nil, inField(firstKey(slot.element, keys), err)
			}
		}
		if element != nil || slot.patches == nil {
			merged = append(merged, element)
		}
	}
	return merged, nil
}
