package inject

import (
	"encoding/json"
	"slices"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const managedByLabel = "app.kubernetes.io/managed-by"

// Kind is a kind of object that takes a CA bundle.
type Kind struct {
	// Resource is the lower-case plural.
	Resource string

	group, name string
	fields      [][]string
	// slots finds the bundles in an object, or says why it can have none. fill is its inverse.
	slots func(*document) ([]slot, string)
	fill  func(*document, []slot)
}

// Kinds lists them in the order in which they are written. CRDs come last, as they are many and slow to write.
func Kinds() []Kind {
	const admission = "admissionregistration.k8s.io"
	webhooks := [][]string{{"webhooks", "name"}, {"webhooks", "clientConfig", "caBundle"}, {"metadata", "labels", managedByLabel}}
	conversion := [][]string{{"spec", "conversion", "strategy"}, {"spec", "conversion", "webhook", "clientConfig", "caBundle"}}
	return []Kind{
		{"validatingwebhookconfigurations", admission, "ValidatingWebhookConfiguration", webhooks, webhookSlots, fillWebhooks},
		{"mutatingwebhookconfigurations", admission, "MutatingWebhookConfiguration", webhooks, webhookSlots, fillWebhooks},
		{"apiservices", "apiregistration.k8s.io", "APIService", [][]string{{"spec", "caBundle"}}, serviceSlots, fillService},
		{"customresourcedefinitions", "apiextensions.k8s.io", "CustomResourceDefinition", conversion, conversionSlots, fillConversion},
	}
}

func (k *Kind) subscription() storeclient.Subscription {
	return storeclient.Subscription{
		Group: k.group, Version: "v1", Resource: k.Resource, Reason: "CA injection",
		Fields: slices.Concat(k.fields, [][]string{
			{"metadata", "uid"}, {"metadata", "resourceVersion"}, {"metadata", "deletionTimestamp"},
			{"metadata", "annotations", fromSecret}, {"metadata", "annotations", fromCertificate}, {"metadata", "annotations", fromAPIServer},
		}),
	}
}

// document is as much of a target of any kind as is read or applied.
type document struct {
	metav1.TypeMeta `json:",inline"`

	Metadata metav1.ObjectMeta `json:"metadata"`
	Webhooks []webhook         `json:"webhooks,omitempty"`
	Spec     struct {
		CABundle   []byte `json:"caBundle,omitempty"`
		Conversion struct {
			Strategy string  `json:"strategy,omitempty"`
			Webhook  webhook `json:"webhook"`
		} `json:"conversion,omitzero"`
	} `json:"spec,omitzero"`
}

type webhook struct {
	Name         string `json:"name,omitempty"`
	ClientConfig struct {
		CABundle []byte `json:"caBundle"`
	} `json:"clientConfig"`
}

// slot is one caBundle field. Its content is interned, because hundreds of CRDs may hold the same.
type slot struct {
	webhook string
	pem     unique.Handle[string]
}

func newSlot(webhook string, pem []byte) slot { return slot{webhook, unique.Make(string(pem))} }

func (s slot) bytes() []byte { return []byte(s.pem.Value()) }

func webhookSlots(d *document) (slots []slot, obstacle string) {
	if d.Metadata.Labels[managedByLabel] == "plimsoll" {
		return nil, "plimsoll-admission writes this configuration, with the CA of its --webhook-ca-file; remove the annotation"
	}
	for _, hook := range d.Webhooks {
		slots = append(slots, newSlot(hook.Name, hook.ClientConfig.CABundle))
	}
	return slots, ""
}

func fillWebhooks(d *document, slots []slot) {
	d.Webhooks = make([]webhook, len(slots))
	for i, s := range slots {
		d.Webhooks[i].Name, d.Webhooks[i].ClientConfig.CABundle = s.webhook, s.bytes()
	}
}

func serviceSlots(d *document) ([]slot, string) { return []slot{newSlot("", d.Spec.CABundle)}, "" }

func fillService(d *document, slots []slot) { d.Spec.CABundle = slots[0].bytes() }

func conversionSlots(d *document) ([]slot, string) {
	if d.Spec.Conversion.Strategy != "Webhook" {
		return nil, "there is no conversion webhook to inject into: spec.conversion.strategy is not Webhook"
	}
	return []slot{newSlot("", d.Spec.Conversion.Webhook.ClientConfig.CABundle)}, ""
}

func fillConversion(d *document, slots []slot) {
	d.Spec.Conversion.Webhook.ClientConfig.CABundle = slots[0].bytes()
}

// target is one version of an object that asks for injection.
type target struct {
	kind          *Kind
	name, version string
	uid           types.UID
	source        reference
	slots         []slot
	obstacle      string // why nothing can be injected, whatever the source holds
}

// decode returns nil for an object that asks for nothing, or is being deleted.
func (k *Kind) decode(object storeclient.Object) *target {
	var d document
	decodeErr := json.Unmarshal(object.JSON, &d)
	source, sourceErr := sourceOf(d.Metadata.Annotations)
	if source.annotation == "" || d.Metadata.DeletionTimestamp != nil {
		return nil
	}
	t := &target{kind: k, name: object.Name, version: d.Metadata.ResourceVersion, uid: d.Metadata.UID, source: source}
	switch {
	case decodeErr != nil:
		t.obstacle = "cannot read the object: " + decodeErr.Error()
	case sourceErr != nil:
		t.obstacle = sourceErr.Error()
	default:
		t.slots, t.obstacle = k.slots(&d)
	}
	return t
}

// patch holds nothing but the bundles. Its UID and version keep it from creating the object, bringing back a
// removed webhook or undoing a newer merge.
func (t *target) patch(slots []slot) *document {
	d := &document{
		TypeMeta: metav1.TypeMeta{APIVersion: t.kind.group + "/v1", Kind: t.kind.name},
		Metadata: metav1.ObjectMeta{Name: t.name, UID: t.uid, ResourceVersion: t.version},
	}
	t.kind.fill(d, slots)
	return d
}

func (t *target) ref() kube.Ref {
	return kube.Ref{Resource: schema.GroupVersionResource{Group: t.kind.group, Version: "v1", Resource: t.kind.Resource}, Name: t.name}
}

func (t *target) subject() kube.ObjectRef {
	return kube.ObjectRef{APIVersion: t.kind.group + "/v1", Kind: t.kind.name, Name: t.name, UID: string(t.uid)}
}
