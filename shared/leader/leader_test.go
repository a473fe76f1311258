package leader

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// server holds one Lease, with the API server's rules for conflicts.
type server struct {
	mu      sync.Mutex // guards the fields below
	lease   *coordinationv1.Lease
	version int
	leaders atomic.Int32
}

func (s *server) delete() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lease = nil
}

// candidate is an Elector with its own, unreliable way to the server.
type candidate struct {
	*Elector

	server     *server
	cut        atomic.Bool  // requests hang
	replyDelay atomic.Int64 // of a write that has been stored
	working    atomic.Bool
	terms      atomic.Int32
	gets       atomic.Int32
	stop       func()
}

func (c *candidate) call(ctx context.Context, delay time.Duration, f func(*server) error) error {
	if c.cut.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	c.server.mu.Lock()
	err := f(c.server)
	c.server.mu.Unlock()
	select {
	case <-time.After(delay):
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *candidate) Get(ctx context.Context, ref kube.Ref, into any) error {
	c.gets.Add(1)
	return c.call(ctx, 0, func(s *server) error {
		if s.lease == nil {
			return apierrors.NewNotFound(ref.Resource.GroupResource(), ref.Name)
		}
		s.lease.DeepCopyInto(into.(*coordinationv1.Lease))
		return nil
	})
}

func (c *candidate) Create(ctx context.Context, ref kube.Ref, object, into any) error {
	return c.Update(ctx, ref, object, into)
}

func (c *candidate) Update(ctx context.Context, ref kube.Ref, object, into any) error {
	return c.call(ctx, time.Duration(c.replyDelay.Load()), func(s *server) error {
		lease, stored := object.(*coordinationv1.Lease).DeepCopy(), ""
		if s.lease != nil {
			stored = s.lease.ResourceVersion
		}
		if lease.ResourceVersion != stored {
			return apierrors.NewConflict(ref.Resource.GroupResource(), ref.Name, errors.New("changed"))
		}
		s.version++
		lease.ResourceVersion, s.lease = strconv.Itoa(s.version), lease
		if into != nil {
			lease.DeepCopyInto(into.(*coordinationv1.Lease))
		}
		return nil
	})
}

func (s *server) candidate() *candidate {
	c := &candidate{server: s}
	c.Elector = New(c, Options{Namespace: "plimsoll", Name: "test", Log: slog.New(slog.DiscardHandler)})
	return c
}

func (s *server) join(t *testing.T) *candidate {
	t.Helper()
	c := s.candidate()
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		err := c.Run(ctx, func(term context.Context) error {
			if s.leaders.Add(1) > 1 {
				t.Error("two candidates lead at once")
			}
			defer s.leaders.Add(-1)
			c.terms.Add(1)
			c.working.Store(true)
			defer c.working.Store(false)
			<-term.Done()
			return term.Err()
		})
		if err != nil {
			t.Error(err)
		}
	})
	c.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(c.stop)
	synctest.Wait()
	return c
}

func after(t *testing.T, wait time.Duration, c *candidate, wantLeading bool) {
	t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	if c.working.Load() != wantLeading || c.Leading() != wantLeading {
		t.Fatalf("working is %t and Leading is %t, want %t", c.working.Load(), c.Leading(), wantLeading)
	}
}

func TestTheLeaderStaysUntilItExitsAndThenHandsOverAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s server
		first, second := s.join(t), s.join(t)
		after(t, time.Hour, first, true)
		if first.terms.Load() != 1 || second.terms.Load() != 0 {
			t.Errorf("terms: %d and %d, want 1 and 0", first.terms.Load(), second.terms.Load())
		}
		first.stop()
		after(t, retryPeriod, second, true)
	})
}

func TestTheDeadlineCountsFromWhenTheRenewalWasSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const slow = 3 * time.Second
		var s server
		first, second := s.join(t), s.join(t)
		first.replyDelay.Store(int64(slow))
		after(t, retryPeriod, first, true) // The renewal is sent now, and is the last.
		first.cut.Store(true)
		after(t, renewDeadline-time.Millisecond, first, true)
		after(t, time.Millisecond, first, false)
		after(t, leaseDuration-renewDeadline-time.Millisecond, second, false)
		after(t, 2*retryPeriod, second, true)

		first.cut.Store(false)
		second.stop()
		after(t, attemptTimeout+retryPeriod+slow, first, true)
	})
}

func TestALeaderWhoseWorkFailsReleasesTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s server
		stuck := errors.New("stuck")
		if err := s.candidate().Run(t.Context(), func(context.Context) error { return stuck }); !errors.Is(err, stuck) {
			t.Errorf("Run returned %v", err)
		}
		after(t, 0, s.join(t), true)
	})
}

func TestNeverTwoLeadersThroughFaults(t *testing.T) {
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			var s server
			all := []*candidate{s.join(t), s.join(t), s.join(t)}
			for range 100 {
				i := random.IntN(len(all))
				switch random.IntN(4) {
				case 0:
					all[i].cut.Store(!all[i].cut.Load())
				case 1:
					all[i].replyDelay.Store(random.Int64N(int64(2 * attemptTimeout)))
				case 2:
					all[i].stop()
					all[i] = s.join(t)
				}
				time.Sleep(time.Duration(random.Int64N(int64(leaseDuration))))
			}
			for _, c := range all {
				c.cut.Store(false)
				c.replyDelay.Store(0)
			}
			time.Sleep(2 * leaseDuration)
			if s.leaders.Load() != 1 {
				t.Errorf("seed %d: no leader once the faults are over", seed)
			}
		})
	}
}

func TestDeletingTheLeaseDoesNotEndATermEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s server
		first, second := s.join(t), s.join(t)
		first.cut.Store(true)
		s.delete()
		after(t, renewDeadline, second, false)
		after(t, leaseDuration, second, true)
	})
}

func TestARenewalIsOneRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := new(server).join(t)
		time.Sleep(time.Minute)
		if !c.Leading() || c.gets.Load() != 1 {
			t.Errorf("leading: %v, after %d reads", c.Leading(), c.gets.Load())
		}
	})
}
