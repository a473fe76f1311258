package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/singleflight"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/plimsoll-io/plimsoll/services/store/internal/feed"
)

const (
	reviewTimeout = 5 * time.Second
	// allowedFor and the server's AccessRecheck add up to the time in which a revoked right ends the flow.
	allowedFor = 25 * time.Second
	deniedFor  = time.Second
	// rememberedFor is how long a verdict stands in for an API server that does not answer.
	rememberedFor = 10 * time.Minute
	// maxNamesReviewed bounds the reviews for a service whose role lists resourceNames.
	maxNamesReviewed = 32
)

// Access asks the API server what a service may list. It is safe for concurrent use.
type Access struct {
	api api
	// namespace holds the services' ServiceAccounts. If it is empty, the store's own access is checked.
	namespace string
	asking    singleflight.Group

	mu       sync.Mutex // guards verdicts and pruned
	verdicts map[question]verdict
	pruned   time.Time
}

type question struct {
	service string
	authorizationv1.ResourceAttributes
}

type verdict struct {
	allowed bool
	at      time.Time
}

// ServiceAccountAccess checks each service's ServiceAccount, plimsoll-<service> in a namespace.
func (s *Source) ServiceAccountAccess(namespace string) *Access {
	return &Access{api: s.api, namespace: namespace, verdicts: map[question]verdict{}}
}

// OwnAccess checks the store's own credentials, for when all services share them.
func (s *Source) OwnAccess() *Access { return s.ServiceAccountAccess("") }

// Refusal returns why a service may not list the target or, failing that, each of the names. It is empty if it may.
func (a *Access) Refusal(ctx context.Context, service string, t feed.Target, names []string) (string, error) {
	// One answer for the whole cluster usually spares one for each namespace.
	q := question{service, authorizationv1.ResourceAttributes{Verb: "list", Group: t.Group, Version: t.Version, Resource: t.Resource}}
	allowed, err := a.allowed(ctx, q)
	q.Namespace = t.Namespace
	if !allowed && q.Namespace != "" {
		allowed, err = a.allowed(ctx, q)
	}
	if err == nil && !allowed && len(names) <= maxNamesReviewed {
		for _, q.Name = range names {
			allowed, err = a.allowed(ctx, q)
			if err != nil || !allowed {
				break
			}
		}
	}
	if err != nil {
		return "", fmt.Errorf("cannot check the access of %s: %w", service, err)
	}
	if allowed {
		return "", nil
	}
	who, where := "the shared credentials", "across the cluster"
	if a.namespace != "" {
		who = a.user(service)
	}
	if t.Namespace != "" {
		where = "in namespace " + t.Namespace
	}
	return fmt.Sprintf("%s may not list %s %s", who, path.Join(t.Group, t.Resource, q.Name), where), nil
}

// AllowsAll reports whether a service may list every resource of every group. An authorizer that can deny may still
// refuse a single one.
func (a *Access) AllowsAll(ctx context.Context, service string) (bool, error) {
	return a.allowed(ctx, question{service, authorizationv1.ResourceAttributes{Verb: "list", Group: "*", Version: "*", Resource: "*"}})
}

func (a *Access) user(service string) string {
	return "system:serviceaccount:" + a.namespace + ":plimsoll-" + service
}

func (a *Access) allowed(ctx context.Context, q question) (bool, error) {
	if a.namespace == "" {
		q.service = "" // All services get the same answer.
	}
	last := a.recall(q)
	// Nobody is kept waiting by the answer for all resources.
	isLasting := last.allowed || q.Resource == "*"
	if age := time.Since(last.at); age < deniedFor || isLasting && age < allowedFor {
		return last.allowed, nil
	}
	// The review outlives a caller that leaves, since others may be waiting for it.
	answer := a.asking.DoChan(fmt.Sprintf("%#v", q), func() (any, error) {
		if latest := a.recall(q); latest.at.After(last.at) {
			return latest.allowed, nil // Another review has ended meanwhile.
		}
		allowed, err := a.review(context.WithoutCancel(ctx), q)
		if err == nil {
			a.remember(q, allowed)
		}
		return allowed, err
	})
	select {
	case <-ctx.Done():
		return false, ctx.Err()
	case result := <-answer:
		if result.Err != nil && time.Since(last.at) < rememberedFor {
			return last.allowed, nil
		}
		return result.Val == true, result.Err
	}
}

func (a *Access) recall(q question) verdict {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.verdicts[q]
}

func (a *Access) remember(q question, allowed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	a.verdicts[q] = verdict{allowed, now}
	if now.Sub(a.pruned) > time.Minute {
		a.pruned = now
		maps.DeleteFunc(a.verdicts, func(_ question, v verdict) bool { return now.Sub(v.at) > rememberedFor })
	}
}

// accessReview is a SubjectAccessReview or a SelfSubjectAccessReview. A reply without a status must not pass for a denial.
type accessReview struct {
	APIVersion string                                     `json:"apiVersion"`
	Kind       string                                     `json:"kind"`
	Spec       authorizationv1.SubjectAccessReviewSpec    `json:"spec"`
	Status     *authorizationv1.SubjectAccessReviewStatus `json:"status,omitempty"`
}

func (a *Access) review(ctx context.Context, q question) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	review, resource := accessReview{APIVersion: "authorization.k8s.io/v1", Kind: "SelfSubjectAccessReview"}, "selfsubjectaccessreviews"
	review.Spec.ResourceAttributes = &q.ResourceAttributes
	if a.namespace != "" {
		review.Kind, resource = "SubjectAccessReview", "subjectaccessreviews"
		review.Spec.User = a.user(q.service)
		review.Spec.Groups = []string{"system:serviceaccounts", "system:serviceaccounts:" + a.namespace, "system:authenticated"}
	}
	body, err := json.Marshal(review)
	if err != nil {
		return false, err
	}
	r, err := a.api.do(ctx, call{path: path.Join("apis", review.APIVersion, resource), accept: acceptJSON, body: body})
	if err != nil {
		return false, err
	}
	defer r.close()
	if err := decode(r, &review); err != nil {
		return false, err
	}
	if review.Status == nil {
		return false, errors.New("the API server's review has no status")
	}
	return review.Status.Allowed, nil
}
