// Package track wakes a parent when an object that its last pass read or wrote has changed since.
//
// It holds names and resourceVersions only. A pass marks an object before it reads it and reports the version
// afterwards, so no change is missed in between, and its own writes wake nobody. A parent has one pass at a time.
// No method but Run blocks.
package track

import (
	"slices"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

// Tracker holds the marks of every parent.
type Tracker struct {
	wake    func(parent storeclient.Key)
	changed wakeup.Signal // a watch needs another subscription, or none

	mu      sync.Mutex // guards the maps, and every watch and Mark
	watches map[source]*watch
	parents map[storeclient.Key][]*Mark
}

// source is one subscription: to the children of a resource, or to objects by name.
type source struct {
	resource schema.GroupVersionResource
	byName   bool
}

type watch struct {
	marks map[storeclient.Key][]*Mark
	names []string // sorted; those of the newest subscription
	stale bool
	view  *storeclient.View[uint64]
}

type phase uint8

const (
	reading phase = iota
	waiting
	retired // its parent is in a later pass
)

// Mark is one parent's interest in one object.
type Mark struct {
	pass  *Pass
	watch *watch
	key   storeclient.Key
	// seen is the version that the pass ended with, and latest the newest that the store reported meanwhile.
	seen, latest uint64
	// reported is the store's last version. A lower one means that etcd was restored, even if its revision was raised.
	reported                     uint64
	vanished, rewound, unwatched bool
}

// Pass collects the marks of one pass.
type Pass struct {
	tracker *Tracker
	parent  storeclient.Key
	phase   phase
	marks   []*Mark
}

// New returns a tracker that calls wake under its lock.
func New(wake func(parent storeclient.Key)) *Tracker {
	return &Tracker{wake: wake, changed: wakeup.New(), watches: map[source]*watch{}, parents: map[storeclient.Key][]*Mark{}}
}

// Begin starts a pass, which must End.
func (t *Tracker) Begin(parent storeclient.Key) *Pass {
	t.mu.Lock()
	defer t.mu.Unlock()
	// The old marks stay until End, so that their subscriptions do.
	if old := t.parents[parent]; len(old) > 0 {
		old[0].pass.phase = retired
	}
	return &Pass{tracker: t, parent: parent}
}

// Child marks an object that has, or will have, the label of a child.
func (p *Pass) Child(ref kube.Ref) *Mark { return p.mark(ref, false) }

// Disturbed reports whether a child has been edited or deleted since the parent's last pass saw it.
func (p *Pass) Disturbed(ref kube.Ref) bool {
	p.tracker.mu.Lock()
	defer p.tracker.mu.Unlock()
	w, known := p.tracker.watches[source{resource: ref.Resource}]
	return known && slices.ContainsFunc(w.marks[storeclient.Key{Namespace: ref.Namespace, Name: ref.Name}], func(m *Mark) bool {
		return m.pass.parent == p.parent && m.outdated()
	})
}

// Input marks any other object.
func (p *Pass) Input(ref kube.Ref) *Mark { return p.mark(ref, true) }

func (p *Pass) mark(ref kube.Ref, byName bool) *Mark {
	t := p.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	from := source{ref.Resource, byName}
	w, known := t.watches[from]
	if !known {
		w = &watch{marks: map[storeclient.Key][]*Mark{}}
		t.watches[from] = w
	}
	if !known || byName && !has(w.names, ref.Name) {
		w.stale = true
		t.changed.Raise()
	}
	m := &Mark{pass: p, watch: w, key: storeclient.Key{Namespace: ref.Namespace, Name: ref.Name}}
	if w.view != nil {
		m.reported, _, _ = w.view.Get(m.key)
	}
	w.marks[m.key] = append(w.marks[m.key], m)
	p.marks = append(p.marks, m)
	return m
}

func has(sorted []string, name string) bool {
	_, found := slices.BinarySearch(sorted, name)
	return found
}

// Saw reports the resourceVersion of the object. Without a call, the object counts as absent.
func (m *Mark) Saw(version string) {
	m.pass.tracker.mu.Lock()
	defer m.pass.tracker.mu.Unlock()
	var err error
	m.seen, err = strconv.ParseUint(version, 10, 64)
	m.unwatched = err != nil
}

// Unwatched reports that the store will not tell of this object.
func (m *Mark) Unwatched() { m.Saw("") }

// Is reports whether the store is fresh and has this version of the object.
func (m *Mark) Is(version string) bool {
	m.pass.tracker.mu.Lock()
	view := m.watch.view
	m.pass.tracker.mu.Unlock()
	if view == nil {
		return false
	}
	current, found, fresh := view.Get(m.key)
	return found && fresh && strconv.FormatUint(current, 10) == version
}

// End replaces the parent's marks, and wakes it if an object changed during the pass. It reports whether every
// later change will wake it too.
func (p *Pass) End() (watched bool) {
	t := p.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, old := range t.parents[p.parent] {
		w := old.watch
		w.marks[old.key] = slices.DeleteFunc(w.marks[old.key], func(m *Mark) bool { return m == old })
		if len(w.marks[old.key]) == 0 {
			delete(w.marks, old.key)
		}
		if len(w.marks) == 0 {
			t.changed.Raise()
		}
	}
	delete(t.parents, p.parent)
	if len(p.marks) > 0 {
		t.parents[p.parent] = p.marks
	}
	p.phase, watched = waiting, true
	for _, m := range p.marks {
		if m.outdated() {
			t.wake(p.parent)
		}
		w := m.watch
		unnamed := w.names != nil && !has(w.names, m.key.Name)
		if m.unwatched || unnamed || w.view == nil || w.view.Status().State != storeclient.Ready {
			watched = false
		}
	}
	return watched
}

func (m *Mark) outdated() bool { return m.latest > m.seen || m.vanished && m.seen > 0 || m.rewound }

// notice takes an update from a subscription to the given names, or to children if there are none.
func (t *Tracker) notice(w *watch, names []string, update storeclient.Update[uint64]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	tell := func(key storeclient.Key, version uint64, vanished bool) {
		for _, m := range w.marks[key] {
			m.latest, m.vanished = max(m.latest, version), m.vanished || vanished
			m.rewound, m.reported = m.rewound || update.Rewound || version != 0 && version < m.reported, version
			if m.pass.phase == waiting && m.outdated() {
				t.wake(m.pass.parent)
			}
		}
	}
	for _, item := range update.Changed {
		tell(item.Key, item.Value, false)
	}
	for _, key := range update.Deleted {
		tell(key, 0, true)
	}
	if update.Rewound {
		for key := range w.marks {
			tell(key, 0, false)
		}
	}
	if !update.Reset {
		return
	}
	present := make(map[storeclient.Key]bool, len(update.Changed))
	for _, item := range update.Changed {
		present[item.Key] = true
	}
	for key := range w.marks {
		if !present[key] && (names == nil || has(names, key.Name)) {
			tell(key, 0, true)
		}
	}
}
