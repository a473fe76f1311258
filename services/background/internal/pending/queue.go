// Package pending holds the results that no scan can give, until their objects are found stored and their reports are written.
//
// Admission and the rules that have an effect add reviews. The scanner asks which objects to look for, and claims the reviews
// of every object that it reads. A finished review lingers, so that one which is older but arrives later cannot undo it.
// Nothing here does I/O, and all of it is safe for concurrent use.
package pending

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/runtime/schema"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/admitted"
)

const (
	maxBytes     = 16 << 20
	crowdedBytes = maxBytes / 4
	maxAge       = 10 * time.Minute
	linger       = 15 * time.Second
	// listPace gathers the looks for generated names, each of which is a list of a namespace.
	listPace = 2 * time.Second
)

// Outcome is what came of a review.
type Outcome string

// The outcomes.
const (
	Reported Outcome = "reported"
	// NotStored is a request that was refused later, or whose object has been changed again or deleted.
	NotStored Outcome = "not_stored"
	// Unused is for a kind that no reported rule matches.
	Unused Outcome = "unused"
	// Forbidden is for an object that may not be listed, or a report that may not be written.
	Forbidden Outcome = "forbidden"
	Dropped   Outcome = "dropped"
)

// Subject is an object to look for. Without a Name, it is the objects in a namespace whose names were generated.
type Subject struct {
	Kind            schema.GroupKind
	Namespace, Name string
}

type review struct {
	*backgroundv1.Review
	size int
	// due is when its object is looked for next. finished is zero while it is pending.
	received, due, finished time.Time
	verdict                 admitted.Verdict
	// owner is the UID of the object that has claimed a review without one.
	owner string
}

func (r *review) isPending() bool { return r.finished.IsZero() }

// Config is what a Queue needs.
type Config struct {
	// Off finishes every review at once, for a service that writes no reports.
	Off     bool
	Leading func() bool
	Metrics prometheus.Registerer
}

// Queue is the reviews of one term.
type Queue struct {
	backgroundv1.UnimplementedReportServiceServer

	config Config
	total  *prometheus.CounterVec

	mu sync.Mutex // guards the rest
	// bySubject has each object's reviews in the order of their requests.
	bySubject map[Subject][]*review
	byID      map[uint64]*review
	bytes     int
	swept     time.Time
}

// New registers the metrics.
func New(config Config) *Queue {
	q := &Queue{config: config, bySubject: map[Subject][]*review{}, byID: map[uint64]*review{}}
	q.total = promauto.With(config.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "plimsoll_background_reviews_total", Help: "Sets of results that no scan can give, by what came of them.",
	}, []string{"outcome"})
	// An alert on an increase misses the first sample of a series.
	q.total.WithLabelValues(string(Dropped))
	q.total.WithLabelValues(string(Forbidden))
	return q
}

// Report implements the service, for a caller that is known to be admission.
func (q *Queue) Report(_ context.Context, request *backgroundv1.ReportRequest) (*backgroundv1.ReportResponse, error) {
	if !q.config.Leading() {
		return nil, status.Error(codes.Unavailable, "this replica does not lead")
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.sweep()
	ids := slices.Clone(request.GetAwaited())
	for _, next := range request.GetReviews() {
		q.add(next)
		ids = append(ids, next.GetId())
	}
	response := &backgroundv1.ReportResponse{}
	for _, id := range ids {
		switch r := q.byID[id]; {
		case q.config.Off || r != nil && !r.isPending():
			response.Finished = append(response.Finished, id)
		case r == nil:
			response.Missing = append(response.Missing, id)
		}
	}
	return response, nil
}

// Add takes a review that nobody else holds, and drops it if there is no room.
func (q *Queue) Add(next *backgroundv1.Review) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.add(next)
	if !q.config.Off && q.byID[next.GetId()] == nil {
		q.total.WithLabelValues(string(Dropped)).Inc()
	}
}

