package feed

import "errors"

// ErrFull means that the subscriber's view was freed to keep the hub within its total.
var ErrFull = errors.New("over the total of all views")

// entryBytes is about what an entry, its key and its place in the map take. It outweighs a narrow projection.
const entryBytes = 192

// charge brings the total up to date with a view, whose feed must be locked.
func (h *Hub) charge(v *view) {
	size := v.bytes + entryBytes*int64(len(v.entries))
	h.total.Add(size - v.charged)
	v.charged = size
}

// evict frees views until the hub is within its total. No feed may be locked.
func (h *Hub) evict() {
	if h.total.Load() <= h.limits.TotalBytes {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for h.total.Load() > h.limits.TotalBytes {
		feed, v := h.nextToEvict()
		if v == nil {
			return // The hub is closing.
		}
		feed.mu.Lock()
		v.evicted = !v.dropped
		feed.drop(v)
		feed.mu.Unlock()
	}
}

// nextToEvict returns the largest expendable view, or else the largest of all. So cached lookups, however many, are
// freed before a service's policies.
func (h *Hub) nextToEvict() (owner *Feed, first *view) {
	var size int64
	var spare bool
	for _, feed := range h.feeds {
		feed.mu.Lock()
		for _, v := range feed.views {
			expendable := v.expendable || len(v.subscribers) == 0
			if v.charged > 0 && (expendable && !spare || expendable == spare && v.charged > size) {
				owner, first, size, spare = feed, v, v.charged, expendable
			}
		}
		feed.mu.Unlock()
	}
	return owner, first
}
