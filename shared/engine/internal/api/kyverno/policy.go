package kyverno

import (
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ClusterPolicy validates, mutates and generates objects in the whole cluster.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=cpol,categories=kyverno
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Validate",type=integer,JSONPath=`.status.rulecount.validate`,priority=1
// +kubebuilder:printcolumn:name="Mutate",type=integer,JSONPath=`.status.rulecount.mutate`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type ClusterPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec   PolicySpec   `json:"spec"`
	Status PolicyStatus `json:"status,omitempty"`
}

// Policy validates, mutates and generates objects in its own namespace, and can read only that namespace.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Namespaced,shortName=pol,categories=kyverno
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Validate",type=integer,JSONPath=`.status.rulecount.validate`,priority=1
// +kubebuilder:printcolumn:name="Mutate",type=integer,JSONPath=`.status.rulecount.mutate`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type Policy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec   PolicySpec   `json:"spec"`
	Status PolicyStatus `json:"status,omitempty"`
}

// PolicySpec is a list of rules and the settings that they share.
type PolicySpec struct {
	// Rules run in order.
	Rules []Rule `json:"rules,omitempty"`
	// ApplyRules is All (the default), or One to stop at the first rule that applies.
	ApplyRules string `json:"applyRules,omitempty"`
	// ValidationFailureAction is Audit (the default) or Enforce, for rules that name none.
	ValidationFailureAction string `json:"validationFailureAction,omitempty"`
	// ValidationFailureActionOverrides changes the action in some namespaces.
	ValidationFailureActionOverrides []ActionOverride `json:"validationFailureActionOverrides,omitempty"`
	// FailurePolicy says what an error or an outage does to a request: Fail (the default) or Ignore.
	FailurePolicy string `json:"failurePolicy,omitempty"`
	// Admission runs the policy on requests. It is on unless set to false.
	Admission *bool `json:"admission,omitempty"`
	// Background marks the policy as fit for scans of existing objects. It is on unless set to false.
	Background *bool `json:"background,omitempty"`
	// EmitWarning returns audit failures to the client as warnings.
	EmitWarning bool `json:"emitWarning,omitempty"`
	// WebhookTimeoutSeconds is how long the API server waits for an answer, from 1 to 30.
	WebhookTimeoutSeconds *int32 `json:"webhookTimeoutSeconds,omitempty"`
	// WebhookConfiguration takes precedence over failurePolicy and webhookTimeoutSeconds.
	WebhookConfiguration *WebhookConfiguration `json:"webhookConfiguration,omitempty"`
	// SchemaValidation has no effect, here or in Kyverno.
	SchemaValidation *bool `json:"schemaValidation,omitempty"`
	// GenerateExisting is the default for the field of that name in generate rules.
	GenerateExisting bool `json:"generateExisting,omitempty"`
	// GenerateExistingOnPolicyUpdate is an older name of generateExisting.
	GenerateExistingOnPolicyUpdate bool `json:"generateExistingOnPolicyUpdate,omitempty"`
	// UseServerSideApply leaves alone the fields of a synchronized object that its rule does not set.
	UseServerSideApply bool `json:"useServerSideApply,omitempty"`
	// MutateExistingOnPolicyUpdate is the default for the field of that name in rules with targets.
	MutateExistingOnPolicyUpdate bool `json:"mutateExistingOnPolicyUpdate,omitempty"`
}

// ActionOverride sets the failure action where both its namespaces and its selector match.
type ActionOverride struct {
	// Action is Audit or Enforce.
	Action string `json:"action,omitempty"`
	// Namespaces may hold wildcards.
	Namespaces        []string              `json:"namespaces,omitempty"`
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
}

// WebhookConfiguration says how the API server calls for this policy.
type WebhookConfiguration struct {
	// FailurePolicy is Fail or Ignore.
	FailurePolicy string `json:"failurePolicy,omitempty"`
	// TimeoutSeconds is from 1 to 30.
	TimeoutSeconds *int32 `json:"timeoutSeconds,omitempty"`
	// MatchConditions are CEL expressions that must all hold for the policy to apply.
	MatchConditions []admissionregistrationv1.MatchCondition `json:"matchConditions,omitempty"`
}

// PolicyStatus is written by admission.
type PolicyStatus struct {
	// CachedData says, for each thing that is looked up, whether it is cached and how large it is.
	CachedData []string `json:"cachedData,omitempty"`
	// Conditions include Ready.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Ready is not set; see the condition of that name.
	Ready *bool `json:"ready,omitempty"`
	// Autogen lists the rules that were derived for Pod controllers.
	Autogen AutogenStatus `json:"autogen,omitempty"`
	// RuleCount counts the written rules by type.
	RuleCount RuleCount `json:"rulecount,omitempty"`
	// ValidatingAdmissionPolicy says that no native policy was generated from this one.
	ValidatingAdmissionPolicy GeneratedStatus `json:"validatingadmissionpolicy,omitempty"`
}

// AutogenStatus lists derived rules.
type AutogenStatus struct {
	Rules []JSON `json:"rules,omitempty"`
}

// RuleCount counts rules by type.
type RuleCount struct {
	Validate     int `json:"validate"`
	Mutate       int `json:"mutate"`
	Generate     int `json:"generate"`
	VerifyImages int `json:"verifyimages"`
}

// GeneratedStatus says whether a native policy was generated.
type GeneratedStatus struct {
	Generated bool   `json:"generated"`
	Message   string `json:"message"`
}
