// Package inject keeps the CA bundles of annotated webhook configurations, CRDs and APIServices current.
//
// Every replica follows the targets. Only during [Injector.Lead] are sources followed and targets written. One
// goroutine then owns all state and never waits for the network: reads and writes run beside it, a few at a time,
// and hand their outcome back. Nothing is written from a view that is not fresh, and each write is conditional on
// the version that it was worked out from, so a second leader can do no harm.
package inject

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

// Client is the part of kube.Client that an Injector needs.
type Client interface {
	Get(ctx context.Context, ref kube.Ref, into any) error
	ApplyAs(ctx context.Context, ref kube.Ref, manager string, object any) error
}

// Config is what an Injector needs.
type Config struct {
	Client Client
	Store  *storeclient.Client
	Kinds  []Kind
	Limits Limits
	// Merge keeps the unexpired certificates that a target already has.
	Merge bool
	// APIServerCA returns PEM, or nothing if the CA is not known.
	APIServerCA func() []byte
	Record      func(kube.Event)
	Log         *slog.Logger
	Metrics     prometheus.Registerer
}

// Injector follows the targets.
type Injector struct {
	config  Config
	watches []watch
	woken   wakeup.Signal
	metrics metrics
}

type watch struct {
	kind *Kind
	view *storeclient.View[*target]
}

type metrics struct {
	targets *prometheus.GaugeVec
	writes  *prometheus.CounterVec
	reads   prometheus.Counter
}

// New follows the targets until ctx ends.
func New(ctx context.Context, config Config) *Injector {
	factory := promauto.With(config.Metrics)
	in := &Injector{config: config, woken: wakeup.New(), metrics: metrics{
		targets: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "plimsoll_cert_injector_targets", Help: "Objects that ask for a CA, as the leader sees them.",
		}, []string{"kind", "state"}),
		writes: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "plimsoll_cert_injector_writes_total", Help: "Attempts to write a target.",
		}, []string{"kind", "result"}),
		reads: factory.NewCounter(prometheus.CounterOpts{
			Name: "plimsoll_cert_injector_source_reads_total", Help: "Reads of Secrets that targets name.",
		}),
	}}
	for _, kind := range config.Kinds {
		view := storeclient.Subscribe(ctx, config.Store, kind.subscription(), storeclient.Handler[*target]{
			Decode: kind.decode,
			Notify: func(storeclient.Update[*target]) { in.woken.Raise() },
		})
		in.watches = append(in.watches, watch{&kind, view})
		factory.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "plimsoll_cert_injector_kind_fresh", Help: "1 while the store keeps this kind of target current. At 0, none is written.",
			ConstLabels: prometheus.Labels{"kind": kind.name},
		}, func() float64 {
			if view.Status().Fresh() {
				return 1
			}
			return 0
		})
	}
	return in
}

// Ready fails until one kind of target has its first snapshot. A kind that is slow to list, or cannot be listed,
// does not hold up the others.
func (in *Injector) Ready() error {
	var err error
	for _, w := range in.watches {
		status := w.view.Status()
		if status.Synced {
			return nil
		}
		err = fmt.Errorf("%s are not known (%s): %s", w.kind.Resource, status.State, status.Message)
	}
	return err
}

// Age is how long ago any kind of target was last known to be current.
func (in *Injector) Age() time.Duration {
	age := time.Duration(math.MaxInt64)
	for _, w := range in.watches {
		if status := w.view.Status(); status.Synced {
			age = min(age, status.Age())
		}
	}
	return age
}
