// Package snapshot hands the policies in force, and the world that they read, to the background controllers.
//
// A Snapshot is immutable. All methods of a Keeper are safe for concurrent use, and only Run blocks.
package snapshot

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

// Snapshot is the policies of one moment. An entry is the same pointer for as long as its document is unchanged.
type Snapshot struct {
	catalog.State
	Env policy.Env
}

// Lookups supplies the cluster data that policies read.
type Lookups interface {
	Want(policies []*policy.Info)
	Env() policy.Env
}

// Keeper holds the current Snapshot.
type Keeper struct {
	*catalog.Catalog
	lookups Lookups
	current atomic.Pointer[Snapshot]

	mu        sync.Mutex // guards listeners
	listeners map[wakeup.Signal]bool
}

// NewKeeper returns a Keeper that is empty until it runs.
func NewKeeper(follower *catalog.Catalog, lookups Lookups) *Keeper {
	return &Keeper{Catalog: follower, lookups: lookups, listeners: map[wakeup.Signal]bool{}}
}

// Run builds snapshots until ctx ends. Cluster data is cached for the documents that some controller uses.
func (k *Keeper) Run(ctx context.Context, used func(*policy.Info) bool) {
	k.Follow(ctx, func(state catalog.State) {
		var readers []*policy.Info
		for _, entry := range state.Entries {
			if entry.Problem == nil && entry.Policy != nil && used(entry.Policy.Info()) {
				readers = append(readers, entry.Policy.Info())
			}
		}
		k.lookups.Want(readers)
		next := &Snapshot{State: state, Env: k.lookups.Env()}
		next.Env.DefaultRegistry, next.Env.KeepImageNames = state.Settings.DefaultRegistry, state.Settings.KeepImageNames
		next.Env.API = readOnly{next.Env.API}
		k.current.Store(next)

		k.mu.Lock()
		defer k.mu.Unlock()
		for listener := range k.listeners {
			listener.Raise()
		}
	})
}

// Current is nil until Loaded is closed, which is before any controller starts.
func (k *Keeper) Current() *Snapshot { return k.current.Load() }

// Listen returns a signal of the caller's own, which is raised for each new snapshot until ctx ends.
func (k *Keeper) Listen(ctx context.Context) wakeup.Signal {
	signal := wakeup.New()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.listeners[signal] = true
	context.AfterFunc(ctx, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.listeners, signal)
	})
	return signal
}
