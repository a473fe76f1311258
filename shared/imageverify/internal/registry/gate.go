package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/guard"
	"github.com/plimsoll-io/plimsoll/shared/memlimit"
)

const (
	concurrentRequests = 16
	firstPause         = time.Second
	longestPause       = time.Minute
	// toleratedFailures in a row cause no pause, since they may be one image's.
	toleratedFailures = 2
)

// gate limits the requests to one registry, and pauses them while it is overloaded or down.
type gate struct {
	slots chan struct{}
	// plainHTTP remembers that the registry has no HTTPS.
	plainHTTP atomic.Bool

	mu       sync.Mutex // guards the rest
	failures int
	retry    backoff.Retry
	cause    string
}

func newGate() *gate { return &gate{slots: make(chan struct{}, concurrentRequests)} }

// enter takes a slot, which leave gives back.
func (g *gate) enter(ctx context.Context) error {
	if err := g.checkPause(); err != nil {
		return err
	}
	select {
	case g.slots <- struct{}{}:
	case <-ctx.Done():
		return fmt.Errorf("waiting behind other requests to the registry: %w", ctx.Err())
	}
	err := g.checkPause()
	if err != nil {
		<-g.slots
	}
	return err
}

func (g *gate) checkPause() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.retry.IsDue() {
		return nil
	}
	return fmt.Errorf("%w for %s: %s", errPaused, time.Until(g.retry.Due).Truncate(time.Second)+time.Second, g.cause)
}

// leave takes the request's failure, if any, and the registry's Retry-After.
func (g *gate) leave(err error, retryAfter time.Duration) {
	defer func() { <-g.slots }()
	g.mu.Lock()
	defer g.mu.Unlock()
	status := statusOf(err)
	switch {
	case !g.retry.IsDue():
		// It was sent before the pause began, so it is no news.
	case !isOutage(err):
		g.failures = 0
		g.retry.Reset()
	default:
		g.failures++
		if status == http.StatusTooManyRequests || g.failures > toleratedFailures {
			g.cause = err.Error()
			g.retry.Fail(max(firstPause, retryAfter), longestPause)
		}
	}
}

func isOutage(err error) bool {
	switch statusOf(err) {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	case 0:
		return err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, guard.ErrRefused) && !errors.Is(err, context.Canceled) &&
			!errors.Is(err, memlimit.ErrNoRoom)
	}
	return false
}

func statusOf(err error) int {
	if answer, ok := errors.AsType[*guard.StatusError](err); ok {
		return answer.Status
	}
	return 0
}

// IsDenied reports whether the registry wanted a login that we do not have.
func IsDenied(err error) bool {
	return statusOf(err) == http.StatusUnauthorized || statusOf(err) == http.StatusForbidden
}
