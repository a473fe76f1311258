package clusterpolicy

import (
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/autogen"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

const (
	controllersAnnotation = "pod-policies.kyverno.io/autogen-controllers"
	maxControllers        = 64
)

// controllers returns the kinds that the policy's Pod rules also apply to.
func (c *compiler) controllers(spec *kyverno.PolicySpec) []controllerGroup {
	groups := usualGroups()
	annotation, annotated := c.program.Annotations[controllersAnnotation]
	path := field.NewPath("metadata", "annotations").Key(controllersAnnotation)
	switch written := strings.TrimSpace(annotation); {
	case !annotated:
	case written == "" || written == "none":
		return nil
	case strings.Count(written, ",") >= maxControllers:
		c.Refuse(field.TooMany(path, strings.Count(written, ",")+1, maxControllers))
	case written == "all":
		c.Refuse(field.Invalid(path, written, "remove the annotation to get all controllers"))
	default:
		var chosen []autogen.Controller
		for kind := range strings.SplitSeq(written, ",") {
			if target, err := parseKind(strings.TrimSpace(kind)); err == nil && target.Kind != "Pod" {
				chosen = append(chosen, controllerOf(target))
			}
		}
		groups = groupControllers(sortedByKind(chosen))
	}
	if slices.ContainsFunc(spec.Rules, preventsAutogen) {
		return nil
	}
	return groups
}

// controllerOf takes a bare Job for the built-in one, and expects a custom controller to keep its template where most do.
func controllerOf(kind policy.Target) autogen.Controller {
	for _, known := range autogen.Controllers() {
		if known.Kind == kind.Kind && wildcard.Match(kind.Group, known.Group) {
			return known
		}
	}
	return autogen.Controller{Group: kind.Group, Kind: kind.Kind, Template: []string{"spec", "template"}}
}

// preventsAutogen reports whether a rule depends on something that is not the same for a Pod and
// its controller. One such rule turns autogen off for the whole policy.
func preventsAutogen(written kyverno.Rule) bool {
	if generates(&written) {
		return true
	}
	if m := written.Mutate; m != nil && (m.PatchesJSON6902 != "" || usesJSONPatch(m.ForEach)) {
		return true
	}
	return slices.ContainsFunc(filtersOf(&written), func(f kyverno.Filter) bool {
		r := f.Resources
		namesPod := slices.ContainsFunc(r.Kinds, func(text string) bool {
			kind, err := parseKind(text)
			return err == nil && kind.Kind == "Pod"
		})
		return r.Name != "" || len(r.Names) > 0 || r.Selector != nil || r.Annotations != nil || namesPod && len(r.Kinds) > 1
	})
}

func filtersOf(w *kyverno.Rule) []kyverno.Filter {
	return slices.Concat(w.Match.Any, w.Match.All, w.Exclude.Any, w.Exclude.All, []kyverno.Filter{w.Match.Filter, w.Exclude.Filter})
}

func usesJSONPatch(loops []kyverno.MutateForEach) bool {
	return slices.ContainsFunc(loops, func(loop kyverno.MutateForEach) bool {
		return loop.PatchesJSON6902 != "" || usesJSONPatch(loop.ForEach)
	})
}

// controllerGroup is the controllers that one autogen rule is for. Rules share it, and must not modify it.
type controllerGroup struct {
	prefix   string
	kinds    []policy.Target
	template []string
}

// usualGroups are those of nearly every policy, and would otherwise be a quarter of a small one's memory.
var usualGroups = sync.OnceValue(func() []controllerGroup { return groupControllers(sortedByKind(autogen.Controllers())) })

func groupControllers(controllers []autogen.Controller) (groups []controllerGroup) {
	for _, prefix := range []string{policy.AutogenPrefix, policy.AutogenCronJobPrefix} {
		group := controllerGroup{prefix: prefix}
		for _, controller := range controllers {
			if slices.Contains(controller.Template, "jobTemplate") == (prefix == policy.AutogenCronJobPrefix) {
				group.kinds = append(group.kinds, policy.Target{Group: controller.Group, Version: "*", Kind: controller.Kind})
				group.template = controller.Template
			}
		}
		if len(group.kinds) > 0 {
			groups = append(groups, group)
		}
	}
	return groups
}

// sortedByKind makes the status list controllers in the same order, however an annotation does.
func sortedByKind(controllers []autogen.Controller) []autogen.Controller {
	return slices.SortedStableFunc(slices.Values(controllers), func(a, b autogen.Controller) int { return strings.Compare(a.Kind, b.Kind) })
}

// autogenRules returns the rule's copies for controllers: one for CronJobs and one for the rest.
// They share everything that was compiled.
func (r *rule) autogenRules(groups []controllerGroup) []*rule {
	if r.effect != nil || !slices.ContainsFunc(r.match.filters, filter.namesPod) {
		return nil
	}
	var derived []*rule
	for _, group := range groups {
		copied, kinds := *r, group.kinds
		copied.name, copied.podTemplate = policy.AutogenName(group.prefix, r.name), group.template
		copied.match, copied.exclude = r.match.forControllers(kinds), r.exclude.forControllers(kinds)
		for i := range copied.exclude.filters {
			copied.exclude.filters[i].addMadeKinds()
		}
		if !copied.match.all {
			// Drop the filters for other kinds, which have no Pod template at that path.
			copied.match.filters = slices.DeleteFunc(copied.match.filters, func(f filter) bool {
				return len(f.kinds) > 0 && &f.kinds[0] != &kinds[0]
			})
		}
		derived = append(derived, &copied)
	}
	return derived
}

func (f filter) namesPod() bool { return slices.ContainsFunc(f.kinds, isPod) }

func (m match) forControllers(kinds []policy.Target) match {
	m.filters = slices.Clone(m.filters)
	for i := range m.filters {
		if m.filters[i].namesPod() {
			m.filters[i].kinds = kinds
		}
	}
	return m
}

// addMadeKinds adds ReplicaSet to Deployment and Job to CronJob, since excluding a controller is no use if what it makes is refused.
func (f *filter) addMadeKinds() {
	for _, c := range autogen.Controllers() {
		names := func(kind policy.Target) bool {
			return kind.Subresource == "" && wildcard.Match(kind.Kind, c.Kind) && wildcard.Match(kind.Group, c.Group)
		}
		if made, found := c.Makes(); found && slices.ContainsFunc(f.kinds, names) {
			f.kinds = append(slices.Clip(f.kinds), policy.Target{Group: c.Group, Version: "*", Kind: made})
		}
	}
}
