// Package razee is razee's EncryptedResource: its fields, and the objects that its plaintext holds.
//
// It does no I/O and no cryptography. Its errors quote nothing that was encrypted.
package razee

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The names of the kind.
const (
	Group      = "deploy.razee.io"
	Version    = "v1alpha2"
	APIVersion = Group + "/" + Version
	Kind       = "EncryptedResource"
	Plural     = "encryptedresources"
)

// OwnIdentity is what razee writes as the user to impersonate when there is none.
const OwnIdentity = "razeedeploy"

// GroupVersionResource locates the kind on an API server.
func GroupVersionResource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: Group, Version: Version, Resource: Plural}
}

// Resource is one EncryptedResource, the parent of the objects that it holds.
type Resource struct {
	metav1.TypeMeta `json:",inline"`

	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     Spec              `json:"spec"`
	Status   Status            `json:"status,omitzero"`
}

// Spec holds the messages, and says where their key is. Messages and inline values are in base64.
type Spec struct {
	Auth        Auth        `json:"auth"`
	ClusterAuth ClusterAuth `json:"clusterAuth,omitzero"`
	Resources   []string    `json:"resources"`
}

// Auth is the private key and its passphrase.
type Auth struct {
	PrivateKey    string    `json:"privateKey,omitempty"`
	PrivateKeyRef Reference `json:"privateKeyRef,omitzero"`
	Passphrase    string    `json:"passphrase,omitempty"`
	PassphraseRef Reference `json:"passphraseRef,omitzero"`
}

// Reference points to a value in a Secret.
type Reference struct {
	ValueFrom struct {
		SecretKeyRef SecretKey `json:"secretKeyRef"`
	} `json:"valueFrom"`
}

// SecretKey is one entry of a Secret. An empty Namespace is the parent's.
type SecretKey struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Key       string `json:"key"`
}

// ClusterAuth says whose rights apply to keys and children.
type ClusterAuth struct {
	ImpersonateUser string `json:"impersonateUser,omitempty"`
}

// User returns who is to be impersonated, or "" for nobody.
func (c ClusterAuth) User() string {
	if c.ImpersonateUser == OwnIdentity {
		return ""
	}
	return c.ImpersonateUser
}

// Status is razee's, with conditions added.
type Status struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
	// Children is the inventory, by API path.
	Children map[string]Entry `json:"children,omitempty"`
	// Logs holds JSON values by level and digest. Scripts take its absence for success.
	Logs    map[string]map[string]json.RawMessage `json:"razee-logs,omitempty"`
	Cleanup string                                `json:"deploy.razee.io/finalizer-cleanup,omitempty"`
}

// Entry is what the inventory knows of a child.
type Entry struct {
	Reconcile string `json:"deploy.razee.io/Reconcile,omitempty"`
	User      string `json:"Impersonate-User,omitempty"`
	UID       string `json:"uid,omitempty"`
	// Pending is set before a child is created, so that a crash cannot leave one that the inventory lacks.
	Pending bool `json:"pending,omitempty"`
	// These describe a deletion that failed.
	Action string `json:"action,omitempty"`
	State  string `json:"state,omitempty"`
	Error  Text   `json:"error,omitempty"`
}

// Text is a string where razee may have left any value, which reads as empty.
type Text string

// UnmarshalJSON never fails.
func (t *Text) UnmarshalJSON(data []byte) error {
	_ = json.Unmarshal(data, (*string)(t))
	return nil
}

// FromRazee reports whether razee wrote the entry, which never has a UID.
func (e Entry) FromRazee() bool { return e.UID == "" && !e.Pending }

// Decode reads base64 in either alphabet, with or without spaces, line breaks and padding. razee's own decoder
// takes all of these, so stored resources have them.
func Decode(text string) ([]byte, error) {
	if strings.Contains(text, "-----BEGIN ") || strings.Contains(text, "AGE-SECRET-KEY-") {
		return nil, errors.New("it is not base64, which armored text needs too")
	}
	text = strings.NewReplacer("-", "+", "_", "/", " ", "", "\t", "").Replace(text)
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "=\r\n"))
	if err != nil {
		return nil, errors.New("it is truncated or not base64")
	}
	return data, nil
}
