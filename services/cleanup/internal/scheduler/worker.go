package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/policies"
	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/run"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

const (
	firstRetry   = 500 * time.Millisecond
	longestRetry = 10 * time.Second
	// maxAttempts is for a run in which something fails while the API server is up. An outage uses up none.
	maxAttempts = 5
	// rightsInterval is how soon the status shows that a missing right was granted.
	rightsInterval = 15 * time.Second
	// allowedLife is how long a right that was granted is not asked about again.
	allowedLife = time.Minute
	// longestSleep cuts a wait into parts, so that it follows the wall clock if that is set or the machine was suspended.
	longestSleep = time.Minute
)

var errPolicyChanged = errors.New("the policy has changed")

// worker runs one version of one policy.
type worker struct {
	*Config
	policy *policies.Policy
	log    *slog.Logger
	// slots is shared by all workers, and limits how many run at once.
	slots *semaphore.Weighted
	woken wakeup.Signal
	stop  context.CancelFunc
	done  chan struct{}
	// started is when this replica began to work on this version.
	started time.Time

	// finished and result describe the last run here, whether or not the status has them yet.
	finished *metav1.Time
	result   *metav1.Condition
	// attempts and deleted are of the run that is due.
	attempts, deleted int
	// unconfirmed is set after an attempt that counts only if the API server turns out to be up.
	unconfirmed bool
	stepped     catalogState
	// allowed has when each right was last found granted.
	allowed map[right]time.Time
}

type right struct {
	verb string
	ref  kube.Ref
}

// catalogState is what a step takes from the catalog. Comparing it keeps a change to one policy from
// costing a request for each of the others.
type catalogState struct {
	version uint64
	fresh   bool
}

func (w *worker) catalogState() catalogState {
	return catalogState{w.Catalog.Version(), w.Catalog.Fresh(w.policy) == nil}
}

func newWorker(config *Config, p *policies.Policy, slots *semaphore.Weighted) *worker {
	return &worker{
		Config: config, policy: p, log: config.Log.With("policy", p.String()), slots: slots,
		woken: wakeup.New(), done: make(chan struct{}), started: time.Now(), allowed: map[right]time.Time{},
	}
}

func (w *worker) run(ctx context.Context) {
	defer close(w.done)
	var retry backoff.Retry
	logged := ""
	for ctx.Err() == nil {
		w.stepped = w.catalogState()
		next, err := w.step(ctx)
		if err == nil {
			retry, logged = backoff.Retry{}, ""
			w.sleep(ctx, next)
			continue
		}
		if err.Error() != logged && ctx.Err() == nil && !errors.Is(err, errPolicyChanged) {
			logged = err.Error()
			w.log.Warn("a policy has to wait", "error", err)
		}
		retry.Fail(firstRetry, longestRetry)
		if next.IsZero() || retry.Due.Before(next) {
			next = retry.Due
		}
		w.sleep(ctx, next)
	}
}

// sleep waits until a time, or without one until woken.
func (w *worker) sleep(ctx context.Context, until time.Time) {
	for until.IsZero() || time.Now().Before(until) {
		wait := longestSleep
		if !until.IsZero() {
			wait = min(wait, time.Until(until))
		}
		select {
		case <-time.After(wait):
		case <-w.woken:
			if w.catalogState() != w.stepped {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// step brings the status up to date, runs the policy if it is due, and says when to come back.
func (w *worker) step(ctx context.Context) (next time.Time, err error) {
	stored, err := w.read(ctx)
	if w.unconfirmed && err == nil {
		w.attempts++
	}
	w.unconfirmed = false
	if err != nil {
		return next, err
	}
	if w.policy.Problem != nil {
		return next, w.report(ctx, stored, notReady(w.policy.ProblemReason(), w.policy.Problem), next)
	}
	if last := stored.Status.LastExecutionTime; last != nil && (w.finished == nil || w.finished.Before(last)) {
		// Another leader has run it since.
		w.finished, w.result, w.attempts, w.deleted = last, nil, 0, 0
	}
	due := cleanupplan.Due(w.policy.Compiled.Info(), &stored.Metadata, w.finished, w.started)
	j, err := w.prepare(ctx)
	if err != nil {
		return next, errors.Join(err, w.report(ctx, stored, notReady("Paused", err), due))
	}
	ready, next := readiness(j.plan, j.config.Exceptions), due
	if missing := w.missingRight(ctx, j.plan); missing != nil {
		ready = notReady("Forbidden", missing)
		if time.Until(due) > rightsInterval {
			next = time.Now().Add(rightsInterval)
		}
	}
	// Neither a missing right nor a status that cannot be written stops a run.
	err = w.report(ctx, stored, ready, due)
	if due.IsZero() || time.Now().Before(due) {
		return next, err
	}
	if err := w.attempt(ctx, j); err != nil {
		return time.Time{}, err
	}
	return time.Now(), nil
}

func (w *worker) read(ctx context.Context) (*storedPolicy, error) {
	stored := &storedPolicy{}
	switch err := w.Cluster.Get(ctx, w.policy.Ref(), stored); {
	case apierrors.IsNotFound(err) || err == nil && !w.policy.Is(&stored.Metadata):
		return nil, errPolicyChanged
	case err != nil:
		return nil, fmt.Errorf("reading the policy: %w", err)
	}
	return stored, nil
}

// attempt tries the run that is due. It returns nil if the run is over, whether or not it succeeded.
func (w *worker) attempt(ctx context.Context, j *job) error {
	if err := w.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer w.slots.Release(1)
	if err := j.current(); err != nil {
		return err
	}
	ctx, o := w.observe(ctx, j.settings)
	tally, err := run.Attempt(ctx, run.Job{
		Deletion: w.policy.Compiled.Info().Deletion, Listings: j.plan.Listings, Selector: cleanupplan.NewSelector(j.config),
		Cluster: w.Cluster, Deleter: w.Deleter, Observer: o, Current: j.current, Confirm: j.confirm, DeletedBefore: w.deleted,
	})
	if err == nil && tally.Unfinished && w.attempts+1 < maxAttempts {
		err, w.unconfirmed = fmt.Errorf("part of the run failed: %s", tally.Summary(o.dryRun)), true
	}
	result := o.finish(&tally, err)
	if err != nil {
		if !o.dryRun {
			w.deleted = max(w.deleted, tally.Deleted)
		}
		return err
	}
	w.finished, w.result, w.attempts, w.deleted = new(metav1.Now().Rfc3339Copy()), &result, 0, 0
	return nil
}
