// Package generate carries out the rules that generate objects or mutate existing ones.
//
// One goroutine does the work, so nothing is locked. It turns changes of triggers, sources, generated objects and
// policies into jobs, at most one for each rule and trigger. A job reads what it needs from the API server, asks the
// engine what should be, and writes the difference. Nothing is written while the policies are not fresh.
package generate

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/background/internal/generated"
	"github.com/plimsoll-io/plimsoll/services/background/internal/inbox"
	"github.com/plimsoll-io/plimsoll/services/background/internal/ledger"
	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/services/background/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/kube/history"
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
	Subscribe catalog.Subscriber[*objectwatch.Stamp]
	Policies  Policies
	Inbox     *inbox.Inbox
	Record    func(kube.Event)
	Leading   func() bool
	Log       *slog.Logger
	Metrics   prometheus.Registerer

	// Shadow says that writes take no effect, so the ledger must not record them as done.
	Shadow bool
	// Namespace holds the ledger.
	Namespace string
	// Excluded are the namespaces whose objects are never triggers.
	Excluded []string
	// Overwrite lets a synchronized rule take over an object that it did not make.
	Overwrite bool
	// Resync is how often every trigger of a standing rule is looked at again.
	Resync time.Duration
}

// errRewound ends a session, so that the next starts from the ledger that was restored with the objects.
var errRewound = errors.New("the cluster's revisions have gone back, as when etcd is restored")

// Controller runs one term at a time.
type Controller struct {
	Config
	metrics metrics
}

// New registers the metrics.
func New(config Config) *Controller { return &Controller{config, newMetrics(config.Metrics)} }

// session is the state that is built on one reading of the ledger.
type session struct {
	*Controller
	ledger     *ledger.Ledger
	saves      *rate.Limiter
	unsaved    bool
	conditions *policystatus.Writer
	reported   map[*catalog.Entry]metav1.Condition
	wake       wakeup.Signal

	snapshot *snapshot.Snapshot
	set      *engine.Set
	rules    map[string]*rule
	byMaker  map[generated.Maker][]*rule
	// leftovers are the ledger's rules that no policy has any more.
	leftovers map[string]*backoff.Retry
	feeds     map[objectwatch.Spec]*objectwatch.Feed
	// owned finds generated objects by their labels.
	owned    map[generated.Owner][]place
	requests requests
	memory   memory
}

// Run works until the term ends.
func (c *Controller) Run(term context.Context) {
	conditions, written := policystatus.NewWriter(c.Cluster, c.Log), make(chan struct{})
	go func() {
		defer close(written)
		conditions.Run(term)
	}()
	defer func() { <-written }()
	// The next leader reports for itself.
	defer c.metrics.failing.Set(0)
	defer c.Inbox.Clear()
	var retry backoff.Retry
	for term.Err() == nil {
		var client ledger.Client = c.Cluster
		if c.Shadow {
			client = ledger.Unsaved{Client: client}
		}
		book, err := ledger.Open(term, client, c.Namespace)
		if err == nil {
			retry = backoff.Retry{}
			err = c.newSession(book, conditions).run(term)
			c.Inbox.Clear()
		} else {
			c.reportAll(conditions, err)
		}
		if errors.Is(err, errRewound) {
			c.Inbox.ForgetDone()
		}
		if term.Err() == nil {
			c.Log.Error("rules that generate or mutate existing objects are held up", "error", err)
		}
		backoff.Sleep(term, retry.Fail(firstRetry, longestRefusal))
	}
}

func (c *Controller) newSession(book *ledger.Ledger, conditions *policystatus.Writer) *session {
	return &session{
		Controller: c, ledger: book, saves: rate.NewLimiter(rate.Every(saveEvery), saveBurst), conditions: conditions, wake: wakeup.New(),
		rules: map[string]*rule{}, leftovers: map[string]*backoff.Retry{}, feeds: map[objectwatch.Spec]*objectwatch.Feed{}, owned: map[generated.Owner][]place{},
		memory: newMemory(c.Cluster, c.Namespace),
	}
}

func (s *session) run(term context.Context) error {
	ctx, stop := context.WithCancel(term)
	changed, ticks, resyncs := s.Policies.Listen(ctx), time.NewTicker(tick), time.NewTicker(s.Resync)
	defer ticks.Stop()
	defer resyncs.Stop()
	var following sync.WaitGroup
	following.Go(func() { s.Inbox.FollowBacklog(ctx) })
	defer following.Wait()
	defer stop()
	var settled time.Time
	for ctx.Err() == nil {
		busy, err := s.step(ctx)
		if err != nil {
			return err
		}
		if !busy || time.Since(settled) > tick {
			if err := s.settle(ctx); err != nil {
				return err
			}
			settled = time.Now()
		}
		if busy {
			continue
		}
		ticking := ticks.C
		if len(s.rules)+len(s.leftovers) == 0 && !s.unsaved && s.requests.early == nil && s.snapshot == s.Policies.Current() {
			ticking = nil
		}
		select {
		case <-resyncs.C:
			s.resync()
		case <-ticking:
		case <-changed:
		case <-s.wake:
		case <-s.Inbox.Arrived:
		case <-ctx.Done():
		}
	}
	// The write is conditional, so it is safe even if another replica leads by now.
	last, cancel := context.WithTimeout(context.WithoutCancel(term), exitTime)
	defer cancel()
	for _, r := range s.rules {
		r.advance(true)
	}
	return s.ledger.Save(last)
}

func (s *session) mayWrite() error {
	if !s.Policies.Fresh() || !s.Leading() {
		return errPaused
	}
	return nil
}

// step runs one job of each rule, so that none waits for another's sweep, and reports whether there was any.
func (s *session) step(ctx context.Context) (busy bool, err error) {
	if s.mayWrite() != nil {
		return false, nil //nolint:nilerr // A pause is no failure.
	}
	s.follow(ctx)
	s.receive()
	if err := s.drain(); err != nil {
		return false, err
	}
	for _, r := range s.rules {
		if s.snapshot != s.Policies.Current() {
			return true, nil
		}
		if !s.prepare(ctx, r) {
			continue
		}
		if j := r.queue.next(); j != nil {
			busy = true
			s.work(ctx, r, j)
		}
	}
	s.retireLeftovers(ctx)
	return busy, nil
}

// settle records progress and reports it.
func (s *session) settle(ctx context.Context) error {
	pending := 0
	for _, r := range s.rules {
		s.unsaved = r.advance(false) || s.unsaved
		pending += len(r.queue.jobs)
	}
	s.metrics.pending.Set(float64(pending))
	if s.snapshot == nil || s.mayWrite() != nil {
		return nil
	}
	s.report()
	if len(s.memory.forgotten) > 0 && s.saves.Allow() {
		if err := s.memory.flush(ctx); err != nil {
			s.Log.Warn("the requests of deleted triggers are still stored", "error", err)
		}
	}
	if !s.unsaved || !s.saves.Allow() {
		return nil
	}
	err := s.ledger.Save(ctx)
	if s.unsaved = err != nil; err == nil || errors.Is(err, ledger.ErrLost) {
		return err
	}
	s.Log.Warn("progress is not recorded, so a restart may repeat some", "error", err)
	return nil
}
