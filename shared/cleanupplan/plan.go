// Package cleanupplan finds the objects that a cleanup policy selects. The service, the preview and admission's
// check of rights all use it, so that they agree. It deletes nothing.
//
// A Selector belongs to one goroutine, and blocks on its sources. Everything else here is immutable.
package cleanupplan

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/discovery/builtin"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/settings"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// maxListings is for one resource. Past it, one wide list stands in for many narrow ones.
const maxListings = 64

// Discovery is every version of every resource, a group's versions in order of preference.
type Discovery []storeclient.APIResource

// Listing is one list request. Ref's Namespace and Name are empty for all.
type Listing struct {
	kube.Ref
	Kind          string
	LabelSelector string
}

// String is, for example, "deployments.apps in namespace shop".
func (l Listing) String() string {
	text := l.Resource.GroupResource().String()
	if l.Name != "" {
		text += fmt.Sprintf(" %q", l.Name)
	}
	if l.Namespace != "" {
		text += " in namespace " + l.Namespace
	}
	return text
}

// Plan is where to look for a policy's candidates.
type Plan struct {
	// Listings together hold every candidate. They overlap only if the policy names two versions of a resource.
	Listings []Listing
	// Unserved are the targets for which there is nothing to list and delete.
	Unserved []policy.Target
	// ClusterScoped are the kinds that a namespaced policy names in vain.
	ClusterScoped []string
	// Ambiguous are the kinds that several custom groups serve, and that the policy names without one.
	Ambiguous []string
	// Unselected are the kinds outside namespaces that the policy selects by namespace, and so does not delete.
	Unselected []string
	// Filtered are the kinds of which resourceFilters spare every object. NoteFilters sets it.
	Filtered []string
}

// Plan resolves a policy's targets.
func (d Discovery) Plan(info *policy.Info) (plan Plan) {
	byResource := map[int][]policy.Target{}
	for _, target := range info.Rules[0].Targets {
		found := d.resolve(&target)
		if len(found) == 0 {
			plan.Unserved = append(plan.Unserved, target)
		}
		if found = d.disambiguate(found); len(found) > 1 {
			plan.Ambiguous = append(plan.Ambiguous, describe(target))
			continue
		}
		reached := slices.DeleteFunc(slices.Clone(found), func(i int) bool {
			return target.Scope != policy.AnyScope && d[i].Namespaced != (target.Scope == policy.Namespaced)
		})
		if len(found) > 0 && len(reached) == 0 && info.Namespace != "" {
			plan.ClusterScoped = append(plan.ClusterScoped, d[found[0]].Kind)
		}
		for _, i := range reached {
			isNamespace := d[i].Group == "" && d[i].Kind == "Namespace"
			if selectsByNamespace(target) && !d[i].Namespaced && !isNamespace {
				plan.Unselected = append(plan.Unselected, d[i].Kind)
			} else {
				byResource[i] = append(byResource[i], target)
			}
		}
	}
	for _, i := range slices.Sorted(maps.Keys(byResource)) {
		plan.Listings = append(plan.Listings, ListingsOf(d[i], byResource[i])...)
	}
	plan.Unserved = slices.DeleteFunc(plan.Unserved, plan.isCrossing)
	return plan
}

func selectsByNamespace(target policy.Target) bool {
	selector := target.NamespaceSelector
	return len(target.Namespaces) > 0 || selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) > 0
}

// isCrossing reports whether a target only pairs one of Kubernetes' groups with a resource of another, as
// apiGroups ["", apps] with resources [pods, deployments] does. No such thing will ever be served.
func (p Plan) isCrossing(target policy.Target) bool {
	var group, resource bool
	for _, l := range p.Listings {
		if _, builtIn := builtin.Scope(schema.GroupKind{Group: l.Resource.Group, Kind: l.Kind}); builtIn {
			group = group || l.Resource.Group == target.Group
			resource = resource || l.Resource.Group != target.Group && l.Resource.Resource == target.Resource
		}
	}
	return group && resource
}

// NoteFilters finds the kinds that the policy names in vain under these resourceFilters.
func (p *Plan) NoteFilters(filters settings.Filters) {
	filters = filters.WholeKinds()
	for _, l := range p.Listings {
		if filtered(filters, &policy.Request{Kind: l.Resource.GroupVersion().WithKind(l.Kind), Resource: l.Resource}) {
			p.Filtered = append(p.Filtered, l.Kind)
		}
	}
}

// Warnings say where the policy does not do what it seems to.
func (p Plan) Warnings() (warnings []string) {
	for _, target := range p.Unserved {
		warnings = append(warnings, "there is nothing to list and delete as "+describe(target))
	}
	for _, kind := range p.ClusterScoped {
		warnings = append(warnings, "a namespaced policy cannot delete the cluster-scoped kind "+kind)
	}
	for _, kind := range p.Ambiguous {
		warnings = append(warnings, "several API groups serve the kind "+kind+"; write it as group/version/Kind")
	}
	for _, kind := range p.Unselected {
		warnings = append(warnings, "the cluster-scoped kind "+kind+" is in no namespace, so selecting by namespace deletes none")
	}
	for _, kind := range p.Filtered {
		warnings = append(warnings, "no "+kind+" is deleted until the settings ConfigMap has resourceFilters that leave that kind out")
	}
	return slices.Compact(warnings)
}

