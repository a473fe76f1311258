// Package policies keeps what the store streams about cleanup: the policies, compiled, their exceptions,
// GlobalContextEntries and API discovery. It does not use catalog.Catalog, which keeps a stand-in or an earlier
// version in force for a broken document: nothing may be deleted by a policy other than the stored one.
//
// Documents are compiled on their views' goroutines. All methods are safe for concurrent use, and none blocks.
package policies

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/settings"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

// Catalog follows the store.
type Catalog struct {
	policies   []*catalog.KindView[*Policy]
	exceptions []*catalog.KindView[*cleanupplan.Exception]
	globals    *catalog.KindView[*engine.Policy]
	apis       atomic.Pointer[discovery.Index]

	honoursExceptions bool

	changed, discovered wakeup.Signal
	// version counts the changes to exceptions, GlobalContextEntries and discovery.
	version atomic.Uint64
}

// New subscribes until ctx ends. The exceptions of the given namespaces are honoured.
func New(ctx context.Context, store *storeclient.Client, compiler *engine.Compiler, honoured settings.Namespaces, quotas catalog.Quotas) *Catalog {
	c := &Catalog{changed: wakeup.New(), discovered: wakeup.New(), honoursExceptions: len(honoured) > 0}
	var views []interface{ Follow(*discovery.Index) }
	changed := func() {
		c.version.Add(1)
		c.changed.Raise()
	}
	for _, kind := range compiler.Kinds() {
		quota := quotas.Of(kind)
		switch kind.Role {
		case engine.RoleCleanup:
			view := open(ctx, store, kind, quota, func(o storeclient.Object) *Policy {
				p := NewPolicy(compiler, kind, o)
				if o.Withheld {
					p.Compiled, p.Problem = nil, quota.OverCeiling(kind, o.Namespace)
				}
				return p
			}, c.changed.Raise)
			c.policies, views = append(c.policies, view), append(views, view)
		case engine.RoleGlobal:
			c.globals = open(ctx, store, kind, quota, func(o storeclient.Object) *engine.Policy { return compileGlobal(compiler, o) }, changed)
			views = append(views, c.globals)
		case engine.RoleException:
			view := open(ctx, store, kind, quota, func(o storeclient.Object) *cleanupplan.Exception {
				if o.Withheld {
					return cleanupplan.UnreadException(o.String(), quota.OverCeiling(kind, o.Namespace))
				}
				return cleanupplan.NewException(compiler, o.String(), o.JSON, honoured.Has(o.Namespace))
			}, changed)
			c.exceptions, views = append(c.exceptions, view), append(views, view)
		}
	}
	store.WatchDiscovery(ctx, func(served storeclient.Discovery) {
		apis := discovery.NewIndex(served)
		for _, view := range views {
			view.Follow(apis)
		}
		c.apis.Store(apis)
		changed()
		c.discovered.Raise()
	})
	return c
}

func open[T any](ctx context.Context, store *storeclient.Client, kind engine.Kind, quota catalog.Quota, decode func(storeclient.Object) T, changed func()) *catalog.KindView[T] {
	return catalog.OpenKind(ctx, catalog.SubscriberFor[T](store, "cleanup policies").Within(quota), kind, decode, changed)
}

// valuesOf returns what is known so far. Fresh says whether that is all.
func valuesOf[T any](views ...*catalog.KindView[T]) (values []T) {
	for _, view := range views {
		items, _ := view.List()
		for _, item := range items {
			values = append(values, item.Value)
		}
	}
	return values
}

// compileGlobal gives nil for an entry that is invalid or left to another engine. A policy that reads it then gets an
// error, and deletes nothing.
func compileGlobal(compiler *engine.Compiler, object storeclient.Object) *engine.Policy {
	var head metav1.PartialObjectMetadata
	if json.Unmarshal(object.JSON, &head) != nil || policy.IsIgnored(head.Labels) {
		return nil
	}
	compiled, _ := compiler.Compile(object.JSON)
	return compiled
}

// Changed is raised after any change. It has one listener.
func (c *Catalog) Changed() <-chan struct{} { return c.changed }

// Discovered is raised after a change to discovery. It has one listener.
func (c *Catalog) Discovered() <-chan struct{} { return c.discovered }

// Discovery is nil until the store has sent it.
func (c *Catalog) Discovery() *discovery.Index { return c.apis.Load() }

// Ready says what the first complete set is waiting for. A kind that we may not list holds up only itself.
func (c *Catalog) Ready() error {
	if c.Discovery() == nil {
		return errors.New("the store has not sent API discovery yet")
	}
	for _, view := range c.policies {
		if status := view.Status(); !status.Synced && status.State != storeclient.Forbidden {
			return fmt.Errorf("%s: not synced (%s): %s", view.Kind.Resource, status.State, status.Message)
		}
	}
	return nil
}

// Policies returns the last known policies that are neither being deleted nor left to another engine.
func (c *Catalog) Policies() []*Policy {
	return slices.DeleteFunc(valuesOf(c.policies...), func(p *Policy) bool {
		return p.Metadata.DeletionTimestamp != nil || policy.IsIgnored(p.Metadata.Labels)
	})
}

// Fresh says which of the documents that a policy depends on are not known to be current.
func (c *Catalog) Fresh(p *Policy) error {
	var problems []error
	for _, view := range c.policies {
		if view.Kind.Kind == p.Kind.Kind {
			problems = append(problems, view.CheckFresh())
		}
	}
	for _, view := range c.exceptions {
		problems = append(problems, view.CheckFresh())
	}
	if p.usesGlobals || c.honoursExceptions && !p.Kind.Traits.NamedRules {
		problems = append(problems, c.globals.CheckFresh())
	}
	return errors.Join(problems...)
}

// Attachments returns the exceptions and GlobalContextEntries for a policy that compiled.
func (c *Catalog) Attachments(p *Policy) (exceptions cleanupplan.Exceptions, globals []*engine.Policy, err error) {
	exceptions, err = cleanupplan.ExceptionsFor(p.Compiled.Info(), valuesOf(c.exceptions...))
	if p.usesGlobals || len(exceptions.Honoured) > 0 {
		globals = slices.DeleteFunc(valuesOf(c.globals), func(entry *engine.Policy) bool { return entry == nil })
	}
	return exceptions, globals, err
}

// Version changes whenever the result of Attachments or Discovery may have.
func (c *Catalog) Version() uint64 { return c.version.Load() }
