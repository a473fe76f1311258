// Package authorcheck keeps the author of a policy, TTL or EncryptedResource from borrowing the rights of the service that
// acts on it: to delete, to generate or mutate, or to impersonate.
//
// Each check says what rights it needs and calls [Require], which blocks on access reviews at the API server. A review
// that fails is a refusal. No answer is cached, because a write outlasts the right that it was checked against.
package authorcheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	authorization "k8s.io/api/authorization/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/callerauth"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const concurrentReviews = 8

// ErrUnchecked marks a refusal because the API server did not answer.
var ErrUnchecked = errors.New("cannot be checked")

// User is whose rights are asked about. Nil is admission itself.
type User = *authorization.SubjectAccessReviewSpec

// Authorizer is the part of kube.Client that asks about rights.
type Authorizer interface {
	May(ctx context.Context, user User, verb string, ref kube.Ref) (bool, error)
}

// Need is one right, with what to say if it is missing.
type Need struct {
	Verb    string
	Ref     kube.Ref
	Refusal string
}

// authorOf returns who sent a request.
func authorOf(request *policy.Request) User {
	return &callerauth.Question(request.User, callerauth.Right{}).Spec
}

// ServiceAccount returns the user that the API server knows a ServiceAccount as.
func ServiceAccount(namespace, name string) User {
	return &authorization.SubjectAccessReviewSpec{
		User:   serviceaccount.MakeUsername(namespace, name),
		Groups: append(serviceaccount.MakeGroupNames(namespace), "system:authenticated"),
	}
}

// Require returns the refusal of the first need that the user does not meet. A nil cluster confirms nothing.
func Require(ctx context.Context, cluster Authorizer, user User, needs ...Need) error {
	for batch := range slices.Chunk(needs, concurrentReviews) {
		refusals := make([]error, len(batch))
		var reviews sync.WaitGroup
		for i, need := range batch {
			reviews.Go(func() { refusals[i] = need.check(ctx, cluster, user) })
		}
		reviews.Wait()
		if err := cmp.Or(refusals...); err != nil {
			return err
		}
	}
	return nil
}

func (n Need) check(ctx context.Context, cluster Authorizer, user User) error {
	allowed, err := false, errors.New("there is no cluster")
	if cluster != nil {
		allowed, err = cluster.May(ctx, user, n.Verb, n.Ref)
	}
	switch {
	case err != nil:
		return fmt.Errorf("the right to %s %s %w: %w", n.Verb, n.Ref.Resource.GroupResource(), ErrUnchecked, err)
	case !allowed:
		return errors.New(n.Refusal)
	}
	return nil
}
