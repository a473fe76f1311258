package headroom

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"
)

func TestALargeAllocationWaitsForRoom(t *testing.T) {
	const size = 64 << 20
	runtime.GC()
	defer debug.SetMemoryLimit(debug.SetMemoryLimit((inUse() + size*3/2) * 8 / 7))
	var held []byte
	allocate := func() error { held = make([]byte, size); return nil }
	if err := For(t.Context(), size, allocate); err != nil {
		t.Fatal(err)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 2*retryEvery)
	defer cancel()
	if err := For(ctx, size, allocate); err == nil || !strings.Contains(err.Error(), "leaves no room") {
		t.Errorf("beside another: %v", err)
	}
	if err := For(t.Context(), 100*size, allocate); err == nil {
		t.Error("what can never fit was allocated")
	}
	own := errors.New("its own")
	if err := For(ctx, smallBytes, func() error { return own }); !errors.Is(err, own) {
		t.Errorf("a small one: %v", err)
	}

	first := held
	held = nil
	time.AfterFunc(retryEvery, func() { runtime.KeepAlive(first) })
	if err := For(t.Context(), size, allocate); err != nil || held == nil {
		t.Errorf("once the other is garbage: %v", err)
	}
}
