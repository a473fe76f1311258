// Package objectwatch turns a subscription to metadata into the changes that rules react to.
//
// The store's client fills a Feed from its own goroutine. All methods belong to one other goroutine, which sees the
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

// Spec says which objects a feed has.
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

	fingerprint uint64
}

// VersionOf describes an object.
func VersionOf(object metav1.Object) *ObjectVersion {
	revision, _ := strconv.ParseUint(object.GetResourceVersion(), 10, 64)
	s := &ObjectVersion{
		UID: string(object.GetUID()), Revision: revision, Created: object.GetCreationTimestamp().Unix(),
		Labels: labelsOf(object.GetLabels()), Owner: generated.OwnerOf(object.GetLabels()), fingerprint: revision,
	}
	if object.GetGeneration() > 0 {
		annotations := maps.Clone(object.GetAnnotations())
		// The store does not stream it.
		delete(annotations, "kubectl.kubernetes.io/last-applied-configuration")
		hash := fnv.New64a()
		fmt.Fprint(hash, object.GetGeneration(), object.GetLabels(), annotations, object.GetDeletionTimestamp() != nil)
		s.fingerprint = hash.Sum64()
	}
	return s
}

// Fingerprint differs between two versions of an object, unless only their status does.
func (s *ObjectVersion) Fingerprint() uint64 { return s.fingerprint }

func (s *ObjectVersion) sameAs(other *ObjectVersion) bool {
	return s == other || s != nil && other != nil && s.UID == other.UID && s.fingerprint == other.fingerprint
}

// Change is what happened to the object of one name. Before or After is nil where there was none.
type Change struct {
	storeclient.Key
	Before, After *ObjectVersion
	// Initial marks an object of the first snapshot, and Own a write of the caller's.
	Initial, Own bool
}

// Feed follows one subscription.
type Feed struct {
	Spec
	// Objects is complete once Synced is set, and current as of Revision.
	Objects  map[storeclient.Key]*ObjectVersion
	Synced   bool
	Revision uint64
	// Rewound is set once revisions have gone back. No earlier stamp, or mark made from one, holds after that.
	Rewound bool

	view  catalog.View[*ObjectVersion]
	close context.CancelFunc
	// unconfirmed holds when the caller created each object that the store has yet to show.
	unconfirmed map[storeclient.Key]time.Time
	// ahead holds the objects whose stamps are from a write of the caller's, not from the store.
	ahead map[storeclient.Key]struct{}
	// expected is in order of time.
	expected []expectation

	mu    sync.Mutex // guards the rest
	inbox batch
}

// batch is what has arrived since the last Drain. A nil stamp is a deletion.
type batch struct {
	stamps         map[storeclient.Key]*ObjectVersion
	reset, rewound bool
	revision       uint64
}

func newFeed(spec Spec) *Feed {
	return &Feed{Spec: spec, Objects: map[storeclient.Key]*ObjectVersion{}, unconfirmed: map[storeclient.Key]time.Time{}, ahead: map[storeclient.Key]struct{}{}}
}

// Open subscribes until ctx ends or the feed is closed.
func Open(ctx context.Context, subscribe catalog.Subscriber[*ObjectVersion], spec Spec, wake wakeup.Signal) *Feed {
	f := newFeed(spec)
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
	ctx, f.close = context.WithCancel(ctx)
	f.view = subscribe(ctx, subscription, storeclient.Handler[*ObjectVersion]{
		Decode: f.decode,
		Notify: func(update storeclient.Update[*ObjectVersion]) {
			f.receive(update)
			wake.Raise()
		},
	})
	return f
}

func (f *Feed) decode(object storeclient.Object) *ObjectVersion {
	var partial metav1.PartialObjectMetadata
	// The API server wrote it. An object without a UID is never acted on.
	_ = json.Unmarshal(object.JSON, &partial)
	stamp := VersionOf(&partial)
	if f.Generated {
		// They are long, differ for each trigger, and Owner has what counts.
		stamp.Labels = labelsOf(nil)
	}
	return stamp
}

func (f *Feed) receive(update storeclient.Update[*ObjectVersion]) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if update.Reset || f.inbox.stamps == nil {
		f.inbox.stamps = make(map[storeclient.Key]*ObjectVersion, len(update.Changed))
	}
	f.inbox.reset, f.inbox.revision = f.inbox.reset || update.Reset, update.Status.Revision
	f.inbox.rewound = f.inbox.rewound || update.Rewound
	for _, item := range update.Changed {
		f.inbox.stamps[item.Key] = item.Value
	}
	for _, key := range update.Deleted {
		f.inbox.stamps[key] = nil
	}
}

// Close ends the subscription.
func (f *Feed) Close() { f.close() }

// Status is the subscription's.
func (f *Feed) Status() storeclient.Status { return f.view.Status() }

// Drain brings Objects up to date, and calls each with what has changed.
func (f *Feed) Drain(each func(Change)) {
	f.mu.Lock()
	arrived := f.inbox
	f.inbox = batch{}
	f.mu.Unlock()

	f.Revision, f.Rewound = max(f.Revision, arrived.revision), f.Rewound || arrived.rewound
	if arrived.reset && !f.Synced {
		maps.DeleteFunc(arrived.stamps, func(_ storeclient.Key, stamp *ObjectVersion) bool { return stamp == nil })
		f.Objects, f.Synced = arrived.stamps, true
		for key, stamp := range f.Objects {
			each(Change{Key: key, After: stamp, Initial: true})
		}
		return
	}
	if arrived.reset {
		for key := range f.Objects {
			if _, found := arrived.stamps[key]; !found {
				arrived.stamps[key] = nil
			}
		}
	}
	for key, stamp := range arrived.stamps {
		known := f.Objects[key]
		_, isNew := f.unconfirmed[key]
		// The stream may still be behind the caller's own write.
		if _, isAhead := f.ahead[key]; stamp == nil && isNew || stamp != nil && isAhead && stamp.Revision < known.Revision {
			continue
		}
		delete(f.unconfirmed, key)
		f.set(Change{Key: key, Before: known, After: stamp}, each)
	}
	for key, since := range f.unconfirmed {
		if f.Status().Confirmed.Sub(since) > confirmTime {
			// It was deleted so soon that the stream left it out.
			delete(f.unconfirmed, key)
			f.set(Change{Key: key, Before: f.Objects[key]}, each)
		}
	}
}

func (f *Feed) set(change Change, each func(Change)) {
	if !change.Own {
		delete(f.ahead, change.Key)
	} else if change.Before == nil || change.Before.Revision != change.After.Revision {
		f.ahead[change.Key] = struct{}{}
	}
	f.Objects[change.Key] = change.After
	if change.After == nil {
		delete(f.Objects, change.Key)
	}
	if !change.Before.sameAs(change.After) {
		each(change)
	}
}

// Wrote reports the caller's own write at once, so that Drain will not. If someone else's change may be hidden
// under it, it is left for Drain. Before is nil for a creation.
func (f *Feed) Wrote(key storeclient.Key, before, after *ObjectVersion, each func(Change)) {
	known := f.Objects[key]
	if !f.Synced || f.Namespace != "" && f.Namespace != key.Namespace || f.Generated && after.Owner == nil || !known.sameAs(before) {
		return
	}
	if before == nil {
		f.unconfirmed[key] = time.Now()
	}
	f.set(Change{Key: key, Before: known, After: after, Own: true}, each)
}
