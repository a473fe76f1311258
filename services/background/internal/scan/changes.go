package scan

import (
	"context"
	"sync"

	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

const (
	// maxChanged is for one resource. Past it, a list is cheaper than reading each object.
	maxChanged = 2000
	// recheckBatch is how many objects of one resource are read before other work has its turn.
	recheckBatch = 100
)

// changes is the objects of one resource that wait to be read again, each once, in the order that they changed.
// A key without a name stands for all in its namespace.
type changes struct {
	mu      sync.Mutex // guards all, which other goroutines add to
	queue   []storeclient.Key
	waiting map[storeclient.Key]bool
	heard   bool
	missed  bool
	// vacant is set if the last snapshot was empty and nothing has changed since, and live while the store follows the resource.
	vacant, live bool
}

func (c *changes) note(update storeclient.Update[struct{}]) {
	for _, item := range update.Changed {
		c.add(item.Key)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	state := update.Status.State
	c.heard = c.heard || update.Reset || state != storeclient.Syncing && state != storeclient.Disconnected
	c.missed = c.missed || update.Reset
	c.vacant = len(update.Changed) == 0 && (update.Empty || c.vacant && !update.Reset)
	c.live = state == storeclient.Ready
}

// isEmpty reports whether the resource has no objects, and the store will tell of the first.
func (c *changes) isEmpty() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.vacant && c.live && len(c.queue) == 0
}

// add counts the change as missed if there is no room for it.
func (c *changes) add(key storeclient.Key) (kept bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting[key] {
		return true
	}
	if len(c.queue) == maxChanged {
		c.missed = true
		return false
	}
	if c.waiting == nil {
		c.waiting = map[storeclient.Key]bool{}
	}
	c.queue, c.waiting[key] = append(c.queue, key), true
	return true
}

// status reports whether the store has answered, and whether changes were missed since the last call.
func (c *changes) status() (heard, missed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	missed, c.missed = c.missed, false
	return c.heard, missed
}

// clear is called before a list, which shows every change so far.
func (c *changes) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue, c.waiting, c.missed = nil, nil, false
}

func (c *changes) take() []storeclient.Key {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := min(len(c.queue), recheckBatch)
	batch := c.queue[:n:n]
	c.queue = c.queue[n:]
	for _, key := range batch {
		delete(c.waiting, key)
	}
	return batch
}

// recheck reads some of the objects that have changed or have pending results, and reports whether more may be waiting.
// The report of one that is gone is left to the garbage collector.
func (s *scanner) recheck(ctx context.Context) (backlog bool) {
	for _, t := range s.targets {
		if t.blocked {
			continue
		}
		var failures failures
		batch := t.changes.take()
		ctx := waiting.AfterChange(ctx)
		backlog = backlog || len(batch) == recheckBatch
		for _, key := range batch {
			s.start(func() {
				if !failures.skips(key.Namespace) {
					failures.note(key.Namespace, s.recheckOne(ctx, t, key))
				}
			})
		}
		s.wait()
		// Schedule a scan to make up for the failure. One that is under way may already be past these objects.
		if err := failures.err(); err != nil && (t.err == nil || t.due.IsZero()) {
			s.finish(ctx, t, err)
		}
	}
	return s.lookForPending(ctx) || backlog
}

func (s *scanner) recheckOne(ctx context.Context, t *target, key storeclient.Key) error {
	if !t.covers(key.Namespace) {
		return nil
	}
	if err := s.Limiter.Wait(ctx); err != nil {
		return err
	}
	if key.Name == "" {
		return s.recheckNamespace(ctx, t, key.Namespace)
	}
	object, err := t.resource.Listing().Find(ctx, s.Cluster, false, key.Namespace, key.Name)
	if err != nil {
		return listError{t.resource.Listing(), err}
	}
	if object == nil {
		s.violations.noteRemoval()
		return nil
	}
	return s.updateReport(ctx, t, object, s.markSeen(object))
}
