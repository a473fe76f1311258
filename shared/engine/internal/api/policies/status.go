package policies

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Status says whether a policy is in force.
type Status struct {
	// CachedData says, for each thing that is looked up, whether it is cached and how large it is.
	CachedData []string `json:"cachedData,omitempty"`
	// ConditionStatus holds the policy's conditions and their sum.
	// +optional
	ConditionStatus ConditionStatus `json:"conditionStatus,omitzero"`
	// Autogen describes how the policy applies to Pod controllers.
	Autogen *AutogenStatus `json:"autogen,omitempty"`
	// Generated is true if a native admission policy was made from this one.
	// +optional
	Generated bool `json:"generated"`
}

// ConditionStatus holds a policy's conditions and their sum.
type ConditionStatus struct {
	// Ready is true while the policy is in force, and lacks no right or allowlist entry.
	Ready *bool `json:"ready,omitempty"`
	// Message says what keeps it from its work, if anything does.
	// +optional
	Message string `json:"message"`
	// Conditions are the separate things that readiness depends on.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// AutogenStatus lists the policies derived for Pod controllers.
type AutogenStatus struct {
	// Configs has one entry for each place where controllers keep their Pod template.
	Configs map[string]AutogenConfig `json:"configs,omitempty"`
}

// AutogenConfig is one derived policy.
type AutogenConfig struct {
	// Targets are the controllers that it covers.
	Targets []AutogenTarget `json:"targets"`
	// Spec is the derived policy.
	// +kubebuilder:pruning:PreserveUnknownFields
	Spec runtime.RawExtension `json:"spec"`
}

// AutogenTarget names a kind of Pod controller.
type AutogenTarget struct {
	// Group is its API group.
	Group string `json:"group,omitempty"`
	// Version is its API version.
	Version string `json:"version"`
	// Resource is its plural name.
	Resource string `json:"resource"`
	// Kind is its kind.
	Kind string `json:"kind"`
}
