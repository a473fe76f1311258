package clusterpolicy

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
	"github.com/plimsoll-io/plimsoll/shared/mergeschema"
)

// maxNotedKinds bounds how often a rule's patches are searched for differences.
const maxNotedKinds = 16

// noteMergeDifferences tells a migrant where a rule's strategic merges can give another object than in Kyverno.
func (c *compiler) noteMergeDifferences(w *kyverno.Rule, path *field.Path) {
	differences := patch.Differences{Note: c.NoteDifference}
	for _, differences.Kind = range mutatedKinds(w) {
		differences.Find(w.Mutate.PatchStrategicMerge.Value(), path.Child("patchStrategicMerge"))
		findInLoops(differences, w.Mutate.ForEach, path)
	}
}

func findInLoops(differences patch.Differences, loops []kyverno.MutateForEach, path *field.Path) {
	for i := range loops {
		loop, at := &loops[i], path.Child("foreach").Index(i)
		differences.InFullLoop = !loop.Preconditions.IsSet() && loop.Order != "Ascending" && !strings.Contains(loop.List, "[?")
		differences.Find(loop.PatchStrategicMerge.Value(), at.Child("patchStrategicMerge"))
		findInLoops(differences, loop.ForEach, at)
	}
}

// mutatedKinds has nil for a kind that is not built in.
func mutatedKinds(w *kyverno.Rule) []*mergeschema.Field {
	var names []string
	for _, target := range w.Mutate.Targets {
		names = append(names, target.APIVersion+"/"+target.Kind)
	}
	if len(names) == 0 {
		for _, filter := range slices.Concat(w.Match.Any, w.Match.All, []kyverno.Filter{w.Match.Filter}) {
			names = append(names, filter.Resources.Kinds...)
		}
	}
	var kinds []*mergeschema.Field
	for _, name := range names[:min(len(names), maxNotedKinds)] {
		target, err := parseKind(strings.TrimPrefix(name, "/"))
		if err != nil {
			continue
		}
		builtIn := mergeschema.KindsNamed(target.Kind)
		if len(builtIn) == 0 || strings.Contains(target.Group, ".") && !strings.HasSuffix(target.Group, ".k8s.io") {
			builtIn = []*mergeschema.Field{nil}
		}
		kinds = append(kinds, builtIn...)
	}
	return kinds
}
