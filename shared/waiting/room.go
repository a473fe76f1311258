package waiting

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/backoff"
)

const (
	// A request that finds its share of a room full keeps what it holds until a seat is free, which slows down a burst instead
	// of failing it. It gives up maxStanding after the destination last answered its rule, but not before minStanding.
	maxStanding = time.Second
	minStanding = 50 * time.Millisecond
	// While its own lane keeps getting answers, it goes on for up to longestStanding. Without that limit one slow service
	// could keep every connection.
	longestStanding = 3 * time.Second

	costlyPerProcessor = 2
)

// Room bounds the memory of the requests that wait. It is safe for concurrent use.
type Room struct {
	size  int64
	seats *Shares
	// processors has the turns of costly evaluations.
	processors *Shares

	mu    sync.Mutex // guards flows
	flows map[Lane]*flow
}

// flow is the waits of one lane or, without its tenant, of one rule for one destination.
type flow struct {
	waits int
	// heard is when it was last answered, or else when it began.
	heard time.Time
}

// NewRoom returns a room for so many bytes.
func NewRoom(bytes int64) *Room {
	processors := NewShares(int64(costlyPerProcessor * runtime.GOMAXPROCS(0)))
	return &Room{size: bytes, seats: NewShares(bytes), processors: processors, flows: map[Lane]*flow{}}
}

// MaxBytes is the most that one request may bring in.
func (r *Room) MaxBytes() int64 { return r.size / 4 }

// flowKeys returns the lane, and that of all tenants.
func (l Lane) flowKeys() [2]Lane { return [2]Lane{l, {Destination: l.Destination, Rule: l.Rule}} }

// join notes a wait, and returns how long it may last without a seat. part must follow.
func (r *Room) join(lane Lane) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	var f *flow
	for _, key := range lane.flowKeys() {
		if f = r.flows[key]; f == nil {
			f = &flow{heard: time.Now()}
			r.flows[key] = f
		}
		f.waits++
	}
	return max(minStanding, maxStanding-time.Since(f.heard))
}

func (r *Room) part(lane Lane, wasAnswered bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, key := range lane.flowKeys() {
		f := r.flows[key]
		f.waits--
		if wasAnswered {
			f.heard = time.Now()
		}
		if f.waits == 0 {
			delete(r.flows, key)
		}
	}
}

// standingLeft is how much longer a lane's last answer lets its requests stand.
func (r *Room) standingLeft(lane Lane) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if f := r.flows[lane]; f != nil {
		return maxStanding - time.Since(f.heard)
	}
	return 0
}

// awaitSeat waits for the time that join gave, and for up to longest while the lane gets answers.
func (r *Room) awaitSeat(ctx context.Context, lane Lane, bytes int64, standing, longest time.Duration) error {
	if free := r.seats.TryAcquire(lane, bytes); free {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	go func() {
		defer cancel()
		for standing > 0 && backoff.Sleep(ctx, standing) {
			standing = r.standingLeft(lane)
		}
	}()
	if err := r.seats.Acquire(ctx, lane, bytes); err != nil {
		return crowded(lane)
	}
	return nil
}

func crowded(lane Lane) error { return fmt.Errorf("%w for %s", ErrCrowded, lane.Destination) }
