// Package history reads an object as it is now, or as it was at an earlier revision of the cluster.
//
// The API server keeps earlier revisions for five to ten minutes by default.
package history

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const maxEmptyListBytes = 1 << 20

// ErrGone means that the API server cannot show that revision, and never will.
var ErrGone = errors.New("the API server no longer has that revision")

// Client is the part of kube.Client that this package needs.
type Client interface {
	Get(ctx context.Context, ref kube.Ref, into any) error
	List(ctx context.Context, ref kube.Ref, options metav1.ListOptions, each func(item []byte) error) error
	Raw(ctx context.Context, method, uri string, body []byte, maxBytes int64) ([]byte, error)
}

// Current returns nil only if the API server says that this very object does not exist. It also answers 404 for a
// version that it has stopped serving, and that is an error.
func Current(ctx context.Context, client Client, ref kube.Ref) (map[string]any, error) {
	var object map[string]any
	err := client.Get(ctx, ref, &object)
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
		if details := status.ErrStatus.Details; details != nil && details.Name == ref.Name {
			return nil, nil
		}
	}
	if err != nil {
		return nil, err
	}
	return object, nil
}

// At returns an object as it was at a revision, or nil if there was none. One of a built-in kind has no apiVersion and kind.
func At(ctx context.Context, client Client, ref kube.Ref, revision uint64) (object map[string]any, err error) {
	if ref.Subresource != "" || revision == 0 {
		return nil, ErrGone
	}
	options := metav1.ListOptions{
		FieldSelector:   fields.OneTermEqualSelector("metadata.name", ref.Name).String(),
		ResourceVersion: strconv.FormatUint(revision, 10), ResourceVersionMatch: metav1.ResourceVersionMatchExact,
	}
	err = client.List(ctx, ref, options, func(item []byte) error { return json.Unmarshal(item, &object) })
	if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) {
		return nil, ErrGone
	}
	return object, err
}

// Revision returns the cluster's revision, which includes every write that has finished. The caller must be allowed
// to list the ConfigMaps of the namespace.
func Revision(ctx context.Context, client Client, namespace string) (uint64, error) {
	reply, err := client.Raw(ctx, http.MethodGet, "/api/v1/namespaces/"+namespace+"/configmaps?fieldSelector=metadata.name%3Dplimsoll-none", nil, maxEmptyListBytes)
	if err != nil {
		return 0, fmt.Errorf("reading the cluster's revision: %w", err)
	}
	var list metav1.List
	if err := json.Unmarshal(reply, &list); err != nil {
		return 0, err
	}
	return strconv.ParseUint(list.ResourceVersion, 10, 64)
}
