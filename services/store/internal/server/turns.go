package server

import (
	"context"
	"time"
)

const (
	concurrentSnapshots = 8
	// concurrentSenders bounds the stacks of those that queue for a lock when thousands of streams send at once.
	concurrentSenders  = 128
	longestTurn        = 250 * time.Millisecond
	longestWaitForTurn = 3 * time.Second
)

// turnLimiter spreads out work, such as large snapshots that each fill gRPC's buffers, when many clients reconnect at once.
// It is not a hard limit: a turn ends by itself, so that a stalled reader cannot keep it, and nobody waits for long.
type turnLimiter chan struct{}

func (l turnLimiter) take(ctx context.Context) (end func()) {
	select {
	case l <- struct{}{}:
		expiry := time.AfterFunc(longestTurn, func() { <-l })
		return func() {
			if expiry.Stop() {
				<-l
			}
		}
	case <-time.After(longestWaitForTurn):
	case <-ctx.Done():
	}
	return func() {}
}
