package expiry

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// authorizer allows the resources of a role, and those of a webhook, which rules do not show.
type authorizer struct {
	Cluster
	role, webhook []string
	requests      int
}

func (a *authorizer) May(_ context.Context, _ *authorizationv1.SubjectAccessReviewSpec, _ string, ref kube.Ref) (bool, error) {
	a.requests++
	return slices.Contains(slices.Concat(a.role, a.webhook), ref.Resource.Resource) || slices.Contains(a.role, "*"), nil
}

func (a *authorizer) Rules(context.Context) (authorizationv1.SubjectRulesReviewStatus, error) {
	a.requests++
	rule := authorizationv1.ResourceRule{Verbs: []string{"delete"}, APIGroups: []string{""}, Resources: a.role}
	return authorizationv1.SubjectRulesReviewStatus{ResourceRules: []authorizationv1.ResourceRule{rule}, Incomplete: a.webhook != nil}, nil
}

func TestRightsCostLittleHoweverManyKindsThereAre(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const kinds = 300
		var listings []cleanupplan.Listing
		for i := range kinds {
			listings = append(listings, cleanupplan.Listing{Ref: kube.Ref{Resource: schema.GroupVersionResource{Version: "v1", Resource: fmt.Sprint("r", i)}}})
		}
		a := &authorizer{}
		r := rights{cluster: a, interval: time.Minute}
		check := func(maxRequests int) (found []string) {
			t.Helper()
			time.Sleep(time.Minute)
			a.requests = 0
			err := r.check(t.Context(), listings, func(l cleanupplan.Listing) { found = append(found, l.Resource.Resource) })
			if err != nil || a.requests > maxRequests {
				t.Fatalf("%d requests, want at most %d: %v", a.requests, maxRequests, err)
			}
			return found
		}
		for _, role := range [][]string{nil, {"r7"}, {"r7", "r299"}, {"r299"}} {
			a.role = role
			if found := check(2 + len(role)); !slices.Equal(found, role) {
				t.Errorf("with a role for %v, found %v", role, found)
			}
		}

		a.webhook = []string{"r250"}
		var found []string
		for range kinds / rechecksPerInterval {
			found = check(2 + rechecksPerInterval)
		}
		if !slices.Equal(found, []string{"r250", "r299"}) {
			t.Errorf("with a webhook, found %v", found)
		}

		a.role = []string{"*"}
		if found := check(1); len(found) != kinds {
			t.Errorf("an administrator may delete %d kinds", len(found))
		}
	})
}
