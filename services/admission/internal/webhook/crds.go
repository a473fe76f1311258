package webhook

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

var errHasObjects = errors.New("it still has objects")

// Scanner is the part of kube.Client that lists objects.
type Scanner interface {
	Scan(ctx context.Context, ref kube.Ref, options metav1.ListOptions, metadataOnly bool, each func(item []byte) error) error
}

// definition is the part of a CustomResourceDefinition that locates its objects.
type definition struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Group string `json:"group"`
		Names struct {
			Plural string `json:"plural"`
		} `json:"names"`
		Versions []struct {
			Name   string `json:"name"`
			Served bool   `json:"served"`
		} `json:"versions"`
	} `json:"spec"`
}

// keepCRD takes the name from the object, because a request that deletes a collection has none.
func (h *Handler) keepCRD(ctx context.Context, request *policy.Request) answer {
	var crd definition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(request.OldObject, &crd); err != nil {
		return deny(metav1.StatusReasonBadRequest, "oldObject is not a CustomResourceDefinition: "+err.Error())
	}
	err := h.checkEmpty(ctx, &crd)
	if err == nil {
		return allow()
	}
	return deny(metav1.StatusReasonForbidden, fmt.Sprintf(
		"deleting the CRD %s deletes every object of its kind, and %v. If you mean to, first run: kubectl annotate crd %[1]s %[3]s=true",
		crd.Metadata.Name, err, webhookplan.AllowDeletionAnnotation))
}

// checkEmpty asks the API server, since the store may be down or behind.
func (h *Handler) checkEmpty(ctx context.Context, crd *definition) error {
	for _, version := range crd.Spec.Versions {
		if !version.Served || h.config.Objects == nil {
			continue
		}
		ref := kube.Ref{Resource: schema.GroupVersionResource{Group: crd.Spec.Group, Version: version.Name, Resource: crd.Spec.Names.Plural}}
		err := h.config.Objects.Scan(ctx, ref, metav1.ListOptions{Limit: 1}, true, func([]byte) error { return errHasObjects })
		switch {
		case err == nil || errors.Is(err, errHasObjects):
			return err
		case apierrors.IsForbidden(err):
			return errors.New("admission may not list them to see whether there are any")
		}
		return fmt.Errorf("they cannot be listed (%w)", err)
	}
	return errors.New("they cannot be listed")
}
