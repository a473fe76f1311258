// Package objectwatch turns a subscription to metadata into the changes that rules react to.
//
// The store's client fills a Watch from its own goroutine. All methods belong to one other goroutine, which sees the
// objects as of its last Drain and its own writes. Changes of status alone are left out, where an object shows that.
package objectwatch

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"strconv"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/services/background/internal/generated"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

// confirmTime is how long the store may take to show an object that was just created.
const confirmTime = 3 * time.Second

// Spec says which objects a watch has.
type Spec struct {
	Resource schema.GroupVersionResource
	// Namespace is empty for all.
	Namespace string
	// Generated keeps only the objects that are labelled as generated.
	Generated bool
}

// ObjectVersion is all that is kept of an object.
type ObjectVersion struct {
	UID      string
	Revision uint64
	// Created is in seconds since the epoch.
	Created int64
	Labels  Labels
	Owner   *generated.Owner
	// Fingerprint differs between two versions of an object, unless only their status does.
	Fingerprint uint64
}

// VersionOf describes an object.
func VersionOf(object metav1.Object) *ObjectVersion {
	revision, _ := strconv.ParseUint(object.GetResourceVersion(), 10, 64)
	v := &ObjectVersion{
		UID: string(object.GetUID()), Revision: revision, Created: object.GetCreationTimestamp().Unix(),
		Labels: labelsOf(object.GetLabels()), Owner: generated.OwnerOf(object.GetLabels()), Fingerprint: revision,
	}
	if object.GetGeneration() > 0 {
		annotations := maps.Clone(object.GetAnnotations())
		// The store does not stream it.
		delete(annotations, "kubectl.kubernetes.io/last-applied-configuration")
		hash := fnv.New64a()
		fmt.Fprint(hash, object.GetGeneration(), object.GetLabels(), annotations, object.GetDeletionTimestamp() != nil)
		v.Fingerprint = hash.Sum64()
	}
	return v
}

func (v *ObjectVersion) sameAs(other *ObjectVersion) bool {
	return v == other || v != nil && other != nil && v.UID == other.UID && v.Fingerprint == other.Fingerprint
}

// Change is what happened to the object of one name. Before or After is nil where there was none.
type Change struct {
	storeclient.Key
	Before, After *ObjectVersion
	// Initial marks an object of the first snapshot, and Own a write of the caller's.
	Initial, Own bool
}

// Watch follows one subscription.
type Watch struct {
	Spec
	// Objects is complete once Synced is set, and current as of Revision.
	Objects  map[storeclient.Key]*ObjectVersion
	Synced   bool
	Revision uint64
	// Rewound is set once revisions have gone back. No earlier version, or mark made from one, holds after that.
	Rewound bool
	// Close ends the subscription.
	Close context.CancelFunc

	view catalog.View[*ObjectVersion]
	// unconfirmed holds when the caller created each object that the store has yet to show.
	unconfirmed map[storeclient.Key]time.Time
	// ahead holds the objects whose versions are from a write of the caller's, not from the store.
	ahead map[storeclient.Key]struct{}
	// expected is in order of time.
	expected []expectation

	mu      sync.Mutex // guards the rest
	arrived batch
}

// batch is what has arrived since the last Drain. A nil version is a deletion.
type batch struct {
	versions       map[storeclient.Key]*ObjectVersion
	reset, rewound bool
	revision       uint64
}

func newWatch(spec Spec) *Watch {
	return &Watch{Spec: spec, Objects: map[storeclient.Key]*ObjectVersion{}, unconfirmed: map[storeclient.Key]time.Time{}, ahead: map[storeclient.Key]struct{}{}}
}

// Open subscribes until ctx ends or the watch is closed.
func Open(ctx context.Context, subscribe catalog.Subscriber[*ObjectVersion], spec Spec, wake wakeup.Signal) *Watch {
	w := newWatch(spec)
	subscription := storeclient.Subscription{
		Group: spec.Resource.Group, Version: spec.Resource.Version, Resource: spec.Resource.Resource, Namespace: spec.Namespace,
		Unkept: true,
	}
	for _, name := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "labels", "annotations"} {
		subscription.Fields = append(subscription.Fields, []string{"metadata", name})
	}
	if spec.Generated {
		subscription.LabelSelector = generated.PolicyLabel
	}
	ctx, w.Close = context.WithCancel(ctx) //nolint:gosec // Its owner calls Close.
	w.view = subscribe(ctx, subscription, storeclient.Handler[*ObjectVersion]{
		Decode: w.decode,
		Notify: func(update storeclient.Update[*ObjectVersion]) {
			w.receive(update)
			wake.Raise()
		},
	})
	return w
}

