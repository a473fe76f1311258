// Package deleter is the only place in the service that sends a DELETE.
//
// A Deleter is safe for concurrent use, and all its callers share one rate limit, in order of arrival.
package deleter

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// MaxTries is how often an object that keeps changing is judged again before it is left for later.
const MaxTries = 4

var (
	// ErrGone means that the object no longer exists, which is as good as deleting it.
	ErrGone = errors.New("the object is gone")
	// ErrChanged means that the object is not the version that was judged.
	ErrChanged = errors.New("the object changed after it was judged")
	// ErrHeldBack is wrapped when no request was sent because it was not safe to.
	ErrHeldBack = errors.New("deletion is paused")
)

// Client is the part of kube.Client that deletes.
type Client interface {
	Delete(ctx context.Context, ref kube.Ref, options metav1.DeleteOptions) error
}

// Deleter deletes exactly the version of an object that it is shown.
type Deleter struct {
	Client  Client
	Limiter *rate.Limiter
	// Leading reports whether this replica is within its term.
	Leading func() bool
}

// Delete waits for its turn, then calls lastCheck, whose error it returns, and then sends the request.
func (d *Deleter) Delete(ctx context.Context, c *cleanupplan.Candidate, propagation *metav1.DeletionPropagation, lastCheck func() error) error {
	uid, version := c.GetUID(), c.GetResourceVersion()
	if uid == "" || version == "" {
		return apierrors.NewBadRequest("its API gives no UID and resourceVersion, so it cannot be deleted safely")
	}
	if err := d.Limiter.Wait(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrHeldBack, err)
	}
	if err := lastCheck(); err != nil {
		return fmt.Errorf("%w: %w", ErrHeldBack, err)
	}
	if !d.Leading() {
		return fmt.Errorf("%w: this replica is no longer the leader", ErrHeldBack)
	}
	err := d.Client.Delete(ctx, c.Ref(), metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &uid, ResourceVersion: &version}, PropagationPolicy: propagation,
	})
	switch {
	case apierrors.IsNotFound(err):
		return ErrGone
	case apierrors.IsConflict(err):
		return ErrChanged
	}
	return err
}

// IsTransient reports whether a request that failed may well succeed in a moment.
func IsTransient(err error) bool {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return true
	}
	code := status.ErrStatus.Code
	return code >= http.StatusInternalServerError || code == http.StatusTooManyRequests || code == http.StatusGone || code == http.StatusUnauthorized
}
