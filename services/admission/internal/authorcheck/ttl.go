package authorcheck

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/ttl"
)

// TTL judges a request that sets or changes a TTL. An error is the reason to refuse it.
func (c *Cleanup) TTL(ctx context.Context, request *policy.Request) (warnings []string, err error) {
	object := unstructured.Unstructured{Object: request.Object}
	value, labelled := object.GetLabels()[ttl.Label]
	if !labelled {
		if _, misplaced := object.GetAnnotations()[ttl.Label]; misplaced {
			warnings = append(warnings, ttl.Label+" has no effect as an annotation; make it a label")
		}
		return warnings, nil
	}
	if reason := (cleanupplan.Protection{Namespaces: c.Protected}).Reason(request); reason != "" {
		warnings = append(warnings, ttl.Label+" has no effect: "+reason)
		// Outside namespaces the protection rests on labels, which a later edit could take off.
		if request.Namespace != "" {
			return warnings, nil
		}
	}
	if err := MaySetTTL(ctx, c.Authorizer, request); err != nil {
		return nil, err
	}
	return append(append(warnings, adviseOn(&object, value)...), c.adviseOnRights(ctx, request)...), nil
}

// MaySetTTL returns nil if the user who gives an object a TTL may delete it.
func MaySetTTL(ctx context.Context, cluster Authorizer, request *policy.Request) error {
	ref := kube.Ref{Resource: request.Resource, Namespace: request.Namespace, Name: request.Name}
	refusal := fmt.Sprintf("%s may not delete this %s, and so may not give it the label %s", request.User.Username, request.Kind.Kind, ttl.Label)
	return Require(ctx, cluster, authorOf(request), Need{Verb: "delete", Ref: ref, Refusal: refusal})
}

func adviseOn(object *unstructured.Unstructured, value string) (warnings []string) {
	now, created := time.Now(), object.GetCreationTimestamp().Time
	if created.IsZero() {
		created = now
	}
	if deadline, err := ttl.Deadline(value, created); err != nil {
		warnings = append(warnings, err.Error())
	} else if !deadline.After(now) {
		warnings = append(warnings, fmt.Sprintf("%s is already overdue, since %s, so the object is about to be deleted; a duration counts from its creation", ttl.Label, deadline.UTC().Format(time.RFC3339)))
	}
	if _, err := ttl.Propagation(object.GetAnnotations()); err != nil {
		warnings = append(warnings, fmt.Sprintf("%s has no effect: %v", ttl.Label, err))
	}
	return warnings
}

func (c *Cleanup) adviseOnRights(ctx context.Context, request *policy.Request) []string {
	need := func(who, verb string) Need {
		refusal := fmt.Sprintf("%s may not %s %s across the cluster", who, verb, request.Resource.GroupResource())
		return Need{Verb: verb, Ref: kube.Ref{Resource: request.Resource}, Refusal: refusal}
	}
	err := Require(ctx, c.Authorizer, c.Service, need("the cleanup service", "delete"), need("the cleanup service", "list"))
	if err == nil {
		err = Require(ctx, c.Authorizer, c.Store, need("the store", "list"), need("the store", "watch"))
	}
	switch {
	case errors.Is(err, ErrUnchecked):
		return []string{fmt.Sprintf("%s may have no effect: %v", ttl.Label, err)}
	case err != nil:
		return []string{fmt.Sprintf("%s has no effect: %v", ttl.Label, err)}
	}
	return nil
}
