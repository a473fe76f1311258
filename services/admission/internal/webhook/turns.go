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
	// maxEvaluations is far above the processors, because an evaluation may wait for a live read.
	maxEvaluations    = 128
	turnsPerProcessor = 2
	probeInterval     = time.Millisecond
)

// turns bounds the evaluations in progress. More of them than the processors can run would only
// hold more memory and all miss their deadlines together. So the limit starts low, and rises only
// while reviews wait beside an idle processor, which means that those in progress are blocked.
type turns struct {
	least int
	busy  func() bool

	mu            sync.Mutex // guards the rest
	active, limit int
	queue         list.List // of chan struct{}, each closed at its turn
	probing       bool
}

func newTurns() *turns {
	least := min(turnsPerProcessor*runtime.GOMAXPROCS(0), maxEvaluations)
	return &turns{least: least, limit: least, busy: connlimit.CPUBusy}
}

// enter waits for a turn, for at most half of the time that is left, so that a review which gets
// one can still finish. It fails if nobody waits for the answer any more.
func (t *turns) enter(ctx context.Context) bool {
	if ctx.Err() != nil {
		return false
	}
	t.mu.Lock()
	if t.active < t.limit {
		t.active++
		t.mu.Unlock()
		return true
	}
	granted := make(chan struct{})
	place := t.queue.PushBack(granted)
	t.watch()
	t.mu.Unlock()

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
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case <-granted:
		t.active--
		t.grant()
	default:
		t.queue.Remove(place)
	}
	return false
}

func (t *turns) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.active--
	if t.limit > t.least && (t.limit-t.active > t.least || t.queue.Len() > 0 && t.busy()) {
		t.limit--
	}
	t.grant()
}

func (t *turns) grant() {
	for t.active < t.limit && t.queue.Len() > 0 {
		granted, _ := t.queue.Remove(t.queue.Front()).(chan struct{})
		close(granted)
		t.active++
	}
}

// watch probes for as long as reviews wait.
func (t *turns) watch() {
	if t.probing || t.queue.Len() == 0 {
		return
	}
	t.probing = true
	time.AfterFunc(probeInterval, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.probing = false
		if t.queue.Len() > 0 && t.limit < maxEvaluations && !t.busy() {
			t.limit++
			t.grant()
		}
		t.watch()
	})
}
