package webhook

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// offer starts 100 reviews a second for a minute, each with three seconds to be answered.
func offer(t *testing.T, limit *evaluationLimiter, work time.Duration) (finished, most int64) {
	const interval = 10 * time.Millisecond
	var (
		reviews            sync.WaitGroup
		mu                 sync.Mutex
		active, peak, done int64
	)
	for range time.Minute / interval {
		reviews.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			defer cancel()
			if !limit.enter(ctx) {
				return
			}
			defer limit.leave()
			mu.Lock()
			active++
			peak = max(peak, active)
			mu.Unlock()
			time.Sleep(work)
			mu.Lock()
			defer mu.Unlock()
			active--
			if ctx.Err() == nil {
				done++
			}
		})
		time.Sleep(interval)
	}
	reviews.Wait()
	time.Sleep(probeInterval)
	return done, peak
}

func TestEvaluationLimitFollowsTheProcessors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var busy atomic.Bool
		limit := &evaluationLimiter{least: 4, limit: 4, busy: busy.Load}
		if finished, most := offer(t, limit, time.Second); finished != 6000 || most < 100 {
			t.Errorf("while evaluations were blocked, %d of 6000 finished, up to %d at once", finished, most)
		}
		if _, most := offer(t, limit, 2*time.Second); most != maxEvaluations {
			t.Errorf("%d ran at once", most)
		}
		busy.Store(true)
		offer(t, limit, 400*time.Millisecond)
		if finished, most := offer(t, limit, 400*time.Millisecond); finished < 600 || most != 4 {
			t.Errorf("at ten times the capacity of 600, %d finished, up to %d at once", finished, most)
		}
		if limit.active != 0 || limit.queue.Len() != 0 {
			t.Errorf("%d are left active and %d waiting", limit.active, limit.queue.Len())
		}
	})
}
