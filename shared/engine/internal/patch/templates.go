package patch

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/pattern"
	"github.com/plimsoll-io/plimsoll/shared/mergeschema"
)

const nameKey = "name"

// elementTemplate is an element of an overlay that has anchors.
type elementTemplate struct {
	overlay map[string]any
	// selectors are its plain fields that say which elements it is for. They may hold wildcards, and are not written.
	selectors []mergeschema.Key
	// isAimed is false if it would overwrite every element, as {key: a, +(effect): b} would among tolerations.
	// That looks more like a new element than a patch, so elements without a name are left alone, as in Kyverno.
	isAimed bool
}

// applyTemplates patches elements where they stand, so it needs no merge key. Every template is judged
// against the list as it came, and the first to set a field wins.
func (m merger) applyTemplates(current []any, overlays []map[string]any, s schema) ([]any, error) {
	if len(overlays) == 0 {
		return current, nil
	}
	templates := make([]elementTemplate, len(overlays))
	for i, overlay := range overlays {
		selectors, err := selectorsOf(overlay, s)
		if err != nil {
			return nil, err
		}
		conditional, onlyAdds := aimOf(overlay)
		templates[i] = elementTemplate{overlay, selectors, conditional || onlyAdds || len(selectors) > 0}
	}
	if err := m.budget.Step(len(current) * len(templates)); err != nil {
		return nil, err
	}
	edited := make([]any, 0, len(current))
	for i, element := range current {
		if object, isObject := element.(map[string]any); isObject {
			var err error
			if element, err = m.applyToElement(object, templates, s); err != nil {
				return nil, inField(cmp.Or(jsonops.ScalarText(object[nameKey]), strconv.Itoa(i)), err)
			}
			if element == nil {
				continue
			}
		}
		edited = append(edited, element)
	}
	return edited, nil
}

// applyToElement returns nil for an element that is to be removed.
func (m merger) applyToElement(element map[string]any, templates []elementTemplate, s schema) (any, error) {
	edited := element
	for _, template := range slices.Backward(templates) {
		patch, err := m.patchFor(template, element, s)
		if err == nil && patch != nil {
			edited, err = m.object(edited, patch, s)
		}
		if err != nil || edited == nil {
			return nil, err
		}
	}
	return edited, nil
}

// patchFor returns nil if the template does not fit the element, or has nothing to add.
func (m merger) patchFor(template elementTemplate, element map[string]any, s schema) (map[string]any, error) {
	if element[nameKey] == nil && !template.isAimed {
		return nil, nil
	}
	for _, key := range template.selectors {
		wanted, err := m.scalar(template.overlay[key.Name], element[key.Name])
		if err != nil || !m.budget.Match(jsonops.ScalarText(wanted), keyText(element, key)) {
			return nil, cmp.Or(err, m.budget.Err())
		}
	}
	patch, err := m.resolver.object(template.overlay, element)
	if errors.Is(err, errCondition) {
		return nil, nil
	}
	if patch == nil {
		return nil, err
	}
	for _, key := range template.selectors {
		delete(patch, key.Name)
	}
	// An element keeps its name, and one that is replaced keeps its merge keys too.
	if element[nameKey] != nil {
		patch[nameKey] = element[nameKey]
	}
	if patch[directiveKey] != string(directiveReplace) {
		return patch, nil
	}
	list, err := s.list()
	copyMissing(patch, element, list.Keys)
	return patch, err
}

func copyMissing(to, from map[string]any, keys []mergeschema.Key) {
	for _, key := range keys {
		if to[key.Name] == nil && from[key.Name] != nil {
			to[key.Name] = from[key.Name]
		}
	}
}

// selectorsOf returns the name and the merge keys that a template gives. If it has a condition of its own,
// that says which elements are meant, and other keys than the name are fields to set.
func selectorsOf(template map[string]any, s schema) ([]mergeschema.Key, error) {
	var hasCondition, mayHaveKey bool
	for key, value := range template {
		anchor, _ := pattern.ParseKey(key)
		hasCondition = hasCondition || anchor == pattern.Condition
		mayHaveKey = mayHaveKey || anchor == pattern.None && key != nameKey && key != directiveKey && jsonops.ScalarText(value) != ""
	}
	isName := func(key mergeschema.Key) bool { return key.Name == nameKey }
	var selectors []mergeschema.Key
	if keys := s.builtInList().Keys; template[nameKey] != nil && (!hasCondition || len(keys) == 0 || slices.ContainsFunc(keys, isName)) {
		selectors = append(selectors, mergeschema.Key{Name: nameKey})
	}
	if hasCondition || !mayHaveKey {
		return selectors, nil
	}
	list, err := s.list()
	for _, key := range list.Keys {
		if template[key.Name] != nil && !isName(key) {
			selectors = append(selectors, key)
		}
	}
	return selectors, err
}

// aimOf reports whether a condition decides about all of a value, and whether the value can overwrite nothing
// that a condition has not picked. The resolver has already paid for a walk of it.
func aimOf(overlay any) (conditional, onlyAdds bool) {
	switch o := overlay.(type) {
	case map[string]any:
		onlyAdds = true
		for key, value := range o {
			anchor, _ := pattern.ParseKey(key)
			if anchor == pattern.AddIfAbsent {
				continue
			}
			inner, adds := aimOf(value)
			conditional, onlyAdds = conditional || inner || anchor == pattern.Condition, onlyAdds && adds
		}
	case []any:
		onlyAdds = len(o) > 0
		for _, element := range o {
			inner, adds := aimOf(element)
			onlyAdds = onlyAdds && (inner || adds)
		}
	}
	return conditional, onlyAdds
}