func (q *Queue) add(next *backgroundv1.Review) {
	now := time.Now()
	r := &review{Review: next, size: admitted.Weight(next), received: now, due: now}
	if q.config.Off || q.byID[r.GetId()] != nil || q.bytes+r.size > maxBytes {
		return
	}
	subject := Subject{schema.GroupKind{Group: r.GetGroup(), Kind: r.GetKind()}, r.GetNamespace(), r.GetName()}
	if subject.Name == "" {
		// The store will most likely name the object before then.
		r.due = now.Add(2 * listPace).Truncate(listPace)
	}
	at, _ := slices.BinarySearchFunc(q.bySubject[subject], r, func(a, b *review) int {
		return cmp.Or(cmp.Compare(admitted.Revision(a.GetResourceVersion()), admitted.Revision(b.GetResourceVersion())), cmp.Compare(a.GetTime(), b.GetTime()), -1)
	})
	q.bySubject[subject], q.byID[r.GetId()], q.bytes = slices.Insert(q.bySubject[subject], at, r), r, q.bytes+r.size
}

// IsCrowded asks those who can wait to add their reviews slowly, so that the queue neither fills up nor drops any.
func (q *Queue) IsCrowded() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.bytes > crowdedBytes
}

// Clear ends a term. Admission gives its reviews to the next leader.
func (q *Queue) Clear() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.bySubject, q.byID, q.bytes = map[Subject][]*review{}, map[uint64]*review{}, 0
}

func (q *Queue) finish(r *review, outcome Outcome) {
	if r.isPending() {
		r.finished = time.Now()
		q.total.WithLabelValues(string(outcome)).Inc()
	}
}

// sweep forgets the reviews that have lingered. One stays longer while an earlier one does, which it overrules.
func (q *Queue) sweep() {
	if time.Since(q.swept) < time.Second {
		return
	}
	q.swept = time.Now()
	for subject, reviews := range q.bySubject {
		overrules := false
		reviews = slices.DeleteFunc(reviews, func(r *review) bool {
			if time.Since(r.received) > maxAge {
				q.finish(r, Dropped)
			}
			stay := linger
			if overrules && r.verdict == admitted.TookEffect {
				stay += admitted.StoreTime
			}
			if r.isPending() || time.Since(r.finished) < stay {
				overrules = overrules || r.GetStage() != backgroundv1.Stage_STAGE_EFFECT && r.GetUid() != "" && r.verdict != admitted.NoEffect
				return false
			}
			delete(q.byID, r.GetId())
			q.bytes -= r.size
			return true
		})
		q.bySubject[subject] = reviews
		if len(reviews) == 0 {
			delete(q.bySubject, subject)
		}
	}
}

// Due returns some of the objects that should be looked for now. The caller tells what came of each with Looked or GiveUp.
func (q *Queue) Due(now time.Time, limit int) (subjects []Subject) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.sweep()
	for subject, reviews := range q.bySubject {
		if len(subjects) == limit {
			break
		}
		if slices.ContainsFunc(reviews, func(r *review) bool { return r.isDue(now) }) {
			subjects = append(subjects, subject)
		}
	}
	return subjects
}

func (r *review) isDue(now time.Time) bool { return r.isPending() && !r.due.After(now) }

// Looked plans the next look for the reviews that were due and are still pending. After a look that has succeeded too late
// for their requests to be stored, there is none.
func (q *Queue) Looked(subject Subject, began time.Time, succeeded bool) {
	q.eachDue(subject, began, func(r *review) {
		age, deadline := time.Since(r.received), r.received.Add(admitted.StoreTime)
		switch {
		case succeeded && began.After(deadline):
			q.finish(r, NotStored)
		case succeeded && subject.Name == "":
			r.due = deadline.Add(listPace).Truncate(listPace)
		default:
			r.due = time.Now().Add(min(max(2*age, time.Second), admitted.StoreTime/2))
		}
	})
}

// GiveUp finishes the reviews that were due and are at least so old, and returns their results.
func (q *Queue) GiveUp(subject Subject, began time.Time, age time.Duration, why Outcome) (lost []*backgroundv1.Result) {
	q.eachDue(subject, began, func(r *review) {
		if time.Since(r.received) >= age {
			q.finish(r, why)
			lost = append(lost, r.GetResults()...)
		} else {
			r.due = time.Now().Add(time.Second)
		}
	})
	return lost
}

func (q *Queue) eachDue(subject Subject, now time.Time, visit func(*review)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range q.bySubject[subject] {
		if r.isDue(now) {
			visit(r)
		}
	}
}
