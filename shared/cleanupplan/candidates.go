package cleanupplan

import (
	"context"
	"fmt"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	kjson "sigs.k8s.io/json"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Scanner is the part of kube.Client that lists.
type Scanner interface {
	Scan(ctx context.Context, ref kube.Ref, options metav1.ListOptions, metadataOnly bool, each func(item []byte) error) error
}

// Candidate is one version of a stored object.
type Candidate struct {
	unstructured.Unstructured
	// listing is shared by the candidates of one list request, and by no others.
	listing *Listing
}

// Each visits the listing's objects, holding one page at a time.
func (l Listing) Each(ctx context.Context, cluster Scanner, metadataOnly bool, visit func(*Candidate) error) error {
	options := metav1.ListOptions{LabelSelector: l.LabelSelector}
	if l.Name != "" {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", l.Name).String()
	}
	return cluster.Scan(ctx, kube.Ref{Resource: l.Resource, Namespace: l.Namespace}, options, metadataOnly, func(item []byte) error {
		c := &Candidate{listing: &l}
		if err := kjson.UnmarshalCaseSensitivePreserveInts(item, &c.Object); err != nil {
			return fmt.Errorf("decoding an item: %w", err)
		}
		// An aggregated API may ignore a field selector.
		if l.Name != "" && c.GetName() != l.Name {
			return nil
		}
		c.SetGroupVersionKind(l.Resource.GroupVersion().WithKind(l.Kind))
		return visit(c)
	})
}

// Find returns the named object if it is in the listing, or else nil. It needs no right but list.
func (l Listing) Find(ctx context.Context, cluster Scanner, metadataOnly bool, namespace, name string) (found *Candidate, err error) {
	l.Namespace, l.Name = namespace, name
	err = l.Each(ctx, cluster, metadataOnly, func(c *Candidate) error {
		found = c
		return nil
	})
	return found, err
}

// Ref names the object.
func (c *Candidate) Ref() kube.Ref {
	return kube.Ref{Resource: c.listing.Resource, Namespace: c.GetNamespace(), Name: c.GetName()}
}

// String is Kind/namespace/name.
func (c *Candidate) String() string { return path.Join(c.listing.Kind, c.GetNamespace(), c.GetName()) }

// Request is the object as the engine takes it.
func (c *Candidate) Request() *policy.Request {
	request := &policy.Request{
		Operation: policy.Create, Kind: c.GroupVersionKind(), Resource: c.listing.Resource,
		Namespace: c.GetNamespace(), Name: c.GetName(), Object: c.Object,
	}
	if request.IsNamespace() {
		request.Namespace = request.Name
	}
	return request
}
