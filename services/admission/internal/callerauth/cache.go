package callerauth

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/cache"
)

const (
	reviewTimeout = 5 * time.Second
	// grantedFor is how long a revoked token or right still works.
	grantedFor      = 10 * time.Second
	refusedFor      = 2 * time.Second
	maxCacheEntries = 1024
	maxWaiting      = 192
)

var errBusy = fmt.Errorf("%w: too many checks are waiting", ErrUnavailable)

// answerCache remembers the API server's answers. The zero value of T is a refusal.
type answerCache[T comparable] struct {
	answers *cache.LRUExpireCache
	asking  singleflight.Group
	waiting *semaphore.Weighted
	limiter *rate.Limiter
	log     *slog.Logger
	logging rate.Sometimes
}

func newAnswerCache[T comparable](limiter *rate.Limiter, log *slog.Logger) *answerCache[T] {
	return &answerCache[T]{
		answers: cache.NewLRUExpireCache(maxCacheEntries), waiting: semaphore.NewWeighted(maxWaiting),
		limiter: limiter, log: log, logging: rate.Sometimes{Interval: grantedFor},
	}
}

// get keeps only a digest of the question, which may be long or a token.
func (c *answerCache[T]) get(ctx context.Context, question []byte, ask func(context.Context) (T, error)) (T, error) {
	var refusal T
	key := sha256.Sum256(question)
	if answer, found := c.answers.Get(key); found {
		known, _ := answer.(T)
		return known, nil
	}
	if !c.waiting.TryAcquire(1) {
		return refusal, errBusy
	}
	defer c.waiting.Release(1)
	// The review outlives a caller that leaves, since others may be waiting for it.
	done := c.asking.DoChan(string(key[:]), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reviewTimeout)
		defer cancel()
		if err := c.limiter.Wait(ctx); err != nil {
			return nil, errBusy
		}
		answer, err := ask(ctx)
		if err != nil {
			// The cause names addresses and accounts, and the caller may be anyone.
			c.logging.Do(func() { c.log.Warn("cannot check a caller's access", "error", err) })
			return nil, fmt.Errorf("%w: see admission's log", ErrUnavailable)
		}
		lifetime := grantedFor
		if answer == refusal {
			lifetime = refusedFor
		}
		c.answers.Add(key, answer, lifetime)
		return answer, nil
	})
	select {
	case <-ctx.Done():
		return refusal, ctx.Err()
	case result := <-done:
		answer, _ := result.Val.(T)
		return answer, result.Err
	}
}
