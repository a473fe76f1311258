// Package folder is the store's source when it serves the objects in a folder.
//
// One goroutine scans the folder, when told of a change and at intervals, and publishes an immutable set of
// contents. Each feed's goroutine copies its part of that. Whatever cannot be read stays as it was last read.
package folder

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/services/store/internal/discovery"
	"github.com/plimsoll-io/plimsoll/services/store/internal/feed"
)

// Timing holds the source's intervals.
type Timing struct {
	// Settle is how long a file must have been left alone before it is read.
	Settle time.Duration
	// Grace is how long a file may be missing, as during a save or a checkout, before its objects go.
	Grace time.Duration
	// Poll is the time between scans when no change is announced.
	Poll time.Duration
	// PollOnly does without the kernel's announcements.
	PollOnly bool
}

// DefaultTiming suits editors, git and the kubelet.
func DefaultTiming() Timing {
	return Timing{Settle: 100 * time.Millisecond, Grace: 500 * time.Millisecond, Poll: time.Second}
}

// Source serves one folder.
type Source struct {
	scanner   *scanner
	timing    Timing
	log       *slog.Logger
	discovery discovery.Latest
	problems  prometheus.Gauge

	mu       sync.Mutex // guards what follows
	contents *contents
	listErr  error // why the folder cannot be listed
	heard    time.Time
	changed  chan struct{} // closed when contents or listErr is replaced
}

// Open reads the folder, and fails if it cannot be listed.
func Open(root string, timing Timing, log *slog.Logger, metrics prometheus.Registerer) (*Source, error) {
	s := &Source{
		scanner: &scanner{root: root, timing: timing, files: map[string]*file{}, starting: true},
		timing:  timing, log: log, contents: &contents{}, changed: make(chan struct{}),
		problems: promauto.With(metrics).NewGauge(prometheus.GaugeOpts{
			Name: "plimsoll_store_folder_problems", Help: "Broken files and duplicate objects in the folder.",
		}),
	}
	// Files that were written a moment ago get some time to settle. Past it, only new subscribers wait for them.
	for deadline := time.Now().Add(timing.Poll); ; time.Sleep(timing.Settle) {
		outcome, err := s.scanner.scan(time.Now())
		if err != nil {
			return nil, err
		}
		if !outcome.unsettled || time.Now().After(deadline) {
			s.publish(true, nil)
			return s, nil
		}
	}
}

// Poll keeps the contents current until ctx ends.
func (s *Source) Poll(ctx context.Context) {
	var notifier notifier
	if !s.timing.PollOnly {
		notifier = newNotifier(s.log)
	}
	defer notifier.close()
	for {
		outcome, err := s.scanner.scan(time.Now())
		s.publish(outcome.changed, err)
		wait := s.timing.Poll
		// A folder may have changed between the scan and the start of its watch.
		if added := notifier.follow(s.scanner.folders()); added || outcome.unsettled {
			wait = s.timing.Settle
		}
		if !notifier.wait(ctx, wait, s.timing.Settle) {
			return
		}
	}
}

// publish is called by the scanner's goroutine alone, so it reads without the lock.
func (s *Source) publish(changed bool, listErr error) {
	next := s.contents
	if changed {
		next = collect(s.scanner.files, s.contents.revision+1)
		next.report(s.log, s.contents)
		s.problems.Set(float64(len(next.problems)))
		s.discovery.Publish(next.discovery)
	}
	switch {
	case listErr != nil && s.listErr == nil:
		s.log.Error("cannot read the folder; its objects stay in force", "error", listErr)
	case listErr == nil && s.listErr != nil:
		s.log.Info("the folder can be read again")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if changed || (listErr == nil) != (s.listErr == nil) {
		close(s.changed)
		s.changed = make(chan struct{})
	}
	s.contents, s.listErr = next, listErr
	if listErr == nil {
		s.heard = time.Now()
	}
}

// Heard returns when the folder was last scanned.
func (s *Source) Heard() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.heard
}

// Discovery describes the kinds in the folder.
func (s *Source) Discovery() discovery.Snapshot { return s.discovery.Load() }

// RefreshDiscovery has nothing to ask: the next scan comes by itself.
func (*Source) RefreshDiscovery(context.Context) error { return nil }

// MergeSchema finds none, since a folder publishes no schemas.
func (*Source) MergeSchema(context.Context, string, string, string) ([]byte, error) { return nil, nil }

// Run keeps one feed current until ctx ends.
func (s *Source) Run(ctx context.Context, f *feed.Feed) {
	for {
		fill := f.FillAll()
		s.mu.Lock()
		contents, listErr, changed := s.contents, s.listErr, s.changed
		s.mu.Unlock()

		listed := feed.Listed{
			Revision: contents.revision, Held: contents.held, Incomplete: contents.incomplete(),
			Health: feed.Health{State: storev1.State_STATE_READY},
		}
		if listErr != nil {
			listed.Health = feed.Health{State: storev1.State_STATE_UNAVAILABLE, Message: fmt.Sprint("cannot read the folder: ", listErr)}
		}
		if err := contents.copyTo(fill, f.Target()); err != nil {
			f.SetHealth(feed.Health{State: storev1.State_STATE_INVALID, Message: err.Error()})
			fill.Abort(err.Error())
		} else {
			fill.Commit(listed)
		}
		select {
		case <-changed:
		case <-f.Demand():
		case <-ctx.Done():
			return
		}
	}
}

// copyTo ignores the target's version, so that no object is left out for the version in which it was written.
func (c *contents) copyTo(fill *feed.Fill, target feed.Target) error {
	selector, err := labels.Parse(target.Selector)
	if err != nil {
		return err
	}
	for _, o := range c.objects[schema.GroupResource{Group: target.Group, Resource: target.Resource}] {
		if (target.Namespace == "" || target.Namespace == o.Namespace) && selector.Matches(o.labels) {
			if err := fill.Put(&o.Object); err != nil {
				return err
			}
		}
	}
	return nil
}
