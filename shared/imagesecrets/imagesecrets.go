// Package imagesecrets reads the Secrets that hold registry credentials and public keys.
//
// It uses get, never list or watch, and remembers each outcome briefly, so that a rollout costs the API server one
// request for each Secret. A Reader is safe for concurrent use, and its answers must not be modified.
package imagesecrets

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll-io/plimsoll/shared/briefcache"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/pki"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	lifetime    = 10 * time.Second
	budgetBytes = 4 << 20
	readTimeout = 10 * time.Second
	// errorBytes is about what a refusal takes, with the API server's Status.
	errorBytes = 1 << 10
)

// Getter is the part of kube.Client that a Reader needs.
type Getter interface {
	Get(ctx context.Context, ref kube.Ref, into any) error
}

// Reader implements imageverify.Secrets.
type Reader struct {
	cluster   Getter
	namespace string
	reads     singleflight.Group
	recent    *briefcache.Cache[string, outcome]
}

type outcome struct {
	data map[string][]byte
	err  error
}

// New returns a reader. namespace is Plimsoll's own.
func New(cluster Getter, namespace string) *Reader {
	return &Reader{cluster: cluster, namespace: namespace, recent: briefcache.New[string, outcome](lifetime, budgetBytes)}
}

// Secret returns the entries of a Secret that hold a Docker configuration or cosign's public key.
func (r *Reader) Secret(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, errors.New("that is not the namespace and name of a Secret")
	}
	key := namespace + "/" + name
	if known, found := r.recent.Get(key); found {
		return known.data, known.err
	}
	// One caller's deadline must not fail the others.
	read := r.reads.DoChan(key, func() (any, error) { return r.read(context.WithoutCancel(ctx), key, namespace, name) })
	select {
	case result := <-read:
		data, _ := result.Val.(map[string][]byte)
		return data, result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *Reader) read(ctx context.Context, key, namespace, name string) (map[string][]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var secret struct {
		Data map[string][]byte `json:"data"`
	}
	err := r.cluster.Get(ctx, kube.Ref{Resource: schema.GroupVersionResource{Version: "v1", Resource: "secrets"}, Namespace: namespace, Name: name}, &secret)
	_, hasPrivateKey := secret.Data[pki.KeyFile]
	switch {
	case apierrors.IsNotFound(err):
		err = policy.ErrNotFound
	case apierrors.IsForbidden(err):
		err = fmt.Errorf("%w; the chart's imageVerifier.secretNamespaces and secretNames grant that", err)
	case err != nil:
		return nil, err
	case namespace == r.namespace && hasPrivateKey:
		// The content decides, because the names and labels of Plimsoll's certificates depend on who issues them.
		err = errors.New("it holds a certificate of Plimsoll's, which no policy may use")
	}
	if err != nil {
		r.recent.Add(key, outcome{err: err}, errorBytes)
		return nil, err
	}
	// cosign keeps the private key and its password beside the public key.
	maps.DeleteFunc(secret.Data, func(entry string, _ []byte) bool {
		return entry != ".dockerconfigjson" && entry != ".dockercfg" && entry != "cosign.pub"
	})
	size := len(key)
	for _, value := range secret.Data {
		size += len(value)
	}
	r.recent.Add(key, outcome{data: secret.Data}, size)
	return secret.Data, nil
}
