package server

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/services/store/internal/feed"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
)

// A bundle cannot have each of its members reviewed every few seconds. So no member hears of an object without a recent
// review of its own, and one that has nothing to hear is reviewed seldom. If the service may list all resources, that one
// answer is enough to watch a kind and to say that it is empty.
const (
	// The idle members of a bundle share one review in each reviewSpacing, but each has one within longestReviewGap.
	reviewSpacing    = 2 * time.Second
	longestReviewGap = 10 * time.Minute

	// These bound the routine reviews, of which a new stream may need thousands.
	reviewsPerSecond = 50
	reviewBurst      = 100
	// concurrentReviews is for each lane.
	concurrentReviews = 4
)

// lane is how far a member's review has come.
type lane uint8

const (
	none lane = iota
	routine
	// urgent is for a member that has objects waiting.
	urgent
	underWay
)

// standing is what is known of a member's right to list.
type standing struct {
	// allowedAt is when its own review last allowed it. It is zero after a refusal.
	allowedAt time.Time
	reviewAt  time.Time
	lane      lane
	// isRefused is set while its own review stands against it, or has no answer.
	isRefused bool
	// awaitsReview is set while objects wait for a review.
	awaitsReview bool
}

// reviews queues the access reviews of one bundle. It belongs to the bundle's goroutine.
type reviews struct {
	allowsAll bool
	waiting   [underWay][]*member
	started   [underWay]int
	limiter   *rate.Limiter
	verdicts  chan verdict
	running   sync.WaitGroup
}

type verdict struct {
	member   *member
	lane     lane
	obstacle feed.Health
	at       time.Time
}

func newReviews() *reviews {
	return &reviews{limiter: rate.NewLimiter(reviewsPerSecond, reviewBurst), verdicts: make(chan verdict, 2*concurrentReviews)}
}

func (r *reviews) add(m *member, to lane) {
	if m.lane < to {
		m.lane, r.waiting[to] = to, append(r.waiting[to], m)
	}
}

// start begins as many reviews as there is room for.
func (r *reviews) start(ctx context.Context) {
	for from := routine; from <= urgent; from++ {
		for len(r.waiting[from]) > 0 && r.started[from] < concurrentReviews {
			m := r.waiting[from][0]
			r.waiting[from][0] = nil
			r.waiting[from] = r.waiting[from][1:]
			if m.lane != from || m.isEnded {
				continue
			}
			m.lane = underWay
			r.started[from]++
			r.running.Go(func() {
				if from == urgent || r.limiter.Wait(ctx) == nil {
					obstacle := m.obstacle(ctx)
					r.verdicts <- verdict{m, from, obstacle, time.Now()}
				}
			})
		}
	}
}

// followAllowsAll sends the first answer, and each one that differs. A check that fails changes nothing.
func (b *bundle) followAllowsAll(ctx context.Context, answers chan<- bool) {
	access, last := b.server.config.Access, false
	for first := true; first || access != nil && backoff.Sleep(ctx, b.server.config.Limits.AccessRecheck); first = false {
		allowed := true
		if access != nil {
			var err error
			if allowed, err = access.AllowsAll(ctx, b.service); err != nil {
				allowed = last
			}
		}
		if !first && allowed == last {
			continue
		}
		select {
		case answers <- allowed:
			last = allowed
		case <-ctx.Done():
			return
		}
	}
}

func (b *bundle) setAllowsAll(allowed bool) {
	b.reviews.allowsAll = allowed
	now := time.Now()
	for _, m := range b.members {
		m.reviewAt = now
		b.tend(m, now)
	}
}

// tend serves a member that may be served, and has it reviewed if that is due.
func (b *bundle) tend(m *member, now time.Time) {
	isCovered := b.reviews.allowsAll && !m.isRefused
	if isCovered || !m.allowedAt.IsZero() {
		m.joinHub()
	}
	switch {
	case isCovered || now.Before(m.reviewAt):
	case m.request.Occupied && m.reviewAt.IsZero():
		b.reviews.add(m, urgent)
	default:
		b.reviews.add(m, routine)
	}
}

func (m *member) maySeeObjects() bool {
	return m.server.config.Access == nil || time.Since(m.allowedAt) < m.server.config.Limits.AccessRecheck
}

// conclude lets a check that fails pass for a member that was allowed: an API server outage must not cut it off.
func (b *bundle) conclude(v verdict) error {
	b.reviews.started[v.lane]--
	m, now := v.member, v.at
	m.lane = none
	if m.isEnded {
		return nil
	}
	limits := b.server.config.Limits
	gap := min(time.Duration(len(b.members))*reviewSpacing, longestReviewGap)
	isUnanswered := v.obstacle.State == storev1.State_STATE_UNAVAILABLE
	if v.obstacle == (feed.Health{}) || isUnanswered && !m.allowedAt.IsZero() {
		m.allowedAt, m.reviewAt, m.isRefused = now, now.Add(max(gap, limits.AccessRecheck)), false
		m.joinHub()
		if m.awaitsReview {
			m.markDirty()
		}
		return nil
	}
	err := m.suspend(v.obstacle)
	if isUnanswered {
		gap = min(gap, longestAccessRetry)
	}
	m.allowedAt, m.reviewAt, m.isRefused = time.Time{}, now.Add(max(min(now.Sub(m.since), gap), limits.AccessRetry)), true
	return err
}
