package policy

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Target is a set of requests, in terms that a webhook configuration can express.
// It may be wider than the rule that it comes from, and is never narrower.
type Target struct {
	// Group, Version, Kind, Resource and Subresource may hold the wildcards * and ?.
	// Exactly one of Kind and Resource is set; Kind is the parent's for a subresource.
	// An empty Subresource means the object itself, and * means it and all its subresources.
	Group       string
	Version     string
	Kind        string
	Resource    string
	Subresource string
	// Operations is never empty.
	Operations []Operation
	Scope      Scope

	// The rest narrows a webhook as its namespaceSelector and objectSelector would, so the
	// namespace fields do not narrow cluster-scoped objects other than Namespaces.

	// Namespaces, if not empty, holds the exact names of the only namespaces that can match.
	Namespaces []string
	// ExceptNamespaces holds the exact names of namespaces that cannot match.
	ExceptNamespaces  []string
	NamespaceSelector *metav1.LabelSelector
	ObjectSelector    *metav1.LabelSelector

	// Unless is a CEL expression for the API server, or empty. It never fails, and is true only of requests
	// that the policy's matchConditions exclude.
	Unless string

	// Names, if not empty, holds the exact names of the only objects that can match. Only Cleanup rules set it.
	Names []string
}

// Scope limits a Target to namespaced or cluster-scoped objects.
type Scope string

// The scopes; the named ones are spelled as in a webhook rule.
const (
	AnyScope   Scope = ""
	Namespaced Scope = "Namespaced"
	Cluster    Scope = "Cluster"
)
