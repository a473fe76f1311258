package policies

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MutatingPolicy changes objects with CEL expressions as they are admitted.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=mpol,categories=kyverno
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="AGE",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="READY",type=string,JSONPath=".status.conditionStatus.ready"
// +kubebuilder:printcolumn:name="PROBLEM",type=string,JSONPath=".status.conditionStatus.message"
type MutatingPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec is the policy as its author wrote it.
	Spec MutatingSpec `json:"spec"`
	// Status says whether the policy is in force.
	// +optional
	Status Status `json:"status,omitzero"`
}

// NamespacedMutatingPolicy is a MutatingPolicy that sees only its own namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Namespaced,shortName=nmpol,categories=kyverno
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="AGE",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="READY",type=string,JSONPath=".status.conditionStatus.ready"
// +kubebuilder:printcolumn:name="PROBLEM",type=string,JSONPath=".status.conditionStatus.message"
type NamespacedMutatingPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec is the policy as its author wrote it.
	Spec MutatingSpec `json:"spec"`
	// Status says whether the policy is in force.
	// +optional
	Status Status `json:"status,omitzero"`
}

// MutatingSpec says which objects to change, and how.
type MutatingSpec struct {
	Common `json:",inline"`

	// MatchConstraints selects requests by resource, operation and labels.
	// It is required unless the policy is for JSON payloads.
	MatchConstraints *admissionv1.MatchResources `json:"matchConstraints,omitempty"`
	// Mutations are applied in order, each to the outcome of the one before.
	// +listType=atomic
	Mutations []admissionv1.Mutation `json:"mutations,omitempty"`
	// ReinvocationPolicy is Never, the default, or IfNeeded to run the policy once more when a
	// later one changes the object.
	ReinvocationPolicy admissionv1.ReinvocationPolicyType `json:"reinvocationPolicy,omitempty"`
	// Evaluation says where the policy runs.
	Evaluation *MutatingEvaluation `json:"evaluation,omitempty"`
	// Autogen says what is derived from the policy.
	Autogen *MutatingAutogen `json:"autogen,omitempty"`
	// TargetMatchConstraints selects existing objects to change in place of the one that was matched.
	TargetMatchConstraints *TargetConstraints `json:"targetMatchConstraints,omitempty"`
	// TargetMatchConditions narrow those objects. In them, object is the target.
	TargetMatchConditions []admissionv1.MatchCondition `json:"targetMatchConditions,omitempty"`
}

// TargetConstraints selects objects other than the one being admitted.
type TargetConstraints struct {
	admissionv1.MatchResources `json:",inline"`

	// Expression computes the objects.
	Expression string `json:"expression,omitempty"`
}

// MutatingEvaluation says where a mutating policy runs.
type MutatingEvaluation struct {
	Evaluation `json:",inline"`

	// MutateExisting applies the policy to objects that already exist. It is off by default.
	MutateExisting *Switch `json:"mutateExisting,omitempty"`
	// SkipBackgroundRequests leaves alone the writes that policies themselves make to existing
	// objects. It is on unless set to false.
	SkipBackgroundRequests *bool `json:"skipBackgroundRequests,omitempty"`
	// UseServerSideApply lets an ApplyConfiguration replace atomic lists, maps and structs.
	UseServerSideApply bool `json:"useServerSideApply,omitempty"`
}

// MutatingAutogen says what is derived from a mutating policy.
type MutatingAutogen struct {
	// PodControllers extends a policy for Pods to the templates of their controllers.
	PodControllers *PodControllers `json:"podControllers,omitempty"`
	// MutatingAdmissionPolicy asks for a native policy to be generated. None is: admission
	// applies the policy itself.
	MutatingAdmissionPolicy *Switch `json:"mutatingAdmissionPolicy,omitempty"`
}
