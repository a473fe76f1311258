package kyverno

// ContextEntry defines a variable from exactly one source.
type ContextEntry struct {
	// Name is the variable's name.
	Name string `json:"name,omitempty"`

	ConfigMap       *ConfigMapReference `json:"configMap,omitempty"`
	APICall         *ContextAPICall     `json:"apiCall,omitempty"`
	Variable        *Variable           `json:"variable,omitempty"`
	GlobalReference *GlobalReference    `json:"globalReference,omitempty"`
	ImageRegistry   *ImageRegistry      `json:"imageRegistry,omitempty"`
}

// ConfigMapReference gives a ConfigMap's data and metadata.
type ConfigMapReference struct {
	Name string `json:"name,omitempty"`
	// Namespace is default, or a Policy's own, when it is left out.
	Namespace string `json:"namespace,omitempty"`
}

// APICall is a request to the API server or to another service.
type APICall struct {
	// URLPath is a path on the API server, as for kubectl get --raw.
	URLPath string `json:"urlPath,omitempty"`
	// Service is called in place of the API server. Its host must be on the allowlist.
	Service *ServiceCall `json:"service,omitempty"`
	// Method is GET (the default) or POST.
	Method string `json:"method,omitempty"`
	// Data are the fields of the JSON object that is posted.
	Data []RequestData `json:"data,omitempty"`
}

// ContextAPICall gives the answer to a call.
type ContextAPICall struct {
	APICall `json:",inline"`
	// JMESPath picks from the answer. Only the fields that it reads are cached.
	JMESPath string `json:"jmesPath,omitempty"`
	// Default stands in for the answer when the call fails.
	Default JSON `json:"default,omitempty"`
}

// ServiceCall is an HTTP endpoint.
type ServiceCall struct {
	URL string `json:"url,omitempty"`
	// CABundle is PEM that the server's certificate must chain to.
	CABundle string   `json:"caBundle,omitempty"`
	Headers  []Header `json:"headers,omitempty"`
}

// Header is an HTTP header.
type Header struct {
	Key   string `json:"key,omitempty"`
	Value string `json:"value,omitempty"`
}

// RequestData is one field of a request body.
type RequestData struct {
	Key   string `json:"key,omitempty"`
	Value JSON   `json:"value,omitempty"`
}

// Variable gives a value, or the result of an expression.
type Variable struct {
	// Value may hold variables.
	Value JSON `json:"value,omitempty"`
	// JMESPath is applied to the value, or to the rule's variables if there is none.
	JMESPath string `json:"jmesPath,omitempty"`
	// Default stands in for a null or failed result.
	Default JSON `json:"default,omitempty"`
}

// GlobalReference gives the data of a GlobalContextEntry.
type GlobalReference struct {
	// Name is the entry's, followed by a dot and a projection's if one is wanted.
	Name     string `json:"name,omitempty"`
	JMESPath string `json:"jmesPath,omitempty"`
}

// ImageRegistry gives an image's manifest and configuration.
type ImageRegistry struct {
	Reference string `json:"reference,omitempty"`
	JMESPath  string `json:"jmesPath,omitempty"`

	ImageRegistryCredentials *ImageRegistryCredentials `json:"imageRegistryCredentials,omitempty"`
}
