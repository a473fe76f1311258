// Package reportqueue hands the background service the results that only admission can give, for its policy reports.
//
// A review never waits for it. Each is held in memory until the background service has finished with it, so a new leader
// gets what the old one had left. Nothing is written to the cluster.
package reportqueue

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/sets"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/admitted"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

const (
	maxHeldBytes  = 8 << 20
	maxBatchBytes = 512 << 10
	maxAge        = 10 * time.Minute

	// gather is the least time between calls, so that a burst of reviews shares them.
	gather      = 50 * time.Millisecond
	askEvery    = time.Second
	callTimeout = 5 * time.Second
	drainTime   = 2 * time.Second
	// maxTries is above the number of replicas that may answer before the leader does.
	maxTries = 4
)

// Queue holds the reviews that are on their way. It is safe for concurrent use.
type Queue struct {
	background backgroundv1.ReportServiceClient
	log        *slog.Logger
	total      *prometheus.CounterVec
	warnings   rate.Sometimes
	added      wakeup.Signal

	mu sync.Mutex // guards the rest
	// held has the oldest first.
	held      []*held
	heldBytes int
}

type held struct {
	*backgroundv1.Review
	size  int
	added time.Time
	// sent is set while the background service is believed to have it.
	sent bool
}

// New returns a queue that sends while its Run method runs.
func New(background backgroundv1.ReportServiceClient, log *slog.Logger, metrics prometheus.Registerer) *Queue {
	q := &Queue{background: background, log: log, added: wakeup.New(), warnings: rate.Sometimes{Interval: time.Minute}}
	q.total = promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "plimsoll_admission_reported_reviews_total", Help: "Reviews with results for policy reports, by whether they were delivered or dropped.",
	}, []string{"outcome"})
	// An alert on an increase misses the first sample of a series.
	q.total.WithLabelValues("dropped")
	return q
}

// Add never blocks. Without room, it drops the oldest reviews.
func (q *Queue) Add(review *backgroundv1.Review) {
	if proto.Size(review) > maxBatchBytes {
		q.total.WithLabelValues("dropped").Inc()
		return
	}
	next := &held{Review: review, size: admitted.Weight(review), added: time.Now()}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.held, q.heldBytes = append(q.held, next), q.heldBytes+next.size
	q.dropWhile(func(*held) bool { return q.heldBytes > maxHeldBytes })
	q.added.Raise()
}

// dropWhile needs the lock. A review that the background service has is not lost by it.
func (q *Queue) dropWhile(unwanted func(oldest *held) bool) {
	for len(q.held) > 0 && unwanted(q.held[0]) {
		outcome := "dropped"
		if q.held[0].sent {
			outcome = "delivered"
		}
		q.total.WithLabelValues(outcome).Inc()
		q.heldBytes -= q.held[0].size
		q.held[0] = nil
		q.held = q.held[1:]
	}
}

// Run sends until ctx ends, and then once more.
func (q *Queue) Run(ctx context.Context) {
	var asked time.Time
	for ctx.Err() == nil {
		asks := time.Since(asked) >= askEvery
		if asks {
			asked = time.Now()
		}
		sent, taken := q.send(ctx, asks)
		switch {
		case !taken:
			backoff.Sleep(ctx, askEvery)
		case sent > 0:
			backoff.Sleep(ctx, gather)
		default:
			q.wait(ctx)
		}
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
	defer cancel()
	for {
		if sent, taken := q.send(last, false); sent == 0 || !taken {
			break
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dropWhile(func(*held) bool { return true })
}

func (q *Queue) wait(ctx context.Context) {
	var ask <-chan time.Time
	q.mu.Lock()
	if len(q.held) > 0 {
		ask = time.After(askEvery)
	}
	q.mu.Unlock()
	select {
	case <-ask:
	case <-q.added:
	case <-ctx.Done():
	}
}

// send makes one call, if there is anything to say or ask. It reports whether nothing has to be sent again.
func (q *Queue) send(ctx context.Context, asks bool) (sent int, taken bool) {
	request, batch := q.nextRequest(asks)
	if len(batch)+len(request.GetAwaited()) == 0 {
		return 0, true
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	response, err := q.background.Report(ctx, request)
	for try := 1; try < maxTries && status.Code(err) == codes.Unavailable; try++ {
		response, err = q.background.Report(ctx, request)
	}
	if err != nil {
		q.warnings.Do(func() {
			q.log.Warn("results for policy reports are held until the background service takes them", "cause", err)
		})
		q.forgetSent()
		return 0, false
	}
	q.settle(batch, response)
	return len(batch), len(response.GetMissing()) == 0
}

func (q *Queue) nextRequest(asks bool) (request *backgroundv1.ReportRequest, batch []*held) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dropWhile(func(oldest *held) bool { return time.Since(oldest.added) > maxAge })
	request = &backgroundv1.ReportRequest{}
	size := 0
	for _, one := range q.held {
		switch {
		case one.sent && asks:
			request.Awaited = append(request.Awaited, one.GetId())
		case !one.sent && size < maxBatchBytes:
			request.Reviews, batch, size = append(request.Reviews, one.Review), append(batch, one), size+one.size
		}
	}
	return request, batch
}

// forgetSent is for a background service that may have lost what it had. It ignores a review that it still has.
func (q *Queue) forgetSent() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, one := range q.held {
		one.sent = false
	}
}

func (q *Queue) settle(batch []*held, response *backgroundv1.ReportResponse) {
	finished, missing := sets.New(response.GetFinished()...), sets.New(response.GetMissing()...)
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, one := range batch {
		one.sent = true
	}
	if len(finished)+len(missing) == 0 {
		return
	}
	q.held = slices.DeleteFunc(q.held, func(one *held) bool {
		one.sent = one.sent && !missing.Has(one.GetId())
		if !finished.Has(one.GetId()) {
			return false
		}
		q.heldBytes -= one.size
		q.total.WithLabelValues("delivered").Inc()
		return true
	})
}
