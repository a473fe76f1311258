package expiry

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/hold"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/ttl"
)

// Entry is what is kept of a labelled object.
type Entry struct {
	// deadline and seen, which is when this value of the label arrived, are in Unix milliseconds.
	deadline, seen int64
	// idle is set if the object is not ours to delete, or is being deleted already.
	idle bool
	// invalid is set if the label cannot be read.
	invalid *kube.Event
}

// watch is the labelled objects of one resource.
type watch struct {
	listing cleanupplan.Listing
	close   context.CancelFunc
	// view is set once opened is closed. A handler may queue a task before that.
	view   View
	opened chan struct{}
}

func (w *watch) name() string { return w.listing.Resource.GroupResource().String() }

func (c *controller) open(ctx context.Context, listing cleanupplan.Listing) *watch {
	listing.LabelSelector = ttl.Label
	w := &watch{listing: listing, opened: make(chan struct{})}
	defer close(w.opened)
	ctx, w.close = context.WithCancel(ctx)
	w.view = c.Subscribe(ctx, storeclient.Subscription{
		Group: listing.Resource.Group, Version: listing.Resource.Version, Resource: listing.Resource.Resource,
		LabelSelector: ttl.Label, Reason: "cleanup TTL", Bulk: true,
		Fields: [][]string{
			{"metadata", "uid"}, {"metadata", "creationTimestamp"}, {"metadata", "deletionTimestamp"}, {"metadata", "labels", ttl.Label},
			{"metadata", "annotations", hold.Annotation}, // so that removing a hold is a change
		},
	}, storeclient.Handler[Entry]{
		Decode: c.decode,
		Notify: func(update storeclient.Update[Entry]) {
			for _, item := range update.Changed {
				if event := item.Value.invalid; event != nil {
					c.Log.Warn("an object is kept, because its TTL is invalid", "resource", w.name(), "object", item.String(), "error", event.Message)
					c.Metrics.objects.WithLabelValues(w.name(), "invalid").Inc()
					c.Record(*event)
				}
			}
			if ctx.Err() == nil {
				c.plan(w, update.Changed, update.Status)
			}
		},
	})
	return w
}

func (c *controller) decode(object storeclient.Object) Entry {
	var o metav1.PartialObjectMetadata
	if json.Unmarshal(object.JSON, &o) != nil || o.DeletionTimestamp != nil || slices.Contains(c.Protection.Namespaces, o.Namespace) {
		return Entry{idle: true}
	}
	deadline, err := ttl.Deadline(o.Labels[ttl.Label], o.CreationTimestamp.Time)
	if err != nil {
		about := kube.ObjectRef{APIVersion: o.APIVersion, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name, UID: string(o.UID)}
		return Entry{idle: true, invalid: &kube.Event{Object: about, Warning: true, Reason: "InvalidTTL", Message: err.Error()}}
	}
	return Entry{deadline: deadline.UnixMilli(), seen: time.Now().UnixMilli()}
}

func (c *controller) plan(w *watch, items []storeclient.Item[Entry], status storeclient.Status) {
	if status.Synced && status.Objects > 0 {
		c.Metrics.tracked.WithLabelValues(w.name()).Set(float64(status.Objects))
	} else {
		c.Metrics.tracked.DeleteLabelValues(w.name())
	}
	for _, item := range items {
		if !item.Value.idle {
			c.enqueue(task{w, item.Key}, time.UnixMilli(item.Value.deadline))
		}
	}
}
