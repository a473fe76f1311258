package kyverno

import admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

// Rule selects requests, and validates them, mutates them or generates objects for them.
type Rule struct {
	// Name is unique in the policy, and at most 63 characters long.
	Name string `json:"name,omitempty"`
	// Match selects requests.
	Match Match `json:"match,omitempty"`
	// Exclude takes requests out of those matched.
	Exclude Match `json:"exclude,omitempty"`
	// Context defines variables, each loaded on first use.
	Context []ContextEntry `json:"context,omitempty"`
	// Preconditions (any and all, or a list) skip the rule unless they hold.
	Preconditions JSON `json:"preconditions,omitempty"`
	// CELPreconditions skip a validate.cel rule unless they all hold.
	CELPreconditions []admissionregistrationv1.MatchCondition `json:"celPreconditions,omitempty"`
	// ImageExtractors says, by kind, where verifyImages and the images variable find images.
	ImageExtractors map[string][]ImageExtractor `json:"imageExtractors,omitempty"`
	// ReportProperties are added to the rule's results. Values may hold variables.
	ReportProperties map[string]string `json:"reportProperties,omitempty"`
	// SkipBackgroundRequests keeps what policies generate or mutate from triggering this rule.
	// It is on unless set to false.
	SkipBackgroundRequests *bool `json:"skipBackgroundRequests,omitempty"`

	Validate *Validation `json:"validate,omitempty"`
	Mutate   *Mutation   `json:"mutate,omitempty"`
	Generate *Generation `json:"generate,omitempty"`
	// VerifyImages checks the signatures and attestations of the object's images.
	VerifyImages []ImageVerification `json:"verifyImages,omitempty"`
}

// ImageExtractor finds image references in an object.
type ImageExtractor struct {
	// Path is slash-separated, with * for every element of a list.
	Path string `json:"path,omitempty"`
	// Value is the field under the path that holds the reference; without it the path does.
	Value string `json:"value,omitempty"`
	// Key is the field under the path that names the image; without it the JSON pointer does.
	Key string `json:"key,omitempty"`
	// Name is the key in the images variable, custom by default.
	Name string `json:"name,omitempty"`
	// JMESPath turns the text found into a reference.
	JMESPath string `json:"jmesPath,omitempty"`
}

// Validation holds exactly one check.
type Validation struct {
	// Message explains a failure. It may hold variables.
	Message string `json:"message,omitempty"`
	// FailureAction is Audit or Enforce.
	FailureAction string `json:"failureAction,omitempty"`
	// FailureActionOverrides changes the action in some namespaces.
	FailureActionOverrides []ActionOverride `json:"failureActionOverrides,omitempty"`
	// AllowExistingViolations lets through an update to an object that already failed.
	// It is on unless set to false.
	AllowExistingViolations *bool `json:"allowExistingViolations,omitempty"`

	// Pattern is a shape that the object must have.
	Pattern JSON `json:"pattern,omitempty"`
	// AnyPattern is a list of shapes, of which the object must have one.
	AnyPattern JSON `json:"anyPattern,omitempty"`
	// Deny fails when its conditions hold.
	Deny *Deny `json:"deny,omitempty"`
	// ForEach checks every element of some lists.
	ForEach []ValidateForEach `json:"foreach,omitempty"`
	// CEL checks expressions, as a ValidatingAdmissionPolicy does.
	CEL *CEL `json:"cel,omitempty"`
	// PodSecurity applies a level of the Pod Security Standards.
	PodSecurity *PodSecurity `json:"podSecurity,omitempty"`
	// Manifests is not supported, and is refused.
	Manifests JSON `json:"manifests,omitempty"`
	// Assert is not supported, and is refused.
	Assert JSON `json:"assert,omitempty"`
}

// Deny fails a request.
type Deny struct {
	// Conditions are any and all, or a list. Without them every matched request fails.
	Conditions JSON `json:"conditions,omitempty"`
}

