package waiting

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"
)

const (
	// A request that finds its share of a room full keeps what it holds until a seat is free, which slows down a burst instead
	// of failing it. It gives up maxStanding after the destination last answered its rule, but not before minStanding.
	maxStanding = time.Second
	minStanding = 50 * time.Millisecond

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

// flow is the waits of one rule for one destination.
type flow struct {
	waits int
	heard time.Time
}

// NewRoom returns a room for so many bytes.
func NewRoom(bytes int64) *Room {
	processors := NewShares(int64(costlyPerProcessor * runtime.GOMAXPROCS(0)))
	return &Room{size: bytes, seats: NewShares(bytes), processors: processors, flows: map[Lane]*flow{}}
}

// MaxBytes is the most that one request may bring in.
func (r *Room) MaxBytes() int64 { return r.size / 4 }

// join notes a wait, and returns how long it may last without a seat. part must follow.
func (r *Room) join(lane Lane) time.Duration {
	lane.Tenant = ""
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.flows[lane]
	if f == nil {
		f = &flow{heard: time.Now()}
		r.flows[lane] = f
	}
	f.waits++
	return max(minStanding, maxStanding-time.Since(f.heard))
}

func (r *Room) part(lane Lane, wasAnswered bool) {
	lane.Tenant = ""
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.flows[lane]
	f.waits--
	if wasAnswered {
		f.heard = time.Now()
	}
	if f.waits == 0 {
		delete(r.flows, lane)
	}
}

func (r *Room) awaitSeat(ctx context.Context, lane Lane, bytes int64, standing time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, standing)
	defer cancel()
	if err := r.seats.Acquire(ctx, lane, bytes); err != nil {
		return crowded(lane)
	}
	return nil
}

func crowded(lane Lane) error { return fmt.Errorf("%w for %s", ErrCrowded, lane.Destination) }
