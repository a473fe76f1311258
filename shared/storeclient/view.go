package storeclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// View is a local copy of one subscription, holding a T for each object. It is safe for concurrent use.
// Through an outage it serves its last complete set.
type View[T any] struct {
	cancel context.CancelFunc
	synced chan struct{} // closed at the first complete set
	done   chan struct{}

	mu      sync.RWMutex // guards entries and status, which only the view's goroutine writes
	entries map[Key]entry[T]
	status  Status
}

type entry[T any] struct {
	value T
	hash  uint64
	size  uint64
	file  string
}

// Subscribe returns a view at once and keeps it current until ctx ends, or the view or the client is closed.
// Every failure, a malformed subscription included, shows in the view's [Status].
func Subscribe[T any](ctx context.Context, c *Client, subscription Subscription, handler Handler[T]) *View[T] {
	ctx, cancel := context.WithCancel(ctx) //nolint:gosec // Close calls it.
	v := &View[T]{
		cancel: cancel,
		synced: make(chan struct{}),
		done:   make(chan struct{}),
		status: Status{State: Disconnected, Message: "no store has answered yet"},
	}
	if f := newFollower(c, v, subscription, handler); subscription.Bulk {
		c.bundle.add(ctx, f)
	} else {
		c.start(ctx, f.run)
	}
	return v
}

// Get returns one object in constant time, and whether the view was fresh at that moment.
func (v *View[T]) Get(key Key) (value T, found, fresh bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	e, found := v.entries[key]
	return e.value, found, v.status.Fresh()
}

// List returns all objects by namespace and name, and the status that goes with them. It copies and sorts,
// so a hot path should keep the result until Notify reports a change.
func (v *View[T]) List() ([]Item[T], Status) {
	v.mu.RLock()
	items := make([]Item[T], 0, len(v.entries))
	for key, e := range v.entries {
		items = append(items, Item[T]{key, e.value})
	}
	status := v.status
	v.mu.RUnlock()
	slices.SortFunc(items, func(a, b Item[T]) int { return compareKeys(a.Key, b.Key) })
	return items, status
}

// Status returns the view's health, revision and size.
func (v *View[T]) Status() Status {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.status
}

// WaitSynced blocks until the first complete set has arrived and Notify has returned from it.
func (v *View[T]) WaitSynced(ctx context.Context) error {
	var err error
	select {
	case <-v.synced:
	case <-v.done:
		err = errors.New("the view is closed")
	case <-ctx.Done():
		err = ctx.Err()
	}
	select {
	case <-v.synced:
		return nil
	default:
		status := v.Status()
		return fmt.Errorf("not synced (%s: %s): %w", status.State, status.Message, err)
	}
}

// Close ends the subscription and waits for a running Decode or Notify. From those, or under a lock that they
// take, cancel the context instead. The view keeps its objects, but is no longer fresh.
func (v *View[T]) Close() {
	v.cancel()
	<-v.done
}
