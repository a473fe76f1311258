package patch

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/pattern"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

var (
	// errCondition leaves out the nearest list element, or the whole patch outside a list.
	errCondition = errors.New("a conditional anchor does not hold")
	// errGlobal leaves out the whole patch, unless another element of the list satisfies the anchor.
	errGlobal = errors.New("a global anchor does not hold")
)

// StrategicMerge applies a patchStrategicMerge whose variables are already substituted. It
// returns object itself if a condition does not hold or nothing changes.
//
// It gives Kyverno's results, except where those lose data or contradict Kyverno's documentation:
// each list element is judged on its own, several anchored elements may share a list, and a list
// that the patch does not name is left exactly as it was.
func StrategicMerge(b *budget.Budget, object map[string]any, overlay any) (map[string]any, error) {
	anchored, ok := overlay.(map[string]any)
	if !ok {
		return nil, fmt.Errorf("a strategic merge patch must be an object, not %s", typeName(overlay))
	}
	plain, err := resolver{b}.object(anchored, object, nil)
	if errors.Is(err, errCondition) || errors.Is(err, errGlobal) {
		return object, nil
	}
	if err != nil {
		return nil, err
	}
	merged, err := merger{b}.object(object, plain, nil)
	if err == nil && merged == nil {
		return nil, errors.New("a patch cannot delete the whole object")
	}
	return merged, err
}

// resolver turns an overlay with anchors into a plain patch for one object.
type resolver struct{ budget *budget.Budget }

// value reports false if nothing is left to merge. As in Kyverno, that includes an empty object.
func (r resolver) value(overlay, current any, s *schema) (plain any, keep bool, err error) {
	text, _ := overlay.(string)
	if err := cmp.Or(r.budget.Step(1), r.budget.Alloc(elementBytes+len(text))); err != nil {
		return nil, false, err
	}
	switch o := overlay.(type) {
	case map[string]any:
		resolved, err := r.object(o, jsonvalue.Object(current), s)
		return resolved, len(resolved) > 0, err
	case []any:
		resolved, err := r.list(o, current, s)
		return resolved, len(resolved) > 0 || len(o) == 0, err
	}
	return overlay, true, nil
}

func (r resolver) object(overlay, current map[string]any, s *schema) (map[string]any, error) {
	// Sorted, so that the same failure always comes first.
	keys := slices.AppendSeq(make([]string, 0, 8), maps.Keys(overlay))
	slices.Sort(keys)
	if err := r.checkConditions(keys, overlay, current); err != nil {
		return nil, err
	}
	s = s.orByKind(current, overlay)
	var plain map[string]any
	for _, key := range keys {
		name, merges := r.target(key, overlay[key], current)
		if !merges {
			continue
		}
		value, keep, err := r.value(overlay[key], current[name], s.field(name))
		if err != nil {
			return nil, inField(name, err)
		}
		if !keep {
			continue
		}
		size := entryBytes + len(name)
		if plain == nil {
			plain, size = map[string]any{}, size+objectBytes
		}
		if err := r.budget.Alloc(size); err != nil {
			return nil, err
		}
		plain[name] = value
	}
	return plain, r.budget.Step(len(keys))
}

// target gives the field that a key of the overlay is merged into, if any.
func (r resolver) target(key string, value any, current map[string]any) (name string, merges bool) {
	switch anchor, name := pattern.ParseKey(key); anchor {
	case pattern.AddIfAbsent:
		_, present := current[name]
		return name, !present
	case pattern.Condition, pattern.Global:
		return name, r.addsInside(value)
	default:
		return key, true
	}
}

// addsInside recognizes the form (emptyDir): {+(sizeLimit): 1Gi}. There the condition is only that the key
// exists, and the value is a patch.
func (r resolver) addsInside(value any) bool {
	_, isObject := value.(map[string]any)
	return isObject && r.anchorsIn(value).add
}

