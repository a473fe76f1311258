package reconcile

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/encryption/razee"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// goesWithCRD reports whether the parent may have been deleted along with its CRD, and not for its own sake.
// Our finalizer keeps the CRD Terminating, so the answer is the same after an outage.
func (p *pass) goesWithCRD(ctx context.Context) (bool, error) {
	var crd metav1.PartialObjectMetadata
	err := p.Client.Get(ctx, kube.Ref{
		Resource: schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"},
		Name:     razee.Plural + "." + razee.Group,
	}, &crd)
	if apierrors.IsNotFound(err) {
		return true, nil
	}
	// Someone who forces a Terminating CRD away leaves its objects in etcd, and a new CRD brings them back.
	fromEarlierCRD := p.parent.Metadata.DeletionTimestamp.Before(&crd.CreationTimestamp)
	return crd.DeletionTimestamp != nil || fromEarlierCRD, err
}
