// Package generate carries out the rules that generate objects or mutate existing ones.
//
// The session's goroutine turns changes of triggers, sources, generated objects and policies into jobs, at most one for
// each rule and trigger, and starts the most urgent. A job reads what it needs from the API server, asks the engine
// what should be, and writes the difference. Nothing is written while the policies are not fresh.
//
// Each running job has a goroutine. All state belongs to the goroutine that has the session's turn, which it gives up
// only while it waits for the API server or the engine runs. So state can change across those calls, and nowhere else.
package generate

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/services/background/internal/inbox"
	"github.com/plimsoll-io/plimsoll/services/background/internal/ledger"
	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/services/background/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/kube/history"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/policystatus"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

const (
	tick = 100 * time.Millisecond
	// The ledger is saved at once after a lull, and otherwise at this pace.
	saveEvery = 2 * time.Second
	saveBurst = 20
	exitTime  = 2 * time.Second
)

// errPaused stops a job whose policy may be out of date.
var errPaused = errors.New("the policy has changed or is not fresh, or this replica no longer leads")

// Cluster is the part of kube.Client that a Controller needs.
type Cluster interface {
	history.Client
	ledger.Client
	policystatus.Patcher
	Scan(ctx context.Context, ref kube.Ref, options metav1.ListOptions, metadataOnly bool, each func(item []byte) error) error
	Delete(ctx context.Context, ref kube.Ref, options metav1.DeleteOptions) error
}

// Policies is the part of snapshot.Holder that a Controller needs.
type Policies interface {
	Current() *snapshot.Snapshot
	Fresh() bool
	Listen(context.Context) wakeup.Signal
}

// Config is what a Controller needs.
type Config struct {
	Cluster   Cluster
	Subscribe catalog.Subscriber[*objectwatch.ObjectVersion]
	Policies  Policies
	Inbox     *inbox.Inbox
	Record    func(kube.Event)
	// Report takes results for policy reports, and must not block. It may be nil.
	Report func(*backgroundv1.Review)
	// ReportsLag says that many results wait for their reports, so that bulk work should slow down. It may be nil.
	ReportsLag func() bool

	Leading func() bool
	Log     *slog.Logger
	Metrics prometheus.Registerer

	// CheckCalls asks the allowlists about a rule's calls.
	CheckCalls func([]policy.Call) error

	// Shadow says that writes take no effect, so the ledger must not record them as done.
	Shadow bool
	// Namespace holds the ledger.
	Namespace string
	// Excluded are the namespaces whose objects are never triggers.
	Excluded []string
	// Overwrite lets a synchronized rule take over an object that it did not make.
	Overwrite bool
	// Resync is how often synchronized rules, and mutations of all existing objects, look at every trigger again.
	Resync time.Duration
}

// errRewound ends a session, so that the next starts from the ledger that was restored with the objects.
var errRewound = errors.New("the cluster's revisions have gone back, as when etcd is restored")

// Controller runs one term at a time.
type Controller struct {
	config  Config
	metrics metrics
}

// New registers the metrics.
func New(config Config) *Controller { return &Controller{config, newMetrics(config.Metrics)} }

// Run works until the term ends.
func (c *Controller) Run(term context.Context) {
	conditions := policystatus.NewWriter(c.config.Cluster, c.config.Log)
	var writing sync.WaitGroup
	writing.Go(func() { conditions.Run(term) })
	defer writing.Wait()
	// The next leader reports for itself.
	defer c.metrics.failing.Set(0)
	defer c.config.Inbox.Clear()
	var retry backoff.Retry
	for term.Err() == nil {
		var client ledger.Client = c.config.Cluster
		if c.config.Shadow {
			client = ledger.Unsaved{Client: client}
		}
		stored, err := ledger.Open(term, client, c.config.Namespace)
		if err == nil {
			retry.Reset()
			err = c.newSession(stored, conditions).run(term)
			c.config.Inbox.Clear()
		} else {
			c.reportAll(conditions, err)
		}
		if errors.Is(err, errRewound) {
			c.config.Inbox.ForgetDone()
		}
		if term.Err() == nil {
			c.config.Log.Error("rules that generate or mutate existing objects are held up", "error", err)
		}
		backoff.Sleep(term, retry.Fail(firstRetry, longestRefusal))
	}
}
