package input

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/manifest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Values are variables for policies, and facts about the cluster that they run in.
type Values struct {
	Global            Object            `json:"globalValues"`
	Policies          []PolicyValues    `json:"policies"`
	NamespaceSelector []NamespaceLabels `json:"namespaceSelector"`
	Namespaces        []Object          `json:"namespaces"`
	Subresources      []Subresource     `json:"subresources"`
}

// PolicyValues are the variables of one policy.
type PolicyValues struct {
	Name      string           `json:"name"`
	Resources []ResourceValues `json:"resources"`
	Rules     []RuleValues     `json:"rules"`
}

// ResourceValues apply to the resources of one name.
type ResourceValues struct {
	Name   Text   `json:"name"`
	Values Object `json:"values"`
}

// RuleValues apply to one rule.
type RuleValues struct {
	Name    string             `json:"name"`
	Values  Object             `json:"values"`
	Foreach map[string][]Value `json:"foreachValues"`
}

// NamespaceLabels are the labels of one Namespace.
type NamespaceLabels struct {
	Name   Text            `json:"name"`
	Labels map[string]Text `json:"labels"`
}

// Subresource says that objects of one kind are sent to a subresource of another.
type Subresource struct {
	Subresource metav1.APIResource `json:"subresource"`
	Parent      metav1.APIResource `json:"parentResource"`
}

// Values reads a values file. An empty path gives no values.
func (r *Reader) Values(path string) (Values, error) {
	var file struct {
		Header
		Values
	}
	_, err := decodeFile(r, path, &file, "Values")
	return file.Values, err
}

// UserInfo is who makes the requests, and what is bound to them.
type UserInfo struct {
	Roles        []string    `json:"roles"`
	ClusterRoles []string    `json:"clusterRoles"`
	User         policy.User `json:"userInfo"`
}

// UserInfo reads a user info file. An empty path gives an anonymous user.
func (r *Reader) UserInfo(path string) (UserInfo, error) {
	var file struct {
		Header
		UserInfo
	}
	_, err := decodeFile(r, path, &file, "UserInfo")
	return file.UserInfo, err
}

// decodeFile decodes the one document in a file, and returns it for the location of later errors. An empty path leaves into as it is.
func decodeFile[T any](r *Reader, path string, into *T, kind string) (manifest.Document, error) {
	if path == "" {
		return manifest.Document{}, nil
	}
	document, err := r.one(path)
	if err != nil {
		return document, err
	}
	return document, Decode(document, into, kind)
}
