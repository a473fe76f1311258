// Package forwarded is what admission and the background service share about the requests that one hands the other.
//
// Whoever can reach a webhook may make up a review, so a review is believed only if it arrived before the change that
// it claims, and that change was then stored. [Observe] and [Precedes] check the first half, and [TookEffect] the second.
// Both compare UIDs, resourceVersions and content, and use no clock.
package forwarded

import (
	"context"
	"errors"
	"maps"
	"reflect"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/kube/history"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// ErrLate means that a review does not start from what was stored when it arrived. The API server sends such reviews
// too: it then notices that its copy was old, and asks again.
var ErrLate = errors.New("the review does not start from the stored object")

// Observe must be called before the review is answered, since the API server cannot store the change until then.
// If the object cannot be read, it notes the cluster's revision, so that the same check can be made later.
func Observe(ctx context.Context, client history.Client, namespace string, request *policy.Request) (*backgroundv1.Arrival, error) {
	witness, found := Witness(request)
	if !found {
		return &backgroundv1.Arrival{Verified: true}, nil
	}
	stored, err := history.Current(ctx, client, witness)
	if err != nil {
		revision, err := history.Revision(ctx, client, namespace)
		return &backgroundv1.Arrival{Revision: revision}, err
	}
	if !Precedes(request, stored) {
		return nil, ErrLate
	}
	return &backgroundv1.Arrival{Verified: true}, nil
}

// CanTakeEffect is false of a review that changes nothing, or that contradicts itself.
func CanTakeEffect(request *policy.Request) bool {
	name := jsonvalue.String(request.Subject(), "metadata", "name")
	switch {
	case request.DryRun:
		return false
	case request.Operation == policy.Connect, request.Operation == policy.Create && request.Subresource != "":
		return true
	case request.Name != "" && request.Name != name, request.IsNamespace() && request.Namespace != "" && request.Namespace != name:
		return false
	case request.Operation == policy.Create:
		return request.OldObject == nil
	case request.Operation == policy.Delete:
		// An object can be deleted again while it is terminating. Only the first deletion counts.
		return request.Object == nil && request.OldObject != nil && !isTerminating(request.OldObject)
	}
	return request.OldObject != nil && !reflect.DeepEqual(clientFields(request.OldObject), clientFields(request.Object))
}

// Precedes compares a request with its witness as it was when the review arrived, which is nil if there was none.
func Precedes(request *policy.Request, stored map[string]any) bool {
	switch {
	case request.Subresource == "binding":
		return stored != nil && jsonvalue.String(stored, "spec", "nodeName") == ""
	case request.Subresource == "eviction":
		return stored != nil && !isTerminating(stored)
	case request.Operation == policy.Create:
		// The API server picks a UID before admission, so nobody else knows one that is not stored yet.
		return !isSubject(request, stored)
	}
	return !IsOvertaken(request, stored) && reflect.DeepEqual(clientFields(request.OldObject), clientFields(stored))
}

// clientFields returns an object without the fields that the API server keeps for itself, or leaves out of a list.
func clientFields(object map[string]any) map[string]any {
	fields := map[string]any{}
	maps.Copy(fields, object)
	delete(fields, "apiVersion")
	delete(fields, "kind")
	if metadata, ok := fields["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		for _, key := range []string{"managedFields", "resourceVersion", "generation", "selfLink"} {
			delete(metadata, key)
		}
		fields["metadata"] = metadata
	}
	return fields
}
