package cluster

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/plimsoll-io/plimsoll/services/store/internal/feed"
)

const (
	turnsPerSecond = 100
	turnBurst      = 100
	// A turn at the priority feed.Changes counts twice, since only reports wait for those.
	changesCost = 2
	// concurrentTurns slows the pace down to that of a busy API server.
	concurrentTurns = 16
	// longestTurn keeps a few large or hung lists from stopping the rest.
	longestTurn = 2 * time.Second
)

// pacer spreads out the lists and watches of bulk subscriptions, of which a restart needs thousands at once.
// Turns go by priority, and then in order of arrival.
type pacer struct {
	// waiting has a queue for each priority below feed.Prompt. A send is the start of a turn.
	waiting [feed.Prompt]chan struct{}
	// taken holds a value for each turn that is under way or on offer.
	taken  chan struct{}
	resume atomic.Pointer[time.Time]
}

func newPacer() *pacer {
	p := &pacer{taken: make(chan struct{}, concurrentTurns)}
	for i := range p.waiting {
		p.waiting[i] = make(chan struct{})
	}
	p.resume.Store(&time.Time{})
	return p
}

// run hands out turns until ctx ends.
func (p *pacer) run(ctx context.Context) {
	limiter := rate.NewLimiter(turnsPerSecond, turnBurst)
	for cost := 0; limiter.WaitN(ctx, cost) == nil; {
		select {
		case p.taken <- struct{}{}:
		case <-ctx.Done():
			return
		}
		cost = 1
		if p.admit(ctx) == feed.Changes {
			cost = changesCost
		}
	}
}

func (p *pacer) admit(ctx context.Context) feed.Priority {
	for priority := feed.Occupied; priority >= feed.Changes; priority-- {
		select {
		case <-p.waiting[priority]:
			return priority
		default:
		}
	}
	select {
	case <-p.waiting[feed.Occupied]:
		return feed.Occupied
	case <-p.waiting[feed.Vacant]:
		return feed.Vacant
	case <-p.waiting[feed.Changes]:
	case <-ctx.Done():
	}
	return feed.Changes
}

// take waits for a feed's turn, or until ctx ends. The caller ends the turn with the outcome of its requests.
func (p *pacer) take(ctx context.Context, f *feed.Feed) (end func(error)) {
	priority := f.Priority()
	if priority == feed.Prompt {
		return p.note
	}
	select {
	case p.waiting[priority] <- struct{}{}:
	case <-f.Prompted():
		return p.note
	case <-ctx.Done():
		return p.note
	}
	for wait := time.Until(*p.resume.Load()); wait > 0; wait = time.Until(*p.resume.Load()) {
		if !sleepUnlessPrompted(ctx, f, wait) {
			break
		}
	}
	expiry := time.AfterFunc(longestTurn, func() { <-p.taken })
	return func(err error) {
		p.note(err)
		if expiry.Stop() {
			<-p.taken
		}
	}
}

// note holds back all turns for as long as an overloaded API server has asked.
func (p *pacer) note(err error) {
	if !isOverload(err) {
		return
	}
	until := time.Now().Add(retryAfterOf(err))
	for {
		if last := p.resume.Load(); last.After(until) || p.resume.CompareAndSwap(last, &until) {
			return
		}
	}
}

// sleepUnlessPrompted returns false if it was cut short.
func sleepUnlessPrompted(ctx context.Context, f *feed.Feed, wait time.Duration) bool {
	select {
	case <-time.After(wait):
		return true
	case <-f.Prompted():
	case <-ctx.Done():
	}
	return false
}
