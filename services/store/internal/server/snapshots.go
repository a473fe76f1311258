package server

import (
	"context"
	"time"
)

const (
	concurrentSnapshots = 8
	longestTurn         = 250 * time.Millisecond
	longestWaitForTurn  = 3 * time.Second
)

// snapshotLimiter spreads out large snapshots, each of which fills gRPC's buffers, when many clients reconnect at once.
// It is not a hard limit: a turn ends by itself, so that a stalled reader cannot keep it, and nobody waits for long.
type snapshotLimiter chan struct{}

func (l snapshotLimiter) take(ctx context.Context) (end func()) {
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