// resolve returns the index of the most preferred version of each resource that the target names.
func (d Discovery) resolve(target *policy.Target) (found []int) {
	seen := map[schema.GroupResource]bool{}
	for i, r := range d {
		pattern, name := target.Kind, r.Kind
		if pattern == "" {
			pattern, name = target.Resource, r.Plural
		}
		if !engine.MatchWildcard(pattern, name) || !engine.MatchWildcard(target.Group, r.Group) || !engine.MatchWildcard(target.Version, r.Version) {
			continue
		}
		if stored := storedAs(r); !seen[stored] && slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "delete") {
			seen[stored], found = true, append(found, i)
		}
	}
	return found
}

// disambiguate lets Service mean that of Kubernetes, whatever CRDs share the name.
func (d Discovery) disambiguate(found []int) []int {
	for _, i := range found {
		if _, builtIn := builtin.Scope(schema.GroupKind{Group: d[i].Group, Kind: d[i].Kind}); builtIn {
			return []int{i}
		}
	}
	return found
}

// storedAs gives one name to the two groups that serve the same Events.
func storedAs(r storeclient.APIResource) schema.GroupResource {
	if r.Group == "events.k8s.io" {
		return schema.GroupResource{Resource: r.Plural}
	}
	return schema.GroupResource{Group: r.Group, Resource: r.Plural}
}

// Deletable returns one version of each resource that can be listed, watched and deleted.
func (d Discovery) Deletable() (listings []Listing) {
	for _, i := range d.resolve(&policy.Target{Group: "*", Version: "*", Kind: "*"}) {
		if slices.Contains(d[i].Verbs, "watch") {
			listings = append(listings, listingOf(d[i]))
		}
	}
	return listings
}

// ResourceFor implements policy.Kinds.
func (d Discovery) ResourceFor(kind schema.GroupVersionKind) (resource string, namespaced bool, err error) {
	for _, r := range d {
		if r.Group == kind.Group && r.Version == kind.Version && r.Kind == kind.Kind {
			return r.Plural, r.Namespaced, nil
		}
	}
	return "", false, fmt.Errorf("the API server serves no kind %.64q in %.128q", kind.Kind, kind.GroupVersion())
}

func listingOf(r storeclient.APIResource) Listing {
	return Listing{Ref: kube.Ref{Resource: schema.GroupVersionResource{Group: r.Group, Version: r.Version, Resource: r.Plural}}, Kind: r.Kind}
}

// ListingsOf returns lists of one resource that do not overlap, and together hold what the targets can match.
func ListingsOf(r storeclient.APIResource, targets []policy.Target) (listings []Listing) {
	namespaces := union(targets, func(t policy.Target) []string { return t.Namespaces })
	names := union(targets, func(t policy.Target) []string { return t.Names })
	if !r.Namespaced || len(namespaces) > maxListings {
		namespaces = []string{""}
	}
	if len(namespaces)*len(names) > maxListings {
		names = []string{""}
	}
	listing := listingOf(r)
	if selectors := union(targets, selectorOf); len(selectors) == 1 {
		listing.LabelSelector = selectors[0]
	}
	for _, listing.Namespace = range namespaces {
		for _, listing.Name = range names {
			listings = append(listings, listing)
		}
	}
	return listings
}

// union returns the values that the targets are limited to, or only "" if one of them has no limit.
func union(targets []policy.Target, limit func(policy.Target) []string) (values []string) {
	for _, target := range targets {
		own := limit(target)
		if len(own) == 0 || slices.Contains(own, "") {
			return []string{""}
		}
		values = append(values, own...)
	}
	slices.Sort(values)
	return slices.Compact(values)
}

func selectorOf(target policy.Target) []string {
	selector, err := metav1.LabelSelectorAsSelector(target.ObjectSelector)
	if err != nil {
		return nil
	}
	return []string{selector.String()}
}

// describe names a target's kind or resource as a policy would.
func describe(target policy.Target) string {
	parts := slices.DeleteFunc([]string{target.Group, target.Version}, func(part string) bool { return part == "*" })
	return path.Join(append(parts, cmp.Or(target.Kind, target.Resource))...)
}

// IsWildcard reports whether a target names its kind by a pattern.
func IsWildcard(target policy.Target) bool {
	return strings.ContainsAny(target.Kind+target.Resource, "*?")
}

// OverCap says why a run deletes nothing.
func OverCap(selected, limit int) string {
	return fmt.Sprintf("%d objects are selected, and %s allows %d", selected, policy.MaxDeletionsAnnotation, limit)
}
