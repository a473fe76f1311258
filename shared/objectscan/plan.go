package objectscan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// Resource is one kind of stored object that can have results.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
	// Listings do not overlap, and together hold every object that can have a result.
	Listings []cleanupplan.Listing
	// OtherVersions are those that some rule asks for and Version does not satisfy.
	OtherVersions []string
	// Policies are those that reach the resource. Named are those of them that do so without a wildcard.
	Policies, Named []*policy.Info
	// Unscanned are the policies that reach it with a rule that no scan runs.
	Unscanned []*policy.Info

	api *storeclient.APIResource
	// scanned are the targets of Policies.
	scanned []policy.Target
	// unscannedVersions together satisfy the rules of Unscanned.
	unscannedVersions []string
	// mutatedBy are the rules that have a result for each object that they change, whatever their trigger.
	mutatedBy []policy.Result
	// namespacesRead has the Namespaces that can decide the results of what is in them. The empty name is all.
	namespacesRead map[string]bool
}

// ReadsNamespaces reports whether a change to some Namespace can change the results of the objects in it.
func (r *Resource) ReadsNamespaces() bool { return len(r.namespacesRead) > 0 }

// ReadsNamespace is ReadsNamespaces for one.
func (r *Resource) ReadsNamespace(name string) bool {
	return r.namespacesRead[""] || r.namespacesRead[name]
}

func namespacesReadBy(documents []*policy.Info) map[string]bool {
	names := map[string]bool{}
	for _, info := range documents {
		// A document with live reads does not list them, so it may read any Namespace.
		if info.Annotations[policy.LiveReadsAnnotation] == "true" {
			names[""] = true
		}
		for _, read := range info.Reads {
			if read.Resource.GroupResource() == (schema.GroupResource{Resource: "namespaces"}) {
				names[read.Name] = true
			}
		}
	}
	return names
}

// GroupKind is the same for every version of the resource.
func (r *Resource) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: r.Group, Kind: r.Kind}
}

// Listing is the whole resource.
func (r *Resource) Listing() cleanupplan.Listing {
	return cleanupplan.Listing{Ref: kube.Ref{Resource: r.GroupVersionResource}, Kind: r.Kind}
}

// Targets returns what a scan can show to a policy: stored objects, as if each were being created.
func Targets(info *policy.Info) (targets []policy.Target) {
	for _, rule := range info.Rules {
		for _, target := range rule.Targets {
			if rule.Type == policy.Validate && stores(&target, policy.Create) {
				targets = append(targets, confined(target, info))
			}
		}
	}
	return targets
}

// stores reports whether a target has an operation on the object itself.
func stores(target *policy.Target, operation policy.Operation) bool {
	return slices.Contains(target.Operations, operation) && wildcard.Match(target.Subresource, "")
}

func confined(target policy.Target, info *policy.Info) policy.Target {
	if info.Namespace != "" {
		target.Scope, target.Namespaces = policy.Namespaced, []string{info.Namespace}
	}
	return target
}

// WriteTargets returns the creations and updates of stored objects that admission can refuse or change by a policy.
func WriteTargets(info *policy.Info) (targets []policy.Target) {
	for _, rule := range info.Rules {
		for _, target := range rule.Targets {
			if (rule.Type == policy.Validate || rule.Type == policy.Mutate) && (stores(&target, policy.Create) || stores(&target, policy.Update)) {
				targets = append(targets, confined(target, info))
			}
		}
	}
	return targets
}

// Plan says where the stored objects are that the policies' targets reach, by group and name.
func Plan(policies []*policy.Info, apis *discovery.Index, targetsOf func(*policy.Info) []policy.Target) (resources []*Resource) {
	all := newDemands(apis)
	for _, info := range policies {
		all.addPolicy(info, func() {
			for _, target := range targetsOf(info) {
				all.addTarget(info, target)
			}
		})
	}
	for _, d := range all.byResource {
		resources = append(resources, d.resource())
	}
	slices.SortFunc(resources, byName)
	return resources
}

func byName(a, b *Resource) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource))
}

func reached(target *policy.Target, apis *discovery.Index) map[schema.GroupResource][]*storeclient.APIResource {
	found := map[schema.GroupResource][]*storeclient.APIResource{}
	for _, r := range apis.Matching(target) {
		name := schema.GroupResource{Group: r.Group, Resource: r.Plural}
		switch {
		// What cannot be deleted, such as metrics, is computed and not stored.
		case !slices.Contains(r.Verbs, "list") || !slices.Contains(r.Verbs, "delete"):
		case target.Scope != policy.AnyScope && r.Namespaced != (target.Scope == policy.Namespaced):
		case IsWrittenByScans(name), name == schema.GroupResource{Group: "coordination.k8s.io", Resource: "leases"} && cleanupplan.IsWildcard(*target):
		default:
			found[name] = append(found[name], r)
		}
	}
	return found
}

// IsWrittenByScans is true of reports and Events. Scanning them would write more of them, without end.
func IsWrittenByScans(r schema.GroupResource) bool {
	return slices.Contains([]string{"wgpolicyk8s.io", "openreports.io", "reports.kyverno.io", "events.k8s.io"}, r.Group) ||
		r == schema.GroupResource{Resource: "events"}
}

// resource picks as few versions as it can, by serving first the targets with the least choice.
func (d *demand) resource() *Resource {
	slices.SortStableFunc(d.choices, func(a, b []*storeclient.APIResource) int { return cmp.Compare(len(a), len(b)) })
	var chosen []*storeclient.APIResource
	for _, versions := range d.choices {
		if !slices.ContainsFunc(versions, func(r *storeclient.APIResource) bool { return slices.Contains(chosen, r) }) {
			chosen = append(chosen, versions[0])
		}
	}
	first := chosen[0]
	r := &Resource{
		GroupVersionResource: schema.GroupVersionResource{Group: first.Group, Version: first.Version, Resource: first.Plural},
		Kind:                 first.Kind, Namespaced: first.Namespaced,
		Listings: cleanupplan.ListingsOf(*first, d.targets), Policies: d.policies, Named: d.named,
		api: first, scanned: d.targets,
	}
	for _, other := range chosen[1:] {
		r.OtherVersions = append(r.OtherVersions, other.Version)
	}
	return r
}

// ListingsIn lists only the given namespaces, so that the user needs no rights in the others. None means the whole cluster.
func (r *Resource) ListingsIn(namespaces []string) (listings []cleanupplan.Listing) {
	if len(namespaces) == 0 {
		return r.Listings
	}
	for _, listing := range r.Listings {
		for _, namespace := range namespaces {
			one := listing
			switch {
			case r.Group == "" && r.Resource == "namespaces":
				one.Name = namespace
			case r.Namespaced && cmp.Or(listing.Namespace, namespace) == namespace:
				one.Namespace = namespace
			default:
				continue
			}
			listings = append(listings, one)
		}
	}
	return listings
}

// Unanswered returns the APIs that do not answer, and may hold objects that the targets reach.
func Unanswered(targets []policy.Target, apis *discovery.Index) (versions []schema.GroupVersion) {
	for _, target := range targets {
		for _, version := range apis.Unknown(&target) {
			// A kind that is named without its group is taken to be the one that was found.
			if len(apis.Matching(&target)) == 0 || target.Group == version.Group {
				versions = append(versions, version)
			}
		}
	}
	return versions
}
