// Package headroom makes large allocations wait until the process has room for them. Each answer to a lookup has a
// limit, but it lives as long as its evaluation, and many evaluations at once would pass the memory limit together.
package headroom

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// smallBytes never waits, so that large answers hold up no ordinary ones.
	smallBytes = 512 << 10
	retryEvery = 100 * time.Millisecond
	// What Go takes for a small map, and for any value with its place in a map or list.
	mapBytes   = 336
	valueBytes = 48
)

// turn lets each allocation count before the next is weighed. It is the process's, as the memory is.
var turn = make(chan struct{}, 1)

// Decoded estimates what JSON takes as Go values, which for tiny objects is fifty times its text.
func Decoded(text []byte) int64 {
	return int64(len(text) + mapBytes*bytes.Count(text, []byte("{")) + valueBytes*bytes.Count(text, []byte(",")))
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
	usable := limit - limit/8
	refusal := fmt.Errorf("the process's memory limit leaves no room for the %d MiB that the answer needs", size>>20+1)
	if size > usable {
		return refusal
	}
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return refusal
	}
	for inUse()+size > usable {
		if runtime.GC(); inUse()+size <= usable {
			break
		}
		select {
		case <-time.After(retryEvery):
		case <-ctx.Done():
			return refusal
		}
	}
	return allocate()
}

func inUse() int64 {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/memory/classes/heap/free:bytes"},
	}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64() - samples[2].Value.Uint64())
}
