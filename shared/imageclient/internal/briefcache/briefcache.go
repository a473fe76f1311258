// Package briefcache remembers values for a fixed, short time, within a budget of bytes. Use does not make a value last longer.
package briefcache

import (
	"sync"
	"time"
)

// entryBytes is about what the map, the list and a short key take for each value.
const entryBytes = 256

// Cache is safe for concurrent use.
type Cache[K comparable, V any] struct {
	lifetime time.Duration
	budget   int

	mu      sync.Mutex // guards the fields below
	entries map[K]*entry[K, V]
	// The entries are linked in the order of their arrival, which is also that of their expiry.
	oldest, newest *entry[K, V]
	bytes          int
}

type entry[K comparable, V any] struct {
	key    K
	value  V
	bytes  int
	expiry time.Time
	next   *entry[K, V]
}

// New returns an empty cache.
func New[K comparable, V any](lifetime time.Duration, budget int) *Cache[K, V] {
	return &Cache[K, V]{lifetime: lifetime, budget: budget, entries: map[K]*entry[K, V]{}}
}

// Get returns a value that has not expired.
func (c *Cache[K, V]) Get(key K) (value V, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trim()
	if e := c.entries[key]; e != nil {
		return e.value, true
	}
	return value, false
}

// Add keeps a value of some size, unless the key has one already or it would take over a sixteenth of the budget.
func (c *Cache[K, V]) Add(key K, value V, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trim()
	if c.entries[key] != nil || bytes > c.budget/16 {
		return
	}
	e := &entry[K, V]{key: key, value: value, bytes: bytes + entryBytes, expiry: time.Now().Add(c.lifetime)}
	if c.oldest == nil {
		c.oldest = e
	} else {
		c.newest.next = e
	}
	c.entries[key], c.newest = e, e
	c.bytes += e.bytes
	c.trim()
}

func (c *Cache[K, V]) trim() {
	now := time.Now()
	for c.oldest != nil && (c.bytes > c.budget || !now.Before(c.oldest.expiry)) {
		delete(c.entries, c.oldest.key)
		c.bytes -= c.oldest.bytes
		c.oldest = c.oldest.next
	}
	if c.oldest == nil {
		c.newest = nil
	}
}
