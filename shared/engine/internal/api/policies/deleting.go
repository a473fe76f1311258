package policies

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DeletingPolicy deletes, on a schedule, the objects that meet CEL conditions.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=dpol,categories=kyverno
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Schedule",type=string,JSONPath=`.spec.schedule`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditionStatus.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Last run",type=date,JSONPath=`.status.lastExecutionTime`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditionStatus.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Next",type=string,JSONPath=`.status.conditionStatus.conditions[?(@.type=="Scheduled")].message`,priority=1
// +kubebuilder:printcolumn:name="Result",type=string,JSONPath=`.status.conditionStatus.conditions[?(@.type=="LastRun")].message`,priority=1
type DeletingPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec   DeletingSpec   `json:"spec"`
	Status DeletingStatus `json:"status,omitempty"`
}

// NamespacedDeletingPolicy is a DeletingPolicy that sees only its own namespace.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Namespaced,shortName=ndpol,categories=kyverno
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Schedule",type=string,JSONPath=`.spec.schedule`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditionStatus.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Last run",type=date,JSONPath=`.status.lastExecutionTime`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditionStatus.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Next",type=string,JSONPath=`.status.conditionStatus.conditions[?(@.type=="Scheduled")].message`,priority=1
// +kubebuilder:printcolumn:name="Result",type=string,JSONPath=`.status.conditionStatus.conditions[?(@.type=="LastRun")].message`,priority=1
type NamespacedDeletingPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec   DeletingSpec   `json:"spec"`
	Status DeletingStatus `json:"status,omitempty"`
}

// DeletingSpec says what to delete, and when.
type DeletingSpec struct {
	// Schedule is a cron expression, in the time zone of the cleanup service.
	Schedule string `json:"schedule,omitempty"`
	// DeletionPropagationPolicy is Foreground, Background or Orphan. Without it the API server decides.
	DeletionPropagationPolicy *metav1.DeletionPropagation `json:"deletionPropagationPolicy,omitempty"`
	// MatchConstraints selects the candidates by resource and labels. Operations are ignored.
	MatchConstraints *admissionv1.MatchResources `json:"matchConstraints,omitempty"`
	// Variables are named expressions, each evaluated on first use as variables.<name>.
	Variables []admissionv1.Variable `json:"variables,omitempty"`
	// Conditions must all be true of a candidate, which is object. Without them every candidate is deleted.
	Conditions []admissionv1.MatchCondition `json:"conditions,omitempty"`
}

// DeletingStatus is written by the cleanup service.
type DeletingStatus struct {
	// LastExecutionTime is when the last run ended. The next is due at the first match of the schedule after it.
	LastExecutionTime *metav1.Time `json:"lastExecutionTime,omitempty"`
	// ConditionStatus holds the conditions Ready, Scheduled and LastRun.
	ConditionStatus ConditionStatus `json:"conditionStatus,omitzero"`
}
