package authorcheck

import (
	"context"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/plimsoll-io/plimsoll/shared/encryption/razee"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// ImpersonatesCondition keeps EncryptedResources that impersonate nobody from the webhook, so that they do not depend on it.
const ImpersonatesCondition = `request.resource.group != "` + razee.Group + `" || !(object.?spec.?clusterAuth.?impersonateUser.orValue("") in ["", "` +
	razee.OwnIdentity + `"])`

const userInSpec = "object.spec.clusterAuth.impersonateUser"

// MayImpersonateCondition is [MayImpersonate] in CEL, for a match condition on an EncryptedResource that names a user.
const MayImpersonateCondition = "(" + userInSpec + ".matches('^system:serviceaccount:[a-z0-9-]+:[a-z0-9.-]+$')" +
	" ? authorizer.group('').resource('serviceaccounts').namespace(" + userInSpec + ".split(':')[2]).name(" + userInSpec + ".split(':')[3])" +
	" : authorizer.group('').resource('users').name(" + userInSpec + ")).check('impersonate').allowed()"

// IsEncryptedResource reports whether a request is about an EncryptedResource.
func IsEncryptedResource(request *policy.Request) bool {
	return request.Resource.GroupResource() == razee.GroupVersionResource().GroupResource()
}

// Impersonation returns the reason to refuse, or nil. Any change to the spec counts, since it changes what is done as that user.
func Impersonation(ctx context.Context, cluster Authorizer, request *policy.Request) error {
	if request.Operation == policy.Update && reflect.DeepEqual(request.Object["spec"], request.OldObject["spec"]) {
		return nil
	}
	return MayImpersonate(ctx, cluster, request)
}

// MayImpersonate returns nil if the author of a request may impersonate the user that its object names, if any.
func MayImpersonate(ctx context.Context, cluster Authorizer, request *policy.Request) error {
	name, _, _ := unstructured.NestedString(request.Object, "spec", "clusterAuth", "impersonateUser")
	user := razee.ClusterAuth{ImpersonateUser: name}.User()
	if user == "" {
		return nil
	}
	// This is what the API server would ask if the author sent the header.
	ref := kube.Ref{Resource: schema.GroupVersionResource{Resource: "users"}, Name: user}
	if namespace, name, err := serviceaccount.SplitUsername(user); err == nil {
		ref.Resource.Resource, ref.Namespace, ref.Name = "serviceaccounts", namespace, name
	}
	return Require(ctx, cluster, authorOf(request), Need{
		Verb: "impersonate", Ref: ref,
		Refusal: fmt.Sprintf("spec.clusterAuth.impersonateUser: %q may not impersonate %q", request.User.Username, user),
	})
}
