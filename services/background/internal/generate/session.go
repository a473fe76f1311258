package generate

import (
	"context"
	"errors"
	"hash/maphash"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/plimsoll-io/plimsoll/services/background/internal/ledger"
	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/policystatus"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

// session is the state that is built on one reading of the ledger. It turns changes into jobs, and runs them.
type session struct {
	config  Config
	metrics metrics

	api      *apiClient
	rules    *ruleSet
	tracking tracking
	requests *requests
	deleted  *deletedRules
	reporter *reporter

	turn turn
	// goroutines are those of jobs, listings and deleted rules.
	goroutines  sync.WaitGroup
	running     []*attempt
	listings    int
	shared      *sharedReads
	laggingPace *rate.Limiter
}

// tracking is what a session knows of the objects that rules have generated.
type tracking struct {
	watches *watches
	ledger  *savedLedger
	memory  *requestMemory
	deleted *deletedRules
	// overwrite is as in Config.
	overwrite bool
}

func (c *Controller) newSession(stored *ledger.Ledger, conditions *policystatus.Writer) *session {
	config, own := c.config, &ownWrites{}
	s := &session{
		config: config, metrics: c.metrics, rules: &ruleSet{byKey: map[string]*rule{}}, turn: newTurn(),
		shared: &sharedReads{}, laggingPace: rate.NewLimiter(laggingJobsPerSecond, laggingBurst),
	}
	s.api = &apiClient{
		Cluster: yieldingCluster{config.Cluster, s.turn}, direct: config.Cluster, turn: s.turn, targets: targetLocks{}, inFlight: &writesInFlight{},
		log: config.Log, writes: c.metrics.writes, own: own, mayWrite: s.mayWrite, ended: s.endWrite,
	}
	s.tracking = tracking{
		watches: &watches{subscribe: config.Subscribe, wake: wakeup.New(), bySpec: map[objectwatch.Spec]*objectwatch.Watch{}, owned: map[string][]location{}, seed: maphash.MakeSeed()},
		ledger:  &savedLedger{Ledger: stored, saves: rate.NewLimiter(rate.Every(saveEvery), saveBurst)},
		memory:  newMemory(config.Cluster, config.Namespace), overwrite: config.Overwrite,
	}
	s.requests = &requests{inbox: config.Inbox, own: own, inFlight: s.api.inFlight, excluded: config.Excluded, record: config.Record, log: config.Log, outcomes: c.metrics.requests}
	s.deleted = &deletedRules{
		api: s.api, ledger: s.tracking.ledger, memory: s.tracking.memory, namespace: config.Namespace,
		log: config.Log, orphaned: c.metrics.orphaned, retries: map[string]*backoff.Retry{},
	}
	s.tracking.deleted = s.deleted
	s.reporter = &reporter{conditions: conditions, checkCalls: config.CheckCalls, record: config.Record, log: config.Log, failing: c.metrics.failing}
	return s
}

func (s *session) run(term context.Context) (err error) {
	ctx, stop := context.WithCancel(term)
	s.goroutines.Go(func() { s.config.Inbox.FollowBacklog(ctx) })
	s.turn.with(func() { err = s.loop(ctx) })
	stop()
	s.goroutines.Wait()
	if err != nil {
		return err
	}
	// The write is conditional, so it is safe even if another replica leads by now.
	last, cancel := context.WithTimeout(context.WithoutCancel(term), exitTime)
	defer cancel()
	for _, r := range s.rules.byKey {
		r.advance(true)
	}
	return s.tracking.ledger.Save(last)
}

func (s *session) loop(ctx context.Context) error {
	changed, ticks, resyncs := s.config.Policies.Listen(ctx), time.NewTicker(tick), time.NewTicker(s.config.Resync)
	defer ticks.Stop()
	defer resyncs.Stop()
	var settled time.Time
	for ctx.Err() == nil {
		if err := s.step(ctx); err != nil {
			return err
		}
		if len(s.running)+s.listings == 0 || time.Since(settled) >= tick {
			if err := s.saveAndReport(ctx); err != nil {
				return err
			}
			settled = time.Now()
		}
		ticking := ticks.C
		if len(s.rules.byKey)+len(s.deleted.retries) == 0 && !s.tracking.ledger.unsaved && s.requests.early == nil && s.rules.snapshot == s.config.Policies.Current() {
			ticking = nil
		}
		isResyncDue := false
		s.turn.without(func() {
			select {
			case <-resyncs.C:
				isResyncDue = true
			case <-ticking:
			case <-changed:
			case <-s.tracking.watches.wake:
			case <-s.config.Inbox.Arrived:
			case <-ctx.Done():
			}
		})
		if isResyncDue {
			s.resync()
		}
	}
	return nil
}

func (s *session) mayWrite() error {
	if !s.config.Policies.Fresh() || !s.config.Leading() {
		return errPaused
	}
	return nil
}

// step takes in what has changed, and starts the jobs that there is room for.
func (s *session) step(ctx context.Context) error {
	if s.mayWrite() != nil {
		return nil //nolint:nilerr // A pause is no failure.
	}
	if current := s.config.Policies.Current(); current != s.rules.snapshot {
		if !s.mayLoadPolicies(current) {
			return nil
		}
		s.loadPolicies(ctx, current)
	}
	s.requests.receive(s.rules.byKey)
	if err := s.drain(); err != nil {
		return err
	}
	s.shared.expire()
	loaded := s.rules.snapshot
	isCurrent := func() bool { return loaded == s.config.Policies.Current() }
	var busy []*rule
	for _, r := range s.rules.byKey {
		if !isCurrent() {
			return nil
		}
		if isReady := s.prepare(ctx, r); isReady && len(r.queue.jobs) > 0 {
			s.startListings(ctx, r)
			busy = append(busy, r)
		}
	}
	if !isCurrent() {
		return nil
	}
	if s.deleted.begin() {
		s.spawn(func() { s.deleted.retireAll(ctx, loaded, isCurrent) })
	}
	s.startJobs(ctx, busy)
	return nil
}

// saveAndReport records progress in the ledger, and reports it in status and metrics.
func (s *session) saveAndReport(ctx context.Context) error {
	pending := 0
	for _, r := range s.rules.byKey {
		// A change that is held back has no job yet, so the record must not pass it.
		if !s.api.inFlight.holdsChangeOf(r.triggers) {
			s.tracking.ledger.unsaved = r.advance(false) || s.tracking.ledger.unsaved
		}
		r.forgetRepairs()
		pending += len(r.queue.jobs)
	}
	s.metrics.pending.Set(float64(pending))
	if s.rules.snapshot == nil || s.mayWrite() != nil {
		return nil
	}
	s.reporter.report(s.rules)
	if len(s.tracking.memory.forgotten) > 0 && s.tracking.ledger.saves.Allow() {
		if err := s.tracking.memory.flush(ctx); err != nil {
			s.config.Log.Warn("the requests of deleted triggers are still stored", "error", err)
		}
	}
	if !s.tracking.ledger.unsaved || !s.tracking.ledger.saves.Allow() {
		return nil
	}
	err := s.tracking.ledger.save(ctx)
	if err == nil || errors.Is(err, ledger.ErrLost) {
		return err
	}
	s.config.Log.Warn("progress is not recorded, so a restart may repeat some", "error", err)
	return nil
}
