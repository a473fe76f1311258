package catalog

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

// Holder keeps what a service makes of the catalog's State, and swaps it whole, so that no reader waits for a change
// or sees half of one. All methods are safe for concurrent use, and only Run blocks.
type Holder[S any] struct {
	*Catalog

	current atomic.Pointer[S]

	mu        sync.Mutex // guards listeners
	listeners map[wakeup.Signal]bool
}

// NewHolder returns a Holder that is empty until it runs.
func NewHolder[S any](catalog *Catalog) *Holder[S] {
	return &Holder[S]{Catalog: catalog, listeners: map[wakeup.Signal]bool{}}
}

// Run calls build for each State until ctx ends. The first call gets no previous value.
func (h *Holder[S]) Run(ctx context.Context, build func(state State, previous *S) *S) {
	h.follow(ctx, func(state State) {
		h.current.Store(build(state, h.Current()))
		h.mu.Lock()
		defer h.mu.Unlock()
		for listener := range h.listeners {
			listener.Raise()
		}
	})
}

// Current is nil until Loaded is closed, and never again after that.
func (h *Holder[S]) Current() *S { return h.current.Load() }

// Listen returns a signal of the caller's own, which is raised for each new value until ctx ends.
func (h *Holder[S]) Listen(ctx context.Context) wakeup.Signal {
	signal := wakeup.New()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.listeners[signal] = true
	context.AfterFunc(ctx, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.listeners, signal)
	})
	return signal
}