func (w *Watch) decode(object storeclient.Object) *ObjectVersion {
	var partial metav1.PartialObjectMetadata
	// The API server wrote it. An object without a UID is never acted on.
	_ = json.Unmarshal(object.JSON, &partial)
	version := VersionOf(&partial)
	if w.Generated {
		// They are long, differ for each trigger, and Owner has what counts.
		version.Labels = labelsOf(nil)
	}
	return version
}

func (w *Watch) receive(update storeclient.Update[*ObjectVersion]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if update.Reset || w.arrived.versions == nil {
		w.arrived.versions = make(map[storeclient.Key]*ObjectVersion, len(update.Changed))
	}
	w.arrived.reset, w.arrived.revision = w.arrived.reset || update.Reset, update.Status.Revision
	w.arrived.rewound = w.arrived.rewound || update.Rewound
	for _, item := range update.Changed {
		w.arrived.versions[item.Key] = item.Value
	}
	for _, key := range update.Deleted {
		w.arrived.versions[key] = nil
	}
}

// Status is the subscription's.
func (w *Watch) Status() storeclient.Status { return w.view.Status() }

// Drain brings Objects up to date, and calls each with what has changed.
func (w *Watch) Drain(each func(Change)) {
	w.mu.Lock()
	arrived := w.arrived
	w.arrived = batch{}
	w.mu.Unlock()

	w.Revision, w.Rewound = max(w.Revision, arrived.revision), w.Rewound || arrived.rewound
	if arrived.reset && !w.Synced {
		maps.DeleteFunc(arrived.versions, func(_ storeclient.Key, version *ObjectVersion) bool { return version == nil })
		w.Objects, w.Synced = arrived.versions, true
		for key, version := range w.Objects {
			each(Change{Key: key, After: version, Initial: true})
		}
		return
	}
	if arrived.reset {
		for key := range w.Objects {
			if _, found := arrived.versions[key]; !found {
				arrived.versions[key] = nil
			}
		}
	}
	for key, version := range arrived.versions {
		known := w.Objects[key]
		_, isNew := w.unconfirmed[key]
		// The stream may still be behind the caller's own write.
		if _, isAhead := w.ahead[key]; version == nil && isNew || version != nil && isAhead && version.Revision < known.Revision {
			continue
		}
		delete(w.unconfirmed, key)
		w.set(Change{Key: key, Before: known, After: version}, each)
	}
	for key, since := range w.unconfirmed {
		if w.Status().Confirmed.Sub(since) > confirmTime {
			// It was deleted so soon that the stream left it out.
			delete(w.unconfirmed, key)
			w.set(Change{Key: key, Before: w.Objects[key]}, each)
		}
	}
}

func (w *Watch) set(change Change, each func(Change)) {
	if !change.Own {
		delete(w.ahead, change.Key)
	} else if change.Before == nil || change.Before.Revision != change.After.Revision {
		w.ahead[change.Key] = struct{}{}
	}
	w.Objects[change.Key] = change.After
	if change.After == nil {
		delete(w.Objects, change.Key)
	}
	if !change.Before.sameAs(change.After) {
		each(change)
	}
}

// Wrote reports the caller's own write at once, so that Drain will not. If someone else's change may be hidden
// under it, it is left for Drain. Before is nil for a creation.
func (w *Watch) Wrote(key storeclient.Key, before, after *ObjectVersion, each func(Change)) {
	known := w.Objects[key]
	if !w.Synced || w.Namespace != "" && w.Namespace != key.Namespace || w.Generated && after.Owner == nil || !known.sameAs(before) {
		return
	}
	if before == nil {
		w.unconfirmed[key] = time.Now()
	}
	w.set(Change{Key: key, Before: known, After: after, Own: true}, each)
}
