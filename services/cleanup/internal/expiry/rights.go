package expiry

import (
	"context"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// rechecksPerInterval is how many resources are asked about again although the rules for them are the same.
// That finds what an authorizer other than RBAC has changed.
const rechecksPerInterval = 30

// rights knows which resources the service may delete, at a cost that does not grow with their number. One review
// covers an administrator. Otherwise a review of the service's rules shows which resources are worth one of their own.
type rights struct {
	cluster  Cluster
	interval time.Duration
	answers  map[schema.GroupVersionResource]answer
	// rechecked is when the oldest answers were last put aside.
	rechecked time.Time
}

type answer struct {
	allowed bool
	// inRules is what the rules said then.
	inRules bool
	asked   time.Time
}

// check calls found for each of the listings that may be deleted, as soon as it knows.
func (r *rights) check(ctx context.Context, listings []cleanupplan.Listing, found func(cleanupplan.Listing)) error {
	everything := kube.Ref{Resource: schema.GroupVersionResource{Group: "*", Version: "*", Resource: "*"}}
	switch allowed, err := r.cluster.May(ctx, nil, "delete", everything); {
	case err != nil:
		return err
	case allowed:
		r.answers = nil
		for _, listing := range listings {
			found(listing)
		}
		return nil
	}
	rules, err := r.cluster.Rules(ctx)
	if err != nil {
		rules.Incomplete = true // The reviews of single resources decide, and report a failure that lasts.
	}
	due := r.keepAnswers(listings)
	for _, listing := range listings {
		now := answer{inRules: allowDelete(rules.ResourceRules, listing.Resource), asked: time.Now()}
		last, known := r.answers[listing.Resource]
		if err != nil {
			now.inRules = last.inRules
		}
		switch {
		case !now.inRules && !rules.Incomplete:
		case known && last.inRules == now.inRules && !due[listing.Resource]:
			now = last
		default:
			allowed, err := r.cluster.May(ctx, nil, "delete", listing.Ref)
			if err != nil {
				return err
			}
			now.allowed = allowed
		}
		r.answers[listing.Resource] = now
		if now.allowed {
			found(listing)
		}
	}
	return nil
}

// keepAnswers forgets the resources that are gone, and returns those whose turn it is to be asked about again.
func (r *rights) keepAnswers(listings []cleanupplan.Listing) (due map[schema.GroupVersionResource]bool) {
	answers := make(map[schema.GroupVersionResource]answer, len(listings))
	var known []schema.GroupVersionResource
	for _, listing := range listings {
		if last, found := r.answers[listing.Resource]; found {
			answers[listing.Resource], known = last, append(known, listing.Resource)
		}
	}
	r.answers = answers
	if time.Since(r.rechecked) < r.interval {
		return nil
	}
	r.rechecked, due = time.Now(), map[schema.GroupVersionResource]bool{}
	slices.SortStableFunc(known, func(a, b schema.GroupVersionResource) int { return answers[a].asked.Compare(answers[b].asked) })
	for _, resource := range known[:min(len(known), rechecksPerInterval)] {
		due[resource] = true
	}
	return due
}

func allowDelete(rules []authorizationv1.ResourceRule, resource schema.GroupVersionResource) bool {
	has := func(values []string, value string) bool {
		return slices.Contains(values, value) || slices.Contains(values, "*")
	}
	return slices.ContainsFunc(rules, func(rule authorizationv1.ResourceRule) bool {
		return len(rule.ResourceNames) == 0 && has(rule.Verbs, "delete") && has(rule.APIGroups, resource.Group) && has(rule.Resources, resource.Resource)
	})
}
