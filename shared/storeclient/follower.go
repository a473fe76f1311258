package storeclient

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"log/slog"
	"path"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/shared/tracing"
)

// follower is the goroutine behind a view. As the only writer, it reads the view without the lock.
type follower[T any] struct {
	client     *Client
	view       *View[T]
	request    *storev1.SubscribeRequest
	handler    Handler[T]
	span       string
	log        *slog.Logger
	seed       maphash.Seed
	markSynced func()

	clock  streamClock
	staged map[Key]entry[T] // the snapshot that is arriving, or nil
	logged State

	unkept bool
	// relayed is the snapshot that is arriving for an Unkept subscription, or nil.
	relayed []Item[T]
}

func newFollower[T any](c *Client, view *View[T], s Subscription, handler Handler[T]) *follower[T] {
	return &follower[T]{
		client: c, view: view, request: s.request(), handler: handler, span: s.Span,
		log:        c.log.With("resource", path.Join(s.Group, s.Version, s.Resource), "reason", s.Reason),
		seed:       maphash.MakeSeed(),
		markSynced: sync.OnceFunc(func() { close(view.synced) }),
		unkept:     s.Unkept,
	}
}

func (f *follower[T]) run(ctx context.Context) {
	defer close(f.view.done)
	f.client.failOver(ctx, f.follow)
	f.view.mu.Lock()
	defer f.view.mu.Unlock()
	f.view.status.State, f.view.status.Message = Disconnected, "the view is closed"
}

func (f *follower[T]) follow(ctx context.Context, s *store) error {
	f.request.MinRevision = f.view.status.Revision
	open := func(ctx context.Context) (grpc.ServerStreamingClient[storev1.SubscribeResponse], error) {
		stream, err := s.api().Subscribe(ctx, f.request)
		f.clock = streamClock{opened: time.Now()}
		return stream, err
	}
	err := receive(ctx, f.client, open, f.handle)
	f.staged, f.relayed = nil, nil
	if ctx.Err() != nil {
		return err
	}
	// While no store answers, the first error is kept, so that each retry does not notify the consumer again.
	if state := stateAfter(err); state != f.view.status.State || f.logged == "" {
		f.publish(func(*Update[T]) {
			f.view.status.State = state
			f.view.status.Message = fmt.Sprintf("store %s: %s", s.address, status.Convert(err).Message())
		})
	}
	return err
}

func (f *follower[T]) handle(message *storev1.SubscribeResponse) (cutOff bool) {
	switch {
	case f.request.GetChangesOnly():
		f.handleChangesOnly(message)
	case f.unkept:
		f.handleUnkept(message)
	default:
		f.handleCached(message)
	}
	now := f.view.status
	return message.GetStatus() != nil && (now.State == Unavailable || now.State == Ready && !now.Fresh())
}

// handleCached stores the objects in the view, and reports those that have changed.
func (f *follower[T]) handleCached(message *storev1.SubscribeResponse) {
	if message.GetSnapshot() {
		f.staged = make(map[Key]entry[T], len(f.view.entries))
	}
	arrived := f.staged
	if arrived == nil && len(message.GetObjects()) > 0 {
		arrived = make(map[Key]entry[T], len(message.GetObjects()))
	}
	for _, object := range message.GetObjects() {
		key := keyOf(object.GetKey())
		arrived[key] = f.decode(key, object)
	}
	f.publish(func(update *Update[T]) {
		switch {
		case f.staged == nil:
			f.applyDelta(update, arrived, message)
		case message.GetSynced() != nil:
			f.applySnapshot(update, message)
		}
		f.applyStatus(message.GetStatus())
	})
}

func (f *follower[T]) handleChangesOnly(message *storev1.SubscribeResponse) {
	f.publish(func(update *Update[T]) {
		for _, object := range message.GetObjects() {
			update.Changed = append(update.Changed, Item[T]{Key: keyOf(object.GetKey())})
		}
		update.Reset = message.GetSynced() != nil
		if update.Reset {
			f.view.status.Synced = true
		}
		f.applyStatus(message.GetStatus())
	})
}

func (f *follower[T]) handleUnkept(message *storev1.SubscribeResponse) {
	if message.GetSnapshot() {
		f.relayed = []Item[T]{}
	}
	arrived, inSnapshot := f.relayed, f.relayed != nil
	for _, object := range message.GetObjects() {
		key := keyOf(object.GetKey())
		arrived = append(arrived, Item[T]{key, f.decode(key, object).value})
	}
	f.publish(func(update *Update[T]) {
		switch now := &f.view.status; {
		case inSnapshot && message.GetSynced() == nil:
			f.relayed = arrived
		case inSnapshot || now.Synced:
			f.relayed, update.Reset, update.Changed = nil, inSnapshot, arrived
			for _, key := range message.GetDeleted() {
				update.Deleted = append(update.Deleted, keyOf(key))
			}
			now.Synced, now.Revision = true, cmp.Or(message.GetRevision(), now.Revision)
		}
		f.applyStatus(message.GetStatus())
	})
}

