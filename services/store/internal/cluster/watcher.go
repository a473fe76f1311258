package cluster

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"path"
	"sync"
	"time"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/services/store/internal/feed"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
)

const (
	// reopenGrace is how long a routine reopening of the watch may take before subscribers hear of it.
	reopenGrace = 500 * time.Millisecond
	// A list that succeeds only for its watch to fail is repeated no sooner than this many times its duration.
	relistDelayFactor  = 4
	longestRelistDelay = time.Minute
)

var errListAgain = errors.New("a new list is needed")

// watcher keeps one feed current.
type watcher struct {
	source *Source
	feed   *feed.Feed
	timing Timing
	log    *slog.Logger

	paged      bool        // streaming lists do not work for this resource
	failure    feed.Health // why the last session failed, until one succeeds
	nextListAt time.Time   // no list before this
}

func newWatcher(s *Source, f *feed.Feed) *watcher {
	t := f.Target()
	log := s.config.Log.With("resource", path.Join(t.Group, t.Version, t.Resource), "namespace", t.Namespace, "selector", t.Selector)
	return &watcher{source: s, feed: f, timing: s.config.Timing, log: log, paged: s.config.PagedOnly}
}

func (w *watcher) run(ctx context.Context) {
	w.log.Debug("watch begins")
	defer w.log.Debug("watch ends")
	var retry backoff.Retry
	for {
		began := time.Now()
		err := w.session(ctx)
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			continue
		}
		w.fail(err)
		if time.Since(began) > 2*w.timing.LongestRetry {
			retry.Reset()
		}
		if !backoff.Sleep(ctx, max(w.nextWait(&retry), time.Until(w.nextListAt))) {
			return
		}
	}
}

func (w *watcher) nextWait(retry *backoff.Retry) time.Duration {
	return backoff.Jitter(retry.Fail(w.timing.FirstRetry, w.timing.LongestRetry))
}

// session lists, then watches for as long as it can. It returns nil to start over at once.
func (w *watcher) session(ctx context.Context) error {
	began := time.Now()
	fill := w.feed.FillAll()
	c, err := w.resolve(ctx)
	if errors.Is(err, errAbsent) {
		w.succeed(fill, "", feed.Health{State: storev1.State_STATE_ABSENT, Message: err.Error()})
		w.awaitResource(ctx)
		return nil
	}
	var s *stream
	if err == nil {
		s, err = w.listAndWatch(ctx, c, fill)
	}
	if err != nil {
		w.feed.SetHealth(healthAfter(err))
		fill.Abort(err.Error())
		return err
	}
	w.succeed(fill, s.version, feed.Health{State: storev1.State_STATE_READY})
	w.delayRelist(began)
	err = w.follow(ctx, s)
	if errors.Is(err, errListAgain) {
		w.feed.SetHealth(feed.Health{State: storev1.State_STATE_SYNCING})
		return nil
	}
	return err
}

func (w *watcher) delayRelist(listBegan time.Time) {
	w.nextListAt = time.Now().Add(min(relistDelayFactor*time.Since(listBegan), longestRelistDelay))
}

func (w *watcher) succeed(fill *feed.Fill, version string, health feed.Health) {
	fill.Commit(feed.Listed{Revision: revisionOf(version), Health: health})
	if w.failure != (feed.Health{}) && w.failure.State != storev1.State_STATE_SYNCING {
		w.log.Info("watch has recovered")
	}
	w.failure = feed.Health{}
}

func (w *watcher) fail(err error) {
	health := healthAfter(err)
	w.feed.SetHealth(health)
	if health.State != w.failure.State && health.State != storev1.State_STATE_SYNCING {
		w.log.Warn("cannot watch", "error", err)
	}
	w.failure = health
}

func healthAfter(err error) feed.Health {
	state := storev1.State_STATE_UNAVAILABLE
	switch code := codeOf(err); {
	case code == http.StatusGone, errors.Is(err, errUndiscovered):
		state = storev1.State_STATE_SYNCING
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		state = storev1.State_STATE_FORBIDDEN
	case code == http.StatusBadRequest, code == http.StatusMethodNotAllowed,
		errors.Is(err, errNotWatchable), errors.Is(err, errClusterScoped):
		state = storev1.State_STATE_INVALID
	}
	return feed.Health{State: state, Message: err.Error()}
}

