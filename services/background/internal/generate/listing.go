package generate

import (
	"bytes"
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

const (
	// A list pays off for at least minListed jobs, if at least one object in listedShare has one.
	minListed   = 32
	listedShare = 10
	// maxListings run at once, and each holds a page. Other bulk jobs read their triggers one by one meanwhile.
	maxListings = 3
	// readAhead is how many jobs a listing makes ready before it waits for them to start.
	readAhead = 16
)

var errListed = errors.New("no job awaits this list any more")

// listing reads the triggers of many bulk jobs page by page, and makes each job ready as it comes to its trigger.
type listing struct {
	// awaiting counts the jobs that it has yet to come to, and ahead those that are ready and have not started.
	awaiting, ahead int
	room            wakeup.Signal
}

func (j *job) leaveListing() {
	switch l := j.listing; {
	case l == nil:
	case j.state == awaitingList:
		l.awaiting--
	default:
		l.ahead--
		l.room.Raise()
	}
	j.listing = nil
}

func (s *session) startListings(ctx context.Context, r *rule) {
	q := &r.queue
	if q.unlisted < minListed || s.listings == maxListings {
		return
	}
	q.unlisted = 0
	for l := bulkLane; l < laneCount; l++ {
		byWatch := map[*objectwatch.Watch][]*job{}
		for _, j := range q.lanes[l] {
			if j.state == ready && j.lane == l && j.listing == nil && r.triggers[j.watch] && (j.tries == nil || !j.mustRead) {
				byWatch[j.watch] = append(byWatch[j.watch], j)
			}
		}
		for watch, jobs := range byWatch {
			if len(jobs) >= minListed && len(jobs)*listedShare >= len(watch.Objects) && s.listings < maxListings {
				s.startListing(ctx, r, watch, jobs)
			}
		}
		// Left in the lane, a job would keep its old place there.
		q.lanes[l] = slices.Clone(slices.DeleteFunc(q.lanes[l], func(j *job) bool { return j.state != ready || j.lane != l }))
	}
}

func (s *session) startListing(ctx context.Context, r *rule, watch *objectwatch.Watch, jobs []*job) {
	l := &listing{room: wakeup.New()}
	for _, j := range jobs {
		if j.listing == nil {
			j.listing, j.state = l, awaitingList
			l.awaiting++
		}
	}
	ctx, stop := context.WithCancel(ctx)
	if r.listings == nil {
		r.listings = map[*listing]context.CancelFunc{}
	}
	r.listings[l] = stop
	s.listings++
	s.spawn(func() {
		defer stop()
		err := s.api.Scan(ctx, kube.Ref{Resource: watch.Resource, Namespace: watch.Namespace}, metav1.ListOptions{}, false, func(item []byte) error {
			return s.offer(ctx, &r.queue, l, watch, item)
		})
		if err != nil && !errors.Is(err, errListed) {
			s.config.Log.Debug("triggers are read one by one", "rule", r.String(), "error", err)
		}
		for _, j := range r.queue.jobs {
			if j.listing == l && j.state == awaitingList {
				j.leaveListing()
				r.queue.push(j)
			}
		}
		delete(r.listings, l)
		s.listings--
	})
}

// offer gives an item to the job that awaits it, if there is one.
func (s *session) offer(ctx context.Context, q *queue, l *listing, watch *objectwatch.Watch, item []byte) error {
	var object struct {
		Metadata struct {
			UID string `json:"uid"`
		} `json:"metadata"`
	}
	if err := json.Unmarshal(item, &object); err != nil {
		return err
	}
	if j := q.jobs[jobID{watch, object.Metadata.UID}]; j != nil && j.listing == l && j.state == awaitingList {
		j.withTries().listed = bytes.Clone(item)
		l.awaiting, l.ahead = l.awaiting-1, l.ahead+1
		q.push(j)
		s.tracking.watches.wake.Raise()
	}
	for l.awaiting > 0 && l.ahead >= readAhead && ctx.Err() == nil {
		s.turn.without(func() {
			select {
			case <-l.room:
			case <-ctx.Done():
			}
		})
	}
	if l.awaiting == 0 {
		return errListed
	}
	return ctx.Err()
}

func (r *rule) stopListings() {
	for _, stop := range r.listings {
		stop()
	}
}

// listedTrigger returns nil unless a listing has read the trigger, and a fresh watch shows that very version.
func (w *worker) listedTrigger() *unstructured.Unstructured {
	if w.job.listed == nil || !w.rule.triggers[w.job.watch] || !w.job.watch.Status().Fresh() {
		return nil
	}
	object, resource := &unstructured.Unstructured{}, w.rules.snapshot.APIs.Find(w.at.Resource)
	if resource == nil || json.Unmarshal(w.job.listed, &object.Object) != nil || !w.isShown(object) {
		return nil
	}
	object.SetGroupVersionKind(w.at.Resource.GroupVersion().WithKind(resource.Kind))
	return object
}

// isShown reports whether the job's watch has this version of the trigger.
func (w *worker) isShown(object *unstructured.Unstructured) bool {
	if w.job.watch == nil || object == nil {
		return false
	}
	shown := w.job.watch.Objects[w.job.Key]
	return shown != nil && shown.UID == string(object.GetUID()) && shown.Revision == revisionOf(object) && shown.Revision != 0
}
