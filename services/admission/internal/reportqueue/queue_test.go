package reportqueue

import (
	"context"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
)

// background has the reviews of one term, and is down without them.
type background struct {
	mu       sync.Mutex
	has      map[uint64]bool
	finishes bool
	calls    int
}

func (b *background) Report(_ context.Context, request *backgroundv1.ReportRequest, _ ...grpc.CallOption) (*backgroundv1.ReportResponse, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.calls++
	if b.has == nil {
		return nil, status.Error(codes.Unavailable, "down")
	}
	for _, review := range request.GetReviews() {
		b.has[review.GetId()] = true
	}
	response := &backgroundv1.ReportResponse{}
	for _, id := range request.GetAwaited() {
		if !b.has[id] {
			response.Missing = append(response.Missing, id)
		} else if b.finishes {
			response.Finished = append(response.Finished, id)
		}
	}
	return response, nil
}

// term starts a leader that knows nothing, and returns what it has after a minute.
func (b *background) term(finishes bool) (has map[uint64]bool, calls int) {
	b.mu.Lock()
	b.has, b.finishes, b.calls = map[uint64]bool{}, finishes, 0
	b.mu.Unlock()
	time.Sleep(time.Minute)
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.has), b.calls
}

func TestTheNewestReviewsOutlastAnOutageAndARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const reviews = 3000
		b := &background{}
		q := New(b, slog.New(slog.DiscardHandler), prometheus.NewRegistry())
		go q.Run(t.Context())
		for id := range uint64(reviews) {
			q.Add(&backgroundv1.Review{Id: id, Name: strings.Repeat("x", 4000)})
		}
		time.Sleep(time.Minute)
		dropped := int(testutil.ToFloat64(q.total.WithLabelValues("dropped")))
		if held := reviews - dropped; held*4000 > maxHeldBytes || held*4000 < maxHeldBytes/2 {
			t.Errorf("%d reviews are held", held)
		}
		for _, finishes := range []bool{false, true} {
			if has, _ := b.term(finishes); len(has) != reviews-dropped || !has[reviews-1] {
				t.Errorf("a leader got %d of %d reviews", len(has), reviews-dropped)
			}
		}
		if _, calls := b.term(true); calls > 0 {
			t.Errorf("%d calls were made with nothing left to report", calls)
		}
	})
}
