package storeclient

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"log/slog"
	"path"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/shared/tracing"
)

// follower keeps a view current. As the only writer, it reads the view without the lock.
type follower[T any] struct {
	client  *Client
	view    *View[T]
	request *storev1.SubscribeRequest
	handler Handler[T]
	span    string
	seed    maphash.Seed

	clock  *streamClock
	staged map[Key]entry[T] // the snapshot that is arriving, or nil
	logged State

	unkept, bulk bool
	// occupied is whether the subscription has had objects.
	occupied   bool
	everSynced bool
	// relayed is the snapshot that is arriving for an Unkept subscription, or nil.
	relayed []Item[T]
}

func newFollower[T any](c *Client, view *View[T], s Subscription, handler Handler[T]) *follower[T] {
	return &follower[T]{
		client: c, view: view, request: s.request(), handler: handler, span: s.Span,
		seed: maphash.MakeSeed(), unkept: s.Unkept, bulk: s.Bulk,
	}
}

func (f *follower[T]) run(ctx context.Context) {
	f.client.failOver(ctx, f.follow)
	f.finish()
}

func (f *follower[T]) finish() {
	defer close(f.view.done)
	f.view.mu.Lock()
	defer f.view.mu.Unlock()
	f.view.status.State, f.view.status.Message = Disconnected, "the view is closed"
}

// resume returns the request for a new stream.
func (f *follower[T]) resume() (request *storev1.SubscribeRequest, occupied bool) {
	f.view.mu.RLock()
	defer f.view.mu.RUnlock()
	request = proto.CloneOf(f.request)
	request.MinRevision = f.view.status.Revision
	return request, f.occupied
}

func (f *follower[T]) follow(ctx context.Context, s *store) error {
	request, _ := f.resume()
	open := func(ctx context.Context) (grpc.ServerStreamingClient[storev1.SubscribeResponse], error) {
		stream, err := s.api().Subscribe(ctx, request)
		f.clock = &streamClock{opened: time.Now()}
		return stream, err
	}
	err := receive(ctx, f.client, open, f.handle)
	if ctx.Err() == nil {
		f.interrupt(s, err)
	}
	return err
}

// interrupt is for a stream that has ended.
func (f *follower[T]) interrupt(s *store, err error) {
	f.staged, f.relayed = nil, nil
	// While no store answers, the first error is kept, so that each retry does not notify the consumer again.
	if state := stateAfter(err); state != f.view.status.State || f.logged == "" {
		f.publish(func(*Update[T]) {
			f.view.status.State = state
			f.view.status.Message = fmt.Sprintf("store %s: %s", s.address, status.Convert(err).Message())
		})
	}
}

// handleBulk is handle for a message on a shared stream.
func (f *follower[T]) handleBulk(message *storev1.SubscribeResponse, clock *streamClock) {
	f.clock = clock
	f.handle(message)
}

// confirm applies the heartbeat of a shared stream, and returns the view's state.
func (f *follower[T]) confirm(heard time.Time) State {
	f.view.mu.Lock()
	defer f.view.mu.Unlock()
	now := &f.view.status
	if (now.State == Ready || now.State == Absent) && heard.After(now.Confirmed) {
		now.Confirmed = heard
	}
	return now.State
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
			update.Empty = message.GetSynced().GetEmpty()
			f.view.status.Synced, f.occupied = true, !update.Empty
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
	f.occupied = f.occupied || len(update.Changed) > 0
	f.view.mu.Unlock()

	now := f.view.status
	update.Status, update.Rewound = now, now.Revision < before.Revision
	f.logState(now)
	moved := now.State != before.State || now.Message != before.Message || now.Synced != before.Synced ||
		f.request.GetProgress() && now.CompleteTo != before.CompleteTo
	if f.handler.Notify != nil && (moved || update.Reset || update.Rewound || len(update.Changed)+len(update.Deleted) > 0) {
		f.handler.Notify(update)
	}
	if now.Synced && !f.everSynced {
		f.everSynced = true
		close(f.view.synced)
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
	if f.bulk && (now.State == Disconnected || f.logged == Disconnected && level == slog.LevelInfo) {
		level = slog.LevelDebug // The bundle says it once for all.
	}
	f.logged = now.State
	r := f.request
	f.client.log.Log(context.Background(), level, "subscription changed state",
		"resource", path.Join(r.GetGroup(), r.GetVersion(), r.GetResource()), "reason", r.GetReason(), "state", now.State, "cause", now.Message)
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
