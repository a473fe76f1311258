package authorcheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Cleanup judges requests that lead to deletion.
type Cleanup struct {
	Authorizer Authorizer
	// Service and Store are nil if they have admission's own credentials.
	Service, Store User
	// Protected are the namespaces in which the service deletes nothing.
	Protected []string
}

// Policy judges a compiled policy that deletes. An error is the reason to refuse it.
func (c *Cleanup) Policy(ctx context.Context, request *policy.Request, info *policy.Info, apis *discovery.Index) (warnings []string, err error) {
	switch {
	case info.Rules[0].Payload:
		return nil, errors.New("spec.matchConstraints.resourceRules: Required value")
	case info.Deletion.Schedule.Next(time.Now()).IsZero():
		return nil, errors.New("spec.schedule: no such time ever comes again")
	}
	if err := MayDelete(ctx, c.Authorizer, request, info, apis); err != nil {
		return nil, err
	}
	plan := cleanupplan.NewPlan(apis, info)
	var service []Need
	for _, listing := range plan.Listings {
		for _, verb := range []string{"delete", "list"} {
			refusal := fmt.Sprintf("cleanup controller has no permission to %s kind %s (%s)", verb, listing.Kind, listing)
			service = append(service, Need{Verb: verb, Ref: listing.Ref, Refusal: refusal})
		}
		if warning := "nothing is deleted in the protected namespace " + listing.Namespace; slices.Contains(c.Protected, listing.Namespace) && !slices.Contains(warnings, warning) {
			warnings = append(warnings, warning)
		}
	}
	warnings, err = append(warnings, plan.Warnings()...), Require(ctx, c.Authorizer, c.Service, service...)
	if err != nil && !info.Traits.NamedRules {
		// As under Kyverno, a DeletingPolicy may come before the role that it needs.
		return append(warnings, err.Error()), nil
	}
	return warnings, err
}

// MayDelete returns nil if the author of a policy may delete all that it can select.
func MayDelete(ctx context.Context, cluster Authorizer, request *policy.Request, info *policy.Info, apis *discovery.Index) error {
	plan := cleanupplan.NewPlan(apis, info)
	if len(plan.ClusterScoped)+len(plan.Ambiguous) > 0 {
		return errors.New(strings.Join(plan.Warnings(), "; "))
	}
	var needs []Need
	for _, listing := range slices.Concat(plan.Listings, unservedListings(info.Namespace, plan.Unserved)) {
		refusal := fmt.Sprintf("%s may not delete %s, and so may not write a policy that does", request.User.Username, listing)
		needs = append(needs, Need{Verb: "delete", Ref: listing.Ref, Refusal: refusal})
	}
	return Require(ctx, cluster, authorOf(request), needs...)
}

// unservedListings returns what the policy could come to delete when more is served. Its author needs that right now.
func unservedListings(namespace string, unserved []policy.Target) (listings []cleanupplan.Listing) {
	for _, target := range unserved {
		resource := schema.GroupVersionResource{Group: target.Group, Version: "*", Resource: cmp.Or(target.Resource, "*")}
		if strings.ContainsAny(resource.Group, "*?") {
			resource.Group = "*"
		}
		listings = append(listings, cleanupplan.Listing{Ref: kube.Ref{Resource: resource, Namespace: namespace}})
	}
	return listings
}
