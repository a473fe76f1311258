// Package inbox receives the requests that admission forwards, and decides which of them to believe.
//
// An Inbox is safe for concurrent use. It holds requests only in memory. Admission keeps its own copy of each until
// the inbox says that it is done, and sends it again or puts it in the backlog, so the inbox may drop any at any time.
package inbox

import (
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/forwarded"
	"github.com/plimsoll-io/plimsoll/shared/kube/history"
	"github.com/plimsoll-io/plimsoll/shared/secretmap"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

const (
	// One tenant may have this much, less half of what the others have.
	maxRequests = 1000
	maxBytes    = 4 << 20
	// maxPastBytes is for the requests that are done or have no rules. They are kept as witnesses for the others.
	maxPastBytes = 1 << 20
	// maxDone is how many keys of finished requests are kept at least, so that a copy is not carried out again.
	maxDone = 4096
)

// Cluster is the part of kube.Client that an Inbox needs.
type Cluster interface {
	history.Client
	secretmap.Client
}

// Config is what an Inbox needs.
type Config struct {
	// Reports, if set, is served at the same address.
	Reports backgroundv1.ReportServiceServer

	Cluster Cluster
	// Namespace holds the backlog.
	Namespace string
	Leading   func() bool
	Log       *slog.Logger
	Metrics   prometheus.Registerer
}

// Inbox holds each request until the controller has finished it.
type Inbox struct {
	backgroundv1.UnimplementedBackgroundServiceServer

	// Arrived is raised for each request.
	Arrived wakeup.Signal

	config Config
	late   prometheus.Counter
	// expecting is set while some rule needs requests, and backlogChanged is raised when the backlog is worth reading soon.
	expecting      atomic.Bool
	backlogChanged wakeup.Signal

	mu      sync.Mutex // guards the rest, and the unexported fields of each Request
	pending map[forwarded.Key]*Request
	// total and byTenant measure the pending requests.
	total    usage
	byTenant map[string]usage
	// waiting holds the pending requests that have not been taken.
	waiting   []*Request
	past      []*Request
	pastBytes int
	// byObject holds the pending and the past requests, in order of arrival.
	byObject        map[string][]*Request
	done, olderDone map[forwarded.Key]bool
}

// New returns an inbox that takes requests while its replica leads.
func New(config Config) *Inbox {
	in := &Inbox{Arrived: wakeup.New(), config: config, backlogChanged: wakeup.New(), done: map[forwarded.Key]bool{}}
	in.late = prometheus.NewCounter(prometheus.CounterOpts{
		Name: "plimsoll_generate_late_reviews_total", Help: "Reviews that were not believed, because they did not start from the stored object.",
	})
	config.Metrics.MustRegister(in.late)
	in.Clear()
	return in
}

// Clear drops the requests of a controller that has stopped. They come again from admission or the backlog.
func (in *Inbox) Clear() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.pending, in.byObject = map[forwarded.Key]*Request{}, map[string][]*Request{}
	in.waiting, in.past, in.pastBytes, in.total, in.byTenant = nil, nil, 0, usage{}, map[string]usage{}
}

// ForgetDone is for a cluster that has been restored, whose backlog holds requests that have to be carried out again.
func (in *Inbox) ForgetDone() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.done, in.olderDone = map[forwarded.Key]bool{}, nil
}

func (in *Inbox) progressOf(key forwarded.Key) (response *backgroundv1.ForwardResponse, known bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	r := in.pending[key]
	if r == nil {
		return &backgroundv1.ForwardResponse{}, in.done[key] || in.olderDone[key]
	}
	progress := backgroundv1.Progress_PROGRESS_PENDING
	if r.checked && r.verdict == Undecided {
		progress = backgroundv1.Progress_PROGRESS_AWAITING_EFFECT
	}
	return &backgroundv1.ForwardResponse{Progress: progress, Arrival: r.arrival}, true
}

// add makes requests known together, so that none is decided before its rivals are there.
func (in *Inbox) add(requests ...*Request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, r := range requests {
		object := r.Key.Object()
		if in.done[r.Key] || in.olderDone[r.Key] || slices.ContainsFunc(in.byObject[object], func(known *Request) bool { return known.Key == r.Key }) {
			continue
		}
		in.relate(r)
		in.byObject[object] = append(in.byObject[object], r)
		if len(r.Rules) == 0 {
			in.keepAsWitness(r)
			continue
		}
		in.pending[r.Key], in.waiting = r, append(in.waiting, r)
		in.count(r, 1)
		in.Arrived.Raise()
	}
}

// Take returns the oldest request that has not been taken, or nil. The caller must finish it.
func (in *Inbox) Take() *Request {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.waiting) == 0 {
		in.waiting = nil
		return nil
	}
	r := in.waiting[0]
	in.waiting[0], in.waiting = nil, in.waiting[1:]
	return r
}

// Finish says that no rule needs a request any more.
func (in *Inbox) Finish(r *Request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.done) == maxDone {
		in.done, in.olderDone = map[forwarded.Key]bool{}, in.done
	}
	in.done[r.Key] = true
	if r.stored {
		in.backlogChanged.Raise()
	}
	if in.pending[r.Key] == r {
		delete(in.pending, r.Key)
		in.count(r, -1)
		r.rivals = nil
		in.keepAsWitness(r)
	}
}

func (in *Inbox) keepAsWitness(r *Request) {
	in.past, in.pastBytes = append(in.past, r), in.pastBytes+len(r.Review)
	for in.pastBytes > maxPastBytes {
		oldest := in.past[0]
		in.past[0], in.past, in.pastBytes = nil, in.past[1:], in.pastBytes-len(oldest.Review)
		object := oldest.Key.Object()
		in.byObject[object] = slices.DeleteFunc(in.byObject[object], func(other *Request) bool { return other == oldest })
		if len(in.byObject[object]) == 0 {
			delete(in.byObject, object)
		}
	}
}
