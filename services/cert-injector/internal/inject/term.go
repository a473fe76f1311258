package inject

import (
	"context"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const (
	callsInFlight = 4 // reads, and as many writes
	// A view turns fresh again without notice, so one that is awaited is looked at this often.
	recheckInterval = time.Second
	// longestSleep catches a new CA of the API server, and a wall clock that has jumped.
	longestSleep = 10 * time.Second

	firstRetry   = 250 * time.Millisecond
	longestRetry = 30 * time.Second
)

// term is the state of one term as leader.
type term struct {
	*Injector

	records map[types.UID]*record
	sources sources

	reads, writes inFlight
	calls         sync.WaitGroup
	outcomes      chan func()

	now, next time.Time // of this pass and the next
}

// inFlight counts the calls of one sort that are in flight.
type inFlight int

func (n inFlight) free() bool { return n < callsInFlight }

// Lead injects until ctx ends. It must not run twice at once.
func (in *Injector) Lead(ctx context.Context) {
	t := &term{
		Injector: in,
		records:  map[types.UID]*record{},
		sources:  sources{secrets: map[storeclient.Key]*followed{}, certificates: map[storeclient.Key]*followed{}},
		outcomes: make(chan func(), 2*callsInFlight),
	}
	defer in.metrics.targets.Reset()
	defer t.calls.Wait()
	for ctx.Err() == nil {
		t.pass(ctx)
		select {
		case finish := <-t.outcomes:
			if ctx.Err() == nil {
				finish()
			}
		case <-in.woken:
		case <-time.After(time.Until(t.next)):
		case <-ctx.Done():
		}
	}
}

// start makes a call in the background. What the call returns is run by the term's goroutine.
func (t *term) start(n *inFlight, call func() (finish func())) {
	*n++
	t.calls.Go(func() {
		finish := call()
		t.outcomes <- func() {
			*n--
			finish()
		}
	})
}

func (t *term) wakeBy(at time.Time) {
	if at.Before(t.next) {
		t.next = at
	}
}

// pass visits every target. One whose object and source are unchanged costs a few comparisons.
func (t *term) pass(ctx context.Context) {
	t.now = time.Now()
	t.next = t.now.Add(longestSleep)
	for _, w := range t.watches {
		items, status := w.view.List()
		counts := map[state]int{injected: 0, pending: 0, refused: 0}
		for _, item := range items {
			if item.Value == nil {
				continue
			}
			r := t.records[item.Value.uid]
			if r == nil {
				r = &record{state: pending}
				t.records[item.Value.uid] = r
			}
			r.seen = true
			t.advance(ctx, r, item.Value, status.Fresh())
			counts[r.state]++
		}
		for state, count := range counts {
			t.metrics.targets.WithLabelValues(w.kind.name, string(state)).Set(float64(count))
		}
	}
	maps.DeleteFunc(t.records, func(_ types.UID, r *record) bool {
		gone := !r.seen
		r.seen = false
		return gone
	})
	t.sources.sweep()
}
