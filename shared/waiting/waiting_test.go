package waiting

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func asking(ctx context.Context, rule, namespace string) context.Context {
	return &Asker{Context: ctx, Policy: &policy.Info{}, Rule: &policy.Rule{Name: rule}, Namespace: namespace}
}

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func answer(context.Context) error { return nil }

func TestNoLanesWithSomethingInCommonTakeEverything(t *testing.T) {
	for name, test := range map[string]struct {
		lane func(n string) Lane
		want int
	}{
		"one lane":        {func(string) Lane { return Lane{"d", "r", "t"} }, 50},
		"one rule":        {func(n string) Lane { return Lane{"d", "r", n} }, 60},
		"one destination": {func(n string) Lane { return Lane{"d", n, n} }, 75},
		"one tenant":      {func(n string) Lane { return Lane{n, n, "t"} }, 75},
	} {
		shares, taken := NewShares(100), 0
		for shares.TryAcquire(test.lane(fmt.Sprint(taken)), 1) {
			taken++
		}
		if taken != test.want || !shares.TryAcquire(Lane{"other", "other", "other"}, 1) {
			t.Errorf("%s took %d of 100, want %d and room for another", name, taken, test.want)
		}
	}
}

// gateRig makes calls that have nine seconds each.
type gateRig struct {
	*Gate
	t       *testing.T
	skipped *atomic.Bool
}

func newGateRig(t *testing.T) gateRig {
	return gateRig{Gate: NewGate(GateConfig{Calls: 32, QueueTimeout: 10 * time.Second, Patience: 5 * time.Second}), t: t}
}

func (g gateRig) call(rule, namespace, target string, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(g.t.Context(), 9*time.Second)
	defer cancel()
	if g.skipped != nil {
		ctx = InScan(ctx, g.skipped)
	}
	return g.Do(asking(ctx, rule, namespace), "the service", target, call)
}

func (g gateRig) expect(want error, rule, namespace, target string) {
	g.t.Helper()
	began := time.Now()
	if err := g.call(rule, namespace, target, answer); !errors.Is(err, want) || time.Since(began) > 0 {
		g.t.Errorf("%s in %s, for %s: got %v after %s, want %v at once", rule, namespace, target, err, time.Since(began), want)
	}
}

func TestAHungLaneLeavesCallsForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGateRig(t)
		var calls sync.WaitGroup
		var open atomic.Int64
		for i := range 100 {
			calls.Go(func() {
				_ = g.call("r", "a", fmt.Sprint(i), func(ctx context.Context) error {
					open.Add(1)
					return hang(ctx)
				})
			})
		}
		synctest.Wait()
		if open.Load() != 16 {
			t.Errorf("%d calls are open, want 16", open.Load())
		}
		g.expect(nil, "r", "b", "url")
		g.expect(nil, "other", "a", "url")
		calls.Wait()
	})
}

func TestAnOutageIsNoWiderThanItsEvidence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGateRig(t)
		for range silentCalls - 1 {
			_ = g.call("r", "a", "slow", hang)
		}
		g.expect(nil, "r", "a", "slow")
		for range silentCalls {
			_ = g.call("r", "a", "slow", hang)
		}
		g.expect(nil, "r", "a", "fast")
		g.expect(nil, "r", "b", "slow")
		g.expect(nil, "other", "a", "slow")
		g.expect(ErrDown, "r", "a", "slow")

		for _, targets := range []int{silentTargets - 1, silentTargets} {
			for i := range targets {
				_ = g.call("r", "c", fmt.Sprint(targets, i), hang)
			}
			g.expect(map[int]error{silentTargets: ErrDown}[targets], "r", "c", "new")
		}
		g.expect(nil, "r", "b", "new")
	})
}

func TestAnOutageEndsWithTheFirstAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGateRig(t)
		for range silentCalls {
			_ = g.call("r", "a", "url", hang)
		}
		var trials sync.WaitGroup
		for range 2 * silentCalls {
			time.Sleep(trialInterval)
			trials.Go(func() {
				if err := g.call("r", "a", "url", hang); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("a trial gave %v", err)
				}
			})
			synctest.Wait()
			g.expect(ErrDown, "r", "a", "url")
		}
		time.Sleep(trialInterval)
		g.expect(nil, "r", "a", "url")
		// Calls from before the answer prove nothing when they time out.
		trials.Wait()
		g.expect(nil, "r", "a", "url")
		if len(g.outages.records) > 0 {
			t.Errorf("%d records are left", len(g.outages.records))
		}
	})
}

func TestShortDeadlinesMakeNoOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGateRig(t)
		for range 2 * silentCalls {
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second-time.Millisecond)
			_ = g.Do(asking(ctx, "r", "a"), "the service", "url", hang)
			cancel()
		}
		g.expect(nil, "r", "a", "url")
	})
}

func TestAScanGivesUpOnADestinationThatIsSilentForSeveralTenants(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGateRig(t)
		g.skipped = new(atomic.Bool)
		for _, tenants := range []int{silentTenants - 1, silentTenants} {
			for i := range tenants {
				_ = g.call("r", fmt.Sprint(tenants, i), "url", hang)
			}
			g.expect(map[int]error{silentTenants: ErrDown}[tenants], "r", "new", "url")
			if g.skipped.Load() != (tenants == silentTenants) {
				t.Errorf("after %d tenants, skipped is %t", tenants, g.skipped.Load())
			}
		}
		time.Sleep(scanTrialInterval)
		g.expect(nil, "r", "new", "url")
	})
}

type fakeHolder struct {
	Visit
	bytes             int64
	yielded, hasMoved atomic.Bool
}

func (f *fakeHolder) Bytes() int64 { return f.bytes }
func (f *fakeHolder) Yield()       { f.yielded.Store(true) }
func (f *fakeHolder) Resume()      { f.yielded.Store(false) }
func (f *fakeHolder) StepAside()   { f.hasMoved.Store(true) }

func visit(ctx context.Context, room *Room, tenant string) *fakeHolder {
	f := &fakeHolder{bytes: 1}
	f.Begin(ctx, room, f)
	f.About("Pod", tenant)
	return f
}

func lasting(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func TestAFullShareSlowsABurstAndFailsOnlyASilentLane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		room := NewRoom(20)
		burst := func(tenant string, each time.Duration) (crowded int64) {
			var requests sync.WaitGroup
			var count atomic.Int64
			for range 30 {
				requests.Go(func() {
					f := visit(t.Context(), room, tenant)
					defer f.End()
					if errors.Is(Wait(f, "the service", lasting(each)), ErrCrowded) {
						count.Add(1)
					}
					if f.yielded.Load() {
						t.Error("a request went on without its slot")
					}
				})
			}
			requests.Wait()
			return count.Load()
		}
		if crowded := burst("a", maxStanding); crowded > 0 {
			t.Errorf("%d failed at a destination that answers within %s", crowded, maxStanding)
		}
		time.AfterFunc(2*time.Second, func() {
			f := visit(t.Context(), room, "b")
			defer f.End()
			if err := Wait(f, "the service", lasting(3*time.Second)); err != nil || !f.hasMoved.Load() {
				t.Errorf("another tenant got %v", err)
			}
		})
		if crowded := burst("a", 9*time.Second); crowded != 20 {
			t.Errorf("%d of 30 failed, want all but the 10 of half the room", crowded)
		}
		if room.seats.free != 20 || len(room.flows) > 0 {
			t.Errorf("%d seats are free and %d flows are left", room.seats.free, len(room.flows))
		}
	})
}

func TestABriefWaitMovesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for wait, want := range map[time.Duration]bool{briefWait / 2: false, 2 * briefWait: true} {
			f := visit(t.Context(), NewRoom(20), "a")
			if err := Wait(f, "the service", lasting(wait)); err != nil || f.hasMoved.Load() != want {
				t.Errorf("after %s: %v, and moved is %t", wait, err, f.hasMoved.Load())
			}
		}
	})
}

func TestCostlyEvaluationsTakeTurnsOfTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		room := NewRoom(1 << 20)
		ctx, cancel := context.WithTimeout(t.Context(), 8*time.Second)
		defer cancel()
		var last *fakeHolder
		for range runtime.GOMAXPROCS(0) {
			last = visit(ctx, room, "a")
			if err := Pace(last, 0); err != nil || !last.yielded.Load() {
				t.Fatalf("got %v, or the slot was kept", err)
			}
		}
		other, began := visit(ctx, room, "b"), time.Now()
		if err := Pace(other, 0); err != nil || time.Since(began) > 0 {
			t.Errorf("another tenant got %v after %s", err, time.Since(began))
		}
		other.End()
		if err := Pace(visit(ctx, room, "a"), 0); !errors.Is(err, ErrCrowded) || time.Since(began) != 4*time.Second {
			t.Errorf("one more got %v after %s", err, time.Since(began))
		}
		time.AfterFunc(time.Second, last.End)
		if err := Pace(visit(ctx, room, "a"), 0); err != nil {
			t.Errorf("a turn that came in time gave %v", err)
		}
	})
}
