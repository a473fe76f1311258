package waiting

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/memlimit"
)

// GateConfig describes a Gate.
type GateConfig struct {
	// Calls is how many may be open at once. One lane gets half.
	Calls int64
	// QueueTimeout is how long a call may wait for its turn.
	QueueTimeout time.Duration
	// Patience is how long a failed call must have lasted to count as unanswered. Requesters choose their own
	// deadlines, so a short wait proves nothing.
	Patience time.Duration
	// Glance, if set, is the time that a review's call still gets while such calls go unanswered. It is for a source that
	// has a cache and goes on fetching, and so may have the answer by now.
	Glance time.Duration
	// Skipped, if set, is told of each error that wraps ErrDown or ErrCrowded.
	Skipped func(error)
}

// Gate stands before one kind of source. It is safe for concurrent use.
type Gate struct {
	config  GateConfig
	calls   *Shares
	outages *outages
}

// NewGate returns a gate that knows of no outage.
func NewGate(config GateConfig) *Gate {
	return &Gate{config: config, calls: NewShares(config.Calls), outages: newOutages()}
}

// Do makes a call once its lane has a turn, unless its rule is postponed or such calls go unanswered. The target is
// what is asked for at the destination, and appears in no error.
func (g *Gate) Do(ctx context.Context, destination, target string, call func(context.Context) error) error {
	r := g.outages.routeOf(LaneOf(ctx, destination), target, IsScan(ctx))
	err := g.do(ctx, r, call)
	if g.config.Glance > 0 && errors.Is(err, ErrDown) && !IsScan(ctx) {
		err = g.glance(ctx, r.lane, call)
	}
	if g.config.Skipped != nil && (errors.Is(err, ErrDown) || errors.Is(err, ErrCrowded)) {
		g.config.Skipped(err)
	}
	return err
}

func (g *Gate) do(ctx context.Context, r route, call func(context.Context) error) error {
	if g.outages.isDown(r) {
		return Down(ctx, r.lane.Destination)
	}
	if postpones(ctx) {
		return ErrPostponed
	}
	return visitOf(ctx).wait(ctx, r.lane, func(ctx context.Context) (err error) {
		if err := g.awaitTurn(ctx, r.lane); err != nil {
			return err
		}
		defer g.calls.Release(r.lane, 1)
		if open := g.outages.begin(r); !open {
			return Down(ctx, r.lane.Destination)
		}
		began, how := time.Now(), abandoned
		defer func() { g.outages.end(r, began, how) }()
		err = call(ctx)
		how = g.endingOf(ctx, err, time.Since(began))
		return err
	})
}

// glance counts neither for nor against the outage: an answer from a cache says nothing about the destination.
func (g *Gate) glance(ctx context.Context, lane Lane, call func(context.Context) error) error {
	if postpones(ctx) {
		return ErrPostponed
	}
	return visitOf(ctx).wait(ctx, lane, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, g.config.Glance)
		defer cancel()
		err := g.calls.Acquire(ctx, lane, 1)
		if err == nil {
			defer g.calls.Release(lane, 1)
			err = call(ctx)
		}
		if err != nil && (ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded)) {
			return fmt.Errorf("%s %w, so it is not waited for", lane.Destination, ErrDown)
		}
		return err
	})
}

func (g *Gate) awaitTurn(ctx context.Context, lane Lane) error {
	if free := g.calls.TryAcquire(lane, 1); free {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, g.config.QueueTimeout)
	defer cancel()
	if err := g.calls.Acquire(ctx, lane, 1); err != nil {
		return fmt.Errorf("waiting behind other lookups at %s: %w", lane.Destination, err)
	}
	return nil
}

// endingOf takes a prompt error for an answer, since it holds nobody up.
func (g *Gate) endingOf(ctx context.Context, err error, took time.Duration) ending {
	switch {
	case err == nil:
		return answered
	case errors.Is(ctx.Err(), context.Canceled), errors.Is(err, memlimit.ErrNoRoom):
		return abandoned
	case took >= g.config.Patience:
		return unanswered
	case ctx.Err() != nil:
		return abandoned
	}
	return answered
}

// Down returns the error for a lookup that is not made because its destination is silent.
func Down(ctx context.Context, destination string) error {
	RetryInScan(ctx)
	return fmt.Errorf("%s %w, so it is not made", destination, ErrDown)
}
