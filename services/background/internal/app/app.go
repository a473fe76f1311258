// Package app wires the background service together.
//
// Every replica follows the policies, and only the leader runs the controllers. At shutdown they stop
// first, then the Lease is released, and then the Events that are left are written.
package app

import (
	"context"
	"errors"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/plimsoll-io/plimsoll/services/background/internal/inbox"
	"github.com/plimsoll-io/plimsoll/services/background/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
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
	policies *snapshot.Keeper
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

	var following sync.WaitGroup
	defer following.Wait()
	sources, stopSources := context.WithCancel(context.WithoutCancel(ctx))
	defer stopSources()
	b.policies = snapshot.NewKeeper(catalog.New(sources, catalog.Config{
		Store: b.store, Service: "background", Exceptions: o.inForce.Exceptions(rt.Log), Settings: o.inForce.Settings(rt.Namespace),
		SkipUnsupported: true, Writes: true, Log: rt.Log,
	}), b.sources)
	if err := b.listen(sources, &following); err != nil {
		return err
	}
	all := b.controllers()
	following.Go(func() { b.policies.Run(sources, all.use) })
	following.Go(func() { b.events.Run(sources) })
	following.Go(func() {
		if err := b.sources.Run(sources); err != nil && sources.Err() == nil {
			rt.Log.Error("cluster data is no longer cached", "error", err)
		}
	})
	rt.ReadyWhen(service.Check{Name: "policies", Func: b.policies.Ready})

	// A replica that has no policies could only keep the Lease from one that has.
	select {
	case <-b.policies.Loaded():
		return b.elector.Run(ctx, all.lead)
	case <-ctx.Done():
		return nil
	}
}

func (b *background) connect() error {
	identity, err := b.rt.Identity()
	if err != nil {
		return err
	}
	if b.cluster, err = b.rt.Cluster(); err != nil {
		return err
	}
	b.events = kube.NewRecorder(b.cluster, kube.RecorderOptions{Component: component, Log: b.rt.Log, Metrics: b.rt.Metrics})
	b.elector = leader.New(b.cluster, leader.Options{Namespace: b.rt.Namespace, Name: component, Identity: b.rt.Instance(), Log: b.rt.Log})
	b.rt.Metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "plimsoll_background_leader", Help: "1 on the replica that acts."}, func() float64 {
		if b.elector.Leading() {
			return 1
		}
		return 0
	}))
	b.store, err = storeclient.New(storeclient.Config{Addresses: b.storeAddrs, TLS: identity.ClientConfig("store"), Logger: b.rt.Log})
	if err != nil {
		return err
	}
	b.sources, err = lookup.New(lookup.Config{Flags: b.lookups, Store: b.store, Cluster: b.cluster, Shadow: b.rt.Shadow, Log: b.rt.Log, Metrics: b.rt.Metrics})
	if err != nil {
		return errors.Join(err, b.store.Close())
	}
	return nil
}
