package kube

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

const maxMessageBytes = 1024

// ObjectRef is the object that an Event is about. `kubectl describe` finds Events by UID.
type ObjectRef struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name,omitempty"`
	UID        string `json:"uid,omitempty"`
}

// Event is something that the owner of an object should hear about.
type Event struct {
	Object  ObjectRef
	Warning bool
	Reason  string // UpperCamelCase
	Message string // cut to 1 KiB
	// Action, if set, is what became of the object that a policy judged, in the words of the setting successEventActions.
	Action string
	// Occasion, if set, marks something that happens once. The Event is then stored once, however many processes record it.
	Occasion string
}

// occurrences is what one stored Event says: how often it has happened, and when.
type occurrences struct {
	Event

	name        string
	count       int32
	first, last time.Time
}

// The wire types are declared here so that a service need not link the whole core API group.
type eventProgress struct {
	Message       string      `json:"message"`
	Count         int32       `json:"count"`
	LastTimestamp metav1.Time `json:"lastTimestamp"`
}

type eventSource struct {
	Component string `json:"component"`
}

type eventObject struct {
	eventProgress

	Metadata           metav1.ObjectMeta `json:"metadata"`
	InvolvedObject     ObjectRef         `json:"involvedObject"`
	Type               string            `json:"type"`
	Reason             string            `json:"reason"`
	Action             string            `json:"action,omitempty"`
	Source             eventSource       `json:"source"`
	ReportingComponent string            `json:"reportingComponent"`
	FirstTimestamp     metav1.Time       `json:"firstTimestamp"`
}

func (c *Client) writeEvent(ctx context.Context, component string, o occurrences, exists bool) error {
	ref := Ref{Resource: schema.GroupVersionResource{Version: "v1", Resource: "events"}, Namespace: o.Object.Namespace, Name: o.name}
	if ref.Namespace == "" {
		ref.Namespace = metav1.NamespaceDefault
	}
	progress := eventProgress{Message: o.Message, Count: o.count, LastTimestamp: metav1.NewTime(o.last)}
	if exists {
		// The API server expires Events, so one that is gone is created again.
		if err := c.Patch(ctx, ref, types.MergePatchType, progress, nil); !apierrors.IsNotFound(err) {
			return err
		}
	}
	object := eventObject{
		eventProgress:      progress,
		Metadata:           metav1.ObjectMeta{Name: ref.Name, Namespace: ref.Namespace},
		InvolvedObject:     o.Object,
		Type:               "Normal",
		Reason:             o.Reason,
		Action:             o.Action,
		Source:             eventSource{component},
		ReportingComponent: component,
		FirstTimestamp:     metav1.NewTime(o.first),
	}
	if o.Warning {
		object.Type = "Warning"
	}
	err := c.Create(ctx, ref, object, nil)
	if o.Occasion != "" && apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func eventName(event Event) string {
	suffix := rand.String(16)
	if event.Occasion != "" {
		suffix = fmt.Sprintf("%.8x", sha256.Sum256([]byte(event.Object.UID+event.Reason+event.Occasion)))
	}
	name := event.Object.Name + "." + suffix
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "plimsoll." + suffix
	}
	return name
}

func shorten(message string) string {
	return truncate.Bytes(message, maxMessageBytes-len(truncate.Ellipsis))
}
