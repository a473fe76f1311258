// Package scan keeps the policy reports of existing objects current.
//
// One goroutine decides what to do next: list the stored reports, list a resource, or read the objects that
// have changed. It hands each object to a few workers, and waits for them before it goes on to anything else,
// so no two work on one report. Objects are held a page at a time. Nothing is written while the policies are
// not known to be current.
//
// The results of admission, generation and mutation live only in the reports. A scan keeps those whose rules still match,
// and adds what is pending.
package scan

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/services/background/internal/pending"
	"github.com/plimsoll-io/plimsoll/services/background/internal/reports"
	"github.com/plimsoll-io/plimsoll/services/background/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// tick is how often new work is looked for, also in the middle of a list. A burst of edits within it costs one pass.
const tick = 500 * time.Millisecond

// Cluster is the part of kube.Client that a scan needs.
type Cluster interface {
	cleanupplan.Scanner
	Create(ctx context.Context, ref kube.Ref, object, into any) error
	ApplyAs(ctx context.Context, ref kube.Ref, manager string, object any) error
	Delete(ctx context.Context, ref kube.Ref, options metav1.DeleteOptions) error
}

// Policies is the part of snapshot.Holder that a scan needs.
type Policies interface {
	Current() *snapshot.Snapshot
	Fresh() bool
}

// Config is what Run needs.
type Config struct {
	Cluster  Cluster
	Policies Policies
	// Pending has the results that no scan can give.
	Pending *pending.Queue
	// Watch follows a subscription until its context ends.
	Watch func(context.Context, storeclient.Subscription, func(storeclient.Update[struct{}]))
	// Explain is told what keeps a policy's reports from being complete, or nil. It must not block.
	Explain func(entry *catalog.Entry, err error)

	API      reports.API
	Interval time.Duration
	Workers  int
	// Limiter paces writes, and the reads of single objects.
	Limiter *rate.Limiter
	// Keep lists the outcomes that reports hold.
	Keep []policy.Outcome
	// Types lists the rules that have results.
	Types []policy.RuleType
	// Filter applies the resourceFilters setting.
	Filter bool

	Metrics *Metrics
	Log     *slog.Logger
}

type scanner struct {
	Config
	index      *reportIndex
	violations *violationCounter
	workers    errgroup.Group
	nameTaken  sync.Once

	// The rest changes only while the workers are idle.
	snapshot  *snapshot.Snapshot
	evaluator *objectscan.Evaluator
	targets   map[schema.GroupKind]*target
	// dormant are the resources that only unscanned rules reach. They are neither watched nor listed until one has a result.
	dormant map[schema.GroupKind]*objectscan.Resource
	// narrowed are the resources that may not be listed as widely as their unscanned rules reach.
	narrowed map[schema.GroupKind]error
	// losses last until all that the unscanned rules reach has been listed.
	losses     map[schema.GroupKind]*loss
	mustReplan bool
	// namespaces is nil while no policy reads any.
	namespaces *namespaceWatch
	round      round
	// loading lists the stored reports. No resource is scanned before it has succeeded.
	loading job
	// pruning lists them again once no scan is due, to delete the reports of objects that the scans did not see.
	pruning   job
	nextFull  time.Time
	nextBreak time.Time
	paused    bool
	explained map[*catalog.Entry]cause
	// explainedFor is what explained was worked out from.
	explainedFor []standing
}

// Run scans until ctx ends. It starts from what the cluster holds, and so needs nothing from an earlier term.
func Run(ctx context.Context, config Config) {
	s := &scanner{
		Config: config, index: newReportIndex(), targets: map[schema.GroupKind]*target{},
		narrowed: map[schema.GroupKind]error{}, losses: map[schema.GroupKind]*loss{},
	}
	s.workers.SetLimit(config.Workers)
	s.violations = newViolationCounter(config)
	var counting sync.WaitGroup
	counting.Go(func() { s.violations.run(ctx) })
	defer counting.Wait()
	defer config.Metrics.reset()
	defer config.Pending.Clear()
	for s.catchUp(ctx) == nil {
		if busy := s.step(ctx); !busy {
			backoff.Sleep(ctx, tick)
		}
		s.explain()
	}
}

// step does the most urgent job, and reports whether there may be more to do at once.
func (s *scanner) step(ctx context.Context) (busy bool) {
	now := time.Now()
	if !now.Before(s.nextFull) {
		s.nextFull = now.Add(s.Interval)
		s.loading.schedule(now)
		s.mustReplan = len(s.narrowed) > 0
		clear(s.narrowed)
		for _, t := range s.targets {
			t.rescan(now)
		}
	}
	s.Metrics.pending.Set(float64(s.pendingLists()))
	if s.loading.isDue(now) {
		s.listReports(ctx)
		return true
	}
	if s.loading.err != nil {
		return false
	}
	s.skipEmpty(now)
	backlog := s.recheck(ctx)
	if s.index.isOvergrown() {
		s.pruning.schedule(now)
	}
	if t := s.mostOverdue(now); t != nil {
		s.scan(ctx, t)
		return true
	}
	if t, namespace := s.nextEdited(); t != nil {
		s.scanNamespace(ctx, t, namespace)
		return true
	}
	if s.pruning.isDue(now) {
		s.listReports(ctx)
		return true
	}
	return backlog
}

func (s *scanner) pendingLists() (lists int) {
	count := func(j *job) {
		if !j.due.IsZero() && j.err == nil {
			lists++
		}
	}
	count(&s.loading)
	count(&s.pruning)
	for _, t := range s.targets {
		count(&t.job)
		if t.err == nil {
			lists += len(t.edited)
		}
	}
	return lists
}

func (s *scanner) mostOverdue(now time.Time) (found *target) {
	for _, resource := range s.evaluator.Resources {
		if t := s.targets[resource.GroupKind()]; t != nil && t.isDue(now) && (found == nil || t.due.Before(found.due)) {
			found = t
		}
	}
	return found
}

// catchUp waits for the workers, and for as long as the policies are not fresh, and then takes in what has changed.
func (s *scanner) catchUp(ctx context.Context) error {
	s.wait()
	for ctx.Err() == nil && !s.Policies.Fresh() {
		if !s.paused {
			s.Log.Warn("reports are left as they are until the store's policies are fresh")
		}
		s.paused = true
		backoff.Sleep(ctx, tick)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	s.paused = false
	s.replan(ctx)
	s.dispatchNamespaces()
	for _, t := range s.targets {
		t.checkWatch(time.Now())
	}
	s.nextBreak = time.Now().Add(tick)
	return nil
}

func (s *scanner) breakIsDue() bool { return !time.Now().Before(s.nextBreak) }

func (s *scanner) start(work func()) {
	s.workers.Go(func() error {
		work()
		return nil
	})
}

func (s *scanner) wait() { _ = s.workers.Wait() } // Workers return no error.
