package engine

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/sensitive"
)

// MayCopySecretsInto reports whether a policy that can read Secrets mutates objects like the request's, when they are
// created or updated. Such an object can hold what the policy read.
func (s *Set) MayCopySecretsInto(request *policy.Request) bool {
	written := *request
	for _, written.Operation = range []policy.Operation{policy.Create, policy.Update} {
		if slices.ContainsFunc(s.planFor(policy.Mutate, &written).stepsIn(request.Namespace), s.mayReadSecrets) {
			return true
		}
	}
	// A request to a subresource such as status has the whole object.
	written.Subresource = ""
	return request.Subresource != "" && request.Operation == policy.Update && request.Kind.Kind != "Scale" && s.MayCopySecretsInto(&written)
}

// MayQuoteSecrets reports whether a message about the request could hold what a policy read from a Secret.
func (s *Set) MayQuoteSecrets(request *policy.Request) bool {
	return s.MayCopySecretsInto(request) || slices.ContainsFunc(s.planFor(policy.Validate, request).stepsIn(request.Namespace), s.mayReadSecrets) ||
		slices.ContainsFunc(s.planFor(policy.Mutate, request).stepsIn(request.Namespace), s.mayReadSecrets)
}

func (s *Set) mayReadSecrets(of step) bool {
	program := of.member.program
	for _, entry := range s.globals {
		// An entry that calls the API server has Lookups only if it lists.
		isUnknown := len(entry.Lookups)+len(entry.Calls) == 0
		if program.MayReadGlobals && (isUnknown || slices.ContainsFunc(entry.Lookups, mayBeSecret)) {
			return true
		}
	}
	return program.ReadsAnyKind || slices.ContainsFunc(program.Lookups, mayBeSecret)
}

func mayBeSecret(read policy.Reach) bool {
	isCore := read.Group == "" || read.Group == "*"
	return isCore && read.Kind+read.Resource == "*" || read.Subresource == "token" ||
		sensitive.Is(schema.GroupResource{Resource: read.Resource}) || sensitive.IsKind(schema.GroupKind{Kind: read.Kind})
}