// listAndWatch fills, and returns a watch that goes on from there.
func (w *watcher) listAndWatch(ctx context.Context, c collection, fill *feed.Fill) (*stream, error) {
	began := time.Now()
	var streamingErr error
	// A streaming list would bring the whole collection for the sake of one name.
	if !w.paged && fill.Name() == "" {
		s, err := c.streamList(ctx, fill, w.timing.ListSilence)
		w.source.countList("streaming", err)
		if err == nil || ctx.Err() != nil {
			return s, err
		}
		streamingErr = err
		fill.Restart()
	}
	version, err := c.list(ctx, fill)
	w.source.countList("paged", err)
	if err != nil {
		return nil, err
	}
	s, err := c.watch(ctx, version, w.timing.WatchSilence)
	if err != nil {
		w.delayRelist(began)
		return nil, err
	}
	if streamingErr != nil && !isTransient(streamingErr) {
		w.paged = true
		w.log.Info("using paged lists", "cause", streamingErr)
	}
	return s, nil
}

// isTransient is true of the refusals of a server that is busy, or is still starting its cache for a new CRD.
func isTransient(err error) bool {
	code := codeOf(err)
	return code == http.StatusTooManyRequests || code > http.StatusNotImplemented
}

// follow applies changes, and serves late subscribers, until only a list can help.
func (w *watcher) follow(ctx context.Context, s *stream) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var filler sync.WaitGroup
	defer filler.Wait()
	defer cancel(nil)
	first := s
	context.AfterFunc(ctx, func() { first.cancel(nil) })
	ordered := revisionOf(s.version) != 0
	filler.Go(func() { cancel(w.fillLate(ctx, first.collection, ordered)) })

	for {
		err := s.applyTo(w.feed, w.timing.WatchSilence)
		if ctx.Err() == nil && resumable(err) && time.Since(s.opened) >= w.timing.ShortestWatch {
			s, err = w.reopen(ctx, s)
		}
		if ctx.Err() != nil {
			if err == nil {
				s.close()
			}
			return context.Cause(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// resumable is true of a watch that merely ended. Resuming any other would meet the same trouble.
func resumable(err error) bool {
	return codeOf(err) == 0 && !errors.Is(err, errMalformed) && !errors.Is(err, errValueTooLarge)
}

func (w *watcher) reopen(ctx context.Context, last *stream) (*stream, error) {
	reported := make(chan struct{})
	slow := time.AfterFunc(reopenGrace, func() {
		w.feed.SetHealth(feed.Health{State: storev1.State_STATE_SYNCING, Message: "the watch is being reopened"})
		close(reported)
	})
	s, err := last.watch(ctx, last.version, w.timing.WatchSilence)
	if !slow.Stop() {
		<-reported
	}
	if err != nil {
		return nil, err
	}
	// Had etcd been restored meanwhile, the API server would silently wait for our revision to come round again.
	if !w.source.discovery.steadySince(last.opened) {
		s.close()
		return nil, errListAgain
	}
	w.feed.SetHealth(feed.Health{State: storev1.State_STATE_READY})
	return s, nil
}

// fillLate lists for views that arrive while the watch is open, so that the others are not disturbed.
// That needs ordered revisions; without them it asks for a new session.
func (w *watcher) fillLate(ctx context.Context, c collection, ordered bool) error {
	var failures backoff.Retry
	for ctx.Err() == nil {
		if !ordered && w.feed.Wanting() {
			return errListAgain
		}
		var retry <-chan time.Time
		demand := w.feed.Demand()
		if ordered {
			if err := w.fillWanting(ctx, c); err != nil {
				retry, demand = time.After(w.nextWait(&failures)), nil
			} else {
				failures.Reset()
			}
		}
		select {
		case <-demand:
		case <-retry:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (w *watcher) fillWanting(ctx context.Context, c collection) error {
	for fill := w.feed.FillWanting(); fill != nil; fill = w.feed.FillWanting() {
		version, err := c.list(ctx, fill)
		w.source.countList("paged", err)
		if err != nil {
			fill.Abort(err.Error())
			return err
		}
		fill.Commit(feed.Listed{Revision: revisionOf(version)})
	}
	return nil
}
