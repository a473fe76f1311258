// Package mirror keeps the decoded objects of one store subscription, sorted and within a budget.
//
// Budgets count decoded bytes, which the store cannot know. A mirror that outgrows one drops its
// objects, ends its subscription, and tries again later. Reads wait only for an update to be
// applied, never for the network. Entries are shared and must not be modified.
package mirror

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const (
	// entryOverhead is an Entry and its places in the view's map and in the sorted list.
	entryOverhead = 192
	// Retries are slow because each costs the API server a list.
	firstRetry   = 30 * time.Second
	longestRetry = 10 * time.Minute
)

// Config describes a mirror.
type Config[T any] struct {
	Store        *storeclient.Client
	Subscription storeclient.Subscription
	Budget       *Budget
	Log          *slog.Logger
	// Decode returns an object's value and the bytes that it takes.
	Decode func(storeclient.Object) (T, int64, error)
	// Changed is called while no Read is running. It gets the namespaces whose objects have
	// changed, or nil if any may have.
	Changed func(namespaces map[string]bool)
}

// Status describes a mirror at one moment.
type Status struct {
	// Complete means that the entries are a whole set, and Fresh that it is also current.
	Complete, Fresh bool
	State           storeclient.State
	Message         string
	// Revision and CompleteTo are as in storeclient.Status.
	Revision, CompleteTo uint64
	Objects              int
	Bytes                int64
}

// Mirror is a subscription's objects. It is safe for concurrent use.
type Mirror[T any] struct {
	config Config[T]
	stop   context.CancelFunc

	mu      sync.RWMutex // guards the rest
	view    *storeclient.View[*Entry[T]]
	entries Entries[T]
	broken  int           // entries that did not decode
	status  Status        // as of the last update; only the view knows whether that is still fresh
	updated chan struct{} // closed and replaced at each update
}

// Start subscribes until ctx ends or Stop is called. It does not block.
func Start[T any](ctx context.Context, config Config[T]) *Mirror[T] {
	ctx, stop := context.WithCancel(ctx) //nolint:gosec // Stop calls it.
	m := &Mirror[T]{config: config, stop: stop, status: Status{State: storeclient.Syncing}, updated: make(chan struct{})}
	m.config.Subscription.ByteBudget = uint64(max(config.Budget.each, 1))
	go m.run(ctx)
	return m
}

// Stop ends the subscription and frees its objects, without waiting for either.
func (m *Mirror[T]) Stop() { m.stop() }

// Read calls use with entries that do not change until it returns. It must not keep the slice.
func (m *Mirror[T]) Read(use func(Entries[T], Status)) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	status := m.status
	// The view runs ahead of the entries while an update is applied, so both must agree.
	status.Fresh = status.Complete && status.State == storeclient.Ready && m.view != nil && m.view.Status().Fresh()
	use(m.entries, status)
}

// Await calls done as Read would, now and after each update, until it returns true. It returns false if ctx ends first.
func (m *Mirror[T]) Await(ctx context.Context, done func(Entries[T], Status) bool) bool {
	for {
		var reached bool
		var updated <-chan struct{}
		m.Read(func(entries Entries[T], status Status) { reached, updated = done(entries, status), m.updated })
		if reached {
			return true
		}
		select {
		case <-updated:
		case <-ctx.Done():
			return false
		}
	}
}

// Status returns the mirror's health and size.
func (m *Mirror[T]) Status() (status Status) {
	m.Read(func(_ Entries[T], now Status) { status = now })
	return status
}

func (m *Mirror[T]) run(ctx context.Context) {
	defer m.empty(Status{State: storeclient.Disconnected, Message: "the subscription has ended"})
	var retry backoff.Retry
	for {
		cause := m.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		m.empty(Status{State: storeclient.OverBudget, Message: cause})
		s := m.config.Subscription
		m.config.Log.Warn("not caching data that is over budget", "resource", s.Resource, "reason", s.Reason, "cause", cause)
		if !backoff.Sleep(ctx, retry.Fail(firstRetry, longestRetry)) {
			return
		}
	}
}

// follow keeps the entries current until ctx ends or the budget evicts them, and returns why.
func (m *Mirror[T]) follow(ctx context.Context) string {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	budget := m.config.Budget
	account := budget.open(func(cause string) { cancel(errors.New(cause)) })
	defer budget.close(account)

	view := storeclient.Subscribe(ctx, m.config.Store, m.config.Subscription, storeclient.Handler[*Entry[T]]{
		Decode: func(object storeclient.Object) *Entry[T] {
			if ctx.Err() != nil {
				return nil
			}
			entry := m.decode(object)
			budget.arrive(account, entry.bytes)
			return entry
		},
		Notify: func(update storeclient.Update[*Entry[T]]) {
			if ctx.Err() != nil {
				m.empty(Status{State: storeclient.OverBudget, Message: context.Cause(ctx).Error()})
				return
			}
			budget.settle(account, m.apply(update))
		},
	})
	m.setView(view)
	<-ctx.Done()
	m.setView(nil)
	view.Close()
	return context.Cause(ctx).Error()
}

func (m *Mirror[T]) setView(view *storeclient.View[*Entry[T]]) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.view = view
}

func (m *Mirror[T]) decode(object storeclient.Object) *Entry[T] {
	value, bytes, err := m.config.Decode(object)
	if err != nil {
		m.config.Log.Warn("cannot decode an object from the store", "resource", m.config.Subscription.Resource, "object", object.String(), "error", err)
	}
	bytes += entryOverhead + int64(len(object.Namespace)+len(object.Name))
	return &Entry[T]{Key: object.Key, Value: value, bytes: bytes, broken: err != nil}
}

func (m *Mirror[T]) empty(status Status) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.entries, m.broken, m.status = nil, 0, status
	m.config.Changed(nil)
	m.announce()
}

func (m *Mirror[T]) announce() {
	close(m.updated)
	m.updated = make(chan struct{})
}

// apply returns the bytes held afterwards.
func (m *Mirror[T]) apply(update storeclient.Update[*Entry[T]]) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	var namespaces map[string]bool
	if update.Reset || !update.Status.Synced {
		m.entries, m.broken, m.status.Bytes = nil, 0, 0
	} else {
		namespaces = touched(update)
	}
	m.entries = m.entries.with(update, func(entry *Entry[T], sign int) {
		m.status.Bytes += int64(sign) * entry.bytes
		if entry.broken {
			m.broken += sign
		}
	})
	m.config.Changed(namespaces)
	m.announce()

	s := update.Status
	m.status = Status{
		Complete: s.Synced, State: s.State, Message: s.Message,
		Revision: s.Revision, CompleteTo: s.CompleteTo, Objects: len(m.entries), Bytes: m.status.Bytes,
	}
	if m.broken > 0 {
		m.status.Complete, m.status.State, m.status.Message = false, storeclient.Invalid, "an object cannot be decoded"
	}
	return m.status.Bytes
}

func touched[T any](update storeclient.Update[T]) map[string]bool {
	namespaces := map[string]bool{}
	for _, item := range update.Changed {
		namespaces[item.Namespace] = true
	}
	for _, key := range update.Deleted {
		namespaces[key.Namespace] = true
	}
	return namespaces
}
