package generate

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/plimsoll-io/plimsoll/services/background/internal/generated"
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
}

// tracking is what a session knows of the objects that rules have generated.
type tracking struct {
	watches *watches
	ledger  *savedLedger
	memory  *requestMemory
	// overwrite is as in Config.
	overwrite bool
}

func (c *Controller) newSession(stored *ledger.Ledger, conditions *policystatus.Writer) *session {
	config, own := c.config, &ownWrites{}
	s := &session{config: config, metrics: c.metrics, rules: &ruleSet{byKey: map[string]*rule{}}}
	s.api = &apiClient{Cluster: config.Cluster, log: config.Log, writes: c.metrics.writes, own: own, mayWrite: s.mayWrite, wrote: s.wrote}
	s.tracking = tracking{
		watches: &watches{subscribe: config.Subscribe, wake: wakeup.New(), bySpec: map[objectwatch.Spec]*objectwatch.Watch{}, owned: map[generated.Owner][]location{}},
		ledger:  &savedLedger{Ledger: stored, saves: rate.NewLimiter(rate.Every(saveEvery), saveBurst)},
		memory:  newMemory(config.Cluster, config.Namespace), overwrite: config.Overwrite,
	}
	s.requests = &requests{inbox: config.Inbox, own: own, excluded: config.Excluded, record: config.Record, log: config.Log, outcomes: c.metrics.requests}
	s.deleted = &deletedRules{
		api: s.api, ledger: s.tracking.ledger, memory: s.tracking.memory, namespace: config.Namespace,
		log: config.Log, orphaned: c.metrics.orphaned, retries: map[string]*backoff.Retry{},
	}
	s.reporter = &reporter{conditions: conditions, checkCalls: config.CheckCalls, record: config.Record, log: config.Log, failing: c.metrics.failing}
	return s
}

func (s *session) run(term context.Context) error {
	ctx, stop := context.WithCancel(term)
	changed, ticks, resyncs := s.config.Policies.Listen(ctx), time.NewTicker(tick), time.NewTicker(s.config.Resync)
	defer ticks.Stop()
	defer resyncs.Stop()
	var following sync.WaitGroup
	following.Go(func() { s.config.Inbox.FollowBacklog(ctx) })
	defer following.Wait()
	defer stop()
	var settled time.Time
	for ctx.Err() == nil {
		busy, err := s.step(ctx)
		if err != nil {
			return err
		}
		if !busy || time.Since(settled) > tick {
			if err := s.saveAndReport(ctx); err != nil {
				return err
			}
			settled = time.Now()
		}
		if busy {
			continue
		}
		ticking := ticks.C
		if len(s.rules.byKey)+len(s.deleted.retries) == 0 && !s.tracking.ledger.unsaved && s.requests.early == nil && s.rules.snapshot == s.config.Policies.Current() {
			ticking = nil
		}
		select {
		case <-resyncs.C:
			s.resync()
		case <-ticking:
		case <-changed:
		case <-s.tracking.watches.wake:
		case <-s.config.Inbox.Arrived:
		case <-ctx.Done():
		}
	}
	// The write is conditional, so it is safe even if another replica leads by now.
	last, cancel := context.WithTimeout(context.WithoutCancel(term), exitTime)
	defer cancel()
	for _, r := range s.rules.byKey {
		r.advance(true)
	}
	return s.tracking.ledger.Save(last)
}

func (s *session) mayWrite() error {
	if !s.config.Policies.Fresh() || !s.config.Leading() {
		return errPaused
	}
	return nil
}

// step runs one job of each rule, so that none waits for another's long queue, and reports whether there was any.
func (s *session) step(ctx context.Context) (busy bool, err error) {
	if s.mayWrite() != nil {
		return false, nil //nolint:nilerr // A pause is no failure.
	}
	s.loadPolicies(ctx)
	s.requests.receive(s.rules.byKey)
	if err := s.drain(); err != nil {
		return false, err
	}
	for _, r := range s.rules.byKey {
		if s.rules.snapshot != s.config.Policies.Current() {
			return true, nil
		}
		if ready := s.prepare(ctx, r); !ready {
			continue
		}
		if j := r.queue.next(); j != nil {
			busy = true
			s.work(ctx, r, j)
		}
	}
	s.deleted.retireAll(ctx, s.rules.snapshot, func() bool { return s.rules.snapshot == s.config.Policies.Current() })
	return busy, nil
}

// saveAndReport records progress in the ledger, and reports it in status and metrics.
func (s *session) saveAndReport(ctx context.Context) error {
	pending := 0
	for _, r := range s.rules.byKey {
		s.tracking.ledger.unsaved = r.advance(false) || s.tracking.ledger.unsaved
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

func (s *session) work(ctx context.Context, r *rule, j *job) {
	a := &attempt{api: s.api, rules: s.rules, rule: r, job: j, isInForce: func() bool {
		current := s.config.Policies.Current()
		return current == s.rules.snapshot || slices.Contains(current.Entries, r.entry)
	}}
	a.results.report = s.config.Report
	w := &worker{attempt: a, tracking: s.tracking, inbox: s.config.Inbox, excluded: s.config.Excluded}
	j.again = 0
	err := w.run(ctx)
	j.observed = j.observed && (j.again != 0 || len(j.done) == 0)
	if a.trigger != nil && a.at.Name != "" && r.synchronizes() {
		r.expect(a.at, j.uid)
	}
	switch {
	case err == nil && j.again == 0 || j.request != nil && s.requests.givesUp(j, err):
		s.requests.finish(r, j, err)
		r.queue.finish(j)
	case err == nil:
		// The job's own write has given it another cause.
		j.cause, j.problem, j.done = j.again, nil, nil
		j.retry.Fail(firstRetry, longestRefusal)
		r.queue.delay(j)
	case ctx.Err() != nil || errors.Is(err, errPaused):
		r.queue.ready = append(r.queue.ready, j)
	case errors.Is(err, errLater):
		if j.retry.IsDue() {
			j.retry.Fail(firstRetry, time.Second)
		}
		r.queue.delay(j)
	default:
		s.metrics.failures.Inc()
		s.config.Log.Debug("a rule failed", "rule", r.String(), "trigger", j.String(), "error", err)
		p := problemOf(err).about(a.describe())
		s.noteFailure(r, j, err, p)
		r.queue.fail(j, p)
	}
}