func (r resolver) checkConditions(keys []string, overlay, current map[string]any) error {
	var lastErr error
	for _, key := range keys {
		anchor, name := pattern.ParseKey(key)
		if anchor != pattern.Global && (anchor != pattern.Condition || lastErr != nil) {
			continue
		}
		value, holds := current[name]
		if holds && !r.addsInside(overlay[key]) {
			verdict, err := pattern.Match(r.budget, overlay[key], value)
			if err != nil {
				return inField(key, err)
			}
			holds = verdict.Outcome == pattern.Matched
		}
		switch {
		case holds:
		case anchor == pattern.Global:
			return errGlobal
		default:
			lastErr = errCondition
		}
	}
	return cmp.Or(r.budget.Err(), lastErr)
}

// list puts the elements without anchors first. One with anchors is a template, which yields a
// patch for each element of the current list that it fits.
func (r resolver) list(overlay []any, current any, s *schema) ([]any, error) {
	elements, isList := current.([]any)
	if !s.isMerged() {
		s = nil
	}
	plain := make([]any, 0, len(overlay))
	var fromTemplates []any
	for _, element := range overlay {
		template, isObject := element.(map[string]any)
		var err error
		switch anchors := r.anchorsIn(element); {
		case !isObject || anchors == anchorSet{}:
			var keep bool
			element, keep, err = r.value(element, nil, s)
			if keep {
				plain = append(plain, element)
			}
		case !isList && current != nil:
			err = fmt.Errorf("cannot merge a list into %s", typeName(current))
		case anchors.global && !isList:
			err = errGlobal
		case anchors.global:
			err = r.checkGlobal(template, elements)
		default:
			var patches []any
			patches, err = r.expand(template, elements, s, anchors.add && s != nil)
			fromTemplates = append(fromTemplates, patches...)
		}
		if err != nil {
			return nil, err
		}
	}
	return append(plain, fromTemplates...), nil
}

// checkGlobal judges a template with a global anchor. Such a template changes nothing itself.
func (r resolver) checkGlobal(template map[string]any, elements []any) error {
	var lastErr error
	for _, element := range elements {
		switch _, err := r.object(template, jsonvalue.Object(element), nil); {
		case errors.Is(err, errGlobal):
			lastErr = err
		case !errors.Is(err, errCondition):
			return err
		}
	}
	return lastErr
}

// expand gives the template's patch for each element. Kyverno ties a patch to its element by
// name, so it passes over elements that have none, and a name in the template selects nothing.
//
// A merge moves the elements that it names to the front. With keepOrder, those that already have
// what the template would add are named too, so that a default does not reorder containers.
func (r resolver) expand(template map[string]any, elements []any, s *schema, keepOrder bool) ([]any, error) {
	if err := r.budget.Step(len(elements)); err != nil {
		return nil, err
	}
	var patches []any
	changes := false
	for _, element := range elements {
		object, _ := element.(map[string]any)
		if object["name"] == nil {
			continue
		}
		plain, err := r.object(template, object, s)
		switch {
		case errors.Is(err, errCondition), err == nil && plain == nil && !keepOrder:
			continue
		case err != nil:
			return nil, err
		case plain == nil:
			plain = map[string]any{}
		default:
			changes = true
		}
		plain["name"] = object["name"]
		if s != nil {
			copyMissing(plain, object, s.keys)
		}
		patches = append(patches, plain)
	}
	if !changes {
		return nil, nil
	}
	return patches, nil
}

func copyMissing(to, from map[string]any, keys []string) {
	for _, key := range keys {
		if to[key] == nil && from[key] != nil {
			to[key] = from[key]
		}
	}
}

type anchorSet struct{ condition, global, add bool }

// anchorsIn looks at every depth. It stops early once the budget is spent, which the caller's
// next charge reports.
func (r resolver) anchorsIn(overlay any) anchorSet {
	var found anchorSet
	r.findAnchors(overlay, &found)
	return found
}

func (r resolver) findAnchors(overlay any, found *anchorSet) {
	if r.budget.Step(1) != nil {
		return
	}
	switch o := overlay.(type) {
	case map[string]any:
		for key, value := range o {
			anchor, _ := pattern.ParseKey(key)
			found.condition = found.condition || anchor == pattern.Condition
			found.global = found.global || anchor == pattern.Global
			found.add = found.add || anchor == pattern.AddIfAbsent
			r.findAnchors(value, found)
		}
	case []any:
		for _, element := range o {
			r.findAnchors(element, found)
		}
	}
}
