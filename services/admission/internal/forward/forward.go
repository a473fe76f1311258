// Package forward hands the background service the requests that its rules cannot learn of from the cluster's state.
//
// A request is handed over before its review is answered, and then held in memory until the background service has
// dealt with it, so that either process may crash. That takes no write. A request that cannot be handed over, or that
// is still pending after two seconds or at shutdown, is written to the backlog, which the background service reads.
package forward

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/forwarded"
	"github.com/plimsoll-io/plimsoll/shared/kube/history"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/redial"
	"github.com/plimsoll-io/plimsoll/shared/secretmap"
)

const (
	// callTimeout is how long a review waits for the background service. After a timeout, none calls it for pauseAfterTimeout.
	callTimeout       = 2 * time.Second
	pauseAfterTimeout = 2 * time.Second
	// maxTries is above the number of replicas that may answer before the leader does.
	maxTries   = 4
	retryPause = 15 * time.Millisecond
	// maxMessageBytes is what the background service takes. A larger request goes by way of the backlog.
	maxMessageBytes = 4 << 20

	connectTimeout = 5 * time.Second
	reconnectPause = time.Second
)

// Cluster is the part of kube.Client that a Queue needs.
type Cluster interface {
	history.Client
	secretmap.Client
}

// Config is what a Queue needs.
type Config struct {
	Background backgroundv1.BackgroundServiceClient
	// Cluster is nil when admission is standalone. There is no backlog then.
	Cluster Cluster
	// Namespace holds the backlog.
	Namespace string
	Log       *slog.Logger
	Metrics   prometheus.Registerer
}

// Queue holds the requests that are on their way. It is safe for concurrent use.
type Queue struct {
	config   Config
	backlog  secretmap.Map
	total    *prometheus.CounterVec
	warnings rate.Sometimes
	// timedOut is when a call last timed out.
	timedOut atomic.Pointer[time.Time]

	mu        sync.Mutex // guards the rest
	held      []*pending
	heldBytes int
}

// Dial does not connect until there is something to send. Calls go to each address of the name in turn, so that a
// retry finds the leader behind a headless Service.
func Dial(address string, config *tls.Config) (*grpc.ClientConn, error) {
	retries := backoff.DefaultConfig
	retries.BaseDelay, retries.MaxDelay = reconnectPause/4, reconnectPause
	return grpc.NewClient(address,
		grpc.WithTransportCredentials(credentials.NewTLS(config)), grpc.WithNoProxy(), grpc.WithDisableServiceConfig(), redial.Promptly(),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retries, MinConnectTimeout: connectTimeout}))
}

// New returns a queue that follows up on its requests while its Run method runs.
func New(config Config) *Queue {
	q := &Queue{config: config, backlog: forwarded.Backlog(config.Cluster, config.Namespace), warnings: rate.Sometimes{Interval: 10 * time.Second}}
	q.total = promauto.With(config.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "plimsoll_admission_forwarded_total", Help: "Requests for the background service, by whether they were delivered, stored, refused or dropped.",
	}, []string{"outcome"})
	// An alert on an increase misses the first sample of a series.
	q.total.WithLabelValues("refused")
	q.total.WithLabelValues("dropped")
	return q
}

// Add must be called before the review is answered. After an error, the rules of the given results will not hear of the
// request, and the caller refuses it if one of them [FailsClosed].
func (q *Queue) Add(ctx context.Context, request *policy.Request, rules []policy.Result) error {
	if !forwarded.CanTakeEffect(request) {
		return nil
	}
	err := q.add(ctx, request, rules)
	if err == nil {
		return nil
	}
	outcome := "refused"
	if FailsClosed(rules) == nil {
		outcome = "dropped"
	}
	q.total.WithLabelValues(outcome).Inc()
	q.warn("a request can be neither handed to the background service nor stored, so it follows its failurePolicy", err)
	return err
}

// FailsClosed returns the first policy of the rules whose failurePolicy is Fail, or nil.
func FailsClosed(rules []policy.Result) *policy.Info {
	for _, r := range rules {
		if !r.Policy.IgnoreErrors {
			return r.Policy
		}
	}
	return nil
}

