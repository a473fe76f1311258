package eval

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// ErrConfined is wrapped when a namespaced policy reaches outside its namespace.
// No default value may stand in for such a read.
var ErrConfined = errors.New("a namespaced policy is confined to its own namespace")

// confine is the one check on what a namespaced policy reads, made after substitution.
// A cluster-scoped resource has no path under a namespace, so asking for one finds nothing.
func (r *Run) confine(resource schema.GroupVersionResource, namespace string) error {
	switch own := r.Policy.Namespace; {
	case own == "":
		return nil
	case namespace != own:
		return fmt.Errorf("%w, %q: it cannot read %s %s", ErrConfined, own, resource.Resource, describeScope(namespace))
	case resource.Group == "" && resource.Resource == "namespaces":
		return fmt.Errorf("%w, %q: it cannot read namespaces", ErrConfined, own)
	}
	return nil
}

func (r *Run) confinePath(path APIPath) error {
	if r.Policy.Namespace != "" && path.Subresource != "" {
		// Subresources such as proxy, exec and token would let a tenant act with our permissions.
		return fmt.Errorf("%w, %q: it cannot call the subresource %q", ErrConfined, r.Policy.Namespace, path.Subresource)
	}
	return r.confine(path.Query.Resource, path.Query.Namespace)
}

func (r *Run) clusterWideOnly(action string) error {
	if r.Policy.Namespace != "" {
		return fmt.Errorf("%w, %q: it cannot %s", ErrConfined, r.Policy.Namespace, action)
	}
	return nil
}

func describeScope(namespace string) string {
	if namespace == "" {
		return "across the cluster"
	}
	return fmt.Sprintf("in %q", namespace)
}

// checkQuery keeps text from a request from changing the shape of the URL that it ends up in.
func checkQuery(query policy.Query) error {
	for _, segment := range []string{query.Resource.Group, query.Resource.Version, query.Resource.Resource, query.Namespace, query.Name} {
		if segment == "." || segment == ".." || strings.ContainsAny(segment, "/%") {
			return fmt.Errorf("%.100q is not a valid name in an API path", segment)
		}
	}
	if query.Resource.Version == "" || query.Resource.Resource == "" {
		return errors.New("a lookup needs an API version and a resource")
	}
	return nil
}
