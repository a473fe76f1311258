package app

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plimsoll-io/plimsoll/services/cert-injector/internal/inject"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/leader"
)

const (
	// stalledAfter is how long a replica may be cut off from the store before it leaves the Lease to another.
	stalledAfter = 15 * time.Second
	// refusalMemory, added to the retry period, spans two attempts at the Lease that both time out.
	refusalMemory = 10 * time.Second
	conditionPoll = 200 * time.Millisecond
)

// campaign injects whenever this replica leads, until ctx ends. It competes for the Lease only while it can see the targets.
//
// It also injects while the Lease is free but cannot be written. What refuses the write may be a webhook that is
// waiting for its CA, and a second injector does no harm.
func (c *certInjector) campaign(ctx context.Context, injector *inject.Injector) {
	leading := promauto.With(c.rt.Metrics).NewGauge(prometheus.GaugeOpts{
		Name: "plimsoll_cert_injector_leader", Help: "1 on the replica that injects.",
	})
	lead := func(term context.Context) {
		leading.Set(1)
		defer leading.Set(0)
		injector.Lead(term)
	}
	if !c.elect {
		lead(ctx)
		return
	}

	options := c.election
	options.Name, options.Identity, options.Log = component, c.rt.Instance(), c.rt.Log
	lease := &leaseClient{Client: c.cluster, memory: options.RetryPeriod + refusalMemory}
	elector := leader.New(lease, options)
	var electing sync.WaitGroup
	defer electing.Wait()
	electing.Go(func() {
		whenever(ctx, func() bool { return injector.Age() < stalledAfter }, func(able context.Context) {
			_ = elector.Run(able, func(term context.Context) error { // It can only return this function's error.
				<-term.Done()
				return nil
			})
			if ctx.Err() == nil {
				c.rt.Log.Warn("standing down until the store is heard again")
			}
		})
	})
	whenever(ctx, func() bool { return elector.Leading() || lease.refused() }, lead)
}

// leaseClient notes when the Lease cannot be written. An elector tries that only if no other replica holds it.
type leaseClient struct {
	leader.Client

	memory    time.Duration
	refusedAt atomic.Pointer[time.Time]
}

func (l *leaseClient) Create(ctx context.Context, ref kube.Ref, object, into any) error {
	return l.note(l.Client.Create(ctx, ref, object, into))
}

func (l *leaseClient) Update(ctx context.Context, ref kube.Ref, object, into any) error {
	return l.note(l.Client.Update(ctx, ref, object, into))
}

func (l *leaseClient) note(err error) error {
	switch {
	case errors.Is(err, context.Canceled):
	case err == nil || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
		l.refusedAt.Store(nil)
	default:
		l.refusedAt.Store(new(time.Now()))
	}
	return err
}

func (l *leaseClient) refused() bool {
	at := l.refusedAt.Load()
	return at != nil && time.Since(*at) < l.memory
}

// whenever calls work each time that a condition comes true, with a context that ends when it no longer holds.
func whenever(ctx context.Context, condition func() bool, work func(context.Context)) {
	for await(ctx, condition) {
		holding, end := context.WithCancel(ctx)
		var working sync.WaitGroup
		working.Go(func() { work(holding) })
		await(ctx, func() bool { return !condition() })
		end()
		working.Wait()
	}
}

// await reports whether a condition came true before ctx ended.
func await(ctx context.Context, condition func() bool) bool {
	for ctx.Err() == nil && !condition() {
		backoff.Sleep(ctx, conditionPoll)
	}
	return ctx.Err() == nil
}
