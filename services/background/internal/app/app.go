// Package app wires the background service together.
//
// Every replica follows the policies, and only the leader runs the controllers. At shutdown they stop
// first, then the Lease is released, and then the Events that are left are written.
package app

import (
	"context"
	"errors"
	"sync"

	"github.com/plimsoll-io/plimsoll/services/background/internal/inbox"
	"github.com/plimsoll-io/plimsoll/services/background/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/leader"
	"github.com/plimsoll-io/plimsoll/shared/lookup"
	"github.com/plimsoll-io/plimsoll/shared/service"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const component = "plimsoll-background"

// Spec describes the service.
func Spec() service.Spec {
	o := &options{}
	return service.Spec{
		Name:      "background",
		Summary:   "Applies policies to the objects that a cluster already has.",
		Flags:     o.register,
		Run:       o.run,
		GCPercent: 40,
	}
}

// background is the parts of a running service, which its controllers share.
type background struct {
	*options
	rt       *service.Runtime
	cluster  *kube.Client
	store    *storeclient.Client
	sources  *lookup.Sources
	policies *snapshot.Holder
	events   *kube.Recorder
	elector  *leader.Elector
	inbox    *inbox.Inbox
}

func (o *options) run(ctx context.Context, rt *service.Runtime) error {
	if err := o.check(); err != nil {
		return err
	}
	b := &background{options: o, rt: rt}
	if err := b.connect(); err != nil {
		return err
	}
	defer b.store.Close()
	var stopEvents func()
	b.events, stopEvents = rt.Events(ctx, b.cluster, 0)
	defer stopEvents()

	var following sync.WaitGroup
	defer following.Wait()
	sources, stopSources := context.WithCancel(context.WithoutCancel(ctx))
	defer stopSources()
	b.policies = catalog.NewHolder[snapshot.Snapshot](catalog.New(sources, catalog.Config{
		Store: b.store, Service: "background", Compiler: engine.NewCompiler(engine.Kyverno(), engine.KyvernoCEL()),
		Exceptions: o.inForce.Exceptions(rt.Log), Settings: o.inForce.Settings(rt.Namespace), SkipUnsupported: true, Writes: true, Log: rt.Log,
	}))
	if err := b.listen(sources, &following); err != nil {
		return err
	}
	all := b.controllers()
	following.Go(func() {
		b.policies.Run(sources, func(state catalog.State, _ *snapshot.Snapshot) *snapshot.Snapshot {
			return snapshot.New(state, b.sources, all.use)
		})
	})
	following.Go(func() {
		if err := b.sources.Run(sources); err != nil && sources.Err() == nil {
			rt.Log.Error("cluster data is no longer cached", "error", err)
		}
	})
	rt.ReadyWhen(service.Check{Name: "policies", Func: b.policies.Ready})

	select {
	case <-b.policies.Loaded():
		return b.elector.Run(ctx, all.lead)
	case <-ctx.Done():
		return nil
	}
}

func (b *background) connect() error {
	var err error
	if b.cluster, err = b.rt.Cluster(); err != nil {
		return err
	}
	b.elector = b.rt.Elector(b.cluster, leader.Options{})
	b.store, err = b.rt.Store(b.storeAddrs)
	if err != nil {
		return err
	}
	b.sources, err = lookup.New(lookup.Config{Flags: b.lookups, Store: b.store, Cluster: b.cluster, Shadow: b.rt.Shadow, Log: b.rt.Log, Metrics: b.rt.Metrics})
	if err != nil {
		return errors.Join(err, b.store.Close())
	}
	return nil
}
