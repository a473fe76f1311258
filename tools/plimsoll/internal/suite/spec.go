package suite

import (
	"fmt"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/manifest"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

// spec is a Test document. Its paths are relative to its folder.
type spec struct {
	input.Header
	Name string `json:"name"`

	Policies         []string `json:"policies"`
	Exceptions       []string `json:"exceptions"`
	Resources        []string `json:"resources"`
	JSONPayload      string   `json:"jsonPayload"`
	JSONPayloads     []string `json:"jsonPayloads"`
	ParamResources   []string `json:"paramResources"`
	ClusterResources []string `json:"clusterResources"`
	Variables        string   `json:"variables"`
	UserInfo         string   `json:"userinfo"`
	Context          string   `json:"context"`

	Values    *input.Values    `json:"values"`
	Responses []input.Response `json:"apiCallResponses"`
	Globals   []globalEntry    `json:"globalContextEntries"`
	Results   []expectation    `json:"results"`

	TargetResources []string `json:"targetResources"`
	HTTPPayloads    []string `json:"httpPayloads"`
	EnvoyPayloads   []string `json:"envoyPayloads"`
}

// expectation is an entry of results.
type expectation struct {
	Policy                 string           `json:"policy"`
	Rule                   string           `json:"rule"`
	Kind                   string           `json:"kind"`
	Resources              []input.Text     `json:"resources"`
	ResourceSpecs          []resourceSpec   `json:"resourceSpecs"`
	Operation              policy.Operation `json:"operation"`
	Result                 policy.Outcome   `json:"result"`
	PatchedResources       string           `json:"patchedResources"`
	FailOnMissingResources bool             `json:"failOnMissingResources"`

	GeneratedResource   string   `json:"generatedResource"`
	GeneratedResources  []string `json:"generatedResources"`
	CloneSourceResource string   `json:"cloneSourceResource"`

	// The policy says what kind it is, so these are accepted and not needed.
	IsValidatingPolicy          bool `json:"isValidatingPolicy"`
	IsMutatingPolicy            bool `json:"isMutatingPolicy"`
	IsGeneratingPolicy          bool `json:"isGeneratingPolicy"`
	IsDeletingPolicy            bool `json:"isDeletingPolicy"`
	IsImageValidatingPolicy     bool `json:"isImageValidatingPolicy"`
	IsValidatingAdmissionPolicy bool `json:"isValidatingAdmissionPolicy"`
	IsMutatingAdmissionPolicy   bool `json:"isMutatingAdmissionPolicy"`
}

type resourceSpec struct {
	Group       string `json:"group"`
	Version     string `json:"version"`
	Kind        string `json:"kind"`
	Namespace   string `json:"namespace"`
	Subresource string `json:"subresource"`
	Name        string `json:"name"`
}

func decodeSpec(document manifest.Document) (*spec, error) {
	s := &spec{}
	if err := input.Decode(document, s, "Test"); err != nil {
		return nil, err
	}
	if field, problem := s.problem(); problem != "" {
		return nil, input.Errorf(document, field, "%s", problem)
	}
	return s, nil
}

func (s *spec) problem() (field, problem string) {
	switch {
	case s.Name != "":
		return "name", "use metadata.name"
	case len(s.HTTPPayloads) > 0:
		return "httpPayloads", "authorization of HTTP requests is not supported"
	case len(s.EnvoyPayloads) > 0:
		return "envoyPayloads", "authorization of Envoy requests is not supported"
	case len(s.Policies) == 0:
		return "policies", "a test needs at least one policy file"
	}
	for i, response := range s.Responses {
		if (response.URL == "") == (response.URLPath == "") {
			return fmt.Sprintf("apiCallResponses[%d]", i), "set exactly one of url and urlPath"
		}
	}
	for i, e := range s.Results {
		if field, problem := e.problem(); problem != "" {
			return fmt.Sprintf("results[%d].%s", i, field), problem
		}
	}
	return "", ""
}

func (e *expectation) problem() (field, problem string) {
	switch {
	case e.Policy == "":
		return "policy", "a result needs the name of a policy"
	case !slices.Contains([]policy.Outcome{policy.Pass, policy.Fail, objectscan.Warn, policy.Error, policy.Skip}, e.Result):
		return "result", fmt.Sprintf("expected pass, fail, warn, error or skip, got %.64q", e.Result)
	case e.Operation != "" && !slices.Contains(policy.Operations(), e.Operation):
		return "operation", fmt.Sprintf("expected CREATE, UPDATE, DELETE or CONNECT, got %.64q", e.Operation)
	}
	return "", ""
}
