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

// resolver turns an overlay with anchors into a patch for one object. It leaves each list as a listPatch,
// whose parts are resolved when they meet the elements that they are for.
type resolver struct{ budget *budget.Budget }

// value reports false if the anchors leave nothing to merge. An empty object or list is a value.
func (r resolver) value(overlay, current any) (plain any, keep bool, err error) {
	if overlay, err = r.scalar(overlay, current); err != nil {
		return nil, false, err
	}
	switch o := overlay.(type) {
	case map[string]any:
		if len(o) == 0 {
			return map[string]any{}, true, r.budget.Alloc(objectBytes)
		}
		resolved, err := r.object(o, jsonvalue.Object(current))
		return resolved, len(resolved) > 0, err
	case []any:
		resolved, err := r.list(o, current)
		return resolved, len(resolved.elements)+len(resolved.templates)+len(resolved.additions) > 0 || len(o) == 0, err
	}
	return overlay, true, nil
}

func (r resolver) object(overlay, current map[string]any) (map[string]any, error) {
	// Sorted, so that the same failure always comes first.
	keys := slices.AppendSeq(make([]string, 0, 8), maps.Keys(overlay))
	slices.Sort(keys)
	if err := r.checkConditions(keys, overlay, current); err != nil {
		return nil, err
	}
	var plain map[string]any
	for _, key := range keys {
		name, merges := r.target(key, overlay[key], current)
		if !merges {
			continue
		}
		value, keep, err := r.value(overlay[key], current[name])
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
			var err error
			if holds, err = r.matches(overlay[key], value); err != nil {
				return inField(key, err)
			}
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

func (r resolver) matches(condition, value any) (holds bool, err error) {
	if r.anchorsIn(condition).inPlace {
		if condition, err = r.literal(condition, value); err != nil {
			return false, err
		}
	}
	verdict, err := pattern.Match(r.budget, condition, value)
	return err == nil && verdict.Outcome == pattern.Matched, err
}

// listPatch is a list of an overlay.
type listPatch struct {
	// elements have no anchors.
	elements []any
	// templates have anchors. Each patches the existing elements that it fits.
	templates []map[string]any
	// additions are the templates that may also be new elements.
	additions []addition
	// anchored is set if any element had an anchor. Such a list speaks of what is there, so it does not replace it.
	anchored bool
}

func (r resolver) list(overlay []any, current any) (listPatch, error) {
	existing, isList := current.([]any)
	var patch listPatch
	for _, element := range overlay {
		anchors := r.anchorsIn(element)
		if !anchors.condition && !anchors.global && !anchors.add {
			patch.elements = append(patch.elements, element)
			continue
		}
		patch.anchored = true
		var err error
		switch template, isObject := element.(map[string]any); {
		case !isObject:
		case !isList && current != nil:
			err = fmt.Errorf("cannot merge a list into %s", typeName(current))
		case anchors.global && !isList:
			err = errGlobal
		case anchors.global:
			err = r.checkGlobal(template, existing)
		case len(existing) > 0:
			patch.templates = append(patch.templates, template)
		}
		if err != nil {
			return listPatch{}, err
		}
		if template := jsonvalue.Object(element); anchors == (anchorSet{add: true}) && mayBeNew(template) {
			patch.additions = append(patch.additions, addition{template, len(patch.elements)})
		}
	}
	return patch, r.budget.Err()
}

// checkGlobal judges a template with a global anchor. Such a template changes nothing itself.
func (r resolver) checkGlobal(template map[string]any, elements []any) error {
	var lastErr error
	for _, element := range elements {
		switch _, err := r.object(template, jsonvalue.Object(element)); {
		case errors.Is(err, errGlobal):
			lastErr = err
		case !errors.Is(err, errCondition):
			return err
		}
	}
	return lastErr
}

type anchorSet struct{ condition, global, add, inPlace bool }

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
	case InPlace:
		found.inPlace = true
	}
}
