// Package plimsoll declares the policy kinds of the plimsoll.io group.
//
// +groupName=plimsoll.io
// +versionName=v1
package plimsoll

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AuthorizationPolicy denies API requests before RBAC is asked. It can never allow one.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=authzpol,categories=plimsoll
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="MODE",type=string,JSONPath=".spec.mode"
// +kubebuilder:printcolumn:name="READY",type=string,JSONPath=".status.conditions[?(@.type==\"Ready\")].status"
// +kubebuilder:printcolumn:name="AGE",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="MESSAGE",type=string,JSONPath=".status.conditions[?(@.type==\"Ready\")].message"
type AuthorizationPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec is the policy as its author wrote it.
	Spec AuthorizationSpec `json:"spec"`
	// Status says whether the policy is in force.
	// +optional
	Status Status `json:"status,omitzero"`
}

// AuthorizationSpec says which requests to deny.
type AuthorizationSpec struct {
	// Mode is Enforce, the default, or Audit, which only reports what would have been denied.
	Mode string `json:"mode,omitempty"`
	// FailurePolicy is Fail, the default, to deny a matching request that a rule cannot judge, or Ignore.
	FailurePolicy admissionv1.FailurePolicyType `json:"failurePolicy,omitempty"`
	// Variables are named CEL expressions, which rules and later variables read as variables.<name>.
	Variables []admissionv1.Variable `json:"variables,omitempty"`
	// Rules are all evaluated. A request is denied if any of them denies it.
	Rules []AuthorizationRule `json:"rules"`
}

// AuthorizationRule denies the requests that it matches and for which its expression is true.
type AuthorizationRule struct {
	// Name is unique in the policy.
	Name string `json:"name"`
	// Match selects the requests that the rule judges.
	Match AccessMatch `json:"match"`
	// Deny is a CEL expression over request, the spec of a SubjectAccessReview.
	Deny string `json:"deny"`
	// Message is shown to the user who is denied.
	Message string `json:"message,omitempty"`
	// MessageExpression computes the message. If it fails or is empty, Message is shown.
	MessageExpression string `json:"messageExpression,omitempty"`
}

// AccessMatch selects requests. A list that is left out matches everything, and values may hold * and ?.
// Exactly one of Resources and NonResourceURLs is required.
type AccessMatch struct {
	// Verbs are, for example, get, list, watch and create.
	Verbs []string `json:"verbs,omitempty"`
	// APIGroups has "" for the core group.
	APIGroups []string `json:"apiGroups,omitempty"`
	// Resources are plural names, with the subresource if there is one, as in pods/exec.
	Resources []string `json:"resources,omitempty"`
	// Namespaces also matches a list or watch across all namespaces, which would read these too.
	Namespaces []string `json:"namespaces,omitempty"`
	// NonResourceURLs are paths such as /metrics and /debug/*.
	NonResourceURLs []string `json:"nonResourceURLs,omitempty"`
}

// Status says whether a policy is in force.
type Status struct {
	// CachedData says, for each thing that is looked up, whether it is cached and how large it is.
	CachedData []string `json:"cachedData,omitempty"`
	// Conditions has Ready, which is false if the policy does not compile.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
