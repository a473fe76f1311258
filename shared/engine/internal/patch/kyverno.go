package patch

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/pattern"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/mergeschema"
)

// This file holds what Kyverno's merge does otherwise. No cluster gets these results: they let
// plimsoll test recognize a file that records one, and plimsoll lint say where they arise.

// Kyverno merges by the schema of Kubernetes 1.21. Neither of these is modified.
var (
	kyvernoLists = []string{
		"addresses", "conditions", "containers", "drivers", "env", "ephemeralContainers", "finalizers", "hostAliases",
		"imagePullSecrets", "initContainers", "ownerReferences", "podCIDRs", "podIPs", "ports", "secrets",
		"topologySpreadConstraints", "volumeDevices", "volumeMounts", "volumes", "webhooks",
	}
	newerKinds = regexp.MustCompile(`^(autoscaling\.v2|flowcontrol\.v1|resource)\.|AdmissionPolicy(Binding)?$`)
)

func isNewerThanKyverno(kind *mergeschema.Field) bool {
	return kind != nil && newerKinds.MatchString(kind.Type)
}

// withoutEmptyObjects returns nil for a value that holds nothing else. Conditions keep theirs.
func withoutEmptyObjects(b *budget.Budget, overlay any) any {
	if b.Step(1) != nil {
		return nil
	}
	switch o := overlay.(type) {
	case map[string]any:
		kept := map[string]any{}
		for key, value := range o {
			if anchor, _ := pattern.ParseKey(key); value == nil || anchor == pattern.Condition || anchor == pattern.Global {
				kept[key] = value
			} else if value = withoutEmptyObjects(b, value); value != nil {
				kept[key] = value
			}
		}
		if len(kept) == 0 {
			return nil
		}
		return kept
	case []any:
		kept := []any{}
		for _, element := range o {
			if element = withoutEmptyObjects(b, element); element != nil {
				kept = append(kept, element)
			}
		}
		if len(kept) == 0 && len(o) > 0 {
			return nil
		}
		return kept
	}
	return overlay
}

// kyvernoList turns each template into a plain element for every named element that it fits, whatever name the
// template gives. If the list is not one that Kyverno merges, these then replace it.
func (m merger) kyvernoList(current []any, patch listPatch, s schema) (listPatch, schema, error) {
	if !slices.Contains(kyvernoLists, s.name) {
		s = schema{}
	}
	elements := slices.Clip(patch.elements)
	for _, template := range patch.templates {
		var patches []any
		changes, adds := false, m.anchorsIn(template).add
		for _, element := range current {
			object := jsonvalue.Object(element)
			if object[nameKey] == nil {
				continue
			}
			plain, err := m.resolver.object(template, object)
			if errors.Is(err, errCondition) || err == nil && plain == nil && !adds {
				continue
			}
			changes = changes || plain != nil
			named := jsonvalue.Object(jsonvalue.With(plain, []string{nameKey}, object[nameKey]))
			copyMissing(named, object, s.builtInList().Keys)
			if err == nil && !s.builtInList().Merged {
				named, err = m.object(nil, named, s)
			}
			if err != nil {
				return patch, s, err
			}
			if named != nil {
				patches = append(patches, named)
			}
		}
		if changes {
			elements = append(elements, patches...)
		}
	}
	return listPatch{elements: elements, anchored: patch.anchored && len(elements) == 0}, s, nil
}

// namedFirst moves the elements that a patch names to the front, in the patch's order.
func namedFirst(a, b *slot) int {
	return cmp.Compare(cmp.Or(a.rank, math.MaxInt), cmp.Or(b.rank, math.MaxInt))
}
