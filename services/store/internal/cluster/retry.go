package cluster

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/services/store/internal/feed"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
)

const (
	// Bulk watches that keep failing share about one attempt in each retrySpacing, up to the longest wait for their state.
	retrySpacing           = 2 * time.Second
	longestUnavailableWait = time.Minute
	longestRefusedWait     = 10 * time.Minute
	// busyPatience is how long an API server may say to come back later before that counts as a failure.
	busyPatience = 5 * time.Second
)

func (w *watcher) fail(err error) {
	if w.failure == (feed.Health{}) {
		w.source.failing.Add(1)
	}
	health := w.healthAfter(err)
	// What failed in an outage may well work once it is over.
	if w.failure == (feed.Health{}) || !w.source.discovery.steadySince(w.failingSince) {
		w.failingSince = time.Now()
	}
	w.feed.SetHealth(health)
	if health.State != w.failure.State && health.State != storev1.State_STATE_SYNCING {
		w.log(slog.LevelWarn, "cannot watch", "error", err)
	}
	w.failure = health
}

func (w *watcher) forgetFailure() {
	if w.failure != (feed.Health{}) {
		w.source.failing.Add(-1)
	}
	w.failure = feed.Health{}
}

func (w *watcher) healthAfter(err error) feed.Health {
	state := storev1.State_STATE_UNAVAILABLE
	isNew := w.failure == (feed.Health{}) || w.failure.State == storev1.State_STATE_SYNCING && time.Since(w.failingSince) < busyPatience
	switch code := codeOf(err); {
	case code == http.StatusGone, errors.Is(err, errUndiscovered):
		state = storev1.State_STATE_SYNCING
	case code == http.StatusTooManyRequests && isNew && retryAfterOf(err) <= busyPatience:
		state = storev1.State_STATE_SYNCING // The first watch of a CRD is answered so, while its cache starts.
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		state = storev1.State_STATE_FORBIDDEN
	case code == http.StatusBadRequest, code == http.StatusMethodNotAllowed,
		errors.Is(err, errNotWatchable), errors.Is(err, errClusterScoped):
		state = storev1.State_STATE_INVALID
	}
	return feed.Health{State: state, Message: err.Error()}
}

func (w *watcher) nextWait(retry *backoff.Retry, err error) time.Duration {
	return max(backoff.Jitter(retry.Fail(w.source.config.Timing.FirstRetry, w.source.config.Timing.LongestRetry)), retryAfterOf(err))
}

// awaitRetry waits until the next attempt is due or ctx ends. When many bulk watches fail, each waits up to as long as it has been failing.
func (w *watcher) awaitRetry(ctx context.Context, retry *backoff.Retry, err error) {
	wait, longest := max(w.nextWait(retry, err), time.Until(w.nextListAt)), longestUnavailableWait
	if w.failure.State == storev1.State_STATE_FORBIDDEN || w.failure.State == storev1.State_STATE_INVALID {
		longest = longestRefusedWait
	}
	spread := min(time.Since(w.failingSince), time.Duration(w.source.failing.Load())*retrySpacing, longest)
	if backoff.Sleep(ctx, wait) && spread > wait {
		sleepUnlessPrompted(ctx, w.feed, backoff.Jitter(spread)-wait)
	}
}
