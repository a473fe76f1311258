package feed

import (
	"maps"
	"slices"
)

// maxListsByName is how many views may wait for a list of their own name. Beyond it, one full list is cheaper.
const maxListsByName = 8

// Fill writes one list into views, in place, so that a list never doubles memory. The list must reflect every
// change made before the fill began. A feed has one fill at a time, which must end in Commit or Abort.
type Fill struct {
	feed   *Feed
	number uint64
	views  []*view
	all    bool
}

// FillAll begins a list for every view. No watch event may be applied until it ends.
func (f *Feed) FillAll() *Fill {
	f.mu.Lock()
	defer f.mu.Unlock()
	fill := f.begin(slices.Collect(maps.Values(f.views)))
	fill.all = true
	return fill
}

// FillWanting begins a list for some of the views that need one, or returns nil if none does.
// The watch may go on meanwhile, provided that revisions can be ordered.
func (f *Feed) FillWanting() *Fill {
	f.mu.Lock()
	defer f.mu.Unlock()
	views := slices.Collect(maps.Keys(f.wanting))
	if len(views) == 0 {
		return nil
	}
	if len(views) <= maxListsByName && !slices.ContainsFunc(views, func(v *view) bool { return len(v.names) != 1 }) {
		views = views[:1]
	}
	return f.begin(views)
}

// Wanting reports whether some view needs a list.
func (f *Feed) Wanting() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.wanting) > 0
}

func (f *Feed) begin(views []*view) *Fill {
	f.fills++
	fill := &Fill{feed: f, number: f.fills, views: views}
	for _, v := range views {
		v.fill, v.touched, v.occupiedInFill = fill, map[string]uint64{}, false
		delete(f.wanting, v)
	}
	if len(f.wanting) == 0 {
		f.wanting = nil // Thousands of idle feeds would each keep an empty map.
	}
	return fill
}

// Name returns the one name that the list needs, or "" if it needs more.
func (l *Fill) Name() string {
	name := ""
	for _, v := range l.views {
		if len(v.names) != 1 || name != "" && name != v.names[0] {
			return ""
		}
		name = v.names[0]
	}
	return name
}

// Restart disregards the items so far, for a list that has to start over.
func (l *Fill) Restart() {
	l.feed.mu.Lock()
	defer l.feed.mu.Unlock()
	l.feed.fills++
	l.number = l.feed.fills
}

// Put applies one item of the list.
func (l *Fill) Put(object *Object) error {
	defer l.feed.hub.evict()
	l.feed.mu.Lock()
	defer l.feed.mu.Unlock()
	var c change
	defer c.end()
	for v := range l.feed.viewsOf(object.Name) {
		if v.fill != l {
			continue
		}
		l.feed.noteObject(v)
		if v.changesOnly {
			continue
		}
		key := object.key()
		if v.touched[key] <= object.Revision {
			if err := l.feed.put(v, key, object, &c); err != nil {
				return err
			}
		}
		if e := v.entries[key]; e != nil {
			e.listedBy = l.number
		}
	}
	return nil
}

// Listed describes a complete list.
type Listed struct {
	Revision uint64
	// Health, if set, becomes the feed's at the same moment.
	Health Health
	// Held names the files whose objects subscribers should keep although the list lacks them.
	Held []string
	// Incomplete, if set, says why the list may lack objects that were in force before the store started. Only a
	// subscriber that already holds a set gets a snapshot, since any other would take the rest for all there is.
	Incomplete string
}

// Commit removes what the list did not have, and lets subscribers take their snapshots.
func (l *Fill) Commit(listed Listed) {
	f := l.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, v := range l.views {
		if v.fill == l {
			l.sweep(v, listed)
			f.enforceBudget(v)
		}
	}
	if l.all {
		f.position = listed.Revision
	}
	// After a restore of etcd the view has gone back, behind any subscriber that arrived during this list.
	for _, v := range l.views {
		for s := range v.subscribers {
			if !v.dropped && !s.isCaughtUp() {
				f.want(v)
			}
		}
	}
	if listed.Health != (Health{}) {
		f.setHealth(listed.Health)
	}
}

func (l *Fill) sweep(v *view, listed Listed) {
	v.shares.listed(l.number)
	for key, e := range v.entries {
		if e.listedBy != l.number && v.touched[key] <= listed.Revision {
			v.remove(key)
		}
	}
	if v.changesOnly || !slices.Equal(v.held, listed.Held) {
		v.held = listed.Held
		for s := range v.subscribers {
			s.startOver()
		}
	}
	v.synced, v.listed, v.newest, v.filledBy, v.failure = true, listed.Revision, 0, l.number, ""
	v.fill, v.touched, v.incomplete, v.occupied = nil, nil, listed.Incomplete, v.occupiedInFill || len(v.entries) > 0
	v.wake()
}

// Abort ends a list that failed. Its views want another, but Demand stays quiet: the source picks the time.
func (l *Fill) Abort(cause string) {
	l.feed.mu.Lock()
	defer l.feed.mu.Unlock()
	for _, v := range l.views {
		if v.fill != l {
			continue
		}
		v.fill, v.touched, v.failure = nil, nil, cause
		if !v.synced {
			v.entries, v.bytes = map[string]*entry{}, 0
			v.shares.reset()
		}
		l.feed.addWanting(v)
		l.feed.enforceBudget(v)
		v.wake()
	}
}
