// Package impersonation checks that the author of an EncryptedResource may impersonate the user that it names.
//
// The decryption service acts as that user by its own right to impersonate, which would otherwise pass to every author.
// A check blocks for one request to the API server.
package impersonation

import (
	"context"
	"fmt"
	"reflect"

	registration "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/rights"
	"github.com/plimsoll-io/plimsoll/shared/encryption/razee"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Condition keeps EncryptedResources that impersonate nobody from the webhook, so that they do not depend on it.
const Condition = `request.resource.group != "` + razee.Group + `" || !(object.?spec.?clusterAuth.?impersonateUser.orValue("") in ["", "` +
	razee.OwnIdentity + `"])`

const userInSpec = "object.spec.clusterAuth.impersonateUser"

// Allowed is [Author] in CEL, for a match condition on an EncryptedResource that names a user.
const Allowed = "(" + userInSpec + ".matches('^system:serviceaccount:[a-z0-9-]+:[a-z0-9.-]+$')" +
	" ? authorizer.group('').resource('serviceaccounts').namespace(" + userInSpec + ".split(':')[2]).name(" + userInSpec + ".split(':')[3])" +
	" : authorizer.group('').resource('users').name(" + userInSpec + ")).check('impersonate').allowed()"

// Rule is what the webhook must intercept.
func Rule() registration.RuleWithOperations {
	return registration.RuleWithOperations{
		Operations: []registration.OperationType{registration.Create, registration.Update},
		Rule: registration.Rule{
			APIGroups: []string{razee.Group}, APIVersions: []string{"*"}, Resources: []string{razee.Plural}, Scope: new(registration.AllScopes),
		},
	}
}

// Covers reports whether a request is about an EncryptedResource.
func Covers(request *policy.Request) bool {
	return request.Resource.GroupResource() == razee.GroupVersionResource().GroupResource()
}

// Check returns the reason to refuse, or nil. Any change to the spec counts, since it changes what is done as that user.
func Check(ctx context.Context, cluster rights.Authorizer, request *policy.Request) error {
	if request.Operation == policy.Update && reflect.DeepEqual(request.Object["spec"], request.OldObject["spec"]) {
		return nil
	}
	return Author(ctx, cluster, request)
}

// Author returns nil if the author of a request may impersonate the user that its object names, if any.
func Author(ctx context.Context, cluster rights.Authorizer, request *policy.Request) error {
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
	return rights.Require(ctx, cluster, rights.Author(request), rights.Need{
		Verb: "impersonate", Ref: ref,
		Refusal: fmt.Sprintf("spec.clusterAuth.impersonateUser: %q may not impersonate %q", request.User.Username, user),
	})
}
