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
	grantedFor     = 10 * time.Second
	refusedFor     = 2 * time.Second
	maxMemoEntries = 1024
	maxWaiting     = 192
)

var errBusy = fmt.Errorf("%w: too many checks are waiting", ErrUnavailable)

// memo remembers the API server's answers. The zero value of T is a refusal.
type memo[T comparable] struct {
	answers *cache.LRUExpireCache
	asking  singleflight.Group
	waiting *semaphore.Weighted
	limiter *rate.Limiter
	log     *slog.Logger
	logging rate.Sometimes
}

func newMemo[T comparable](limiter *rate.Limiter, log *slog.Logger) *memo[T] {
	return &memo[T]{
		answers: cache.NewLRUExpireCache(maxMemoEntries), waiting: semaphore.NewWeighted(maxWaiting),
		limiter: limiter, log: log, logging: rate.Sometimes{Interval: grantedFor},
	}
}

// get keeps only a digest of the question, which may be long or a token.
func (m *memo[T]) get(ctx context.Context, question []byte, ask func(context.Context) (T, error)) (T, error) {
	var refusal T
	key := sha256.Sum256(question)
	if answer, found := m.answers.Get(key); found {
		known, _ := answer.(T)
		return known, nil
	}
	if !m.waiting.TryAcquire(1) {
		return refusal, errBusy
	}
	defer m.waiting.Release(1)
	// The review outlives a caller that leaves, since others may be waiting for it.
	done := m.asking.DoChan(string(key[:]), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reviewTimeout)
		defer cancel()
		if m.limiter.Wait(ctx) != nil {
			return nil, errBusy
		}
		answer, err := ask(ctx)
		if err != nil {
			// The cause names addresses and accounts, and the caller may be anyone.
			m.logging.Do(func() { m.log.Warn("cannot check a caller's access", "error", err) })
			return nil, fmt.Errorf("%w: see admission's log", ErrUnavailable)
		}
		lifetime := grantedFor
		if answer == refusal {
			lifetime = refusedFor
		}
		m.answers.Add(key, answer, lifetime)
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
