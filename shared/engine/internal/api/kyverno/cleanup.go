package kyverno

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterCleanupPolicy deletes objects in the whole cluster on a schedule.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=ccleanpol,categories=kyverno
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Schedule",type=string,JSONPath=`.spec.schedule`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Last run",type=date,JSONPath=`.status.lastExecutionTime`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Next",type=string,JSONPath=`.status.conditions[?(@.type=="Scheduled")].message`,priority=1
// +kubebuilder:printcolumn:name="Result",type=string,JSONPath=`.status.conditions[?(@.type=="LastRun")].message`,priority=1
type ClusterCleanupPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec   CleanupSpec   `json:"spec"`
	Status CleanupStatus `json:"status,omitempty"`
}

// CleanupPolicy deletes objects in its own namespace on a schedule.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Namespaced,shortName=cleanpol,categories=kyverno
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Schedule",type=string,JSONPath=`.spec.schedule`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Last run",type=date,JSONPath=`.status.lastExecutionTime`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Next",type=string,JSONPath=`.status.conditions[?(@.type=="Scheduled")].message`,priority=1
// +kubebuilder:printcolumn:name="Result",type=string,JSONPath=`.status.conditions[?(@.type=="LastRun")].message`,priority=1
type CleanupPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec   CleanupSpec   `json:"spec"`
	Status CleanupStatus `json:"status,omitempty"`
}

// CleanupSpec says what to delete, and when.
type CleanupSpec struct {
	// Schedule is a cron expression, in the time zone of the cleanup service.
	Schedule string `json:"schedule,omitempty"`
	// DeletionPropagationPolicy is Foreground, Background or Orphan. Without it the API server decides.
	DeletionPropagationPolicy *metav1.DeletionPropagation `json:"deletionPropagationPolicy,omitempty"`
	// Match selects the candidates, and must name their kinds.
	Match CleanupMatch `json:"match,omitempty"`
	// Exclude spares some of them.
	Exclude CleanupMatch `json:"exclude,omitempty"`
	// Context defines variables from apiCall, variable and globalReference.
	Context []ContextEntry `json:"context,omitempty"`
	// Conditions are any and all lists of key, operator and value, in which the candidate is target.
	// Without them every candidate is deleted.
	Conditions JSON `json:"conditions,omitempty"`
}

// CleanupMatch selects objects by any or all of several filters.
type CleanupMatch struct {
	// Any holds if one of its filters does.
	Any []Filter `json:"any,omitempty"`
	// All holds if each of its filters does.
	All []Filter `json:"all,omitempty"`
}

// CleanupStatus is written by the cleanup service.
type CleanupStatus struct {
	// LastExecutionTime is when the last run ended. The next is due at the first match of the schedule after it.
	LastExecutionTime *metav1.Time `json:"lastExecutionTime,omitempty"`
	// Conditions are Ready, Scheduled and LastRun.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
