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
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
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

// Selector selects the rule's objects, and may select more.
func (id RuleID) Selector() string { return PolicyLabel + "=" + id.Policy }

// Owner is the rule and trigger that an object's labels name. Anyone can write labels, so they prove nothing.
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

// labelValue returns a digest in place of a name that is not a valid label value.
func labelValue(name string) string {
	if len(validation.IsValidLabelValue(name)) == 0 {
		return name
	}
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(name)))
}

// Labelled returns the object to write: the rule's, with the labels that Kyverno would give it.
func Labelled(generated policy.Generated, id RuleID, trigger map[string]any) (*unstructured.Unstructured, error) {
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
	all[PolicyLabel] = id.Policy
	from := describe(all, "trigger-", trigger)
	if id.Rule != "" {
		all[namespaceLabel], all[ruleLabel] = id.Namespace, id.Rule
	} else {
		all[prefix+"trigger-name"] = labelValue(from.GetName())
	}
	if generated.Source != nil {
		describe(all, "source-", generated.Source)
		// Whatever manages the source, such as Helm, does not manage the copy.
		all[managedByLabel] = "kyverno"
	}
	object.SetLabels(all)
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", recordAnnotation)
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
	if annotations, isMap := jsonvalue.Get(object.Object, "metadata", "annotations").(map[string]any); isMap && len(annotations) == 0 {
		// An annotation that is not copied must not change the object's digest by leaving an empty map.
		unstructured.RemoveNestedField(object.Object, "metadata", "annotations")
	}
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

// Record is an annotation on a synchronized object that says what it was generated from.
type Record struct {
	// Trigger is nil if the object does not depend on one, as when the trigger was a deletion.
	Trigger *ledger.Object `json:"trigger,omitempty"`
	Source  *ledger.Object `json:"source,omitempty"`
	// Borrowed marks an object that was there before the rule, and is never deleted.
	Borrowed bool `json:"borrowed,omitempty"`
	// Listed marks a copy from a cloneList, which goes with its rule as other clones do not.
	Listed bool `json:"listed,omitempty"`
	// Met is a digest of the preconditions that the trigger met. Only failing those very ones deletes the object.
	Met string `json:"met,omitempty"`
	// Renames is what the ledger counted when the rule last asked for the object.
	Renames int `json:"renames,omitempty"`
	// Content is a digest of what the rule asked for.
	Content string `json:"content"`
	Proof   string `json:"proof"`
}

// Signer vouches for the records of one rule. A record does not hold for another rule, another installation or a
// copy of its object, and cannot be made without the ledger's UID.
type Signer struct{ Secret, Rule string }

func (s Signer) digest(values ...any) string {
	mac := hmac.New(sha256.New, []byte(s.Secret))
	// These are JSON values and plain structs.
	_ = json.NewEncoder(mac).Encode(values) //nolint:errchkjson // See above.
	return fmt.Sprintf("%.12x", mac.Sum(nil))
}

// Proof is the digest that vouches for a record.
func (s Signer) Proof(at kube.Ref, record Record) string {
	record.Proof = ""
	return s.digest(s.Rule, at.Resource.Group, at.Resource.Resource, at.Namespace, at.Name, record)
}

// Content is the digest that a record has for an object that was asked for.
func (s Signer) Content(object *unstructured.Unstructured) string { return s.digest(object.Object) }

// AsRecorded returns an object in the form that has a record's digest, if there is one. Stored records may count an
// empty map of annotations, which is no reason to write their objects again.
func (s Signer) AsRecorded(object *unstructured.Unstructured, record *Record) *unstructured.Unstructured {
	if record == nil || len(object.GetAnnotations()) > 0 {
		return object
	}
	other := &unstructured.Unstructured{Object: jsonvalue.Object(jsonvalue.With(object.Object, []string{"metadata", "annotations"}, map[string]any{}))}
	if s.Content(other) == record.Content {
		return other
	}
	return object
}

// Signed returns the object with its record.
func (s Signer) Signed(at kube.Ref, object *unstructured.Unstructured, record Record) *unstructured.Unstructured {
	record.Content = s.Content(object)
	record.Proof = s.Proof(at, record)
	text, _ := json.Marshal(record) //nolint:errchkjson // A plain struct.
	annotations := map[string]string{recordAnnotation: string(text)}
	maps.Copy(annotations, object.GetAnnotations())
	object = object.DeepCopy()
	object.SetAnnotations(annotations)
	return object
}

// Record returns nil unless the object has one that this Signer signed for it.
func (s Signer) Record(at kube.Ref, object metav1.Object) *Record {
	var record Record
	if json.Unmarshal([]byte(object.GetAnnotations()[recordAnnotation]), &record) != nil || !hmac.Equal([]byte(record.Proof), []byte(s.Proof(at, record))) {
		return nil
	}
	return &record
}

// IsBorrowed does not check the record's proof, since a forged one can only prevent a deletion.
func IsBorrowed(object metav1.Object) bool {
	var record Record
	return json.Unmarshal([]byte(object.GetAnnotations()[recordAnnotation]), &record) == nil && record.Borrowed
}
