// Package app wires the cleanup service together.
//
// Every replica follows the policies, and only the leader deletes. At shutdown deleting stops first,
// then the Lease is released, and then the Events that are left are written.
package app

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/catalog"
	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/deleter"
	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/expiry"
	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/scheduler"
	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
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
	catalog *catalog.Catalog
	events  *kube.Recorder
	elector *leader.Elector
}

func (o *options) run(ctx context.Context, rt *service.Runtime) error {
	if err := o.check(); err != nil {
		return err
	}
	c := &cleanup{options: o, rt: rt}
	if err := c.connect(); err != nil {
		return err
	}
	defer c.store.Close()
	c.catalog = catalog.New(ctx, c.store, &o.scope)
	lead, err := c.leaderWork()
	if err != nil {
		return err
	}
	var recording sync.WaitGroup
	defer recording.Wait()
	events, stopEvents := context.WithCancel(context.WithoutCancel(ctx))
	defer stopEvents()
	recording.Go(func() { c.events.Run(events) })

	rt.ReadyWhen(service.Check{Name: "policies", Func: c.catalog.Ready})
	// A replica that has no policies could only keep the Lease from one that has.
	for c.catalog.Ready() != nil && ctx.Err() == nil {
		time.Sleep(readyPoll)
	}
	return c.elector.Run(ctx, lead)
}

func (c *cleanup) connect() error {
	identity, err := c.rt.Identity()
	if err != nil {
		return err
	}
	if c.cluster, err = c.rt.Cluster(); err != nil {
		return err
	}
	c.events = kube.NewRecorder(c.cluster, kube.RecorderOptions{Component: component, Log: c.rt.Log, Metrics: c.rt.Metrics, QueueLength: c.queuedEvents})
	c.elector = leader.New(c.cluster, leader.Options{
		Namespace: c.rt.Namespace, Name: component, Log: c.rt.Log, Identity: c.rt.Instance(),
		RetryPeriod: c.retryPeriod, RenewDeadline: 5 * c.retryPeriod, LeaseDuration: 15 * c.retryPeriod / 2,
	})
	c.rt.Metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "plimsoll_cleanup_leader", Help: "1 on the replica that deletes."}, func() float64 {
		if c.elector.Leading() {
			return 1
		}
		return 0
	}))
	c.store, err = storeclient.New(storeclient.Config{Addresses: c.storeAddrs, TLS: identity.ClientConfig("store"), Logger: c.rt.Log})
	return err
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
	policies := scheduler.Config{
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
		scheduler.Run(term, policies)
		running.Wait()
		return nil
	}, nil
}
