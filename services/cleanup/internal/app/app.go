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
	"github.com/plimsoll-io/plimsoll/shared/imageclient"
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
	elector := rt.Elector(cluster, leader.Options{RetryPeriod: o.retryPeriod, RenewDeadline: 5 * o.retryPeriod, LeaseDuration: 15 * o.retryPeriod / 2})
	catalog := policies.New(ctx, store, engine.NewCompiler(engine.Kyverno(), engine.KyvernoCEL()), o.scope.ExceptionNamespaces, o.quotas)
	env, err := lookup.Direct(cluster, o.lookups)
	if err != nil {
		return err
	}
	images, err := imageclient.New(o.images, rt.Identity, rt.Metrics)
	if err != nil {
		return err
	}
	defer images.Close()
	env.Images, env.DryRun = images, rt.Shadow

	protection := o.scope.Protection(rt.Namespace)
	guarded := &deleter.Deleter{Client: cluster, Limiter: rate.NewLimiter(rate.Limit(o.deletesPerSecond), o.deleteBurst), Leading: elector.Leading}
	scheduled := scheduler.Config{
		Catalog: catalog, Cluster: cluster, Deleter: guarded, Env: env, Protection: protection,
		May: func(ctx context.Context, verb string, ref kube.Ref) (bool, error) {
			return cluster.May(ctx, nil, verb, ref)
		},
		Settings: func(ctx context.Context) (cleanupplan.Settings, error) {
			return o.scope.ReadSettings(ctx, cluster, rt.Namespace)
		},
		Record: events.Record, Metrics: scheduler.NewMetrics(rt.Metrics), Tracer: rt.Traces.Tracer(component), Log: rt.Log,
	}
	expiring := expiry.Config{
		Subscribe: func(ctx context.Context, s storeclient.Subscription, h storeclient.Handler[expiry.Entry]) expiry.View {
			return storeclient.Subscribe(ctx, store, s, h)
		},
		Discovery: catalog, Cluster: cluster, Deleter: guarded, Protection: protection, Interval: o.ttlInterval, Grace: o.ttlGrace,
		Record: events.Record, Metrics: expiry.NewMetrics(rt.Metrics), Log: rt.Log,
	}

	rt.ReadyWhen(service.Check{Name: "policies", Func: catalog.Ready})
	for catalog.Ready() != nil && ctx.Err() == nil {
		time.Sleep(readyPoll)
	}
	return elector.Run(ctx, func(term context.Context) error {
		var running sync.WaitGroup
		running.Go(func() { expiry.Run(term, expiring) })
		scheduler.Run(term, scheduled)
		running.Wait()
		return nil
	})
}