func (q *Queue) add(ctx context.Context, request *policy.Request, rules []policy.Result) error {
	p, err := newPending(request, rules)
	if err != nil {
		return err
	}
	response, err := q.send(ctx, p.message)
	if err != nil {
		q.warn("requests are stored until the background service takes them", err)
		return q.storeNew(ctx, request, p)
	}
	q.total.WithLabelValues("delivered").Inc()
	p.message.Arrival = response.GetArrival()
	if response.GetProgress() == backgroundv1.Progress_PROGRESS_UNSPECIFIED {
		return nil
	}
	if held := q.hold(p); held {
		return nil
	}
	if err := q.store(ctx, p); err != nil {
		q.warn("a request would not outlast a restart of the background service", err)
	}
	return nil
}

// Witness tells the background service of a request that no rule matches, though one would for another user. Otherwise
// a made-up review could claim this request's change for that user.
func (q *Queue) Witness(ctx context.Context, request *policy.Request) {
	if _, stores := forwarded.Witness(request); !stores || !forwarded.CanTakeEffect(request) {
		return
	}
	p, err := newPending(request, nil)
	if err == nil {
		_, err = q.send(ctx, p.message)
	}
	if err == nil || p == nil || !q.hasStored(ctx, p.key.Object()) {
		return
	}
	if err := q.storeNew(ctx, request, p); err != nil {
		q.warn("a request about an object with other pending requests is not stored", err)
	}
}

// hasStored reports whether the backlog has a request about an object.
func (q *Queue) hasStored(ctx context.Context, object string) bool {
	shard, err := q.shardOf(ctx, object)
	if err != nil {
		return false
	}
	for key := range shard.Packed {
		if strings.HasPrefix(key, object) {
			return true
		}
	}
	return false
}

// send leaves half of the review's time for the backlog.
func (q *Queue) send(ctx context.Context, message *backgroundv1.ForwardRequest) (response *backgroundv1.ForwardResponse, err error) {
	if last := q.timedOut.Load(); last != nil && time.Since(*last) < pauseAfterTimeout {
		return nil, errors.New("the background service does not answer")
	}
	if len(message.GetReview()) > maxMessageBytes {
		return nil, errors.New("the request is too large for a call")
	}
	timeout := callTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for try := range maxTries {
		// The second try is for the other replica, and the rest are for a connection that is being renewed.
		time.Sleep(time.Duration(max(0, try-1)) * retryPause)
		response, err = q.config.Background.Forward(ctx, message)
		if status.Code(err) != codes.Unavailable {
			break
		}
	}
	if status.Code(err) == codes.DeadlineExceeded && timeout == callTimeout {
		q.timedOut.Store(new(time.Now()))
	}
	return response, err
}

// storeNew first notes the state of the cluster at the request's arrival, as the background service would have.
func (q *Queue) storeNew(ctx context.Context, request *policy.Request, p *pending) (err error) {
	if q.config.Cluster == nil {
		return errNoBacklog
	}
	p.message.Arrival, err = forwarded.Observe(ctx, q.config.Cluster, q.config.Namespace, request)
	switch {
	case errors.Is(err, forwarded.ErrLate):
		return nil
	case err != nil:
		return err
	}
	return q.store(ctx, p)
}

var errNoBacklog = errors.New("there is no cluster to store it in")

func (q *Queue) shardOf(ctx context.Context, object string) (*secretmap.Shard, error) {
	if q.config.Cluster == nil {
		return nil, errNoBacklog
	}
	return q.backlog.Read(ctx, q.backlog.IndexOf(object))
}

func (q *Queue) store(ctx context.Context, p *pending) error {
	value, err := proto.Marshal(p.message)
	if err != nil {
		return err
	}
	shard, err := q.shardOf(ctx, p.key.Object())
	if err != nil {
		return err
	}
	if err := shard.Put(ctx, string(p.key), value); err != nil {
		return err
	}
	q.total.WithLabelValues("stored").Inc()
	return nil
}

func (q *Queue) warn(message string, err error) {
	q.warnings.Do(func() { q.config.Log.Warn(message, "cause", err) })
}
