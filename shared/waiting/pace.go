package waiting

import (
	"context"
	"runtime"
	"time"
)

// pace is where a costly evaluation stands.
type pace struct {
	hasTurn bool
	// isOver is set once the evaluation has stopped asking for a turn, with err if it should stop too.
	isOver bool
	err    error
}

// Pace is called again and again by an evaluation that has proved costly, with the bytes that it has built. It moves the
// request from its evaluation slot to the turns that costly ones share, so that cheap ones do not queue behind it.
// An error means that no turn came.
func Pace(ctx context.Context, built int64) error {
	v := visitOf(ctx)
	if v == nil || !v.mu.TryLock() {
		return nil
	}
	defer v.mu.Unlock()
	if !v.pace.hasTurn && !v.pace.isOver {
		v.built = built
		v.awaitProcessor(ctx)
	}
	// The scheduler would let this goroutine run for 10 ms at a time.
	runtime.Gosched()
	return v.pace.err
}

func (v *Visit) processorLane() Lane {
	return Lane{Destination: "the processors, with policies as costly as this one", Rule: v.kind, Tenant: v.tenant}
}

func (v *Visit) awaitProcessor(ctx context.Context) {
	lane, bytes := v.processorLane(), v.holder.Bytes()+v.built
	if v.seat != lane && bytes <= v.room.MaxBytes() && v.room.seats.TryAcquire(lane, bytes) {
		v.sit(lane, bytes)
	}
	if free := v.room.processors.TryAcquire(lane, 1); !free {
		if v.seat != lane && bytes > heavyBytes {
			// Waiting would only keep its memory for longer.
			v.pace.isOver = true
			return
		}
		if err := v.waitAside(ctx, lane, v.queueForProcessor); err != nil {
			v.pace.isOver, v.pace.err = true, crowded(lane)
			return
		}
	}
	v.pace.hasTurn = true
	v.holder.Yield()
}

// queueForProcessor leaves half of the time for the evaluation, or for the policies after it.
func (v *Visit) queueForProcessor(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	return v.room.processors.Acquire(ctx, v.processorLane(), 1)
}

func (v *Visit) leaveProcessor() {
	if v.pace.hasTurn {
		v.pace.hasTurn = false
		v.room.processors.Release(v.processorLane(), 1)
	}
}
