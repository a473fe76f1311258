package waiting

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// briefWait is how long a request keeps what it holds, so that an answer from memory costs no change of places.
	briefWait = 2 * time.Millisecond
	// A request over heavyBytes keeps its evaluation slot until it has a seat, since nothing else would bound its memory.
	heavyBytes = 1 << 20
)

// Holder is what a request holds. Its methods are called one at a time, but not always on the request's goroutine.
type Holder interface {
	// Bytes is the memory that a seat stands for. It must be above zero, and at most the room's MaxBytes.
	Bytes() int64
	// Yield gives up the evaluation slot, and Resume takes it back without waiting. Each may be called twice in a row.
	Yield()
	Resume()
	// StepAside gives up, for good, all that the seat takes the place of. It is called at most once.
	StepAside()
}

// Visit is the context of one request that may come to wait. Call Begin first, and End last.
type Visit struct {
	context.Context

	room   *Room
	holder Holder
	// kind and tenant are what the request is about.
	kind, tenant string
	isAnswered   bool

	// mu is held through a wait, so that one inside it is a plain call. It guards the rest.
	mu sync.Mutex
	// seat has a Destination once the request has a seat, which it keeps to its end.
	seat      Lane
	seatBytes int64
	// built is the memory that the evaluation is known to have added.
	built int64
	pace  pace
}

// Begin ties a visit to its request.
func (v *Visit) Begin(ctx context.Context, room *Room, holder Holder) {
	v.Context, v.room, v.holder = ctx, room, holder
}

// About names the kind of request and whose it is. Call it before the evaluation.
func (v *Visit) About(kind, tenant string) { v.kind, v.tenant = kind, tenant }

// AfterAnswer marks a visit that no requester waits for. It takes its seat at once.
func (v *Visit) AfterAnswer() { v.isAnswered = true }

// IsAfterAnswer reports whether a lookup may take its time, as no requester waits for it.
func IsAfterAnswer(ctx context.Context) bool {
	v := visitOf(ctx)
	return v != nil && v.isAnswered
}

// End frees the seat. Whatever still uses the context then waits on its own account.
func (v *Visit) End() {
	v.mu.Lock()
	v.leaveProcessor()
	v.leaveSeat()
}

type visitKey struct{}

// Value implements context.Context.
func (v *Visit) Value(key any) any {
	if key == (visitKey{}) {
		return v
	}
	return v.Context.Value(key)
}

func visitOf(ctx context.Context) *Visit {
	v, _ := ctx.Value(visitKey{}).(*Visit)
	return v
}

// Wait is for a wait that needs no Gate, such as one for a call that another request has made. If wait returns nil, so does Wait.
func Wait(ctx context.Context, destination string, wait func(context.Context) error) error {
	if postpones(ctx) {
		return ErrPostponed
	}
	return visitOf(ctx).wait(ctx, LaneOf(ctx, destination), wait)
}

func (v *Visit) wait(ctx context.Context, lane Lane, wait func(context.Context) error) error {
	if asker := askerOf(ctx); v != nil && asker != nil && asker.Group != nil {
		return asker.Group.wait(ctx, v, lane, wait)
	}
	if v == nil || !v.mu.TryLock() {
		return wait(ctx)
	}
	defer v.mu.Unlock()
	return v.waitAside(ctx, lane, wait)
}

// waitAside calls wait, and meanwhile moves the request into the room. Without a seat it cancels the wait.
func (v *Visit) waitAside(ctx context.Context, lane Lane, wait func(context.Context) error) (err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	delay, moved := briefWait, make(chan struct{})
	if v.isAnswered {
		delay = 0
	}
	timer := time.AfterFunc(delay, func() {
		defer close(moved)
		if err := v.moveAside(ctx, lane, v.room.join(lane)); err != nil {
			cancel(err)
		}
	})
	defer func() {
		wasBrief, cause := timer.Stop(), context.Cause(ctx)
		cancel(nil)
		if wasBrief {
			return
		}
		<-moved
		v.room.part(lane, cause == nil && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, ErrDown))
		v.holder.Resume()
		if err != nil && errors.Is(cause, ErrCrowded) {
			err = cause
		}
	}()
	return wait(ctx)
}

func (v *Visit) moveAside(ctx context.Context, lane Lane, standing time.Duration) error {
	v.leaveProcessor()
	if v.seat != lane {
		bytes := v.bytes()
		if bytes <= heavyBytes {
			v.holder.Yield()
		}
		longest := longestStanding
		if v.isAnswered {
			// Its error lets nothing through, and meanwhile it holds up the answer.
			longest = standing
		}
		if err := v.room.awaitSeat(ctx, lane, bytes, standing, longest); err != nil {
			return err
		}
		v.sit(lane, bytes)
	}
	v.holder.Yield()
	return nil
}

func (v *Visit) bytes() int64 { return min(v.holder.Bytes()+v.built, v.room.MaxBytes()) }

// sit gives up an earlier seat, so that a wait never counts against a destination that has answered.
func (v *Visit) sit(lane Lane, bytes int64) {
	if v.seatBytes == 0 {
		v.holder.StepAside()
	}
	v.leaveSeat()
	v.seat, v.seatBytes = lane, bytes
}

func (v *Visit) leaveSeat() {
	if v.seatBytes > 0 {
		v.room.seats.Release(v.seat, v.seatBytes)
	}
	v.seat, v.seatBytes = Lane{}, 0
}
