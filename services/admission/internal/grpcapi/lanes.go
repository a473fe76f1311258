package grpcapi

import (
	"context"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// maxCalls counts every call of a known caller, also while it waits for a turn.
	maxCalls              = 192
	maxCallsPerConnection = 32
	// maxWait is how long a call may wait for its turn.
	maxWait = 10 * time.Second
)

// lanes keeps calls that last from holding up those that do not. A call may hold a whole message, so the turns
// bound memory.
type lanes struct {
	open, unary, twoWay, reflection, watches *lane
}

func newLanes() lanes {
	return lanes{
		open: newLane(maxCalls, 0), unary: newLane(8, maxWait), twoWay: newLane(8, maxWait), reflection: newLane(8, maxWait), watches: newLane(64, maxWait),
	}
}

func (l lanes) of(info *grpc.StreamServerInfo) *lane {
	switch {
	case strings.HasPrefix(info.FullMethod, "/grpc.reflection."):
		return l.reflection
	case info.IsClientStream:
		return l.twoWay
	case info.IsServerStream:
		return l.watches
	}
	return l.unary
}

// lane hands out turns in order of arrival, and at most half of them to one user.
type lane struct {
	size  int64
	wait  time.Duration
	turns *semaphore.Weighted

	mu    sync.Mutex // guards users, and each one's calls
	users map[string]*share
}

type share struct {
	turns *semaphore.Weighted
	calls int
}

func newLane(size int64, wait time.Duration) *lane {
	return &lane{size: size, wait: wait, turns: semaphore.NewWeighted(size), users: map[string]*share{}}
}

// enter waits for a turn, which lasts until leave is called.
func (l *lane) enter(ctx context.Context, user string) (leave func(), err error) {
	waiting, cancel := context.WithTimeout(ctx, l.wait)
	defer cancel()
	own := l.count(user, 1)
	if own.TryAcquire(1) || own.Acquire(waiting, 1) == nil {
		if l.turns.TryAcquire(1) || l.turns.Acquire(waiting, 1) == nil {
			return func() {
				l.turns.Release(1)
				own.Release(1)
				l.count(user, -1)
			}, nil
		}
		own.Release(1)
	}
	l.count(user, -1)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, status.Errorf(codes.ResourceExhausted, "too many calls like this are open: the limit is %d, and %d for one user", l.size, l.size/2)
}

// count returns the user's own turns, which exist while the user has calls.
func (l *lane) count(user string, change int) *semaphore.Weighted {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := l.users[user]
	if own == nil {
		own = &share{turns: semaphore.NewWeighted(l.size / 2)}
		l.users[user] = own
	}
	own.calls += change
	if own.calls == 0 {
		delete(l.users, user)
	}
	return own.turns
}