func keyOf(key *storev1.Key) Key { return Key{key.GetNamespace(), key.GetName()} }

// decode returns the view's own entry if the content is unchanged.
func (f *follower[T]) decode(key Key, wire *storev1.Object) entry[T] {
	object := Object{Key: key, JSON: wire.GetJson(), Withheld: wire.GetWithheld()}
	e := entry[T]{size: uint64(len(object.JSON))}
	var hash maphash.Hash
	hash.SetSeed(f.seed)
	_, _ = hash.Write(object.JSON)
	maphash.WriteComparable(&hash, object.Withheld)
	if origin := wire.GetOrigin(); origin != nil {
		object.Origin = &Origin{File: origin.GetFile(), Line: int(origin.GetLine()), Source: origin.GetSource()}
		e.file = origin.GetFile()
		e.size += uint64(len(origin.GetSource()))
		_, _ = fmt.Fprintf(&hash, "%q:%d:%s", e.file, origin.GetLine(), origin.GetSource())
	}
	e.hash = hash.Sum64()
	if old, ok := f.view.entries[key]; ok && old.hash == e.hash {
		return old
	}
	if parent := wire.GetTraceparent(); parent != "" {
		defer tracing.Follow(parent, f.span).End()
	}
	e.value = f.handler.Decode(object)
	return e
}

// publish makes a change under the view's lock, then tells the consumer if it amounts to anything.
func (f *follower[T]) publish(change func(*Update[T])) {
	var update Update[T]
	before := f.view.status
	f.view.mu.Lock()
	change(&update)
	f.view.status.Objects = len(f.view.entries)
	f.view.mu.Unlock()

	now := f.view.status
	update.Status, update.Rewound = now, now.Revision < before.Revision
	f.logState(now)
	moved := now.State != before.State || now.Message != before.Message || now.Synced != before.Synced ||
		f.request.GetProgress() && now.CompleteTo != before.CompleteTo
	if f.handler.Notify != nil && (moved || update.Reset || update.Rewound || len(update.Changed)+len(update.Deleted) > 0) {
		f.handler.Notify(update)
	}
	if now.Synced {
		f.markSynced()
	}
}

func (f *follower[T]) logState(now Status) {
	if now.State == f.logged || now.State == Syncing && f.logged != "" {
		return
	}
	level := slog.LevelWarn
	if now.State == Ready || now.State == Absent || now.State == Syncing {
		level = slog.LevelInfo
		if f.logged == "" || f.logged == Syncing {
			level = slog.LevelDebug
		}
	}
	f.logged = now.State
	f.log.Log(context.Background(), level, "subscription changed state", "state", now.State, "cause", now.Message)
}

func (f *follower[T]) applyDelta(update *Update[T], arrived map[Key]entry[T], message *storev1.SubscribeResponse) {
	v := f.view
	if !v.status.Synced {
		return
	}
	for key, e := range arrived {
		if old, ok := v.entries[key]; !ok || old.hash != e.hash {
			v.entries[key] = e
			v.status.Bytes += e.size - old.size
			update.Changed = append(update.Changed, Item[T]{key, e.value})
		}
	}
	for _, wire := range message.GetDeleted() {
		key := keyOf(wire)
		if old, ok := v.entries[key]; ok {
			delete(v.entries, key)
			v.status.Bytes -= old.size
			update.Deleted = append(update.Deleted, key)
		}
	}
	v.status.Revision = cmp.Or(message.GetRevision(), v.status.Revision)
}

func (f *follower[T]) applySnapshot(update *Update[T], message *storev1.SubscribeResponse) {
	v := f.view
	for key, old := range v.entries {
		if _, ok := f.staged[key]; ok {
			continue
		}
		if slices.Contains(message.GetSynced().GetHeldFiles(), old.file) {
			f.staged[key] = old
		} else {
			update.Deleted = append(update.Deleted, key)
		}
	}
	v.status.Bytes = 0
	for key, e := range f.staged {
		v.status.Bytes += e.size
		if old, ok := v.entries[key]; !ok || old.hash != e.hash {
			update.Changed = append(update.Changed, Item[T]{key, e.value})
		}
	}
	update.Reset = !v.status.Synced
	v.entries, f.staged, v.status.Synced = f.staged, nil, true
	v.status.Revision = cmp.Or(message.GetRevision(), v.status.Revision)
}

func (f *follower[T]) applyStatus(wire *storev1.Status) {
	if wire == nil {
		return
	}
	v := f.view
	v.status.State, v.status.Message = stateOf(wire.GetState()), wire.GetMessage()
	v.status.CompleteTo = wire.GetCompleteTo()
	sent := f.clock.sentAt(wire.GetStreamAge().AsDuration(), time.Now())
	if wire.GetHeardAgo() != nil {
		v.status.Confirmed = sent.Add(-wire.GetHeardAgo().AsDuration())
	}
	if v.status.State == OverBudget {
		v.entries, f.staged, f.relayed = nil, nil, nil
		v.status.Synced, v.status.Bytes = false, 0
	}
}
