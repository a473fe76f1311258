// Package catalog keeps what the store streams about cleanup: the policies, compiled, their exceptions,
// GlobalContextEntries and API discovery. Admission's catalog keeps a stand-in or an earlier version in force
// for a broken document. Here that would delete by a policy that nobody wrote, or means any longer.
//
// Documents are compiled on their views' goroutines. All methods are safe for concurrent use, and none blocks.
package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// Catalog follows the store.
type Catalog struct {
	policies   []*shelf[*Policy]
	exceptions []*shelf[*cleanupplan.Exception]
	globals    *shelf[*engine.Policy]
	discovery  atomic.Pointer[cleanupplan.Discovery]

	honoursExceptions bool

	changed, discovered chan struct{}
	// version counts the changes to exceptions, GlobalContextEntries and discovery.
	version atomic.Uint64
}

// New subscribes until ctx ends.
func New(ctx context.Context, store *storeclient.Client, flags *cleanupplan.Flags) *Catalog {
	c := &Catalog{changed: make(chan struct{}, 1), discovered: make(chan struct{}, 1), honoursExceptions: len(flags.ExceptionNamespaces) > 0}
	var shelves []interface{ follow(cleanupplan.Discovery) }
	changed := func() {
		c.version.Add(1)
		raise(c.changed)
	}
	for _, kind := range engine.Kinds() {
		switch kind.Role {
		case engine.RoleCleanup:
			s := newShelf(ctx, store, kind, func(o storeclient.Object) *Policy { return NewPolicy(kind, o) }, func() { raise(c.changed) })
			c.policies, shelves = append(c.policies, s), append(shelves, s)
		case engine.RoleGlobal:
			c.globals = newShelf(ctx, store, kind, compileGlobal, changed)
			shelves = append(shelves, c.globals)
		case engine.RoleException:
			s := newShelf(ctx, store, kind, func(o storeclient.Object) *cleanupplan.Exception {
				return cleanupplan.NewException(o.String(), o.JSON, flags.ExceptionNamespaces.Has(o.Namespace))
			}, changed)
			c.exceptions, shelves = append(c.exceptions, s), append(shelves, s)
		}
	}
	store.WatchDiscovery(ctx, func(discovery storeclient.Discovery) {
		resources := cleanupplan.Discovery(discovery.Resources)
		for _, s := range shelves {
			s.follow(resources)
		}
		c.discovery.Store(&resources)
		changed()
		raise(c.discovered)
	})
	return c
}

// compileGlobal gives nil for an entry that is invalid or left to another engine. A policy that reads it then gets an
// error, and deletes nothing.
func compileGlobal(object storeclient.Object) *engine.Policy {
	var head metav1.PartialObjectMetadata
	if json.Unmarshal(object.JSON, &head) != nil || policy.IsIgnored(head.Labels) {
		return nil
	}
	compiled, _ := engine.Compile(object.JSON)
	return compiled
}

func raise(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// Changed is raised after any change. It has one listener.
func (c *Catalog) Changed() <-chan struct{} { return c.changed }

// Discovered is raised after a change to discovery. It has one listener.
func (c *Catalog) Discovered() <-chan struct{} { return c.discovered }

// Discovery is nil until the store has sent it.
func (c *Catalog) Discovery() cleanupplan.Discovery {
	if discovery := c.discovery.Load(); discovery != nil {
		return *discovery
	}
	return nil
}

// Ready says what the first complete set is waiting for. A kind that we may not list holds up only itself.
func (c *Catalog) Ready() error {
	if c.Discovery() == nil {
		return errors.New("the store has not sent API discovery yet")
	}
	for _, s := range c.policies {
		if status := s.status(); !status.Synced && status.State != storeclient.Forbidden {
			return fmt.Errorf("%s: not synced (%s): %s", s.kind.Resource, status.State, status.Message)
		}
	}
	return nil
}

// Policies returns the last known policies that are neither being deleted nor left to another engine.
func (c *Catalog) Policies() (policies []*Policy) {
	for _, s := range c.policies {
		policies = append(policies, s.values()...)
	}
	return slices.DeleteFunc(policies, func(p *Policy) bool {
		return p.Metadata.DeletionTimestamp != nil || policy.IsIgnored(p.Metadata.Labels)
	})
}

// Fresh says which of the documents that a policy depends on are not known to be current.
func (c *Catalog) Fresh(p *Policy) error {
	var problems []error
	for _, s := range c.policies {
		if s.kind.Kind == p.Kind.Kind {
			problems = append(problems, s.fresh())
		}
	}
	for _, s := range c.exceptions {
		problems = append(problems, s.fresh())
	}
	if p.usesGlobals || p.IsCEL() && c.honoursExceptions {
		problems = append(problems, c.globals.fresh())
	}
	return errors.Join(problems...)
}

// Attachments returns the exceptions and GlobalContextEntries for a policy that compiled.
func (c *Catalog) Attachments(p *Policy) (exceptions cleanupplan.Exceptions, globals []*engine.Policy, err error) {
	var all []*cleanupplan.Exception
	for _, s := range c.exceptions {
		all = append(all, s.values()...)
	}
	exceptions, err = cleanupplan.ExceptionsFor(p.Compiled.Info(), all)
	if p.usesGlobals || len(exceptions.Honoured) > 0 {
		globals = slices.DeleteFunc(c.globals.values(), func(entry *engine.Policy) bool { return entry == nil })
	}
	return exceptions, globals, err
}

// Version changes whenever the result of Attachments or Discovery may have.
func (c *Catalog) Version() uint64 { return c.version.Load() }
