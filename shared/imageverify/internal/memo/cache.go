// Package memo remembers what is slow to find out, within a budget of bytes.
//
// Callers that want the same key share one load. The load outlives them, so that one caller's deadline fails no other, and its
// retry finds the answer. A failure is remembered for Briefly. A Cache is safe for concurrent use.
package memo

import (
	"container/list"
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// Briefly is the lifetime of failures, and of whatever a user may change and then try again.
	Briefly = 5 * time.Second
	// LoadTimeout ends a load.
	LoadTimeout = time.Minute
	// maxDetached bounds the loads that can outlive their callers. Further ones run for their caller alone, so that a slow
	// registry cannot make others wait.
	maxDetached = 512
	entryBytes  = 320
)

// Loaded is a value with its cost and lifetime.
type Loaded[V any] struct {
	Value    V
	Bytes    int64
	Lifetime time.Duration
}

// Cache drops the least recently used entries first.
type Cache[V any] struct {
	budget int64

	mu      sync.Mutex // guards the rest
	entries map[Key]*list.Element
	recent  list.List // of *entry[V], the most recent first
	bytes   int64
	loading map[Key]*load[V]
}

type entry[V any] struct {
	key     Key
	value   V
	err     error
	bytes   int64
	expires time.Time
}

type load[V any] struct {
	done   chan struct{}
	result *entry[V]
}

// New returns an empty Cache.
func New[V any](budget int64) *Cache[V] {
	return &Cache[V]{budget: budget, entries: map[Key]*list.Element{}, loading: map[Key]*load[V]{}}
}

// Get returns what is remembered, or else loads it. If usable is not nil, it can turn a remembered value down.
func (c *Cache[V]) Get(ctx context.Context, key Key, usable func(V) bool, find func(context.Context) (Loaded[V], error)) (V, error) {
	c.mu.Lock()
	if element, found := c.entries[key]; found {
		known := entryOf[V](element)
		if time.Now().Before(known.expires) && (known.err != nil || usable == nil || usable(known.value)) {
			c.recent.MoveToFront(element)
			c.mu.Unlock()
			return known.value, known.err
		}
		c.remove(key)
	}
	shared := c.loading[key]
	if shared == nil && len(c.loading) < maxDetached {
		shared = &load[V]{done: make(chan struct{})}
		c.loading[key] = shared
		go c.share(context.WithoutCancel(ctx), key, shared, find)
	}
	c.mu.Unlock()
	if shared == nil {
		return c.loadAlone(ctx, key, find)
	}
	select {
	case <-shared.done:
		return shared.result.value, shared.result.err
	case <-ctx.Done():
		var none V
		return none, fmt.Errorf("no answer in time: %w", ctx.Err())
	}
}

func (c *Cache[V]) share(ctx context.Context, key Key, shared *load[V], find func(context.Context) (Loaded[V], error)) {
	shared.result = run(ctx, key, find)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.add(shared.result)
	delete(c.loading, key)
	close(shared.done)
}

func (c *Cache[V]) loadAlone(ctx context.Context, key Key, find func(context.Context) (Loaded[V], error)) (V, error) {
	result := run(ctx, key, find)
	if ctx.Err() == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.add(result)
	}
	return result.value, result.err
}

func run[V any](ctx context.Context, key Key, find func(context.Context) (Loaded[V], error)) (result *entry[V]) {
	ctx, cancel := context.WithTimeout(ctx, LoadTimeout)
	defer cancel()
	failed := func(err error) *entry[V] {
		return &entry[V]{key: key, err: err, bytes: entryBytes + 2*int64(len(err.Error())), expires: time.Now().Add(Briefly)}
	}
	// No server's recovery reaches this goroutine, and what it parses comes from strangers.
	defer func() {
		if defect := recover(); defect != nil {
			result = failed(fmt.Errorf("internal error: %v", defect))
		}
	}()
	loaded, err := find(ctx)
	if err != nil {
		return failed(err)
	}
	return &entry[V]{key: key, value: loaded.Value, bytes: entryBytes + loaded.Bytes, expires: time.Now().Add(loaded.Lifetime)}
}

func (c *Cache[V]) add(added *entry[V]) {
	c.remove(added.key)
	if added.bytes > c.budget {
		return
	}
	c.entries[added.key] = c.recent.PushFront(added)
	c.bytes += added.bytes
	now := time.Now()
	for c.recent.Len() > 0 {
		oldest := entryOf[V](c.recent.Back())
		if c.bytes <= c.budget && now.Before(oldest.expires) {
			break
		}
		c.remove(oldest.key)
	}
}

func (c *Cache[V]) remove(key Key) {
	if element, found := c.entries[key]; found {
		c.bytes -= entryOf[V](element).bytes
		c.recent.Remove(element)
		delete(c.entries, key)
	}
}

func entryOf[V any](element *list.Element) *entry[V] {
	known, _ := element.Value.(*entry[V])
	return known
}

// Forget drops a value or a failure.
func (c *Cache[V]) Forget(key Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(key)
}

// Bytes returns how much of the budget is in use.
func (c *Cache[V]) Bytes() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bytes
}
