package memlimit

import (
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const size = 64 << 20

// withRoomForOne runs a test on a fake clock, under a limit that holds one and a half times size.
func withRoomForOne(t *testing.T, test func(*testing.T)) {
	t.Helper()
	runtime.GC()
	process.collected = time.Time{}
	defer debug.SetMemoryLimit(debug.SetMemoryLimit((inUse() + size*3/2) * 8 / 7))
	synctest.Test(t, test)
}

func nothing() error { return nil }

func expect(t *testing.T, ctx context.Context, size int64, want error, wait time.Duration) { //nolint:revive // t comes first.
	t.Helper()
	start := time.Now()
	if err := For(ctx, size, nothing); !errors.Is(err, want) || time.Since(start) != wait {
		t.Errorf("%d bytes: got %v after %s, want %v after %s", size, err, time.Since(start), want, wait)
	}
}

func TestALargeAllocationWaitsUntilAnotherIsGarbage(t *testing.T) {
	withRoomForOne(t, func(t *testing.T) {
		held := make([]byte, size)
		expect(t, t.Context(), size, ErrNoRoom, maxWait)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		expect(t, ctx, size, ErrNoRoom, time.Second)
		expect(t, t.Context(), 100*size, ErrNoRoom, 0)
		runtime.KeepAlive(held)
		if err := For(t.Context(), size, nothing); err != nil {
			t.Error(err)
		}
	})
}

func TestWhatFitsPassesThoseWhoWait(t *testing.T) {
	withRoomForOne(t, func(t *testing.T) {
		go func() {
			if err := For(t.Context(), size, func() error { time.Sleep(retryEvery * 5 / 2); return nil }); err != nil {
				t.Error(err)
			}
		}()
		synctest.Wait()
		go expect(t, t.Context(), size, nil, 3*retryEvery)
		synctest.Wait()
		expect(t, t.Context(), size/8, nil, 0)
		time.Sleep(maxWait)
	})
}

func TestASmallAllocationNeverWaits(t *testing.T) {
	withRoomForOne(t, func(t *testing.T) {
		held := make([]byte, 2*size)
		expect(t, t.Context(), smallBytes, nil, 0)
		expect(t, t.Context(), smallBytes+1, ErrNoRoom, maxWait)
		runtime.KeepAlive(held)
	})
}

func TestDecodedIsNearWhatValuesTake(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for _, item := range []string{`{"":0}`, `{"name":"VARIABLE","value":"some-value"}`, `[[1]]`, `"` + strings.Repeat(`{\"a\":[1,2]},`, 20) + `"`} {
		text := []byte("[" + strings.Repeat(item+",", 20_000) + "0]")
		var value any
		before := heap()
		if err := json.Unmarshal(text, &value); err != nil {
			t.Fatal(err)
		}
		if took, estimate := heap()-before, Decoded(text); estimate < took*3/4 || estimate > 2*took {
			t.Errorf("%.40s: took %d, estimated %d", item, took, estimate)
		}
		runtime.KeepAlive(value)
	}
}
