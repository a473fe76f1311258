package webhook

import (
	"container/list"
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/connlimit"
)

const (
	// maxEvaluations is far above the processors, because an evaluation may keep its turn while it waits, as for an access review.
	maxEvaluations          = 128
	evaluationsPerProcessor = 2
	probeInterval           = time.Millisecond
)

// evaluationLimiter bounds the evaluations in progress. More of them than the processors can run would only
// hold more memory and all miss their deadlines together. So the limit starts low, and rises only
// while reviews wait beside an idle processor, which means that those in progress are blocked.
type evaluationLimiter struct {
	least int
	busy  func() bool

	mu            sync.Mutex // guards the rest
	active, limit int
	queue         list.List // of chan struct{}, each closed at its turn
	probing       bool
}

func newEvaluationLimiter() *evaluationLimiter {
	least := min(evaluationsPerProcessor*runtime.GOMAXPROCS(0), maxEvaluations)
	return &evaluationLimiter{least: least, limit: least, busy: connlimit.CPUBusy}
}

// enter waits for a turn, for at most half of the time that is left, so that a review which gets
// one can still finish. It fails if nobody waits for the answer any more.
func (l *evaluationLimiter) enter(ctx context.Context) bool {
	if ctx.Err() != nil {
		return false
	}
	l.mu.Lock()
	if l.active < l.limit {
		l.active++
		l.mu.Unlock()
		return true
	}
	granted := make(chan struct{})
	place := l.queue.PushBack(granted)
	l.watch()
	l.mu.Unlock()

	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	select {
	case <-granted:
		return true
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case <-granted:
		l.active--
		l.grant()
	default:
		l.queue.Remove(place)
	}
	return false
}

// resume takes a turn at once, even past the limit, for an evaluation that has begun. New ones then wait longer.
func (l *evaluationLimiter) resume() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.active++
}

func (l *evaluationLimiter) leave() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.active--
	if l.limit > l.least && (l.limit-l.active > l.least || l.queue.Len() > 0 && l.busy()) {
		l.limit--
	}
	l.grant()
}

func (l *evaluationLimiter) grant() {
	for l.active < l.limit && l.queue.Len() > 0 {
		granted, _ := l.queue.Remove(l.queue.Front()).(chan struct{})
		close(granted)
		l.active++
	}
}

// watch raises the limit by one each probeInterval, for as long as reviews wait and a processor is idle.
func (l *evaluationLimiter) watch() {
	if l.probing || l.queue.Len() == 0 {
		return
	}
	l.probing = true
	time.AfterFunc(probeInterval, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.probing = false
		if l.queue.Len() > 0 && l.limit < maxEvaluations && !l.busy() {
			l.limit++
			l.grant()
		}
		l.watch()
	})
}
