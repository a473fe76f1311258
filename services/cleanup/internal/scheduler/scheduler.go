// Package scheduler runs each policy when it is due, and writes its status.
//
// Each policy has one goroutine for as long as it is unchanged and this replica leads. The only durable
// state is status.lastExecutionTime, which is written after a run: whoever leads next repeats a run that
// was cut short. At most three policies run at once.
package scheduler

import (
	"context"
	"log/slog"
	"sync"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/semaphore"

	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/deleter"
	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/policies"
	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/policystatus"
)

const concurrentRuns = 3

// Catalog is the part of policies.Catalog that the scheduler reads.
type Catalog interface {
	Changed() <-chan struct{}
	Policies() []*policies.Policy
	Discovery() *discovery.Index
	Fresh(*policies.Policy) error
	Attachments(*policies.Policy) (exceptions cleanupplan.Exceptions, globals []*engine.Policy, err error)
	Version() uint64
}

// Cluster is the part of kube.Client that the scheduler uses.
type Cluster interface {
	cleanupplan.Scanner
	cleanupplan.Getter
	policystatus.Patcher
}

// Config is what the scheduler needs.
type Config struct {
	Catalog    Catalog
	Cluster    Cluster
	Deleter    *deleter.Deleter
	Env        policy.Env
	Protection cleanupplan.Protection
	Settings   func(context.Context) (cleanupplan.Settings, error)
	// May asks about the service's own rights.
	May func(ctx context.Context, verb string, ref kube.Ref) (bool, error)

	Record  func(kube.Event)
	Metrics *Metrics
	Tracer  trace.Tracer
	Log     *slog.Logger
}

// Run works until ctx ends, and returns when every run has stopped.
func Run(ctx context.Context, config Config) {
	slots, workers := semaphore.NewWeighted(concurrentRuns), map[*policies.Policy]*worker{}
	var running sync.WaitGroup
	for ctx.Err() == nil {
		current := config.Catalog.Policies()
		retire(workers, current, config.Metrics)
		for _, p := range current {
			if w := workers[p]; w != nil {
				w.woken.Raise()
				continue
			}
			w := newWorker(&config, p, slots)
			var own context.Context
			own, w.stop = context.WithCancel(ctx)
			workers[p] = w
			running.Go(func() { w.run(own) })
		}
		select {
		case <-config.Catalog.Changed():
		case <-ctx.Done():
		}
	}
	retire(workers, nil, config.Metrics)
	running.Wait()
}

// retire ends the workers of versions that are gone, and waits for them, so that a policy never has two.
func retire(workers map[*policies.Policy]*worker, current []*policies.Policy, metrics *Metrics) {
	versions, names := make(map[*policies.Policy]bool, len(current)), make(map[string]bool, len(current))
	for _, p := range current {
		versions[p], names[p.String()] = true, true
	}
	for p, w := range workers {
		if versions[p] {
			continue
		}
		w.stop()
		<-w.done
		delete(workers, p)
		if !names[p.String()] {
			metrics.forget(p)
		}
	}
}
