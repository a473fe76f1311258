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

// process is global because all callers share the memory of one process.
var process reservations

// reservations counts the memory that callers have been granted, so that two cannot be granted the same bytes.
type reservations struct {
	mu sync.Mutex // guards the rest
	// reserved is what allocations in progress may still take.
	reserved     int64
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

func (r *reservations) await(ctx context.Context, size, usable int64) bool {
	if size > usable {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	for !r.reserve(size, usable) {
		if r.collect() && r.reserve(size, usable) {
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

func (r *reservations) reserve(size, usable int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if inUse()+r.reserved+size > usable {
		return false
	}
	r.reserved += size
	return true
}

func (r *reservations) release(size int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reserved -= size
}

// collect runs the garbage collector, unless it has just run. Many waiting callers would otherwise keep it running,
// and starve the work that is about to free memory.
func (r *reservations) collect() bool {
	r.mu.Lock()
	if r.isCollecting || time.Since(r.collected) < retryEvery {
		r.mu.Unlock()
		return false
	}
	r.isCollecting = true
	r.mu.Unlock()
	runtime.GC()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.isCollecting, r.collected = false, time.Now()
	return true
}

func inUse() int64 {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/memory/classes/heap/free:bytes"},
	}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64() - samples[2].Value.Uint64())
}
