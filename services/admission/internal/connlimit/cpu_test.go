package connlimit

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

func TestSpinningGoroutinesMakeTheProcessorsBusy(t *testing.T) {
	var (
		stop     atomic.Bool
		spinners sync.WaitGroup
	)
	for range 4 * runtime.GOMAXPROCS(0) {
		spinners.Go(func() {
			for !stop.Load() {
				continue
			}
		})
	}
	if !CPUBusy() {
		t.Error("they do not")
	}
	stop.Store(true)
	spinners.Wait()
}
