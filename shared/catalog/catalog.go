// Package catalog follows the policies, exceptions, settings and API discovery that the store streams, and
// puts them together each time that one changes.
//
// One goroutine calls [Follower.Follow]. The other methods may be called from any, and none blocks.
package catalog

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/settings"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

// Config is what a Follower needs.
type Config struct {
	Store *storeclient.Client
	// Service is the subscriber's name, such as admission.
	Service    string
	Exceptions settings.Namespaces
	// Folder, Cleanup, Authorization and SkipStrays are as in catalog.Config.
	Folder, Cleanup, Authorization, SkipUnsupported bool
	// ExtraSource, if set, adds entries after the catalog's.
	ExtraSource ExtraSource
	// Settings names the ConfigMap. Without a name the defaults apply.
	Settings storeclient.Key
	// Writes is set for a service that deletes or overwrites objects. It waits for settings that it may not read,
	// and is not Fresh while they are stale or invalid.
	Writes bool
	Log    *slog.Logger
}

// ExtraSource is policies that are not of the engine's kinds.
type ExtraSource interface {
	// Subscribe is called once. changed does not block.
	Subscribe(ctx context.Context, store *storeclient.Client, changed func())
	// Read is called on Follow's goroutine, and returns the same entries until something changes.
	Read(apis *discovery.Index) ([]*Entry, error)
}

// State is what is in force at one moment. It is immutable.
type State struct {
	Entries []*Entry
	// Ignored are the documents that a label leaves to another engine. They are not compiled.
	Ignored  []*Entry
	Settings *settings.Settings
	APIs     *discovery.Index
}

// Catalog follows the store.
type Catalog struct {
	config    Config
	documents *documents
	settings  *settingsView
	dirty     wakeup.Signal
	loaded    chan struct{}

	apis    atomic.Pointer[discovery.Index]
	waiting atomic.Pointer[error]

	// paused is set while a service that writes has settings that it cannot trust.
	paused atomic.Bool

	// last belongs to Follow.
	last *State
}

// New subscribes to the store until ctx ends.
func New(ctx context.Context, config Config) *Catalog {
	f := &Catalog{config: config, dirty: wakeup.New(), loaded: make(chan struct{})}
	f.documents = newDocuments(ctx, documentsConfig{
		Subscribe: func(ctx context.Context, s storeclient.Subscription, h storeclient.Handler[*Entry]) View {
			s.Reason = config.Service + " policies"
			return storeclient.Subscribe(ctx, config.Store, s, h)
		},
		Changed: f.dirty.Raise, Exceptions: config.Exceptions, Log: config.Log,
		Folder: config.Folder, Cleanup: config.Cleanup, Authorization: config.Authorization, SkipUnsupported: config.SkipUnsupported,
	})
	if config.ExtraSource != nil {
		config.ExtraSource.Subscribe(ctx, config.Store, f.dirty.Raise)
	}
	config.Store.WatchDiscovery(ctx, func(served storeclient.Discovery) {
		f.apis.Store(discovery.NewIndex(served))
		f.dirty.Raise()
	})
	f.settings = followSettings(ctx, config, f.dirty.Raise)
	return f
}

// Loaded is closed once the first State has been published.
func (f *Catalog) Loaded() <-chan struct{} { return f.loaded }

// Fresh reports whether the policies are known to be current, and for a service that writes, the settings too.
func (f *Catalog) Fresh() bool {
	return f.documents.Fresh() && (!f.config.Writes || !f.paused.Load() && f.settings.fresh())
}

// Age is the time since the policies were last known to be current.
func (f *Catalog) Age() time.Duration { return f.documents.Age() }

// Ready says what the first State is waiting for.
func (f *Catalog) Ready() error {
	select {
	case <-f.loaded:
		return nil
	default:
	}
	if err := f.waiting.Load(); err != nil {
		return *err
	}
	return errors.New("the store has not answered yet")
}

// Follow calls publish once everything is known, and again after each change, until ctx ends.
func (f *Catalog) Follow(ctx context.Context, publish func(State)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.dirty:
		}
		if err := f.gather(ctx, publish); err != nil {
			f.waiting.Store(&err)
		}
	}
}

func (f *Catalog) gather(ctx context.Context, publish func(State)) error {
	apis, previous := f.apis.Load(), f.last
	if apis == nil {
		return errors.New("the store has not sent API discovery yet")
	}
	entries, err := f.documents.Read(ctx, apis)
	if err != nil {
		return err
	}
	if f.config.ExtraSource != nil {
		more, err := f.config.ExtraSource.Read(apis)
		if err != nil {
			return err
		}
		entries = append(entries, more...)
	}
	current, err := f.settings.read()
	if err != nil && previous == nil {
		return err
	}
	next := &State{Settings: current, APIs: apis}
	for _, entry := range entries {
		if entry.Ignored {
			next.Ignored = append(next.Ignored, entry)
		} else {
			next.Entries = append(next.Entries, entry)
		}
	}
	if previous != nil && previous.APIs == apis && previous.Settings == current &&
		slices.Equal(previous.Entries, next.Entries) && slices.Equal(previous.Ignored, next.Ignored) {
		return nil
	}
	// The pause starts before bad settings are published, and ends after good ones are.
	unsafe := current.CheckScope() != nil
	f.paused.Store(unsafe || f.paused.Load())
	f.last = next
	publish(*next)
	f.paused.Store(unsafe)
	if previous == nil {
		close(f.loaded)
		f.config.Log.Info("policies are loaded", "documents", len(entries))
	}
	return nil
}
