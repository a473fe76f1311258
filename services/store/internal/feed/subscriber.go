package feed

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

// ErrOverBudget means that the subscriber's view grew past its budget and was freed.
var ErrOverBudget = errors.New("over the byte budget")

// ErrOccupied means that FlushIfVacant sent nothing, because the subscriber would have learnt of an object.
var ErrOccupied = errors.New("there are objects to send")

// framingBytes is more than protobuf adds to one object.
const framingBytes = 48

// Subscriber is one stream's place in a view. Flush and Close belong to one goroutine.
type Subscriber struct {
	feed            *Feed
	view            *view
	service, reason string
	wake            wakeup.Signal
	notify          func()
	bulk            bool

	// No snapshot is sent until the view has reached minRevision, or has been listed since arrivedAt. A list
	// that began after the subscriber arrived cannot be older than what it holds, whatever the revisions say.
	minRevision uint64
	arrivedAt   uint64

	// holdsSet means that the subscriber has had a snapshot, from this store or an earlier one.
	holdsSet      bool
	needsSnapshot bool
	dirty         map[string]struct{}
}

func newSubscriber(f *Feed, v *view, request Request) *Subscriber {
	s := &Subscriber{
		feed: f, view: v, service: request.Service, reason: request.Reason, notify: request.Wake, bulk: request.Bulk,
		minRevision: request.MinRevision, arrivedAt: f.fills, holdsSet: request.MinRevision > 0, needsSnapshot: true,
	}
	if s.notify == nil {
		s.wake = wakeup.New()
		s.notify = s.wake.Raise
	}
	return s
}

// Wake signals that Flush has news.
func (s *Subscriber) Wake() <-chan struct{} { return s.wake }

// Size measures the view.
func (s *Subscriber) Size() (objects int, bytes int64) {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	return len(s.view.entries), s.view.bytes
}

// Close leaves the view.
func (s *Subscriber) Close() {
	f, v := s.feed, s.view
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(v.subscribers, s)
	delete(f.following, s)
	if len(v.subscribers) > 0 {
		return
	}
	linger := f.hub.limits.Linger
	if v.dropped {
		linger = 0
	}
	v.linger = time.AfterFunc(linger, func() { f.hub.retire(f, v) })
}

func (s *Subscriber) markDirty(key string) {
	if s.needsSnapshot {
		return
	}
	if s.dirty == nil {
		s.dirty = map[string]struct{}{}
	}
	s.dirty[key] = struct{}{}
	if len(s.dirty) > s.feed.hub.limits.DirtyKeys {
		s.startOver()
	}
	s.notify()
}

// isCaughtUp reports whether the view cannot be older than what the subscriber holds.
func (s *Subscriber) isCaughtUp() bool {
	return s.feed.completeTo(s.view) >= s.minRevision || s.view.filledBy > s.arrivedAt
}

func (s *Subscriber) startOver() { s.needsSnapshot, s.dirty = true, nil }

// Report is a subscriber's health as of the start of a Flush.
type Report struct {
	Health
	// Heard is when the source had last been heard.
	Heard time.Time
	// CompleteTo is the revision up to which the Flush leaves the subscriber with every change, or zero.
	CompleteTo uint64
}

// backlog is what one Flush has to send. It holds keys, not objects, so a stalled reader pins no old versions.
type backlog struct {
	keys     []string
	snapshot bool
	empty    bool
	held     []string
	report   Report
}

// Flush sends everything that the subscriber lacks, in at least one message. The last comes with a report.
func (s *Subscriber) Flush(send func(*storev1.SubscribeResponse, *Report) error) error {
	b, _ := s.takeBacklog(true)
	return s.send(b, send)
}

// FlushIfVacant is Flush for a subscriber that may hear of its state and of an empty set, but of no object.
func (s *Subscriber) FlushIfVacant(send func(*storev1.SubscribeResponse, *Report) error) error {
	b, taken := s.takeBacklog(false)
	if !taken {
		return ErrOccupied
	}
	return s.send(b, send)
}

func (s *Subscriber) send(b backlog, send func(*storev1.SubscribeResponse, *Report) error) error {
	for first := true; ; first = false {
		message, err := s.nextChunk(&b)
		if err != nil {
			return err
		}
		message.Snapshot = first && b.snapshot
		if len(b.keys) == 0 {
			if b.snapshot {
				message.Synced = &storev1.Synced{HeldFiles: b.held, Empty: b.empty}
			}
			return send(message, &b.report)
		}
		if err := send(message, nil); err != nil {
			return err
		}
	}
}

func (s *Subscriber) takeBacklog(withObjects bool) (b backlog, taken bool) {
	f, v := s.feed, s.view
	heard := f.hub.source.Heard()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !withObjects && (len(s.dirty) > 0 || s.needsSnapshot && v.occupied) {
		return b, false
	}
	b.report = Report{Health: f.health, Heard: heard}
	switch {
	case !s.needsSnapshot:
		b.keys, s.dirty = slices.Collect(maps.Keys(s.dirty)), nil
		b.report.CompleteTo = f.completeTo(v)
	case v.incomplete != "" && !s.holdsSet:
		b.report.Health = Health{storev1.State_STATE_UNAVAILABLE, v.incomplete}
	case v.synced && v.fill == nil && s.isCaughtUp():
		b.keys, b.snapshot, b.held = v.allKeys(), true, v.held
		b.empty = v.changesOnly && !v.occupied
		s.needsSnapshot, s.minRevision, s.holdsSet = false, 0, true
		b.report.CompleteTo = f.completeTo(v)
	case f.health.Current() && v.failure != "":
		b.report.Health = Health{storev1.State_STATE_UNAVAILABLE, v.failure}
	case f.health.Current():
		b.report.Health = Health{State: storev1.State_STATE_SYNCING}
	}
	return b, true
}

func (s *Subscriber) nextChunk(b *backlog) (*storev1.SubscribeResponse, error) {
	f, v := s.feed, s.view
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case v.evicted:
		return nil, ErrFull
	case v.dropped:
		return nil, ErrOverBudget
	}
	message := &storev1.SubscribeResponse{}
	if b.snapshot || len(b.keys) > 0 || !s.needsSnapshot { // One that still waits keeps its own revision.
		message.Revision = max(f.completeTo(v), v.newest)
	}
	for size := 0; len(b.keys) > 0; b.keys = b.keys[1:] {
		e := v.entries[b.keys[0]]
		cost := framingBytes + len(b.keys[0])
		traceparent := ""
		if !b.snapshot {
			traceparent = v.traces[b.keys[0]]
		}
		if e != nil {
			cost += int(e.size()) + len(e.origin.GetFile()) + len(traceparent)
		}
		if size > 0 && size+cost > f.hub.limits.ChunkBytes {
			break
		}
		size += cost
		key := &storev1.Key{}
		key.Namespace, key.Name, _ = strings.Cut(b.keys[0], "/")
		switch {
		case e != nil:
			message.Objects = append(message.Objects, &storev1.Object{Key: key, Json: e.json, Origin: e.origin, Traceparent: traceparent, Withheld: e.withheld})
		case v.changesOnly:
			message.Objects = append(message.Objects, &storev1.Object{Key: key})
		case !b.snapshot:
			message.Deleted = append(message.Deleted, key)
		}
	}
	return message, nil
}
