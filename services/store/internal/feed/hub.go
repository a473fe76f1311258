// Package feed holds the store's objects and fans their changes out.
//
// A Hub has one Feed for each upstream watch. A Feed has one view for each distinct projection, set of
// names and budget, and a view has any number of Subscribers. A Source writes to a Feed and never waits for a
// subscriber: it only marks keys dirty. The goroutine of the subscriber's stream sends them, outside any lock.
// For one subscriber, an object never goes back to an earlier version. The Hub's lock comes before a Feed's.
package feed

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/services/store/internal/projection"
)

// Target is what one upstream watch covers.
type Target struct {
	Group, Version, Resource string
	Namespace, Selector      string
	MetadataOnly             bool
}

// Source is a cluster or a folder.
type Source interface {
	// Run keeps a feed current until ctx ends, or leaves that to a goroutine from Feed.Go.
	Run(ctx context.Context, feed *Feed)
	// Heard returns when the source last proved to be alive. It must not block.
	Heard() time.Time
}

// Request is a checked subscription.
type Request struct {
	Target      Target
	Names       []string
	Projection  projection.Projection
	Budget      int64
	MinRevision uint64
	// NamespaceLimit is zero for none.
	NamespaceLimit NamespaceLimit
	// Expendable means that the subscriber can do without the objects, so they go first when the hub is full.
	Expendable bool
	// ChangesOnly asks for the keys that change, and for nothing to be kept.
	ChangesOnly bool
	// Traced asks for a trace of each change.
	Traced bool
	// Progress asks for a report whenever the watch advances.
	Progress bool
	// Bulk and Occupied decide the Priority.
	Bulk, Occupied bool
	// Wake, if set, is called in place of a signal on Subscriber.Wake. It runs under the feed's lock.
	Wake func()
	// Service and Reason only label the subscriber's usage.
	Service, Reason string
}

// Limits tunes a Hub.
type Limits struct {
	// Linger is how long a view outlives its last subscriber, so that a reconnect costs no list.
	Linger time.Duration
	// DirtyKeys is how far a subscriber may fall behind before it is sent a snapshot instead.
	DirtyKeys int
	// ChunkBytes bounds a message, unless one object is larger.
	ChunkBytes int
	// TotalBytes bounds all views together.
	TotalBytes int64
}

// DefaultLimits fits a chunk into the 16 KiB buffers of gRPC's pool.
func DefaultLimits() Limits {
	return Limits{Linger: 3 * time.Second, DirtyKeys: 4096, ChunkBytes: 15 << 10, TotalBytes: 96 << 20}
}

// Hub starts a feed for its first subscriber and ends it after its last.
type Hub struct {
	source  Source
	limits  Limits
	running sync.WaitGroup
	total   atomic.Int64

	mu    sync.Mutex // guards feeds
	feeds map[Target]*Feed
}

// NewHub returns a hub that watches nothing yet.
func NewHub(source Source, limits Limits) *Hub {
	return &Hub{source: source, limits: limits, feeds: map[Target]*Feed{}}
}

// Subscribe attaches a subscriber, which the caller must close.
func (h *Hub) Subscribe(request Request) *Subscriber {
	request.Names = slices.Compact(slices.Sorted(slices.Values(request.Names)))
	key := viewKey(sha256.Sum256(fmt.Appendf(nil, "%s %d %q %t %t %t %v",
		request.Projection, request.Budget, request.Names, request.ChangesOnly, request.Traced, request.Expendable, request.NamespaceLimit)))

	h.mu.Lock()
	defer h.mu.Unlock()
	if feed := h.feeds[request.Target]; feed != nil {
		return feed.attach(key, request)
	}
	ctx, stop := context.WithCancel(context.Background())
	feed := newFeed(h, request.Target, stop)
	h.feeds[request.Target] = feed
	subscriber := feed.attach(key, request)
	h.running.Go(func() { h.source.Run(ctx, feed) })
	return subscriber
}

// retire drops a view that is still unused, and its feed if that was the last view.
func (h *Hub) retire(feed *Feed, v *view) {
	h.mu.Lock()
	defer h.mu.Unlock()
	feed.mu.Lock()
	defer feed.mu.Unlock()
	if len(v.subscribers) == 0 {
		feed.drop(v)
	}
	if len(feed.views) == 0 && h.feeds[feed.target] == feed {
		delete(h.feeds, feed.target)
		feed.stop()
	}
}

// Close ends every feed and waits for them. Subscribers must be closed first.
func (h *Hub) Close() {
	h.mu.Lock()
	for _, feed := range h.feeds {
		feed.stop()
	}
	clear(h.feeds)
	h.mu.Unlock()
	h.running.Wait()
}

// Usage is what the hub holds.
type Usage struct {
	Watches int
	// Bytes counts a shared view once.
	Bytes int64
	// Subscribers counts the replicas of a service once, and lacks the bulk subscribers that hold nothing.
	Subscribers []SubscriberUsage
}

// SubscriberUsage is the size of one subscriber's view.
type SubscriberUsage struct {
	Target          Target
	Service, Reason string
	Objects         int
	Bytes           int64
}

// Usage measures the hub.
func (h *Hub) Usage() Usage {
	h.mu.Lock()
	defer h.mu.Unlock()
	usage := Usage{Watches: len(h.feeds)}
	for _, feed := range h.feeds {
		feed.mu.Lock()
		for _, v := range feed.views {
			usage.Bytes += v.bytes
			counted := map[SubscriberUsage]bool{}
			for s := range v.subscribers {
				if s.bulk && len(v.entries) == 0 {
					continue
				}
				if one := (SubscriberUsage{feed.target, s.service, s.reason, len(v.entries), v.bytes}); !counted[one] {
					counted[one] = true
					usage.Subscribers = append(usage.Subscribers, one)
				}
			}
		}
		feed.mu.Unlock()
	}
	return usage
}
