package cluster

import (
	"context"
	"sync"

	"github.com/plimsoll-io/plimsoll/services/store/internal/feed"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
)

// lateLister lists for views that arrive while the watch is open, so that the others are not disturbed.
// It has a goroutine only while there are some.
type lateLister struct {
	*watcher
	collection collection
	// ordered is false if revisions cannot be compared. Then only a new session can help, which startOver asks for.
	ordered   bool
	startOver func()
	running   sync.WaitGroup
}

func (l *lateLister) arm(ctx context.Context) {
	l.feed.WhenWanting(ctx, func() { l.running.Go(func() { l.serve(ctx) }) })
}

// stop is called once the context has ended.
func (l *lateLister) stop() {
	l.feed.CancelWhenWanting()
	l.running.Wait()
}

func (l *lateLister) serve(ctx context.Context) {
	if !l.ordered {
		l.startOver()
		return
	}
	var failures backoff.Retry
	for {
		endTurn := l.source.pacer.take(ctx, l.feed)
		err := l.fillWanting(ctx)
		endTurn(err)
		if err == nil || !backoff.Sleep(ctx, l.nextWait(&failures, err)) {
			break
		}
	}
	l.arm(ctx)
}

func (l *lateLister) fillWanting(ctx context.Context) error {
	for fill := l.feed.FillWanting(); fill != nil; fill = l.feed.FillWanting() {
		version, err := l.collection.list(ctx, fill)
		l.source.countList("paged", err)
		if err != nil {
			fill.Abort(err.Error())
			return err
		}
		fill.Commit(feed.Listed{Revision: revisionOf(version)})
	}
	return nil
}
