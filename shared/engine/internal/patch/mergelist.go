package patch

import (
	"fmt"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// list returns nil for a list that is to be removed.
func (m merger) list(current []any, present bool, patch []any, s *schema) (any, error) {
	merged := patch
	if s.isMerged() {
		how, elements, err := cutListDirective(patch)
		if err != nil || how == directiveDelete {
			return nil, err
		}
		base := current
		if how == directiveReplace {
			base = nil
		}
		if err := m.budget.Step(len(base) + len(elements)); err != nil {
			return nil, err
		}
		if len(s.keys) == 0 {
			merged, err = mergeSet(base, elements)
		} else {
			merged, err = m.keyedList(base, elements, s)
		}
		if err != nil {
			return nil, err
		}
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

func mergeSet(current, patch []any) ([]any, error) {
	merged := make([]any, 0, len(patch)+len(current))
	seen := map[string]bool{}
	for _, element := range slices.Concat(patch, current) {
		switch element.(type) {
		case map[string]any, []any:
			return nil, fmt.Errorf("cannot merge %s into a list of strings", typeName(element))
		case nil:
			continue
		}
		if text := jsonops.ScalarText(element); !seen[text] {
			seen[text] = true
			merged = append(merged, element)
		}
	}
	return merged, nil
}

// identity is an element's merge keys as text. Only ports and spread constraints have two.
type identity struct{ primary, secondary string }

func identify(element any, keys []string) identity {
	object, _ := element.(map[string]any)
	id := identity{primary: jsonops.ScalarText(object[keys[0]])}
	if len(keys) > 1 {
		id.secondary = jsonops.ScalarText(object[keys[1]])
	}
	return id
}

// slot is one element of the result: what was there, if anything, and the patches for it.
type slot struct {
	id      identity
	current any
	patches []map[string]any
}

// keyedList gives kyaml's order: the elements that the patch names come first, in the patch's
// order. In a list that uses two keys only new elements do, and the others keep their places.
func (m merger) keyedList(current, patch []any, s *schema) ([]any, error) {
	existing := make([]slot, len(current))
	byPrimary := make(map[string][]*slot, len(current))
	twoKeys := false
	for i, element := range current {
		id := identify(element, s.keys)
		existing[i] = slot{id: id, current: element}
		byPrimary[id.primary] = append(byPrimary[id.primary], &existing[i])
		twoKeys = twoKeys || id.secondary != ""
	}
	order := make([]*slot, 0, len(current)+len(patch))
	for _, element := range patch {
		id := identify(element, s.keys)
		if id.primary == "" {
			return nil, fmt.Errorf("each element needs the merge key %q", s.keys[0])
		}
		if err := m.budget.Step(len(byPrimary[id.primary])); err != nil {
			return nil, err
		}
		twoKeys = twoKeys || id.secondary != ""
		targets := matchingSlots(byPrimary[id.primary], id)
		if len(targets) == 0 {
			targets = []*slot{{id: id}}
			byPrimary[id.primary] = append(byPrimary[id.primary], targets...)
		}
		for _, target := range targets {
			if target.patches == nil {
				order = append(order, target)
			}
			target.patches = append(target.patches, jsonvalue.Object(element))
		}
	}
	if twoKeys {
		order = slices.DeleteFunc(order, func(s *slot) bool { return s.current != nil })
	}
	for i := range existing {
		if twoKeys || existing[i].patches == nil {
			order = append(order, &existing[i])
		}
	}
	return m.fill(order, s)
}

// matchingSlots finds the slots with the same identity. Failing that, a second key that only one side
// has does not count: a port without a protocol is the one that the API server made TCP.
func matchingSlots(candidates []*slot, id identity) []*slot {
	var exact []*slot
	var loose *slot
	for _, candidate := range candidates {
		second := candidate.id.secondary
		switch {
		case second == id.secondary:
			exact = append(exact, candidate)
		case loose == nil && (second == "" || id.secondary == "") && isDefaultSecondKey(second+id.secondary):
			loose = candidate
		}
	}
	if exact == nil && loose != nil {
		return []*slot{loose}
	}
	return exact
}

func isDefaultSecondKey(secondKey string) bool { return secondKey != "UDP" && secondKey != "SCTP" }

func (m merger) fill(slots []*slot, s *schema) ([]any, error) {
	merged := make([]any, 0, len(slots))
	for _, slot := range slots {
		element := slot.current
		// Go backwards, so that the first of two patches for an element wins.
		for _, patch := range slices.Backward(slot.patches) {
			var err error
			if element, err = m.value(element, patch, s); err != nil {
				return nil, inField(slot.id.primary, err)
			}
		}
		if element != nil || slot.patches == nil {
			merged = append(merged, element)
		}
	}
	return merged, nil
}
