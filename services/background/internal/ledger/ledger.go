// Package ledger keeps, in one ConfigMap, the little about rules that the cluster's other objects cannot tell: how
// far each has come, and what a rule that is gone had generated.
//
// A Ledger belongs to one goroutine. Its size depends on the number of rules, never on that of their triggers.
package ledger

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	name     = "plimsoll-background-ledger"
	dataKey  = "rules.json.gz"
	maxBytes = 16 << 20
)

// ErrLost is wrapped by Save once someone else has changed or deleted the ledger. It has to be opened again.
var ErrLost = errors.New("the ledger has changed")

var errTooLarge = fmt.Errorf("the records of the rules take more than %d MiB", maxBytes>>20)

// Mark is a moment in the cluster's history. Timestamps have whole seconds, so the revision breaks a tie.
type Mark struct {
	Second   int64  `json:"second"`
	Revision uint64 `json:"revision"`
}

// After reports whether m is later than other.
func (m Mark) After(other Mark) bool {
	return m.Second > other.Second || m.Second == other.Second && m.Revision > other.Revision
}

// Object names an object.
type Object struct {
	Group     string `json:"group,omitempty"`
	Version   string `json:"version"`
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	UID       string `json:"uid,omitempty"`
}

// ObjectAt names the object that has a UID at ref.
func ObjectAt(ref kube.Ref, uid string) Object {
	return Object{ref.Resource.Group, ref.Resource.Version, ref.Resource.Resource, ref.Namespace, ref.Name, uid}
}

// Ref says where the object is.
func (o Object) Ref() kube.Ref {
	return kube.Ref{Resource: schema.GroupVersionResource{Group: o.Group, Version: o.Version, Resource: o.Resource}, Namespace: o.Namespace, Name: o.Name}
}

// Rule is what is known of one rule.
type Rule struct {
	Policy     Object `json:"policy"`
	Name       string `json:"name,omitempty"`
	Generation int64  `json:"generation"`
	// Definition is the UID of the CRD of the policy's kind.
	Definition string `json:"definition,omitempty"`
	// Deletes says that its objects go when it does, and Resources where they are.
	Deletes   bool     `json:"deletes,omitempty"`
	Resources []Object `json:"resources,omitempty"`

	// Start is when the rule appeared, and Edited when its policy last changed.
	Start  Mark `json:"start"`
	Edited Mark `json:"edited"`
	// Done is when the triggers were last dealt with, apart from those in Pending.
	Done    Mark      `json:"done"`
	Pending []Pending `json:"pending,omitempty"`
	// ExistingDone says that the triggers that existed at Edited have been dealt with too.
	ExistingDone bool `json:"swept,omitempty"`

	// Naming is a digest of the fields that name its objects, and Renames counts the edits that changed them.
	Naming  string `json:"naming,omitempty"`
	Renames int    `json:"renames,omitempty"`

	// Retiring says that it is gone, and that its last version is known to have wanted its objects deleted.
	Retiring bool `json:"retiring,omitempty"`
	// Remembers says that requests may be kept for it, which have to be deleted with it.
	Remembers bool `json:"remembers,omitempty"`
	// Receipts says that this version of it has left a receipt wherever its patch must not be repeated.
	Receipts bool `json:"receipts,omitempty"`
}

// Pending is a trigger that has yet to be dealt with, and what happened to it.
type Pending struct {
	Trigger Object `json:"trigger"`
	Cause   uint16 `json:"cause"`
}

// Client is the part of kube.Client that a ledger needs.
type Client interface {
	Get(ctx context.Context, ref kube.Ref, into any) error
	Create(ctx context.Context, ref kube.Ref, object, into any) error
	Update(ctx context.Context, ref kube.Ref, object, into any) error
}

// Unsaved is a Client for a ledger whose changes are kept only in memory.
type Unsaved struct{ Client }

// Update does nothing.
func (Unsaved) Update(context.Context, kube.Ref, any, any) error { return nil }

type configMap struct {
	metav1.TypeMeta `json:",inline"`

	Metadata   metav1.ObjectMeta `json:"metadata"`
	BinaryData map[string][]byte `json:"binaryData,omitempty"`
}

// Ledger holds the rules, under keys that the caller chooses.
type Ledger struct {
	Rules map[string]*Rule

	client Client
	ref    kube.Ref
	stored configMap
	saved  []byte
}

// Open reads the ledger, and creates it if there is none.
func Open(ctx context.Context, client Client, namespace string) (*Ledger, error) {
	l := &Ledger{Rules: map[string]*Rule{}, client: client, saved: []byte("{}")}
	l.ref = kube.Ref{Resource: schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}, Namespace: namespace, Name: name}
	err := client.Get(ctx, l.ref, &l.stored)
	if apierrors.IsNotFound(err) {
		empty := configMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, Metadata: metav1.ObjectMeta{Name: name}}
		err = client.Create(ctx, l.ref, empty, &l.stored)
	}
	if data := l.stored.BinaryData[dataKey]; err == nil && data != nil {
		err = l.decode(data)
	}
	if err != nil {
		return nil, fmt.Errorf("opening the ConfigMap %s/%s: %w", namespace, name, err)
	}
	return l, nil
}

func (l *Ledger) decode(data []byte) error {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return err
	}
	l.saved, err = io.ReadAll(io.LimitReader(reader, maxBytes+1))
	if err != nil {
		return err
	}
	if len(l.saved) > maxBytes {
		return errTooLarge
	}
	return json.Unmarshal(l.saved, &l.Rules)
}

// Metadata is the ConfigMap's. Its UID is known to no other installation, a restored backup included.
func (l *Ledger) Metadata() metav1.Object { return &l.stored.Metadata }

// Save writes the rules if they have changed.
func (l *Ledger) Save(ctx context.Context) error {
	data, err := json.Marshal(l.Rules)
	if err != nil || bytes.Equal(data, l.saved) {
		return err
	}
	if len(data) > maxBytes {
		// It could not be opened again.
		return fmt.Errorf("saving the ConfigMap %s/%s: %w", l.ref.Namespace, name, errTooLarge)
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err = writer.Write(data)
	if err := errors.Join(err, writer.Close()); err != nil {
		return err
	}
	next := l.stored
	next.BinaryData = map[string][]byte{dataKey: packed.Bytes()}
	switch err := l.client.Update(ctx, l.ref, next, &l.stored); {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		return fmt.Errorf("%w: %w", ErrLost, err)
	case err != nil:
		return fmt.Errorf("saving the ConfigMap %s/%s: %w", l.ref.Namespace, name, err)
	}
	l.saved = data
	return nil
}
