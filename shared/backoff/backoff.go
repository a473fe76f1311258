// Package backoff spaces out the attempts at something that keeps failing.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Retry is the state after some failures in a row. The zero value has had none, and is due.
type Retry struct {
	Wait time.Duration
	Due  time.Time
}

// Fail doubles the wait, within the bounds, and returns it.
func (r *Retry) Fail(first, longest time.Duration) time.Duration {
	r.Wait = min(max(2*r.Wait, first), longest)
	r.Due = time.Now().Add(r.Wait)
	return r.Wait
}

// Reset is for a success.
func (r *Retry) Reset() { *r = Retry{} }

// IsDue reports whether the wait is over.
func (r *Retry) IsDue() bool { return !time.Now().Before(r.Due) }

// Jitter takes up to half off a wait, so that those who failed together do not all come back together.
func Jitter(wait time.Duration) time.Duration {
	return wait/2 + rand.N(wait/2) //nolint:gosec // It need not be unpredictable.
}

// Sleep returns false if ctx ends before the wait does.
func Sleep(ctx context.Context, wait time.Duration) bool {
	select {
	case <-time.After(wait):
		return true
	case <-ctx.Done():
		return false
	}
}
