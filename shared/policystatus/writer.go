package policystatus

import (
	"context"
	"log/slog"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

const (
	firstRetry   = 200 * time.Millisecond
	longestRetry = 5 * time.Minute
)

// Cluster is the part of kube.Client that a Writer needs.
type Cluster interface {
	Get(ctx context.Context, ref kube.Ref, into any) error
	Scan(ctx context.Context, ref kube.Ref, options metav1.ListOptions, metadataOnly bool, each func(item []byte) error) error
	Patcher
}

// Writer sets single conditions, beside those of other services. Set and Remove never block, and keep only the latest
// change for each policy and type. Run writes what differs from the stored status, and retries with back-off.
// A Writer is good for one term as leader.
type Writer struct {
	cluster Cluster
	log     *slog.Logger
	queue   workqueue.TypedRateLimitingInterface[key]

	mu      sync.Mutex // guards pending
	pending map[key]*pending
}

type key struct{ uid, conditionType string }

// pending is a change that has not been written. It has no condition if there is to be none.
type pending struct {
	entry     *catalog.Entry
	condition *metav1.Condition
	notBefore time.Time
	// sifted is set once sift has looked at it. Only Run's goroutine uses it.
	sifted bool
}

// NewWriter returns a Writer, whose Run must be called.
func NewWriter(cluster Cluster, log *slog.Logger) *Writer {
	backOff := workqueue.NewTypedItemExponentialFailureRateLimiter[key](firstRetry, longestRetry)
	return &Writer{cluster: cluster, log: log, queue: workqueue.NewTypedRateLimitingQueue(backOff), pending: map[key]*pending{}}
}

// Set asks for a condition on a policy.
func (w *Writer) Set(entry *catalog.Entry, condition metav1.Condition) {
	w.set(entry, condition, time.Time{})
}

// SetIfLasting is Set, unless Remove follows within Grace.
func (w *Writer) SetIfLasting(entry *catalog.Entry, condition metav1.Condition) {
	w.set(entry, condition, time.Now().Add(Grace))
}

func (w *Writer) set(entry *catalog.Entry, condition metav1.Condition, notBefore time.Time) {
	condition.ObservedGeneration = entry.Generation
	condition.Message = truncate.Bytes(condition.Message, maxMessageBytes)
	w.add(key{entry.Object.UID, condition.Type}, &pending{entry: entry, condition: &condition, notBefore: notBefore})
}

// Remove asks for a policy to have no condition of a type.
func (w *Writer) Remove(entry *catalog.Entry, conditionType string) {
	w.add(key{entry.Object.UID, conditionType}, &pending{entry: entry})
}

func (w *Writer) add(k key, next *pending) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A problem whose wording keeps changing has lasted all the same.
	if was := w.pending[k]; was != nil && was.condition != nil && was.notBefore.Before(next.notBefore) {
		next.notBefore = was.notBefore
	}
	w.pending[k] = next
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
		w.sift(ctx, k)
		w.writePending(ctx, k)
		w.queue.Done(k)
	}
}

func (w *Writer) writePending(ctx context.Context, k key) {
	w.mu.Lock()
	next := w.pending[k]
	w.mu.Unlock()
	if next == nil || ctx.Err() != nil {
		return
	}
	if wait := time.Until(next.notBefore); wait > 0 {
		w.queue.AddAfter(k, wait)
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
	if w.pending[k] == next {
		delete(w.pending, k)
	}
}

func (w *Writer) write(ctx context.Context, k key, next *pending) error {
	var stored struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   Conditions        `json:"status"`
	}
	ref, traits := next.entry.Ref(), next.entry.Kind.Traits
	if err := w.cluster.Get(ctx, ref, &stored); err != nil || string(stored.Metadata.UID) != k.uid {
		return err
	}
	conditions := stored.Status.List(traits)
	var changed bool
	if next.condition == nil {
		changed = meta.RemoveStatusCondition(&conditions, k.conditionType)
	} else {
		changed = meta.SetStatusCondition(&conditions, *next.condition)
	}
	if !changed {
		return nil
	}
	_, err := Patch(ctx, w.cluster, ref, stored.Metadata.ResourceVersion, NewConditions(traits, conditions))
	return err
}
