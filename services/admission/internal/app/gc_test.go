package app

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/jsontree"
)

func TestGCPercent(t *testing.T) {
	for name, c := range map[string]struct{ live, stacks, policies, want int }{
		"a tiny heap counts as Go's least":  {0, 0, 0, 150},
		"a small heap has a fixed headroom": {6 << 20, 0, 0, 100},
		"a large heap grows by half":        {1 << 30, 0, 0, 50},
		"stacks come out of the headroom":   {4 << 20, 2 << 20, 0, 100},
		"but not all of it":                 {4 << 20, 1 << 30, 0, 50},
		"one of tenants grows by a fifth":   {1 << 30, 0, manyPolicies, 20},
		"policies add to it":                {6 << 20, 0, 1024, 200},
		"up to a limit":                     {14 << 20, 0, manyPolicies - 1, 100},
	} {
		if got := gcPercent(c.live, c.stacks, c.policies); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

// BenchmarkGCPacing decodes objects, as reviews do, beside a heap of small values, as policies are.
func BenchmarkGCPacing(b *testing.B) {
	review := []byte("[" + strings.Repeat(`{"name":"app","image":"registry.example/app:1","ports":[{"containerPort":80}]},`, 30) + "{}]")
	decode := func() any { return jsontree.NewReader(review).Value() }
	read := func(name string) int {
		samples := []metrics.Sample{{Name: name}}
		metrics.Read(samples)
		return int(samples[0].Value.Uint64())
	}
	for _, mebibytes := range []int{3, 32} {
		var held []any
		for runtime.GC(); read("/gc/heap/live:bytes") < mebibytes<<20; runtime.GC() {
			for range 10 * mebibytes {
				held = append(held, decode())
			}
		}
		for name, percent := range map[string]int{"ours": gcPercent(read("/gc/heap/live:bytes"), 0, 0), "plain": 100} {
			b.Run(fmt.Sprintf("%dMiB/%s", mebibytes, name), func(b *testing.B) {
				defer debug.SetGCPercent(debug.SetGCPercent(percent))
				for b.Loop() {
					decode()
				}
				b.ReportMetric(float64(read("/gc/heap/goal:bytes"))/(1<<20), "MiB-peak")
			})
		}
		runtime.KeepAlive(held)
	}
}
