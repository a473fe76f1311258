package policies

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ValidatingPolicy checks requests with CEL expressions.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=vpol,categories=kyverno
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="AGE",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="READY",type=string,JSONPath=".status.conditionStatus.ready"
// +kubebuilder:printcolumn:name="PROBLEM",type=string,JSONPath=".status.conditionStatus.message"
type ValidatingPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec is the policy as its author wrote it.
	Spec ValidatingSpec `json:"spec"`
	// Status says whether the policy is in force.
	// +optional
	Status Status `json:"status,omitzero"`
}

// NamespacedValidatingPolicy is a ValidatingPolicy that sees only its own namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Namespaced,shortName=nvpol,categories=kyverno
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="AGE",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="READY",type=string,JSONPath=".status.conditionStatus.ready"
// +kubebuilder:printcolumn:name="PROBLEM",type=string,JSONPath=".status.conditionStatus.message"
type NamespacedValidatingPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec is the policy as its author wrote it.
	Spec ValidatingSpec `json:"spec"`
	// Status says whether the policy is in force.
	// +optional
	Status Status `json:"status,omitzero"`
}

// ValidatingSpec says which requests to check, and how.
type ValidatingSpec struct {
	Common `json:",inline"`

	// MatchConstraints selects requests by resource, operation and labels.
	// It is required unless the policy is for JSON payloads.
	MatchConstraints *admissionv1.MatchResources `json:"matchConstraints,omitempty"`
	// Validations are evaluated in order. The first that is not true fails the policy.
	// +listType=atomic
	Validations []admissionv1.Validation `json:"validations,omitempty"`
	// ValidationActions are what a failure leads to. None means Deny.
	// +listType=set
	// +kubebuilder:validation:items:Enum=Deny;Audit;Warn
	ValidationActions []admissionv1.ValidationAction `json:"validationActions,omitempty"`
	// Evaluation says where the policy runs.
	Evaluation *Evaluation `json:"evaluation,omitempty"`
	// Autogen says what is derived from the policy.
	Autogen *ValidatingAutogen `json:"autogen,omitempty"`
}

// ValidatingAutogen says what is derived from a validating policy.
type ValidatingAutogen struct {
	// PodControllers extends a policy for Pods to the templates of their controllers.
	PodControllers *PodControllers `json:"podControllers,omitempty"`
	// ValidatingAdmissionPolicy asks for a native policy to be generated. None is: admission
	// enforces the policy itself.
	ValidatingAdmissionPolicy *Switch `json:"validatingAdmissionPolicy,omitempty"`
}
