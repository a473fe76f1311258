// Package app wires the cleanup service together.
//
// Every replica follows the policies, and only the leader deletes. At shutdown deleting stops first,
// then the Lease is released, and then the Events that are left are written.
package app

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/deleter"
	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/expiry"
	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/policies"
	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/scheduler"
	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/leader"
	"github.com/plimsoll-io/plimsoll/shared/lookup"
	"github.com/plimsoll-io/plimsoll/shared/service"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const (
	component = "plimsoll-cleanup"
	readyPoll = 20 * time.Millisecond
)

// Spec describes the service.
func Spec() service.Spec {
	o := &options{}
	return service.Spec{
		Name:      "cleanup",
		Summary:   "Deletes objects on the schedules of cleanup and deleting policies, and when their TTL label is over.",
		Flags:     o.register,
		Run:       o.run,
		GCPercent: 25,
	}
}

// cleanup is the parts of a running service.
type cleanup struct {
	*options
	rt      *service.Runtime
	cluster *kube.Client
	store   *storeclient.Client
	catalog *policies.Catalog
	events  *kube.Recorder
	elector *leader.Elector
}

func (o *options) run(ctx context.Context, rt *service.Runtime) error {
	if err := o.check(); err != nil {
		return err
	}
	cluster, err := rt.Cluster()
	if err != nil {
		return err
	}
	store, err := rt.Store(o.storeAddrs)
	if err != nil {
		return err
	}
	defer store.Close()
	events, stopEvents := rt.Events(ctx, cluster, o.queuedEvents)
	defer stopEvents()
	c := &cleanup{options: o, rt: rt, cluster: cluster, store: store, events: events}
	c.elector = rt.Elector(cluster, leader.Options{RetryPeriod: o.retryPeriod, RenewDeadline: 5 * o.retryPeriod, LeaseDuration: 15 * o.retryPeriod / 2})
	c.catalog = policies.New(ctx, c.store, engine.NewCompiler(engine.Kyverno(), engine.KyvernoCEL()), o.scope.ExceptionNamespaces)
	lead, err := c.leaderWork()
	if err != nil {
		return err
	}
	rt.ReadyWhen(service.Check{Name: "policies", Func: c.catalog.Ready})
	for c.catalog.Ready() != nil && ctx.Err() == nil {
		time.Sleep(readyPoll)
	}
	return c.elector.Run(ctx, lead)
}

// leaderWork returns what is done in each term.
func (c *cleanup) leaderWork() (func(context.Context) error, error) {
	env, err := lookup.Direct(c.cluster, c.lookups)
	if err != nil {
		return nil, err
	}
	env.DryRun = c.rt.Shadow
	protection := c.scope.Protection(c.rt.Namespace)
	guarded := &deleter.Deleter{Client: c.cluster, Limiter: rate.NewLimiter(rate.Limit(c.deletesPerSecond), c.deleteBurst), Leading: c.elector.Leading}
	scheduled := scheduler.Config{
		Catalog: c.catalog, Cluster: c.cluster, Deleter: guarded, Env: env, Protection: protection,
		Settings: func(ctx context.Context) (cleanupplan.Settings, error) {
			return c.scope.ReadSettings(ctx, c.cluster, c.rt.Namespace)
		},
		Record: c.events.Record, Metrics: scheduler.NewMetrics(c.rt.Metrics), Tracer: c.rt.Traces.Tracer(component), Log: c.rt.Log,
	}
	labels := expiry.Config{
		Subscribe: func(ctx context.Context, s storeclient.Subscription, h storeclient.Handler[expiry.Entry]) expiry.View {
			return storeclient.Subscribe(ctx, c.store, s, h)
		},
		Discovery: c.catalog, Cluster: c.cluster, Deleter: guarded, Protection: protection, Interval: c.ttlInterval, Grace: c.ttlGrace,
		Record: c.events.Record, Metrics: expiry.NewMetrics(c.rt.Metrics), Log: c.rt.Log,
	}
	return func(term context.Context) error {
		var running sync.WaitGroup
		running.Go(func() { expiry.Run(term, labels) })
		scheduler.Run(term, scheduled)
		running.Wait()
		return nil
	}, nil
}
