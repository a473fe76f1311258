package forward

import (
	"context"
	"slices"
	"sync"
	"time"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/forwarded"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	maxHeld      = 1000
	maxHeldBytes = 4 << 20

	askEvery = 500 * time.Millisecond
	// storeAfter is how long a request that has taken effect may be only in the memory of the two services.
	storeAfter = 2 * time.Second
	drainTime  = 5 * time.Second
	// workers is how many requests are followed up at once.
	workers = 4
)

// pending is a request that the background service has not finished with.
type pending struct {
	key     forwarded.Key
	message *backgroundv1.ForwardRequest
	arrived time.Time
}

func newPending(request *policy.Request, rules []policy.Result) (*pending, error) {
	review, err := policy.EncodeReview(request)
	if err != nil {
		return nil, err
	}
	message := &backgroundv1.ForwardRequest{Review: review}
	for _, r := range rules {
		message.Rules = append(message.Rules, &backgroundv1.Rule{
			PolicyKind: r.Policy.Kind.Kind, PolicyNamespace: r.Policy.Namespace, PolicyName: r.Policy.Name, Name: r.Rule.Name,
		})
	}
	return &pending{forwarded.KeyOf(request), message, time.Now()}, nil
}

// hold reports whether there was room.
func (q *Queue) hold(p *pending) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	size := len(p.message.GetReview())
	if len(q.held) >= maxHeld || q.heldBytes+size > maxHeldBytes {
		return false
	}
	q.held, q.heldBytes = append(q.held, p), q.heldBytes+size
	return true
}

func (q *Queue) release(p *pending) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.held = slices.DeleteFunc(q.held, func(other *pending) bool { return other == p })
	q.heldBytes -= len(p.message.GetReview())
}

// Run follows up on the requests that are held until ctx ends, and then stores those that are still pending.
func (q *Queue) Run(ctx context.Context) {
	working, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(drainTime, stop) })()
	for ctx.Err() == nil {
		select {
		case <-time.After(askEvery):
			q.followUpAll(working, false)
		case <-ctx.Done():
		}
	}
	q.followUpAll(working, true)
	if left := q.snapshot(); len(left) > 0 {
		q.total.WithLabelValues("dropped").Add(float64(len(left)))
		q.config.Log.Error("some requests could not be stored, and are lost if the background service has not kept them", "requests", len(left))
	}
}

func (q *Queue) snapshot() []*pending {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.held)
}

func (q *Queue) followUpAll(ctx context.Context, leaving bool) {
	held := q.snapshot()
	var running sync.WaitGroup
	for first := range min(workers, len(held)) {
		running.Go(func() {
			for i := first; i < len(held); i += workers {
				if done := q.followUp(ctx, held[i], leaving); done {
					q.release(held[i])
				}
			}
		})
	}
	running.Wait()
}

// followUp sends a request again, which also hands it to a new leader. It reports whether the request is done or stored.
func (q *Queue) followUp(ctx context.Context, p *pending, leaving bool) bool {
	response, err := q.send(ctx, p.message)
	switch progress := response.GetProgress(); {
	case err == nil && progress == backgroundv1.Progress_PROGRESS_UNSPECIFIED:
		return true
	case err != nil || leaving:
	case progress == backgroundv1.Progress_PROGRESS_AWAITING_EFFECT || time.Since(p.arrived) < storeAfter:
		// A request that another webhook has denied waits for an effect in vain, and is not worth a write.
		return false
	}
	if err := q.store(ctx, p); err != nil {
		q.warn("a pending request is kept only in memory", err)
		return false
	}
	return true
}
