package policies

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// GeneratingPolicy creates objects with CEL expressions for each one that it matches, its trigger.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=gpol,categories=kyverno
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="AGE",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="READY",type=string,JSONPath=".status.conditionStatus.ready"
// +kubebuilder:printcolumn:name="PROBLEM",type=string,JSONPath=".status.conditionStatus.message"
type GeneratingPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec is the policy as its author wrote it.
	Spec GeneratingSpec `json:"spec"`
	// Status says whether the policy is in force.
	// +optional
	Status Status `json:"status,omitzero"`
}

// NamespacedGeneratingPolicy is a GeneratingPolicy that sees only its own namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Namespaced,shortName=ngpol,categories=kyverno
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="AGE",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="READY",type=string,JSONPath=".status.conditionStatus.ready"
// +kubebuilder:printcolumn:name="PROBLEM",type=string,JSONPath=".status.conditionStatus.message"
type NamespacedGeneratingPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec is the policy as its author wrote it.
	Spec GeneratingSpec `json:"spec"`
	// Status says whether the policy is in force.
	// +optional
	Status Status `json:"status,omitzero"`
}

// GeneratingSpec says which objects are triggers, and what to generate for each.
type GeneratingSpec struct {
	Common `json:",inline"`

	// MatchConstraints selects triggers by resource, operation and labels.
	MatchConstraints *admissionv1.MatchResources `json:"matchConstraints,omitempty"`
	// Generate is evaluated in order, and makes all of its objects or none.
	// +listType=atomic
	Generate []Generation `json:"generate,omitempty"`
	// Evaluation says when the policy runs, and what becomes of its objects.
	Evaluation *GeneratingEvaluation `json:"evaluation,omitempty"`
	// UseServerSideApply leaves alone the fields of a synchronized object that the policy does not set.
	UseServerSideApply bool `json:"useServerSideApply,omitempty"`
}

// Generation has exactly one of expression and template.
type Generation struct {
	// Expression calls generator.Apply(namespace, objects).
	Expression string `json:"expression,omitempty"`
	// Template is the objects as YAML.
	Template *Template `json:"template,omitempty"`
}

// Template is objects written as YAML.
type Template struct {
	// Value is one or more YAML documents.
	Value string `json:"value"`
	// Interpolate is none, the default, or cel to evaluate the (( expressions )) in values.
	Interpolate string `json:"interpolate,omitempty"`
}

// GeneratingEvaluation says when a generating policy runs, and what becomes of its objects.
type GeneratingEvaluation struct {
	// Admission generates when a trigger is created or changed. It is on by default.
	Admission *Switch `json:"admission,omitempty"`
	// GenerateExisting also generates for the triggers that exist when the policy is created or changed.
	GenerateExisting *Switch `json:"generateExisting,omitempty"`
	// Synchronize restores the objects, and updates or deletes them with the policy, trigger and source.
	Synchronize *Switch `json:"synchronize,omitempty"`
	// OrphanDownstreamOnPolicyDelete keeps synchronized objects when the policy is deleted.
	OrphanDownstreamOnPolicyDelete *Switch `json:"orphanDownstreamOnPolicyDelete,omitempty"`
	// SkipBackgroundRequests keeps what policies generate or mutate from triggering this one.
	// It is on unless set to false.
	SkipBackgroundRequests *bool `json:"skipBackgroundRequests,omitempty"`
	// UseServerSideApply is the same as the field of that name in spec.
	UseServerSideApply bool `json:"useServerSideApply,omitempty"`
}
