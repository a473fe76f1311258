package connlimit

import (
	"runtime"
	"runtime/metrics"
)

// CPUBusy reports whether the process has work for all its processors, apart from the caller's. The limits on
// connections and reviews use it to tell whether requests are slow because the CPU is busy, or because they wait for I/O.
func CPUBusy() bool {
	samples := []metrics.Sample{{Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()+samples[1].Value.Uint64() > uint64(runtime.GOMAXPROCS(0))
}