// ValidateForEach checks the elements of one list.
type ValidateForEach struct {
	// List is a JMESPath expression, written without braces.
	List string `json:"list,omitempty"`
	// ElementScope applies patterns to the element. It is on for elements that are objects.
	ElementScope  *bool          `json:"elementScope,omitempty"`
	Context       []ContextEntry `json:"context,omitempty"`
	Preconditions JSON           `json:"preconditions,omitempty"`
	Pattern       JSON           `json:"pattern,omitempty"`
	AnyPattern    JSON           `json:"anyPattern,omitempty"`
	Deny          *Deny          `json:"deny,omitempty"`
	// ForEach nests another loop.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	ForEach []ValidateForEach `json:"foreach,omitempty"`
}

// CEL holds the validating part of a ValidatingAdmissionPolicy and its binding.
type CEL struct {
	Expressions      []admissionregistrationv1.Validation      `json:"expressions,omitempty"`
	Variables        []admissionregistrationv1.Variable        `json:"variables,omitempty"`
	AuditAnnotations []admissionregistrationv1.AuditAnnotation `json:"auditAnnotations,omitempty"`
	ParamKind        *admissionregistrationv1.ParamKind        `json:"paramKind,omitempty"`
	ParamRef         *admissionregistrationv1.ParamRef         `json:"paramRef,omitempty"`
	// Generate asks for a native policy to be made. None is: admission enforces the rule itself.
	Generate bool `json:"generate,omitempty"`
}

// PodSecurity is a level of the Pod Security Standards, less some exclusions.
type PodSecurity struct {
	// Level is privileged, baseline or restricted.
	Level string `json:"level,omitempty"`
	// Version is latest (the default) or a Kubernetes version such as v1.30.
	Version string                 `json:"version,omitempty"`
	Exclude []PodSecurityExclusion `json:"exclude,omitempty"`
}

// PodSecurityExclusion waives one control, or part of it.
type PodSecurityExclusion struct {
	// ControlName is the control's name in the standards, such as Capabilities.
	ControlName string `json:"controlName,omitempty"`
	// Images, with wildcards, select the containers to waive it for. Without them it is waived
	// for the Pod's own fields.
	Images []string `json:"images,omitempty"`
	// RestrictedField limits the waiver to one field, such as spec.containers[*].ports[*].hostPort.
	RestrictedField string `json:"restrictedField,omitempty"`
	// Values, with wildcards, are what that field may hold.
	Values []string `json:"values,omitempty"`
}

// Mutation holds one way of changing the object.
type Mutation struct {
	// PatchStrategicMerge is merged into the object. It may hold anchors and variables.
	PatchStrategicMerge JSON `json:"patchStrategicMerge,omitempty"`
	// PatchesJSON6902 is a JSON patch, as YAML or JSON text.
	PatchesJSON6902 string `json:"patchesJson6902,omitempty"`
	// ForEach patches the object once for every element of some lists.
	ForEach []MutateForEach `json:"foreach,omitempty"`
	// Targets are existing objects to patch in place of the one that was matched.
	Targets []MutationTarget `json:"targets,omitempty"`
	// MutateExistingOnPolicyUpdate also patches the targets when the policy changes, for every object that matches.
	MutateExistingOnPolicyUpdate *bool `json:"mutateExistingOnPolicyUpdate,omitempty"`
}

// MutateForEach patches the object for the elements of one list.
type MutateForEach struct {
	// List is a JMESPath expression, written without braces.
	List string `json:"list,omitempty"`
	// Order is Ascending or Descending.
	Order               string         `json:"order,omitempty"`
	Context             []ContextEntry `json:"context,omitempty"`
	Preconditions       JSON           `json:"preconditions,omitempty"`
	PatchStrategicMerge JSON           `json:"patchStrategicMerge,omitempty"`
	PatchesJSON6902     string         `json:"patchesJson6902,omitempty"`
	// ForEach nests another loop.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	ForEach []MutateForEach `json:"foreach,omitempty"`
}
