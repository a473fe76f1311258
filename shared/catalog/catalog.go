// Package catalog follows the policies, exceptions, settings and API discovery that the store streams, and puts
// them together each time that one changes. A [Holder] runs a [Catalog], and keeps what a service makes of it.
//
// A [KindView] is the part that follows one kind, for a service that has its own rules on what is in force.
package catalog

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/settings"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

// Config is what a Catalog needs.
type Config struct {
	Store *storeclient.Client
	// Service is the subscriber's name, such as admission.
	Service string
	// Compiler says which kinds are followed.
	Compiler   *engine.Compiler
	Exceptions settings.Namespaces
	// Quotas bound what is loaded of each namespace. They do not apply to a folder.
	Quotas Quotas
	// Cache, if set, decides which namespaced policies stay compiled.
	Cache *engine.Cache
	// Folder means that the store serves files.
	Folder bool
	// Cleanup means that the cleanup service is there to run its kinds.
	Cleanup bool
	// SkipUnsupported leaves it to another service to report the policies that nothing runs.
	SkipUnsupported bool
	// ExtraSource, if set, adds entries after those of the compiler's kinds.
	ExtraSource ExtraSource
	// Settings names the ConfigMap. Without a name the defaults apply.
	Settings storeclient.Key
	// Writes is set for a service that deletes or overwrites objects. It waits for settings that it may not read,
	// and is not Fresh while they are stale or invalid, or while exceptions that it honours are not loaded.
	Writes bool
	Log    *slog.Logger
}

// ExtraSource is policies that are not of the engine's kinds.
type ExtraSource interface {
	// Subscribe is called once. changed does not block.
	Subscribe(ctx context.Context, store *storeclient.Client, changed func())
	// Read is called on one goroutine, and returns the same entries until something changes.
	Read(apis *discovery.Index) ([]*Entry, error)
}

// State is what is in force at one moment. It is immutable.
type State struct {
	Entries []*Entry
	// Ignored are the documents that a label leaves to another engine. They are not compiled.
	Ignored  []*Entry
	Settings *settings.Settings
	APIs     *discovery.Index
	// Compiler also knows the kinds that entries define.
	Compiler *engine.Compiler
}

// Catalog follows the store. Its methods are safe for concurrent use, and none blocks.
type Catalog struct {
	config    Config
	documents *documents
	settings  *settingsView
	dirty     wakeup.Signal
	loaded    chan struct{}

	apis    atomic.Pointer[discovery.Index]
	waiting atomic.Pointer[error]

	// paused is set while a service that writes has settings that it cannot trust, or lacks exceptions.
	paused atomic.Bool

	// last is used only by the goroutine that runs follow.
	last *State
}

// New subscribes to the store until ctx ends.
func New(ctx context.Context, config Config) *Catalog {
	c := &Catalog{config: config, dirty: wakeup.New(), loaded: make(chan struct{})}
	c.documents = newDocuments(ctx, config, SubscriberFor[*Entry](config.Store, config.Service+" policies"), c.dirty.Raise)
	if config.ExtraSource != nil {
		config.ExtraSource.Subscribe(ctx, config.Store, c.dirty.Raise)
	}
	config.Store.WatchDiscovery(ctx, func(latest storeclient.Discovery) {
		c.apis.Store(discovery.NewIndex(latest))
		c.dirty.Raise()
	})
	c.settings = followSettings(ctx, config, c.dirty.Raise)
	return c
}

// Loaded is closed once the first State has been published.
func (c *Catalog) Loaded() <-chan struct{} { return c.loaded }

// Fresh reports whether the policies are known to be current, and for a service that writes, the settings too.
func (c *Catalog) Fresh() bool {
	return c.documents.fresh() && (!c.config.Writes || !c.paused.Load() && c.settings.fresh())
}

// Age is the time since the policies were last known to be current.
func (c *Catalog) Age() time.Duration { return c.documents.age() }

// Ready says what the first State is waiting for.
func (c *Catalog) Ready() error {
	select {
	case <-c.loaded:
		return nil
	default:
	}
	if err := c.waiting.Load(); err != nil {
		return *err
	}
	return errors.New("the store has not answered yet")
}

// follow calls publish once everything is known, and again after each change, until ctx ends.
func (c *Catalog) follow(ctx context.Context, publish func(State)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.dirty:
		}
		if err := c.gather(ctx, publish); err != nil {
			c.waiting.Store(&err)
		}
	}
}

func (c *Catalog) gather(ctx context.Context, publish func(State)) error {
	apis, previous := c.apis.Load(), c.last
	if apis == nil {
		return errors.New("the store has not sent API discovery yet")
	}
	entries, err := c.documents.read(ctx, apis)
	if err != nil {
		return err
	}
	if c.config.ExtraSource != nil {
		more, err := c.config.ExtraSource.Read(apis)
		if err != nil {
			return err
		}
		entries = append(entries, more...)
	}
	current, err := c.settings.read()
	if err != nil && previous == nil {
		return err
	}
	next := &State{Entries: make([]*Entry, 0, len(entries)), Settings: current, APIs: apis, Compiler: c.documents.compiler}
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
	// The pause starts before its cause is published, and ends after the remedy is.
	unsafe := current.CheckScope() != nil || slices.ContainsFunc(next.Entries, c.isUnreadException)
	c.paused.Store(unsafe || c.paused.Load())
	c.last = next
	publish(*next)
	c.paused.Store(unsafe)
	if previous == nil {
		close(c.loaded)
		c.config.Log.Info("policies are loaded", "documents", len(entries))
	}
	return nil
}

// isUnreadException is true of an exception that would be honoured if its namespace were within its quota. It may spare any object.
func (c *Catalog) isUnreadException(e *Entry) bool {
	return e.Kind.Role == engine.RoleException && IsOverCeiling(e.Problem) && c.config.Exceptions.Has(e.Object.Namespace)
}
