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

// callLimits has a limiter for each type of call, so that streams do not hold up unary calls. A call may hold a whole
// message, so they also bound memory.
type callLimits struct {
	open, unary, twoWay, reflection, watches *callLimiter
}

func newCallLimits() callLimits {
	return callLimits{
		open: newCallLimiter(maxCalls, 0), unary: newCallLimiter(8, maxWait), twoWay: newCallLimiter(8, maxWait),
		reflection: newCallLimiter(8, maxWait), watches: newCallLimiter(64, maxWait),
	}
}

func (l callLimits) of(info *grpc.StreamServerInfo) *callLimiter {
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

// callLimiter hands out turns in order of arrival, and at most half of them to one user.
type callLimiter struct {
	size  int64
	wait  time.Duration
	turns *semaphore.Weighted

	mu    sync.Mutex // guards users, and each one's calls
	users map[string]*userShare
}

type userShare struct {
	turns *semaphore.Weighted
	calls int
}

func newCallLimiter(size int64, wait time.Duration) *callLimiter {
	return &callLimiter{size: size, wait: wait, turns: semaphore.NewWeighted(size), users: map[string]*userShare{}}
}

// enter waits for a turn, which lasts until leave is called.
func (l *callLimiter) enter(ctx context.Context, user string) (leave func(), err error) {
	waiting, cancel := context.WithTimeout(ctx, l.wait)
	defer cancel()
	own := l.count(user, 1)
	err = acquire(waiting, own)
	if err == nil {
		err = acquire(waiting, l.turns)
		if err == nil {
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

// acquire takes a free turn even if ctx has ended, because a limiter with no wait passes one that already has.
func acquire(ctx context.Context, turns *semaphore.Weighted) error {
	if free := turns.TryAcquire(1); free {
		return nil
	}
	return turns.Acquire(ctx, 1)
}

// count returns the user's own turns, which exist while the user has calls.
func (l *callLimiter) count(user string, change int) *semaphore.Weighted {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := l.users[user]
	if own == nil {
		own = &userShare{turns: semaphore.NewWeighted(l.size / 2)}
		l.users[user] = own
	}
	own.calls += change
	if own.calls == 0 {
		delete(l.users, user)
	}
	return own.turns
}
