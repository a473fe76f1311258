// Package expiry deletes objects whose TTL label says that they are due.
//
// It holds a deadline for each labelled object, streamed by the store, and queues only those that are near.
// The stream merely says when to look: the object is read from the API server, and judged as it is then.
// One goroutine follows discovery, and a few workers delete.
package expiry

import (
	"context"
	"log/slog"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"

	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/deleter"
	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const (
	workers = 4
	// Each scanInterval, what is due within twice that is queued. That also retries what was refused.
	scanInterval = 30 * time.Second
	retryAfter   = time.Second
)

// Cluster is the part of kube.Client that expiry uses.
type Cluster interface {
	cleanupplan.Scanner
	May(ctx context.Context, user *authorizationv1.SubjectAccessReviewSpec, verb string, ref kube.Ref) (bool, error)
	Rules(ctx context.Context) (authorizationv1.SubjectRulesReviewStatus, error)
}

// Discovery is the part of policies.Catalog that expiry reads.
type Discovery interface {
	Discovery() *discovery.Index
	Discovered() <-chan struct{}
}

// View is the part of a storeclient.View that expiry reads.
type View interface {
	Get(storeclient.Key) (value Entry, found, fresh bool)
	List() ([]storeclient.Item[Entry], storeclient.Status)
}

// Config is what expiry needs.
type Config struct {
	// Subscribe opens a view that lasts until its context ends.
	Subscribe  func(context.Context, storeclient.Subscription, storeclient.Handler[Entry]) View
	Discovery  Discovery
	Cluster    Cluster
	Deleter    *deleter.Deleter
	Protection cleanupplan.Protection
	// Interval is how often the rights to delete are checked.
	Interval time.Duration
	// Grace is how long an existing object lives on after it is given a TTL that is overdue already.
	Grace time.Duration

	Record  func(kube.Event)
	Metrics *Metrics
	Log     *slog.Logger
}

type controller struct {
	Config
	queue workqueue.TypedDelayingInterface[task]
	// watches and rights belong to Run's goroutine.
	rights  rights
	watches map[schema.GroupVersionResource]*watch
}

// task is an object to look at.
type task struct {
	*watch
	storeclient.Key
}

// Run works until ctx ends, and returns when the workers have stopped.
func Run(ctx context.Context, config Config) {
	c := &controller{Config: config, queue: workqueue.NewTypedDelayingQueue[task](), watches: map[schema.GroupVersionResource]*watch{}}
	c.rights = rights{cluster: config.Cluster, interval: config.Interval}
	var running sync.WaitGroup
	defer running.Wait()
	defer c.queue.ShutDown()
	defer c.Metrics.tracked.Reset()
	for range workers {
		running.Go(func() { c.work(ctx) })
	}
	scan, check := time.NewTicker(scanInterval), time.NewTimer(0)
	defer scan.Stop()
	defer check.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-scan.C:
			for _, w := range c.watches {
				items, status := w.view.List()
				c.plan(w, items, status)
			}
		case <-c.Discovery.Discovered():
			check.Reset(0)
		case <-check.C:
			check.Reset(c.follow(ctx))
		}
	}
}

// follow watches the resources that we may delete, and says when to check again.
func (c *controller) follow(ctx context.Context) time.Duration {
	wanted := map[schema.GroupVersionResource]bool{}
	err := c.rights.check(ctx, cleanupplan.Deletable(c.Discovery.Discovery()), func(listing cleanupplan.Listing) {
		wanted[listing.Resource] = true
		if c.watches[listing.Resource] == nil {
			c.watches[listing.Resource] = c.open(ctx, listing)
		}
	})
	if err != nil {
		if ctx.Err() == nil {
			c.Log.Warn("cannot check which resources may be deleted by TTL", "error", err)
		}
		return min(c.Interval, 5*retryAfter)
	}
	for resource, w := range c.watches {
		if !wanted[resource] {
			w.close()
			delete(c.watches, resource)
			c.Metrics.tracked.DeleteLabelValues(w.name())
		}
	}
	return c.Interval
}

func (c *controller) work(ctx context.Context) {
	for {
		t, stopped := c.queue.Get()
		if stopped {
			return
		}
		if ctx.Err() == nil {
			if again := c.expire(ctx, t); !again.IsZero() {
				c.enqueue(t, again)
			}
		}
		c.queue.Done(t)
	}
}

// enqueue leaves what is far off to a later scan.
func (c *controller) enqueue(t task, at time.Time) {
	if wait := time.Until(at); wait < 2*scanInterval {
		c.queue.AddAfter(t, wait)
	}
}
