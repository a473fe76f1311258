// Package forward hands the background service the requests that its rules cannot learn of from the cluster's state.
//
// Add never blocks. Requests wait in memory, in order, until the background service's leader takes them, and
// those that do not fit are dropped and counted.
package forward

import (
	"context"
	"crypto/tls"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"

	"github.com/plimsoll-io/plimsoll/internal/redial"
	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	maxRequests = 1000
	maxBytes    = 4 << 20

	callTimeout = 5 * time.Second
	drainTime   = 2 * time.Second
	firstRetry  = 5 * time.Millisecond
	lastRetry   = 500 * time.Millisecond
)

// Queue holds the requests that are on their way.
type Queue struct {
	client   backgroundv1.BackgroundServiceClient
	log      *slog.Logger
	waiting  chan *backgroundv1.ForwardRequest
	bytes    atomic.Int64
	dropping atomic.Bool
	total    *prometheus.CounterVec
}

// Dial does not connect until there is something to send. Calls go to each address of the name in turn, so that a
// retry finds the leader behind a headless Service.
func Dial(address string, config *tls.Config) (*grpc.ClientConn, error) {
	retries := backoff.DefaultConfig
	retries.BaseDelay, retries.MaxDelay = lastRetry/2, 2*lastRetry
	return grpc.NewClient(address,
		grpc.WithTransportCredentials(credentials.NewTLS(config)), grpc.WithNoProxy(), grpc.WithDisableServiceConfig(), redial.Promptly(),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retries, MinConnectTimeout: callTimeout}))
}

// New returns a queue that sends while its Run method runs.
func New(client backgroundv1.BackgroundServiceClient, log *slog.Logger, metrics prometheus.Registerer) *Queue {
	q := &Queue{client: client, log: log, waiting: make(chan *backgroundv1.ForwardRequest, maxRequests)}
	q.total = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "plimsoll_admission_forwarded_total", Help: "Requests for the background service, by whether they were delivered or dropped.",
	}, []string{"outcome"})
	q.total.WithLabelValues("dropped")
	metrics.MustRegister(q.total)
	return q
}

// Add queues a request for the rules of the given results.
func (q *Queue) Add(request *policy.Request, rules []policy.Result) {
	review, err := policy.EncodeReview(request)
	if err != nil {
		q.drop(err.Error())
		return
	}
	message := &backgroundv1.ForwardRequest{Review: review}
	for _, r := range rules {
		message.Rules = append(message.Rules, &backgroundv1.Rule{
			PolicyKind: r.Policy.Kind.Kind, PolicyNamespace: r.Policy.Namespace, PolicyName: r.Policy.Name, Name: r.Rule.Name,
		})
	}
	if q.bytes.Add(int64(len(review))) <= maxBytes {
		select {
		case q.waiting <- message:
			return
		default:
		}
	}
	q.bytes.Add(-int64(len(review)))
	q.drop("the queue is full")
}

func (q *Queue) drop(cause string) {
	q.total.WithLabelValues("dropped").Inc()
	if !q.dropping.Swap(true) {
		q.log.Warn("dropping requests that rules of the background service need", "cause", cause)
	}
}

// Run sends until ctx ends, and then spends up to two seconds on what is left.
func (q *Queue) Run(ctx context.Context) {
	sending, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(drainTime, stop) })()
	for ctx.Err() == nil || len(q.waiting) > 0 {
		select {
		case message := <-q.waiting:
			q.send(sending, message)
			q.bytes.Add(-int64(len(message.GetReview())))
		case <-ctx.Done():
		}
	}
}

func (q *Queue) send(ctx context.Context, message *backgroundv1.ForwardRequest) {
	warned := false
	for wait := firstRetry; ; wait = min(2*wait, lastRetry) {
		call, cancel := context.WithTimeout(ctx, callTimeout)
		_, err := q.client.Forward(call, message)
		cancel()
		switch {
		case err == nil:
			q.total.WithLabelValues("delivered").Inc()
			q.dropping.Store(false)
			return
		case ctx.Err() != nil:
			q.drop(err.Error())
			return
		case wait == lastRetry && !warned:
			warned = true
			q.log.Warn("requests are waiting for the background service", "cause", err)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}
