package cluster

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"path"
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

	open  *session  // nil between sessions
	began time.Time // when the last list did
	retry backoff.Retry

	paged        bool        // streaming lists do not work for this resource
	pagedOnce    bool        // the last streaming list timed out
	failure      feed.Health // why the last session failed, until one succeeds
	failingSince time.Time
	nextListAt   time.Time // no list before this
}

// log builds its attributes when they are needed, since most of thousands of watchers never say anything.
func (w *watcher) log(level slog.Level, message string, args ...any) {
	ctx, t := context.Background(), w.feed.Target()
	if log := w.source.config.Log; log.Enabled(ctx, level) {
		log.With("resource", path.Join(t.Group, t.Version, t.Resource), "namespace", t.Namespace, "selector", t.Selector).Log(ctx, level, message, args...)
	}
}

func (w *watcher) isBulk() bool { return w.feed.Priority() != feed.Prompt }

// run keeps the feed current until ctx ends. A list or an event grows a goroutine's stack to several times the least, and
// it stays so. Waiting, which thousands of watchers do at once, is therefore left to a new goroutine.
func (w *watcher) run(ctx context.Context) {
	var err error
	for err == nil && (ctx.Err() == nil || w.open != nil) {
		err = w.advance(ctx)
	}
	switch {
	case errors.Is(err, errIdle):
		w.feed.Go(func() {
			w.open.stream.reply.body.await()
			w.run(ctx)
		})
	case ctx.Err() != nil:
		w.forgetFailure()
		w.log(slog.LevelDebug, "watch ends")
	default:
		w.fail(err)
		if time.Since(w.began) > 2*w.source.config.Timing.LongestRetry {
			w.retry.Reset()
		}
		w.feed.Go(func() {
			w.awaitRetry(ctx, &w.retry, err)
			w.run(ctx)
		})
	}
}

// advance lists, unless a watch is open, and then watches for as long as it can. It returns nil to start over at once.
func (w *watcher) advance(ctx context.Context) error {
	if w.open == nil {
		if err := w.beginSession(ctx); err != nil || w.open == nil {
			return err
		}
	}
	err := w.follow(w.open)
	if errors.Is(err, errIdle) {
		return err
	}
	w.open.end()
	w.open = nil
	if errors.Is(err, errListAgain) {
		w.feed.SetHealth(feed.Health{State: storev1.State_STATE_SYNCING})
		return nil
	}
	return err
}

// beginSession lists, and opens a session. For an absent resource it waits instead, until that may have changed.
func (w *watcher) beginSession(ctx context.Context) error {
	endTurn := w.source.pacer.take(ctx, w.feed)
	w.began = time.Now()
	fill := w.feed.FillAll()
	c, err := w.resolve(ctx)
	var s *stream
	if err == nil {
		s, err = w.listAndWatch(ctx, c, fill)
	}
	endTurn(err)
	switch {
	case errors.Is(err, errAbsent):
		w.succeed(fill, "", feed.Health{State: storev1.State_STATE_ABSENT, Message: err.Error()})
		w.awaitResource(ctx)
	case err != nil:
		w.feed.SetHealth(w.healthAfter(err))
		fill.Abort(err.Error())
		return err
	default:
		w.succeed(fill, s.version, feed.Health{State: storev1.State_STATE_READY})
		w.delayRelist(w.began)
		w.open = w.newSession(ctx, s)
	}
	return nil
}

func (w *watcher) delayRelist(listBegan time.Time) {
	w.nextListAt = time.Now().Add(min(relistDelayFactor*time.Since(listBegan), longestRelistDelay))
}

func (w *watcher) succeed(fill *feed.Fill, version string, health feed.Health) {
	fill.Commit(feed.Listed{Revision: revisionOf(version), Health: health})
	if w.failure != (feed.Health{}) && w.failure.State != storev1.State_STATE_SYNCING {
		w.log(slog.LevelInfo, "watch has recovered")
	}
	w.forgetFailure()
}

// listAndWatch fills, and returns a watch that goes on from there.
func (w *watcher) listAndWatch(ctx context.Context, c collection, fill *feed.Fill) (*stream, error) {
	began := time.Now()
	var streamingErr error
	// A streaming list would bring the whole collection for the sake of one name.
	streams := !w.paged && !w.pagedOnce && fill.Name() == ""
	w.pagedOnce = false
	if streams {
		s, err := c.streamList(ctx, fill, w.source.config.Timing.ListSilence)
		w.source.countList("streaming", err)
		isForbiddenBulk := codeOf(err) == http.StatusForbidden && w.isBulk()
		if err == nil || ctx.Err() != nil || retryAfterOf(err) > 0 || isForbiddenBulk {
			// A watch cache that cannot catch up answers so every time, and a paged list does not need it.
			w.pagedOnce = codeOf(err) == http.StatusGatewayTimeout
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
	s, err := c.watch(ctx, version, w.source.config.Timing.WatchSilence)
	if err != nil {
		w.delayRelist(began)
		return nil, err
	}
	if streamingErr != nil && !isTransient(streamingErr) {
		w.paged = true
		w.log(slog.LevelInfo, "using paged lists", "cause", streamingErr)
	}
	return s, nil
}

// isTransient is true of the refusals of a server that is busy, or is still starting its cache for a new CRD.
func isTransient(err error) bool {
	code := codeOf(err)
	return code == http.StatusTooManyRequests || code > http.StatusNotImplemented
}

// session is the watches that follow one list.
type session struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	stream *stream
	late   lateLister
}

func (w *watcher) newSession(ctx context.Context, first *stream) *session {
	s, cancelFirst := &session{stream: first}, first.cancel
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	s.late = lateLister{watcher: w, collection: first.collection, ordered: revisionOf(first.version) != 0, startOver: func() {
		s.cancel(errListAgain)
		cancelFirst(nil)
	}}
	s.late.arm(s.ctx)
	return s
}

func (s *session) end() {
	s.cancel(nil)
	s.late.stop()
}

// follow applies changes until only a list can help, or the watch is idle.
func (w *watcher) follow(s *session) error {
	timing := &w.source.config.Timing
	for {
		err := s.stream.applyTo(w.feed, timing.WatchSilence)
		if errors.Is(err, errIdle) {
			return err
		}
		if s.ctx.Err() == nil && resumable(err) && time.Since(s.stream.opened) >= timing.ShortestWatch {
			s.stream, err = w.reopen(s.ctx, s.stream)
		}
		if s.ctx.Err() != nil {
			if err == nil {
				s.stream.close()
			}
			return context.Cause(s.ctx)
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
	endTurn := w.source.pacer.take(ctx, w.feed)
	s, err := last.watch(ctx, last.version, w.source.config.Timing.WatchSilence)
	endTurn(err)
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
