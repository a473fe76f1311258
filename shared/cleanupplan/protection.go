package cleanupplan

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/settings"
)

const (
	managedByLabel = "app.kubernetes.io/managed-by"
	partOfLabel    = "app.kubernetes.io/part-of"
)

// SystemNamespaces are protected by default, beside Plimsoll's own.
func SystemNamespaces() []string { return []string{"kube-system", "kube-public", "kube-node-lease"} }

// Protection is what is never deleted, whatever a policy or a label says.
type Protection struct {
	// Namespaces are protected with all that is in them.
	Namespaces []string
	// Managed protects what Kyverno manages.
	Managed bool
	// Settings is the ConfigMap that Filters come from. Deleting it would drop the filters.
	Settings types.NamespacedName
	Filters  settings.Filters
}

// Reason says why an object is protected, and is empty if it is not.
func (p Protection) Reason(request *policy.Request) string {
	label := func(key string) string { return jsonvalue.String(request.Object, "metadata", "labels", key) }
	// Only cluster-scoped objects count as ours. In a namespace, a tenant could copy the label or name to escape a policy.
	ours := request.Namespace == "" && (label(managedByLabel) == "plimsoll" || label(partOfLabel) == "plimsoll" ||
		request.Resource.Group == "rbac.authorization.k8s.io" && strings.HasPrefix(request.Name, "plimsoll-"))
	switch {
	case slices.Contains(p.Namespaces, request.Namespace):
		return fmt.Sprintf("the namespace %s is protected", request.Namespace)
	case request.IsNamespace() && request.Name == "default":
		return "the Namespace default cannot be deleted"
	case p.holdsSettings(request):
		return "it holds the settings"
	case ours:
		return "it is part of Plimsoll"
	case p.Managed && label(managedByLabel) == "kyverno":
		return "it is managed by Kyverno"
	case filtered(p.Filters, request):
		return "resourceFilters cover it"
	}
	return ""
}

func (p Protection) holdsSettings(request *policy.Request) bool {
	return p.Settings.Name != "" && request.Namespace == p.Settings.Namespace &&
		(request.IsNamespace() || request.Kind.GroupKind() == schema.GroupKind{Kind: "ConfigMap"} && request.Name == p.Settings.Name)
}

// filtered reads filters both as written and as Kyverno's cleanup does, which takes an object's kind for
// its subresource. That is why [Node/?*,*,*] spares Nodes there.
func filtered(filters settings.Filters, request *policy.Request) bool {
	asKyverno := *request
	asKyverno.Subresource = request.Kind.Kind
	return filters.Matches(request) || filters.Matches(&asKyverno)
}
