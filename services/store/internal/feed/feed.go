package feed

import (
	"context"
	"iter"
	"slices"
	"sync"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/services/store/internal/projection"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

// Health is a state and its cause.
type Health struct {
	State   storev1.State
	Message string
}

// Current reports whether the state vouches for the data.
func (h Health) Current() bool {
	return h.State == storev1.State_STATE_READY || h.State == storev1.State_STATE_ABSENT
}

// Object is an object as its source has it. The feed copies what it keeps of JSON, and shares Origin.
type Object struct {
	APIVersion, Kind string
	Namespace, Name  string
	// Revision is zero if the source's versions cannot be ordered.
	Revision uint64
	JSON     []byte
	Origin   *storev1.Origin
}

// key can be split again because a namespace has no slash.
func (o *Object) key() string { return o.Namespace + "/" + o.Name }

// Feed is the receiving end of one upstream watch.
type Feed struct {
	hub      *Hub
	target   Target
	stop     context.CancelFunc
	demand   wakeup.Signal
	prompted chan struct{}

	mu      sync.Mutex // guards what follows, and every view, Fill and Subscriber of the feed
	views   map[viewKey]*view
	byName  map[string][]*view
	unnamed []*view
	wanting map[*view]struct{} // views that need a list
	// following holds the subscribers that asked for progress.
	following   map[*Subscriber]struct{}
	health      Health
	position    uint64              // how far the watch has come
	fills       uint64              // how many fills have begun
	trimmer     *projection.Trimmer // made for the first object
	priority    Priority
	whenWanting func()
}

func newFeed(hub *Hub, target Target, stop context.CancelFunc) *Feed {
	return &Feed{
		hub: hub, target: target, stop: stop, demand: wakeup.New(), prompted: make(chan struct{}),
		views: map[viewKey]*view{}, health: Health{State: storev1.State_STATE_SYNCING},
	}
}

// Target returns what to watch.
func (f *Feed) Target() Target { return f.target }

// Go lets the goroutine that keeps the feed current hand over to a new one.
func (f *Feed) Go(work func()) { f.hub.running.Go(work) }

// Demand signals that some view may need a list. See FillWanting.
func (f *Feed) Demand() <-chan struct{} { return f.demand }

// WhenWanting has start called once, as soon as some view needs a list, so that no goroutine has to wait for that.
// start runs under the feed's lock. It replaces any earlier one, unless ctx has ended.
func (f *Feed) WhenWanting(ctx context.Context, start func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case ctx.Err() != nil:
	case len(f.wanting) > 0:
		start()
	default:
		f.whenWanting = start
	}
}

// CancelWhenWanting forgets a function that has not been called yet.
func (f *Feed) CancelWhenWanting() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.whenWanting = nil
}

// SetHealth tells every subscriber of a new state.
func (f *Feed) SetHealth(health Health) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.setHealth(health)
}

func (f *Feed) setHealth(health Health) {
	if f.health == health {
		return
	}
	f.health = health
	for _, v := range f.views {
		v.wake()
	}
}

// Put applies a watch event that adds or changes an object.
func (f *Feed) Put(object *Object) error {
	defer f.hub.evict()
	f.mu.Lock()
	defer f.mu.Unlock()
	var c change
	defer c.end()
	for v := range f.viewsOf(object.Name) {
		key := object.key()
		if isNew := v.admitEvent(key, object.Revision); isNew {
			if err := f.put(v, key, object, &c); err != nil {
				return err
			}
		}
	}
	f.advance(object.Revision)
	return nil
}

// Delete applies a watch event that removes an object.
func (f *Feed) Delete(object *Object) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for v := range f.viewsOf(object.Name) {
		key, revision := object.key(), object.Revision
		if e := v.entries[key]; e != nil && e.revision == revision {
			revision = 0 // Some aggregated APIs give a deletion no revision of its own.
		}
		if isNew := v.admitEvent(key, revision); isNew {
			v.remove(key)
			f.hub.charge(v)
		}
	}
	f.advance(object.Revision)
}

// Advance applies a bookmark.
func (f *Feed) Advance(revision uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.advance(revision)
}

