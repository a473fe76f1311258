package expiry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/deleter"
	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/hold"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/tracing"
	"github.com/plimsoll-io/plimsoll/shared/ttl"
)

var errStale = errors.New("the store's view is not fresh")

// expire deletes an object if it is due. It returns when to look again, or the zero time to leave that to a scan.
func (c *controller) expire(ctx context.Context, t task) (again time.Time) {
	<-t.opened
	entry, found, fresh := t.view.Get(t.Key)
	switch deadline := time.UnixMilli(entry.deadline); {
	case !found || entry.idle:
		return again
	case time.Now().Before(deadline):
		return deadline
	case !fresh:
		return nextRetry(entry)
	}
	var err error
	for range deleter.MaxTries {
		again, err = c.try(ctx, t, entry)
		if !errors.Is(err, deleter.ErrChanged) {
			break
		}
	}
	switch {
	case err == nil || ctx.Err() != nil:
		return again
	case errors.Is(err, deleter.ErrHeldBack):
		return nextRetry(entry)
	}
	c.Log.Warn("cannot delete an object whose TTL is over", "resource", t.name(), "object", t.String(), "error", err)
	c.Metrics.objects.WithLabelValues(t.name(), "failed").Inc()
	if deleter.IsTransient(err) {
		return nextRetry(entry)
	}
	return time.Time{}
}

// nextRetry waits longer, the longer the object has been due. It returns the zero time to leave the retry to a scan.
func nextRetry(entry Entry) time.Time {
	overdue := time.Since(time.UnixMilli(max(entry.deadline, entry.seen)))
	if overdue/4 > scanInterval {
		return time.Time{}
	}
	return time.Now().Add(max(retryAfter, overdue/4))
}

func (c *controller) try(ctx context.Context, t task, entry Entry) (again time.Time, err error) {
	object, err := t.listing.Find(ctx, c.Cluster, true, t.Namespace, t.Name)
	if object == nil || object.GetDeletionTimestamp() != nil || c.Protection.Reason(object.Request()) != "" {
		return again, err
	}
	deadline, err := ttl.Deadline(object.GetLabels()[ttl.Label], object.GetCreationTimestamp().Time)
	if err != nil {
		return again, nil //nolint:nilerr // The label has just changed, and its view will report it.
	}
	if time.Now().Before(deadline) {
		return deadline, nil
	}
	if err := hold.Check(object.GetAnnotations()); err != nil {
		c.warn(object, hold.Reason, "the object is kept, because its TTL is "+err.Error())
		return again, nil
	}
	propagation, err := ttl.Propagation(object.GetAnnotations())
	if err != nil {
		c.warn(object, "InvalidTTL", "the object is kept: "+err.Error())
		return again, nil
	}
	if end := c.graceEnd(object, deadline, entry); time.Now().Before(end) {
		c.warn(object, "OverdueTTL", fmt.Sprintf("the TTL was over when it was set; remove the label %s before %s to keep the object", ttl.Label, end.UTC().Format(time.RFC3339)))
		return end, nil
	}
	ctx, span := tracing.Root(ctx, "expire", tracing.About(t.name(), t.Namespace, t.Name)...)
	defer func() { tracing.End(span, err != nil) }()
	err = c.Deleter.Delete(ctx, object, propagation, t.checkFresh)
	switch {
	case err == nil:
		c.Log.InfoContext(ctx, "deleted an object whose TTL was over", "object", object.String(), "uid", object.GetUID())
		c.Metrics.objects.WithLabelValues(t.name(), "deleted").Inc()
		tracing.Observe(c.Metrics.delay, time.Since(deadline).Seconds(), span.SpanContext())
	case errors.Is(err, deleter.ErrGone):
		return again, nil
	case !errors.Is(err, deleter.ErrChanged) && !errors.Is(err, deleter.ErrHeldBack) && ctx.Err() == nil:
		c.warn(object, "TTLError", "failed to delete the object: "+err.Error())
	}
	return again, err
}

func (t task) checkFresh() error {
	if _, _, fresh := t.view.Get(t.Key); !fresh {
		return errStale
	}
	return nil
}

// graceEnd is in the past unless the label was put on an existing object when it was overdue already.
func (c *controller) graceEnd(object *cleanupplan.Candidate, deadline time.Time, entry Entry) time.Time {
	labelled := time.Now()
	if entry.deadline == deadline.UnixMilli() {
		labelled = time.UnixMilli(entry.seen)
	}
	// The label is no newer than the last write of any manager that owns it, which outlasts a restart.
	for _, manager := range object.GetManagedFields() {
		if ownsLabel(manager) && manager.Time != nil && manager.Time.Time.Before(labelled) {
			labelled = manager.Time.Time
		}
	}
	// Both times are cut to seconds.
	if labelled.Before(deadline) || !labelled.After(object.GetCreationTimestamp().Add(time.Second)) {
		return time.Time{}
	}
	return labelled.Add(c.Grace)
}

// ownsLabel is false for a manager that has the same key only as an annotation, or in a Pod template.
func ownsLabel(manager metav1.ManagedFieldsEntry) bool {
	var owned struct {
		Metadata struct {
			Labels map[string]*struct{} `json:"f:labels"`
		} `json:"f:metadata"`
	}
	return manager.FieldsV1 != nil && json.Unmarshal(manager.FieldsV1.GetRawBytes(), &owned) == nil && owned.Metadata.Labels["f:"+ttl.Label] != nil
}

func (c *controller) warn(object *cleanupplan.Candidate, reason, message string) {
	c.Record(kube.Event{Warning: true, Reason: reason, Message: message, Object: kube.ObjectRef{
		APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName(), UID: string(object.GetUID()),
	}})
}
