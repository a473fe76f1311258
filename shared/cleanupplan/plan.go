// Package cleanupplan finds the objects that a cleanup policy selects. The service, the preview and admission's
// check of rights all use it, so that they agree. It deletes nothing.
//
// A Selector belongs to one goroutine, and blocks on its sources. Everything else here is immutable.
package cleanupplan

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/discovery/builtin"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/settings"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// MaxListings bounds the list requests for one resource. Past it, one wide list replaces many narrow ones.
const MaxListings = 64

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
	// ClusterScoped are the cluster-scoped kinds that a namespaced policy names, and cannot delete.
	ClusterScoped []string
	// Ambiguous are the kinds that several custom groups serve, and that the policy names without one.
	Ambiguous []string
	// Unselected are the kinds outside namespaces that the policy selects by namespace, and so does not delete.
	Unselected []string
	// Filtered are the kinds of which resourceFilters spare every object. NoteFilters sets it.
	Filtered []string
}

// NewPlan resolves a policy's targets.
func NewPlan(apis *discovery.Index, info *policy.Info) (plan Plan) {
	byResource := map[*storeclient.APIResource][]policy.Target{}
	for _, target := range info.Rules[0].Targets {
		found := preferBuiltin(resolve(apis, &target))
		if len(found) == 0 {
			plan.Unserved = append(plan.Unserved, target)
			continue
		}
		resource := found[0]
		isNamespace := resource.Group == "" && resource.Kind == "Namespace"
		switch {
		case len(found) > 1:
			plan.Ambiguous = append(plan.Ambiguous, describe(target))
		case target.Scope != policy.AnyScope && resource.Namespaced != (target.Scope == policy.Namespaced):
			if info.Namespace != "" {
				plan.ClusterScoped = append(plan.ClusterScoped, resource.Kind)
			}
		case selectsByNamespace(target) && !resource.Namespaced && !isNamespace:
			plan.Unselected = append(plan.Unselected, resource.Kind)
		default:
			byResource[resource] = append(byResource[resource], target)
		}
	}
	all := apis.All()
	for i := range all {
		if targets := byResource[&all[i]]; targets != nil {
			plan.Listings = append(plan.Listings, ListingsOf(all[i], targets)...)
		}
	}
	plan.Unserved = slices.DeleteFunc(plan.Unserved, plan.isGroupMismatch)
	return plan
}

func selectsByNamespace(target policy.Target) bool {
	selector := target.NamespaceSelector
	return len(target.Namespaces) > 0 || selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) > 0
}

// isGroupMismatch reports whether a target only pairs one of Kubernetes' groups with a resource of another, as
// apiGroups ["", apps] with resources [pods, deployments] does. No such thing will ever be served.
func (p Plan) isGroupMismatch(target policy.Target) bool {
	var group, resource bool
	for _, l := range p.Listings {
		if _, builtIn := builtin.Scope(schema.GroupKind{Group: l.Resource.Group, Kind: l.Kind}); builtIn {
			group = group || l.Resource.Group == target.Group
			resource = resource || l.Resource.Group != target.Group && l.Resource.Resource == target.Resource
		}
	}
	return group && resource
}

// NoteFilters finds the kinds that the policy names, and that these resourceFilters protect altogether.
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

// resolve returns the resources that a target names and that can be listed and deleted.
func resolve(apis *discovery.Index, target *policy.Target) []*storeclient.APIResource {
	hasEvents := false
	return slices.DeleteFunc(apis.Preferred(target, "list", "delete"), func(r *storeclient.APIResource) bool {
		// Two groups serve the same Events.
		isEvents := r.Plural == "events" && (r.Group == "" || r.Group == "events.k8s.io")
		isRepeat := isEvents && hasEvents
		hasEvents = hasEvents || isEvents
		return isRepeat
	})
}

// preferBuiltin lets Service mean that of Kubernetes, whatever CRDs share the name.
func preferBuiltin(found []*storeclient.APIResource) []*storeclient.APIResource {
	for i, r := range found {
		if _, builtIn := builtin.Scope(schema.GroupKind{Group: r.Group, Kind: r.Kind}); builtIn {
			return found[i : i+1]
		}
	}
	return found
}

// Deletable returns one version of each resource that can be listed, watched and deleted.
func Deletable(apis *discovery.Index) (listings []Listing) {
	for _, r := range resolve(apis, &policy.Target{Group: "*", Version: "*", Kind: "*"}) {
		if slices.Contains(r.Verbs, "watch") {
			listings = append(listings, listingOf(*r))
		}
	}
	return listings
}

func listingOf(r storeclient.APIResource) Listing {
	return Listing{Ref: kube.Ref{Resource: schema.GroupVersionResource{Group: r.Group, Version: r.Version, Resource: r.Plural}}, Kind: r.Kind}
}

// ListingsOf returns lists of one resource that do not overlap, and together hold what the targets can match.
func ListingsOf(r storeclient.APIResource, targets []policy.Target) (listings []Listing) {
	namespaces := union(targets, func(t policy.Target) []string { return t.Namespaces })
	names := union(targets, func(t policy.Target) []string { return t.Names })
	if !r.Namespaced || len(namespaces) > MaxListings {
		namespaces = []string{""}
	}
	if len(namespaces)*len(names) > MaxListings {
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
func IsWildcard(target policy.Target) bool { return wildcard.Has(target.Kind + target.Resource) }

// OverCap says why a run deletes nothing.
func OverCap(selected, limit int) string {
	return fmt.Sprintf("%d objects are selected, and %s allows %d", selected, policy.MaxDeletionsAnnotation, limit)
}
