// Package imagesecrets reads the Secrets that hold registry credentials and public keys, for package imageverify, which
// remembers them briefly. It uses get, and never list or watch.
package imagesecrets

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/pki"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Getter is the part of kube.Client that a Reader needs.
type Getter interface {
	Get(ctx context.Context, ref kube.Ref, into any) error
}

// Reader implements imageverify.Secrets.
type Reader struct {
	Cluster Getter
	// Namespace is Plimsoll's own.
	Namespace string
}

// Secret returns a Secret's data, unless it is one of Plimsoll's certificates.
func (r Reader) Secret(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	var secret struct {
		Data map[string][]byte `json:"data"`
	}
	err := r.Cluster.Get(ctx, kube.Ref{Resource: schema.GroupVersionResource{Version: "v1", Resource: "secrets"}, Namespace: namespace, Name: name}, &secret)
	_, hasPrivateKey := secret.Data[pki.KeyFile]
	switch {
	case apierrors.IsNotFound(err):
		return nil, policy.ErrNotFound
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%w; the chart's imageVerifier.secretNamespaces and secretNames grant that", err)
	case err != nil:
		return nil, err
	case namespace == r.Namespace && hasPrivateKey:
		// The content decides, because the names and labels of Plimsoll's certificates depend on who issues them.
		return nil, errors.New("it holds a certificate of Plimsoll's, which no policy may use")
	}
	return secret.Data, nil
}
