package forward

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/forwarded/forwardedtest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/secretmap"
)

const (
	done     = backgroundv1.Progress_PROGRESS_UNSPECIFIED
	awaiting = backgroundv1.Progress_PROGRESS_AWAITING_EFFECT
	working  = backgroundv1.Progress_PROGRESS_PENDING
	// These two stand for no answer.
	down   backgroundv1.Progress = -1
	frozen backgroundv1.Progress = -2
)

// leader answers every call with the same progress.
type leader struct{ progress atomic.Int32 }

func (l *leader) Forward(ctx context.Context, _ *backgroundv1.ForwardRequest, _ ...grpc.CallOption) (*backgroundv1.ForwardResponse, error) {
	progress := backgroundv1.Progress(l.progress.Load())
	if progress == frozen {
		<-ctx.Done()
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	if progress == down {
		return nil, status.Error(codes.Unavailable, "down")
	}
	return &backgroundv1.ForwardResponse{Progress: progress, Arrival: &backgroundv1.Arrival{Verified: true}}, nil
}

func newQueue(progress backgroundv1.Progress) (*Queue, *leader, *forwardedtest.Cluster) {
	background, cluster := &leader{}, &forwardedtest.Cluster{}
	background.progress.Store(int32(progress))
	return New(Config{Background: background, Cluster: cluster, Log: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry()}), background, cluster
}

func oneRule() []policy.Result {
	return []policy.Result{{Policy: &policy.Info{}, Rule: &policy.Rule{}}}
}

func creation(uid, content string) *policy.Request {
	return forwardedtest.Review(uid, "ada", nil, forwardedtest.Object(uid, map[string]any{"a": content}))
}

func TestOnlyWhatIsStillPendingIsStored(t *testing.T) {
	for name, test := range map[string]struct {
		first, then backgroundv1.Progress
		// These are the writes before the answer, after ten seconds, and after shutdown.
		want [3]int
	}{
		"the common path":                   {working, done, [3]int{0, 0, 0}},
		"a rule that fails":                 {working, working, [3]int{0, 1, 1}},
		"a request that is not stored yet":  {working, awaiting, [3]int{0, 0, 1}},
		"a crash of the background service": {working, down, [3]int{0, 1, 1}},
		"an outage":                         {down, down, [3]int{1, 1, 1}},
		"a service that does not answer":    {frozen, frozen, [3]int{1, 1, 1}},
	} {
		synctest.Test(t, func(t *testing.T) {
			q, background, cluster := newQueue(test.first)
			ctx, stop := context.WithCancel(t.Context())
			var running sync.WaitGroup
			running.Go(func() { q.Run(ctx) })
			if err := q.Add(ctx, creation("1", ""), oneRule()); err != nil {
				t.Errorf("%s: %v", name, err)
			}
			var got [3]int
			_, got[0] = cluster.Stored()
			background.progress.Store(int32(test.then))
			time.Sleep(10 * time.Second)
			_, got[1] = cluster.Stored()
			stop()
			running.Wait()
			_, got[2] = cluster.Stored()
			if got != test.want || q.heldBytes != 0 {
				t.Errorf("%s: the writes are %v, want %v; %d bytes are still held", name, got, test.want, q.heldBytes)
			}
		})
	}
}

func TestAFullBacklogIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 64 << 10
		q, _, cluster := newQueue(down)
		random, accepted := rand.NewChaCha8([32]byte{}), 0
		for i := range 60 {
			noise := make([]byte, size)
			_, _ = random.Read(noise)
			if err := q.Add(t.Context(), creation(fmt.Sprint(i), fmt.Sprintf("%x", noise)), oneRule()); err == nil {
				accepted++
			} else if !errors.Is(err, secretmap.ErrFull) {
				t.Fatal(err)
			}
		}
		// Hexadecimal noise packs to a little over the size of its bytes.
		if values, _ := cluster.Stored(); values != accepted || values*size > 2<<20 || values*size < 5<<18 {
			t.Errorf("%d requests were accepted and %d stored", accepted, values)
		}
		other := creation("other", "small")
		other.Namespace = "another-tenant"
		if err := q.Add(t.Context(), other, oneRule()); err != nil {
			t.Errorf("one namespace has filled the backlog for all: %v", err)
		}
	})
}

func TestAWitnessIsStoredOnlyBesideARequestAboutItsObject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, _, cluster := newQueue(down)
		stored := cluster.Store(forwardedtest.Object("u", map[string]any{}))
		q.Witness(t.Context(), forwardedtest.Review("1", "eve", stored, nil))
		if _, writes := cluster.Stored(); writes != 0 {
			t.Errorf("a request that no rule matches took %d writes", writes)
		}
		if err := q.Add(t.Context(), forwardedtest.Review("2", "ada", stored, nil), oneRule()); err != nil {
			t.Fatal(err)
		}
		q.Witness(t.Context(), forwardedtest.Review("3", "eve", stored, nil))
		if values, _ := cluster.Stored(); values != 2 {
			t.Errorf("%d requests are stored, want the claim and its rival", values)
		}
	})
}
