// Package controller decides when each EncryptedResource gets a pass.
//
// Every replica follows the parents' metadata. The leader queues them all when its term begins, and each again when
// it, its key or a child changes. A parent is never in two passes at once, and no pass starts while the store is
// not fresh.
package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/attribute"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/plimsoll-io/plimsoll/services/decryption/internal/child"
	"github.com/plimsoll-io/plimsoll/services/decryption/internal/problem"
	"github.com/plimsoll-io/plimsoll/services/decryption/internal/reconcile"
	"github.com/plimsoll-io/plimsoll/services/decryption/internal/track"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/encryption/razee"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/tracing"
)

const (
	firstRetry   = 250 * time.Millisecond
	longestRetry = time.Minute
	// repairDelay gathers the changes to a parent's children, and slows a fight with another controller over one.
	repairDelay   = 200 * time.Millisecond
	freshnessPoll = 200 * time.Millisecond
	resyncJitter  = 0.2
)

// Config is what a Controller needs.
type Config struct {
	Store      *storeclient.Client
	Reconciler *reconcile.Reconciler
	Workers    int
	// Resync is how soon a parent gets another pass if the store cannot watch all that it depends on.
	Resync  time.Duration
	Metrics prometheus.Registerer
}

// Controller follows the parents.
type Controller struct {
	config  Config
	seed    maphash.Seed
	parents *storeclient.View[summary]
	metrics *metrics

	mu      sync.Mutex // guards digests and queue
	digests map[storeclient.Key]uint64
	queue   queue // nil unless leading
}

type queue = workqueue.TypedRateLimitingInterface[storeclient.Key]

// summary is the part of a parent whose change needs a pass. Our own writes to a parent do not change its digest.
type summary struct {
	digest       uint64
	hasFinalizer bool
}

// New follows the parents until ctx ends.
func New(ctx context.Context, config Config) *Controller {
	c := &Controller{config: config, seed: maphash.MakeSeed(), digests: map[storeclient.Key]uint64{}}
	subscription := storeclient.Subscription{Group: razee.Group, Version: razee.Version, Resource: razee.Plural, Reason: "parents"}
	for _, field := range []string{"uid", "generation", "deletionTimestamp", "labels", "finalizers"} {
		subscription.Fields = append(subscription.Fields, []string{"metadata", field})
	}
	c.parents = storeclient.Subscribe(ctx, config.Store, subscription, storeclient.Handler[summary]{Decode: c.summarize, Notify: c.notice})
	c.metrics = newMetrics(config.Metrics, c.waiting)
	return c
}

func (c *Controller) summarize(object storeclient.Object) summary {
	var parent metav1.PartialObjectMetadata
	_ = json.Unmarshal(object.JSON, &parent) // The pass reads the parent for itself.
	state := fmt.Sprintln(parent.UID, parent.Generation, parent.DeletionTimestamp != nil, parent.Labels)
	return summary{maphash.String(c.seed, state), slices.Contains(parent.Finalizers, reconcile.Finalizer)}
}

func (c *Controller) notice(update storeclient.Update[summary]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	add := func(key storeclient.Key) {
		if c.queue != nil {
			c.queue.Add(key)
		}
	}
	if update.Reset {
		for key := range c.digests {
			add(key)
		}
		clear(c.digests)
	}
	for _, item := range update.Changed {
		if last, known := c.digests[item.Key]; !known || last != item.Value.digest || !item.Value.hasFinalizer {
			c.digests[item.Key] = item.Value.digest
			add(item.Key)
		}
	}
	// A last pass finds it gone and drops its marks.
	for _, key := range update.Deleted {
		delete(c.digests, key)
		add(key)
	}
}

func (c *Controller) waiting() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.queue == nil {
		return 0
	}
	return c.queue.Len()
}

// Ready fails until the parents are known.
func (c *Controller) Ready() error {
	if status := c.parents.Status(); !status.Synced {
		return fmt.Errorf("waiting for the first snapshot (%s: %s)", status.State, status.Message)
	}
	return nil
}

// WaitReady blocks until Ready passes.
func (c *Controller) WaitReady(ctx context.Context) error { return c.parents.WaitSynced(ctx) }

// Lead runs passes until the term ends, and returns when all have stopped.
func (c *Controller) Lead(term context.Context) {
	q := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[storeclient.Key](firstRetry, longestRetry))
	c.use(q)
	defer c.use(nil)
	defer c.metrics.reset()

	tracker := track.New(func(parent storeclient.Key) { q.AddAfter(parent, repairDelay) })
	var running sync.WaitGroup
	running.Go(func() { tracker.Run(term, c.config.Store, child.Label) })
	for range c.config.Workers {
		running.Go(func() {
			for key, stopped := q.Get(); !stopped && c.awaitFresh(term); key, stopped = q.Get() {
				c.work(term, q, tracker, key)
			}
		})
	}
	<-term.Done()
	q.ShutDown()
	running.Wait()
}

func (c *Controller) use(q queue) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue = q
	if q != nil {
		for key := range c.digests {
			q.Add(key)
		}
	}
}

func (c *Controller) awaitFresh(term context.Context) bool {
	for term.Err() == nil && !c.parents.Status().Fresh() {
		backoff.Sleep(term, freshnessPoll)
	}
	return term.Err() == nil
}

func (c *Controller) work(term context.Context, q queue, tracker *track.Tracker, key storeclient.Key) {
	defer q.Done(key)
	marks := tracker.Begin(key)
	ctx, span := tracing.Root(term, "decrypt", tracing.About(razee.Plural+"."+razee.Group, key.Namespace, key.Name)...)
	outcome := c.config.Reconciler.Reconcile(ctx, key, marks)
	span.SetAttributes(attribute.String("decryption.reason", string(outcome.Reason)))
	tracing.End(span, outcome.Retry)
	watched := marks.End()
	c.metrics.observe(key, outcome)
	if outcome.Retry {
		q.AddRateLimited(key)
		return
	}
	q.Forget(key)
	// A signature that is dated ahead of our clock becomes valid with no change to anything.
	if !watched || outcome.Reason == problem.SignatureInvalid {
		q.AddAfter(key, wait.Jitter(c.config.Resync, resyncJitter))
	}
}
