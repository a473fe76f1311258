// Package memlimit makes large allocations wait until the process has room for them. Each answer to a lookup has a
// limit, but it lives as long as its evaluation, and many evaluations at once would pass the memory limit together.
//
// There is no queue: whatever fits goes at once, and no wait lasts over maxWait, so that callers who hold memory
// while they wait for more cannot block each other for good.
package memlimit

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	// smallBytes never waits, so that large answers hold up no ordinary ones.
	smallBytes = 512 << 10
	retryEvery = 100 * time.Millisecond
	maxWait    = 5 * time.Second
)

// ErrNoRoom is wrapped by every refusal.
var ErrNoRoom = errors.New("the process's memory limit leaves no room")

// process is one for all callers, as the memory is.
var process ledger

type ledger struct {
	mu sync.Mutex // guards the rest
	// promised is what allocations in progress may still take.
	promised     int64
	isCollecting bool
	collected    time.Time
}

// For calls allocate once size more bytes fit under the Go memory limit, if there is one.
func For(ctx context.Context, size int64, allocate func() error) error {
	if size <= smallBytes {
		return allocate()
	}
	limit := debug.SetMemoryLimit(-1)
	if limit == math.MaxInt64 {
		return allocate()
	}
	// The rest is for small work and the garbage collector.
	if !process.await(ctx, size, limit-limit/8) {
		return fmt.Errorf("%w for %d MiB more", ErrNoRoom, size>>20+1)
	}
	defer process.release(size)
	return allocate()
}

func (l *ledger) await(ctx context.Context, size, usable int64) bool {
	if size > usable {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	for !l.promise(size, usable) {
		if l.collect() && l.promise(size, usable) {
			break
		}
		select {
		case <-time.After(retryEvery):
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (l *ledger) promise(size, usable int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if inUse()+l.promised+size > usable {
		return false
	}
	l.promised += size
	return true
}

func (l *ledger) release(size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.promised -= size
}

// collect leaves a pause between collections, however many wait, so that the work which would make room can finish.
func (l *ledger) collect() bool {
	l.mu.Lock()
	if l.isCollecting || time.Since(l.collected) < retryEvery {
		l.mu.Unlock()
		return false
	}
	l.isCollecting = true
	l.mu.Unlock()
	runtime.GC()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isCollecting, l.collected = false, time.Now()
	return true
}

func inUse() int64 {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/memory/classes/heap/free:bytes"},
	}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64() - samples[2].Value.Uint64())
}
