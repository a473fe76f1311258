// Package policystatus writes the background service's conditions into policies' status, beside admission's.
//
// Set and Remove never block, and keep only the latest wish for each policy and type. Run writes what differs
// from the stored status, one policy at a time, and retries with back-off.
package policystatus

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	maxMessageBytes = 2048
	firstRetry      = 200 * time.Millisecond
	longestRetry    = 5 * time.Minute
)

// Cluster is the part of kube.Client that a Writer needs.
type Cluster interface {
	Get(ctx context.Context, ref kube.Ref, into any) error
	Patch(ctx context.Context, ref kube.Ref, kind types.PatchType, patch, into any) error
}

// Writer is good for one term.
type Writer struct {
	cluster Cluster
	log     *slog.Logger
	queue   workqueue.TypedRateLimitingInterface[key]

	mu     sync.Mutex // guards wishes
	wishes map[key]*wish
}

type key struct{ uid, conditionType string }

// wish has no condition if there is to be none.
type wish struct {
	entry     *catalog.Entry
	condition *metav1.Condition
}

// NewWriter returns a Writer, whose Run must be called.
func NewWriter(cluster Cluster, log *slog.Logger) *Writer {
	backOff := workqueue.NewTypedItemExponentialFailureRateLimiter[key](firstRetry, longestRetry)
	return &Writer{cluster: cluster, log: log, queue: workqueue.NewTypedRateLimitingQueue(backOff), wishes: map[key]*wish{}}
}

// Set asks for a condition on a policy.
func (w *Writer) Set(entry *catalog.Entry, condition metav1.Condition) {
	condition.ObservedGeneration = entry.Generation
	if len(condition.Message) > maxMessageBytes {
		condition.Message = strings.ToValidUTF8(condition.Message[:maxMessageBytes], "") + "..."
	}
	w.add(key{entry.Object.UID, condition.Type}, &wish{entry, &condition})
}

// Remove asks for a policy to have no condition of a type.
func (w *Writer) Remove(entry *catalog.Entry, conditionType string) {
	w.add(key{entry.Object.UID, conditionType}, &wish{entry: entry})
}

func (w *Writer) add(k key, next *wish) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wishes[k] = next
	w.queue.Add(k)
}

// Run writes until ctx ends.
func (w *Writer) Run(ctx context.Context) {
	context.AfterFunc(ctx, w.queue.ShutDown)
	for {
		k, over := w.queue.Get()
		if over {
			return
		}
		w.grant(ctx, k)
		w.queue.Done(k)
	}
}

func (w *Writer) grant(ctx context.Context, k key) {
	w.mu.Lock()
	next := w.wishes[k]
	w.mu.Unlock()
	if next == nil || ctx.Err() != nil {
		return
	}
	if err := w.write(ctx, k, next); err != nil && !apierrors.IsNotFound(err) {
		if w.queue.NumRequeues(k) == 0 && !apierrors.IsConflict(err) && ctx.Err() == nil {
			w.log.Warn("cannot write a status", "kind", next.entry.Kind.Kind, "namespace", next.entry.Object.Namespace, "name", next.entry.Object.Name, "error", err)
		}
		w.queue.AddRateLimited(k)
		return
	}
	w.queue.Forget(k)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.wishes[k] == next {
		delete(w.wishes, k)
	}
}

// document is the part of a policy that is read, and the merge patch that changes it.
type document struct {
	Metadata struct {
		UID             string `json:"uid"`
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions,omitzero"`
		// The CEL kinds keep theirs one level down.
		ConditionStatus struct {
			Conditions []metav1.Condition `json:"conditions,omitzero"`
		} `json:"conditionStatus,omitzero"`
	} `json:"status"`
}

func (w *Writer) write(ctx context.Context, k key, next *wish) error {
	object := next.entry.Object
	version := schema.FromAPIVersionAndKind(object.APIVersion, "").GroupVersion()
	ref := kube.Ref{Resource: version.WithResource(next.entry.Kind.Resource), Namespace: object.Namespace, Name: object.Name}
	var stored document
	if err := w.cluster.Get(ctx, ref, &stored); err != nil || stored.Metadata.UID != k.uid {
		return err
	}
	conditions := &stored.Status.Conditions
	if version.Group == "policies.kyverno.io" {
		conditions = &stored.Status.ConditionStatus.Conditions
	}
	var changed bool
	if next.condition == nil {
		changed = meta.RemoveStatusCondition(conditions, k.conditionType)
	} else {
		changed = meta.SetStatusCondition(conditions, *next.condition)
	}
	if !changed {
		return nil
	}
	ref.Subresource = "status"
	return w.cluster.Patch(ctx, ref, types.MergePatchType, stored, nil)
}
