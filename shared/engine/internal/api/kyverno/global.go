package kyverno

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// GlobalContextEntry is data that cluster-wide policies share.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=gctxentry,categories=kyverno
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type GlobalContextEntry struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec   GlobalSpec   `json:"spec"`
	Status GlobalStatus `json:"status,omitempty"`
}

// GlobalSpec has exactly one source.
type GlobalSpec struct {
	// KubernetesResource gives a list of objects, kept current by the store.
	KubernetesResource *KubernetesResource `json:"kubernetesResource,omitempty"`
	// APICall gives the answer to a call, repeated when it is needed and has grown old.
	APICall *GlobalAPICall `json:"apiCall,omitempty"`
	// Projections are named results of expressions on the data, worked out once per change.
	Projections []Projection `json:"projections,omitempty"`
}

// KubernetesResource names a list of objects.
type KubernetesResource struct {
	Group    string `json:"group,omitempty"`
	Version  string `json:"version,omitempty"`
	Resource string `json:"resource,omitempty"`
	// Namespace is empty for all namespaces.
	Namespace string `json:"namespace,omitempty"`
}

// GlobalAPICall is a call whose answer is kept.
type GlobalAPICall struct {
	APICall `json:",inline"`
	// RefreshInterval is how long an answer is kept, 10m by default.
	RefreshInterval string `json:"refreshInterval,omitempty"`
	// RetryLimit is how many times a call is tried, 3 by default.
	RetryLimit int `json:"retryLimit,omitempty"`
}

// Projection is a named expression.
type Projection struct {
	Name     string `json:"name,omitempty"`
	JMESPath string `json:"jmesPath,omitempty"`
}

// GlobalStatus is written by admission.
type GlobalStatus struct {
	// CachedData says, for each thing that is looked up, whether it is cached and how large it is.
	CachedData []string           `json:"cachedData,omitempty"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// LastRefreshTime is not set, since each replica refreshes for itself.
	LastRefreshTime *metav1.Time `json:"lastRefreshTime,omitempty"`
}