func (f *Feed) advance(revision uint64) {
	if revision <= f.position {
		return
	}
	f.position = revision
	for s := range f.following {
		s.notify()
	}
}

func (f *Feed) put(v *view, key string, object *Object, c *change) error {
	f.noteObject(v)
	if v.changesOnly {
		v.markDirty(key)
		return nil
	}
	if f.trimmer == nil {
		f.trimmer = &projection.Trimmer{}
	}
	trimmed, err := f.trimmer.Trim(v.projection, object.APIVersion, object.Kind, object.JSON)
	if err != nil {
		return err
	}
	origin := object.Origin
	if origin != nil && v.projection.Secret() {
		origin = &storev1.Origin{File: origin.GetFile(), Line: origin.GetLine()}
	}
	changed, err := f.putWithinShare(v, key, object, trimmed, origin)
	if err != nil {
		return err
	}
	if changed && v.traced && v.synced {
		c.note(f.target, v, key, object)
	}
	f.enforceBudget(v)
	return nil
}

func (f *Feed) enforceBudget(v *view) {
	f.hub.charge(v)
	limit := v.budget
	if v.fill != nil && v.synced {
		limit *= 2 // Until a list ends, the view also holds objects that are gone.
	}
	if v.bytes > limit {
		f.drop(v)
	}
}

// viewsOf yields the views that want objects of a name. The loop may drop them.
func (f *Feed) viewsOf(name string) iter.Seq[*view] {
	return func(yield func(*view) bool) {
		for _, views := range [][]*view{f.unnamed, f.byName[name]} {
			for _, v := range slices.Backward(views) {
				if !yield(v) {
					return
				}
			}
		}
	}
}

func (f *Feed) attach(key viewKey, request Request) *Subscriber {
	f.mu.Lock()
	defer f.mu.Unlock()
	v := f.views[key]
	if v == nil {
		v = f.addView(key, request)
	}
	if v.linger != nil {
		v.linger.Stop()
	}
	f.promote(request.priority())
	s := newSubscriber(f, v, request)
	v.subscribers[s] = struct{}{}
	if request.Progress {
		if f.following == nil {
			f.following = map[*Subscriber]struct{}{}
		}
		f.following[s] = struct{}{}
	}
	if request.MinRevision > f.completeTo(v) {
		f.want(v)
	}
	return s
}

func (f *Feed) addView(key viewKey, request Request) *view {
	v := newView(key, request)
	v.shares = f.newShares(v, request.NamespaceLimit)
	f.views[key] = v
	if len(v.names) == 0 {
		f.unnamed = append(f.unnamed, v)
	}
	for _, name := range v.names {
		if f.byName == nil {
			f.byName = map[string][]*view{}
		}
		f.byName[name] = append(f.byName[name], v)
	}
	f.want(v)
	return v
}

func (f *Feed) addWanting(v *view) {
	if f.wanting == nil {
		f.wanting = map[*view]struct{}{}
	}
	f.wanting[v] = struct{}{}
}

func (f *Feed) want(v *view) {
	f.addWanting(v)
	f.demand.Raise()
	if start := f.whenWanting; start != nil {
		f.whenWanting = nil
		start()
	}
}

// drop frees a view. Any subscribers that it still has learn that it went over its budget.
func (f *Feed) drop(v *view) {
	if v.dropped {
		return
	}
	v.entries, v.keys, v.bytes = nil, nil, 0
	f.hub.charge(v)
	v.dropped, v.fill, v.touched = true, nil, nil
	delete(f.views, v.key)
	delete(f.wanting, v)
	isV := func(other *view) bool { return other == v }
	f.unnamed = slices.DeleteFunc(f.unnamed, isV)
	for _, name := range v.names {
		f.byName[name] = slices.DeleteFunc(f.byName[name], isV)
		if len(f.byName[name]) == 0 {
			delete(f.byName, name)
		}
	}
	v.wake()
}

// completeTo is the revision up to which a view has every change.
func (f *Feed) completeTo(v *view) uint64 {
	if !v.synced {
		return 0
	}
	return max(v.listed, f.position)
}
