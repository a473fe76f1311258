package patch

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/pattern"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/mergeschema"
)

var inPlaceVariable = regexp.MustCompile(`\{\{-?\s*@\s*\}\}`)

// Differences finds the places where an overlay, as it is written, can give another object than in Kyverno.
type Differences struct {
	// Kind is what the overlay is for, or nil for a custom resource.
	Kind *mergeschema.Field
	// InFullLoop is set under a foreach that visits every element, last to first. Kyverno moves each
	// to the front in turn, which restores their order.
	InFullLoop bool
	Note       func(path *field.Path, difference string)
}

// Find calls Note for each.
func (d Differences) Find(overlay any, path *field.Path) {
	finder := differenceFinder{d, resolver{budget.New(context.Background())}}
	if object := jsonvalue.Object(overlay); len(object) > 0 {
		finder.value(object, path, schema{builtIn: d.Kind}, false)
	}
}

type differenceFinder struct {
	Differences
	resolver resolver
}

// value takes isAdded for one that is only written where there was nothing to merge it with.
func (f differenceFinder) value(overlay any, path *field.Path, s schema, isAdded bool) {
	switch o := overlay.(type) {
	case map[string]any:
		if len(o) == 0 {
			f.Note(path, "this empty object is written, and Kyverno drops it")
		}
		for _, key := range slices.Sorted(maps.Keys(o)) {
			if anchor, name := pattern.ParseKey(key); anchor != pattern.Condition && anchor != pattern.Global {
				f.value(o[key], path.Child(key), s.field(name), isAdded || anchor == pattern.AddIfAbsent)
			}
		}
	case []any:
		for i, element := range o {
			anchors := f.resolver.anchorsIn(element)
			if anchors.global {
				continue
			}
			isTemplate := anchors.condition || anchors.add
			if !isAdded {
				f.element(element, isTemplate, len(o) == 1, path, s)
			}
			f.value(element, path.Index(i), s, isAdded || !isTemplate && !s.builtInList().Merged)
		}
	}
}

func (f differenceFinder) element(element any, isTemplate, isAlone bool, path *field.Path, s schema) {
	object, isMerged := jsonvalue.Object(element), s.builtInList().Merged
	kyvernoMerges := isMerged && slices.Contains(kyvernoLists, s.name) && !isNewerThanKyverno(f.Kind)
	switch {
	case isTemplate && !kyvernoMerges:
		f.Note(path, "the elements that fit are patched and the rest are kept, and Kyverno replaces the list or passes over elements without a name")
	case f.Kind == nil:
		f.Note(path, "this list is merged if the kind's schema gives it merge keys, and Kyverno replaces it")
	case isMerged && !kyvernoMerges:
		f.Note(path, "this list is merged, and Kyverno replaces it")
	case isMerged && slices.Contains([]string{"containers", "initContainers", "env"}, s.name) && (!isAlone || !f.namesEvery(object)):
		f.Note(path, "existing elements keep their order, and Kyverno moves those that the patch names to the front")
	}
	if name := jsonops.ScalarText(object[nameKey]); isTemplate && name != "" && !matchesAnyName(name) {
		f.Note(path, "an element with an anchor and a name patches only its namesake, or may be added, and Kyverno patches every element")
	}
	if (isTemplate || isMerged) && readsInPlace(object) {
		f.Note(path, "{{ @ }} reads the element that is being patched, and in Kyverno the one at the same index as in the policy")
	}
}

// namesEvery reports whether an element of an overlay is for all the elements of its list.
func (f differenceFinder) namesEvery(element map[string]any) bool {
	every := false
	for key, value := range element {
		anchor, name := pattern.ParseKey(key)
		text := jsonops.ScalarText(value)
		if name == nameKey && f.InFullLoop && strings.Contains(text, "element") || matchesAnyName(text) && (name == nameKey || anchor == pattern.Condition) {
			every = true
		} else if anchor == pattern.Condition {
			return false
		}
	}
	return every
}

func matchesAnyName(wildcard string) bool { return wildcard == "*" || wildcard == "?*" }

func readsInPlace(overlay any) bool {
	switch o := overlay.(type) {
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(o)), readsInPlace)
	case []any:
		return slices.ContainsFunc(o, readsInPlace)
	}
	return inPlaceVariable.MatchString(jsonvalue.String(overlay))
}
