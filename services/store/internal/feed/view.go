package feed

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/services/store/internal/projection"
)

// viewKey is a digest of all that subscribers must have in common to share a view.
type viewKey [sha256.Size]byte

// view is the set of objects that some subscribers have in common.
type view struct {
	key        viewKey
	names      []string
	projection projection.Projection
	budget     int64
	expendable bool
	// changesOnly views have no entries. They pass events on, and any list is a gap in those.
	changesOnly bool
	traced      bool

	entries map[string]*entry
	keys    []string // shared by snapshots, and nil once a key has come or gone
	bytes   int64
	charged int64 // its part of the hub's total
	held    []string
	// shares is nil without a NamespaceLimit.
	shares *shares
	// incomplete is as in Listed.
	incomplete string
	traces     map[string]string // the traceparent of an entry's last change

	// occupied is false if the last list had no object, and none has come since.
	occupied, occupiedInFill bool

	synced   bool
	dropped  bool
	evicted  bool   // dropped for the hub's total, not for its own budget
	listed   uint64 // the revision of its last list
	newest   uint64 // the highest revision put since then
	filledBy uint64 // the number of that list's fill
	failure  string // why its own list is failing

	fill    *Fill
	touched map[string]uint64 // the last watch event for each key during fill

	subscribers map[*Subscriber]struct{}
	linger      *time.Timer
}

// entry's json and origin are replaced, never modified, so they can be sent outside the lock.
type entry struct {
	key      string
	json     []byte
	origin   *storev1.Origin
	revision uint64
	listedBy uint64 // the number of the last fill that had it
	// wholeBytes and withheld are set under a NamespaceLimit.
	wholeBytes int32
	withheld   bool
}

func (e *entry) size() int64 { return int64(len(e.json) + len(e.origin.GetSource())) }

func newView(key viewKey, request Request) *view {
	return &view{
		key: key, names: request.Names, projection: request.Projection, budget: request.Budget, changesOnly: request.ChangesOnly,
		expendable: request.Expendable, traced: request.Traced, entries: map[string]*entry{}, subscribers: map[*Subscriber]struct{}{},
	}
}

// admitEvent reports whether a watch event is news. A list made beside the watch can be ahead of it.
func (v *view) admitEvent(key string, revision uint64) bool {
	if !v.synced && v.fill == nil {
		return false
	}
	if revision != 0 && revision <= v.listed {
		return false
	}
	if e := v.entries[key]; e != nil && revision != 0 && revision <= e.revision {
		return false
	}
	if v.fill != nil {
		v.touched[key] = cmp.Or(revision, math.MaxUint64)
	}
	return true
}

func (v *view) put(key string, json []byte, origin *storev1.Origin, revision uint64) (changed bool) {
	e := v.entries[key]
	if e == nil {
		e = &entry{key: key}
		v.entries[key], v.keys = e, nil
	}
	e.revision = revision
	v.newest = max(v.newest, revision)
	if bytes.Equal(e.json, json) && (e.origin == origin || proto.Equal(e.origin, origin)) {
		return false
	}
	v.bytes -= e.size()
	e.json, e.origin = bytes.Clone(json), origin
	v.bytes += e.size()
	v.markDirty(e.key)
	return true
}

func (v *view) remove(key string) {
	if v.changesOnly {
		v.markDirty(key)
	}
	if e := v.entries[key]; v.shares.release(key, e) {
		v.discard(e)
	}
}

func (v *view) discard(e *entry) {
	delete(v.entries, e.key)
	delete(v.traces, e.key)
	v.keys = nil
	v.bytes -= e.size()
	v.markDirty(e.key)
}

func (v *view) allKeys() []string {
	if v.keys == nil {
		v.keys = slices.AppendSeq(make([]string, 0, len(v.entries)), maps.Keys(v.entries))
	}
	return v.keys
}

func (v *view) markDirty(key string) {
	for s := range v.subscribers {
		s.markDirty(key)
	}
}

func (v *view) wake() {
	for s := range v.subscribers {
		s.notify()
	}
}
