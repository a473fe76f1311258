package settings

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Until resourceFilters is set, the filters of Kyverno's chart that protect controllers apply, in a narrower form:
// they hide nothing that a tenant writes, and nothing from a rule that names the kind. The chart's other filters
// are exemptions of the webhooks here.

// OnlyByName reports whether a request is hidden from wildcards and from the rules that autogen makes.
func (s *Settings) OnlyByName(request *policy.Request) bool {
	if s.hasFilters {
		return false
	}
	switch request.Resource.GroupResource() {
	case schema.GroupResource{Group: "apps", Resource: "replicasets"}:
		// The Deployment has been judged, and each Pod will be. A refusal here would only keep it from scaling down.
		return request.User.IsController()
	case schema.GroupResource{Resource: "pods"}:
		return request.Subresource == "binding"
	case schema.GroupResource{Resource: "bindings"}:
		return true
	default:
		return false
	}
}

// isHousekeeping is true of what Kubernetes' controllers keep in its own namespaces, such as the cluster-info that nodes join by.
func isHousekeeping(request *policy.Request) bool {
	return (request.Namespace == "kube-public" || request.Namespace == "kube-node-lease") && request.User.IsController()
}
