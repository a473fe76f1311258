// Package owners finds an object's top-level owner, by following controller references as far as they go.
//
// A Finder belongs to one goroutine. It remembers a few strings for each owner, and nothing for other objects.
package owners

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Ref names an object.
type Ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
}

// String is Kind/namespace/name.
func (r Ref) String() string {
	return strings.Join(slices.DeleteFunc([]string{r.Kind, r.Namespace, r.Name}, func(part string) bool { return part == "" }), "/")
}

// GroupKind is the same in every version.
func (r Ref) GroupKind() schema.GroupKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).GroupKind()
}

// Compare orders by namespace, kind and name.
func Compare(a, b Ref) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.APIVersion, b.APIVersion))
}

// Link is an object and its controller.
type Link struct {
	Ref
	UID types.UID
	// Controller is nil if it has none.
	Controller *metav1.OwnerReference
}

// LinkOf takes the little that a Finder needs of an object.
func LinkOf(object *cleanupplan.Candidate) Link {
	link := Link{Ref: Ref{object.GetAPIVersion(), object.GetKind(), object.GetNamespace(), object.GetName()}, UID: object.GetUID()}
	// The Node of a static Pod is where it runs, and is no workload.
	if !IsMirrorPod(object) {
		link.Controller = metav1.GetControllerOf(object)
	}
	return link
}

// IsMirrorPod reports whether an object is the kubelet's copy of a static Pod.
func IsMirrorPod(object *cleanupplan.Candidate) bool {
	if object.GetKind() != "Pod" {
		return false
	}
	_, marked := object.GetAnnotations()[corev1.MirrorPodAnnotationKey]
	return marked
}

// Finder lists the metadata of a kind in a namespace when it first meets an owner there that it does not know.
type Finder struct {
	cluster cleanupplan.Scanner
	apis    *discovery.Index
	links   map[types.UID]Link
	// listed has the outcome of each list.
	listed map[cleanupplan.Listing]error
}

// NewFinder makes no request.
func NewFinder(cluster cleanupplan.Scanner, apis *discovery.Index) *Finder {
	return &Finder{cluster: cluster, apis: apis, links: map[types.UID]Link{}, listed: map[cleanupplan.Listing]error{}}
}

// Add saves a request for an owner that the caller has read.
func (f *Finder) Add(link Link) { f.links[link.UID] = link }

// Top returns the top-level owner, which is the object itself if it has no controller or that is gone. An owner that
// cannot be read counts as the top. All the members of a cycle get the same one of them.
func (f *Finder) Top(ctx context.Context, link Link) Ref {
	var chain []Link
	for link.Controller != nil {
		chain = append(chain, link)
		if at := slices.IndexFunc(chain, func(seen Link) bool { return seen.UID == link.Controller.UID }); at >= 0 {
			link = slices.MinFunc(chain[at:], func(a, b Link) int { return Compare(a.Ref, b.Ref) })
			break
		}
		owner, exists := f.controllerOf(ctx, link)
		if !exists {
			break
		}
		link = owner
	}
	return link.Ref
}

func (f *Finder) controllerOf(ctx context.Context, link Link) (_ Link, exists bool) {
	ref := link.Controller
	if owner, known := f.links[ref.UID]; known {
		return owner, true
	}
	unread := Link{Ref: Ref{ref.APIVersion, ref.Kind, link.Namespace, ref.Name}, UID: ref.UID}
	// The reference may name a version that is no longer served.
	served := f.apis.Preferred(&policy.Target{Group: unread.GroupKind().Group, Version: "*", Kind: ref.Kind}, "list")
	if len(served) == 0 || served[0].Kind != ref.Kind {
		return unread, true
	}
	api := served[0]
	if unread.APIVersion = path.Join(api.Group, api.Version); !api.Namespaced {
		unread.Namespace = ""
	}
	resource := schema.GroupVersionResource{Group: api.Group, Version: api.Version, Resource: api.Plural}
	listing := cleanupplan.Listing{Ref: kube.Ref{Resource: resource, Namespace: unread.Namespace}, Kind: api.Kind}
	if _, asked := f.listed[listing]; !asked {
		f.listed[listing] = listing.Each(ctx, f.cluster, true, func(object *cleanupplan.Candidate) error {
			f.Add(LinkOf(object))
			return nil
		})
	}
	if owner, known := f.links[ref.UID]; known {
		return owner, true
	}
	return unread, f.listed[listing] != nil
}

// Unlisted returns the resources whose objects counted as top-level owners only because they could not be read.
func (f *Finder) Unlisted() (resources []string) {
	for listing, err := range f.listed {
		if err != nil {
			resources = append(resources, listing.Resource.GroupResource().String())
		}
	}
	slices.Sort(resources)
	return slices.Compact(resources)
}
