package app

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
)

const (
	// gcHeadroom is what a small heap may grow by between collections, which keeps them to a tenth of a review's CPU.
	// A large one grows by half: Go's default would double what connections and cached data hold.
	gcHeadroom = 6 << 20
	// Each collection marks every policy. Spacing them out by as much keeps policies for other kinds from slowing a review.
	headroomPerPolicy = 6 << 10
	maxPolicyHeadroom = 8 << 20
	// goMinHeap is what Go takes a smaller heap to be.
	goMinHeap = 4 << 20

	// A heap of manyPolicies grows by less, since reviews fill it no faster than a small one.
	manyPolicies          = 5000
	manyPoliciesGCPercent = 20
	manyPoliciesHeadroom  = 10 << 20

	// stalledGCPercent spends CPU to hold the peak while hundreds of stalled connections are closed each second.
	stalledGCPercent = 15
)

// gcPercent takes stacks out of the headroom: they are large only under a crowd of connections, which sets the peak.
func gcPercent(liveBytes, stackBytes, policies int) int {
	headroom := gcHeadroom + min(policies*headroomPerPolicy, maxPolicyHeadroom) - stackBytes
	if policies >= manyPolicies {
		return max(manyPoliciesGCPercent, 100*manyPoliciesHeadroom/max(liveBytes, goMinHeap))
	}
	return max(50, 100*headroom/max(liveBytes, goMinHeap))
}

// paceGC sets the garbage collector's target after each collection until ctx ends, unless GOGC is set.
// No fixed GOGC suits both a small heap, where collections cost CPU, and a large one, where headroom costs memory.
func (a *admission) paceGC(ctx context.Context, current func() *snapshot.Snapshot) {
	if ctx.Err() != nil || os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(live)
	policies := 0
	if s := current(); s != nil {
		policies = len(s.Entries)
	}
	percent := gcPercent(int(live[0].Value.Uint64()), int(live[1].Value.Uint64()), policies)
	if a.places.ManyStalled() || a.apiPlaces.ManyStalled() {
		percent = stalledGCPercent
	}
	debug.SetGCPercent(percent)
	// The next collection finds this unreachable.
	runtime.AddCleanup(&live[0], func(ctx context.Context) { a.paceGC(ctx, current) }, ctx)
}
