package clusterpolicy

import (
	"context"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

const (
	globalDestination = "the GlobalContextEntry's source"
	// projectionWait is for a lock that is held only to work out a projection, which is no reason to postpone a rule.
	projectionWait = time.Millisecond
	// A call that fails after longCall was not answered. For outageMemory from then, one request at a time tries
	// again, and the others wait for it only for outageWait.
	longCall     = 5 * time.Second
	outageMemory = 15 * time.Second
	outageWait   = 100 * time.Millisecond
)

// acquire takes the entry's lock, which is held through its call.
func (g *global) acquire(run *eval.Run) error {
	select {
	case g.lock <- struct{}{}:
		return nil
	default:
	}
	select {
	case g.lock <- struct{}{}:
		return nil
	case <-time.After(projectionWait):
	}
	return waiting.Wait(run.Asking(), globalDestination, func(ctx context.Context) error {
		var giveUp <-chan time.Time
		if last := g.unanswered.Load(); last != nil && time.Since(*last) < outageMemory {
			giveUp = time.After(outageWait)
		}
		select {
		case g.lock <- struct{}{}:
			return nil
		case <-giveUp:
			return waiting.Down(ctx, globalDestination)
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func (g *global) noteCall(began time.Time, err error) {
	switch {
	case err == nil:
		g.unanswered.Store(nil)
	case time.Since(began) >= longCall:
		g.unanswered.Store(new(time.Now()))
	}
}
