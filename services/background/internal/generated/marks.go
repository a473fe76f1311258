// Package generated knows generated objects: the labels and the record that tie one to its rule and trigger, and
// how to bring one back in line. It does no I/O, and modifies none of its arguments.
package generated

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll-io/plimsoll/services/background/internal/ledger"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	prefix = "generate.kyverno.io/"
	// PolicyLabel is on every generated object.
	PolicyLabel    = prefix + "policy-name"
	namespaceLabel = prefix + "policy-namespace"
	ruleLabel      = prefix + "rule-name"
	triggerLabel   = prefix + "trigger-uid"
	managedByLabel = "app.kubernetes.io/managed-by"

	recordAnnotation = "plimsoll.io/generated"
)

// RuleID is a rule as Kyverno's labels name it. For a CEL policy they give only the name.
type RuleID struct{ Policy, Namespace, Rule string }

// RuleIDOf names a rule. Only those of ClusterPolicy and Policy have a name.
func RuleIDOf(namespace, policyName, rule string) RuleID {
	if rule == "" {
		namespace = ""
	}
	return RuleID{labelValue(policyName), namespace, labelValue(rule)}
}

// Selector selects the maker's objects, and may select more.
func (m RuleID) Selector() string { return PolicyLabel + "=" + m.Policy }

// Owner is whom an object's labels give it to. Anyone can write labels, so they prove nothing.
type Owner struct {
	RuleID
	TriggerUID string
}

// OwnerOf returns nil for an object that does not claim to be generated.
func OwnerOf(labels map[string]string) *Owner {
	if labels[PolicyLabel] == "" {
		return nil
	}
	return &Owner{RuleID{labels[PolicyLabel], labels[namespaceLabel], labels[ruleLabel]}, labels[triggerLabel]}
}

// labelValue stands a digest in for a name that no label can hold.
func labelValue(name string) string {
	if len(validation.IsValidLabelValue(name)) == 0 {
		return name
	}
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(name)))
}

// Labelled returns the object to write: the rule's, with the labels that Kyverno would give it.
func Labelled(generated policy.Generated, maker RuleID, trigger map[string]any) (*unstructured.Unstructured, error) {
	object := (&unstructured.Unstructured{Object: generated.Object}).DeepCopy()
	labels, _, err := unstructured.NestedNullCoercingStringMap(object.Object, "metadata", "labels")
	if err != nil {
		return nil, err
	}
	if _, _, err := unstructured.NestedNullCoercingStringMap(object.Object, "metadata", "annotations"); err != nil {
		return nil, err
	}
	all := map[string]string{managedByLabel: "kyverno"}
	maps.Copy(all, labels)
	maps.DeleteFunc(all, func(key, _ string) bool { return strings.HasPrefix(key, prefix) })
	all[PolicyLabel] = maker.Policy
	from := describe(all, "trigger-", trigger)
	if maker.Rule != "" {
		all[namespaceLabel], all[ruleLabel] = maker.Namespace, maker.Rule
	} else {
		all[prefix+"trigger-name"] = labelValue(from.GetName())
	}
	if generated.Source != nil {
		describe(all, "source-", generated.Source)
	}
	object.SetLabels(all)
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", recordAnnotation)
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
	return object, foldStringData(object)
}

func describe(labels map[string]string, role string, object map[string]any) *unstructured.Unstructured {
	u := &unstructured.Unstructured{Object: object}
	kind := u.GroupVersionKind()
	for key, value := range map[string]string{
		"group": kind.Group, "version": kind.Version, "kind": kind.Kind, "namespace": u.GetNamespace(), "uid": string(u.GetUID()),
	} {
		labels[prefix+role+key] = labelValue(value)
	}
	return u
}

// foldStringData writes a Secret as it will be stored, so that the two can be compared.
func foldStringData(object *unstructured.Unstructured) error {
	if object.GetAPIVersion() != "v1" || object.GetKind() != "Secret" || object.Object["stringData"] == nil {
		return nil
	}
	texts, _, err := unstructured.NestedStringMap(object.Object, "stringData")
	if err != nil {
		// The error would quote the value.
		return fmt.Errorf("the stringData of the Secret %s must hold only strings", object.GetName())
	}
	data, _ := object.Object["data"].(map[string]any)
	if data == nil {
		data = map[string]any{}
	}
	for key, text := range texts {
		data[key] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	object.Object["data"] = data
	delete(object.Object, "stringData")
	return nil
}

// Record is what a synchronized object says of its making.
type Record struct {
	// Trigger is nil if the object does not depend on one, as when the trigger was a deletion.
	Trigger *ledger.Object `json:"trigger,omitempty"`
	Source  *ledger.Object `json:"source,omitempty"`
	// Borrowed marks an object that was there before the rule, and is never deleted.
	Borrowed bool `json:"borrowed,omitempty"`
	// Content is a digest of what the rule asked for.
	Content string `json:"content"`
	Proof   string `json:"proof"`
}

// Signer vouches for the records of one rule. A record does not hold for another rule, another installation or a
// copy of its object, and cannot be made without the ledger's UID.
type Signer struct{ Secret, Rule string }

func (n Signer) digest(values ...any) string {
	mac := hmac.New(sha256.New, []byte(n.Secret))
	// These are JSON values and plain structs.
	_ = json.NewEncoder(mac).Encode(values) //nolint:errchkjson // See above.
	return fmt.Sprintf("%.12x", mac.Sum(nil))
}

func (n Signer) proof(at kube.Ref, record Record) string {
	record.Proof = ""
	return n.digest(n.Rule, at.Resource.Group, at.Resource.Resource, at.Namespace, at.Name, record)
}

// Content is the digest that a record has for an object that was asked for.
func (n Signer) Content(object *unstructured.Unstructured) string { return n.digest(object.Object) }

// Signed returns the object with its record.
func (n Signer) Signed(at kube.Ref, object *unstructured.Unstructured, record Record) *unstructured.Unstructured {
	record.Content = n.Content(object)
	record.Proof = n.proof(at, record)
	text, _ := json.Marshal(record) //nolint:errchkjson // A plain struct.
	annotations := map[string]string{recordAnnotation: string(text)}
	maps.Copy(annotations, object.GetAnnotations())
	object = object.DeepCopy()
	object.SetAnnotations(annotations)
	return object
}

// Record returns nil unless the object has one that the notary signed for it.
func (n Signer) Record(at kube.Ref, object metav1.Object) *Record {
	var record Record
	if json.Unmarshal([]byte(object.GetAnnotations()[recordAnnotation]), &record) != nil || !hmac.Equal([]byte(record.Proof), []byte(n.proof(at, record))) {
		return nil
	}
	return &record
}

// IsBorrowed takes the word of a record that nobody vouches for, since it can only prevent a deletion.
func IsBorrowed(object metav1.Object) bool {
	var record Record
	return json.Unmarshal([]byte(object.GetAnnotations()[recordAnnotation]), &record) == nil && record.Borrowed
}
