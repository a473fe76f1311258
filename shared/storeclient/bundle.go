package storeclient

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

// bundled is a follower of any type.
type bundled interface {
	resume() (request *storev1.SubscribeRequest, occupied bool)
	handleBulk(*storev1.SubscribeResponse, *streamClock)
	confirm(heard time.Time) State
	interrupt(*store, error)
	follow(context.Context, *store) error
	finish()
}

// bundle carries a client's bulk subscriptions on one stream, which it opens for the first of them.
type bundle struct {
	client *Client
	begin  sync.Once
	// wake is raised when there is something to send.
	wake wakeup.Signal

	mu     sync.Mutex // guards what follows
	lastID uint64
	// members lacks those that have a stream of their own.
	members map[uint64]*member
	// unsent holds the ids that the stream has yet to hear of. One that is no member has ended.
	unsent []uint64
}

// member is one bulk subscription.
type member struct {
	id  uint64
	ctx context.Context

	mu sync.Mutex // is held for every call of the follower but resume
	bundled
	isFinished bool
}

// do calls the follower, unless its view is closed.
func (m *member) do(call func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.isFinished && m.ctx.Err() == nil {
		call()
	}
}

func (b *bundle) add(ctx context.Context, f bundled) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(b.client.closed, cancel)
	b.mu.Lock()
	b.lastID++
	m := &member{id: b.lastID, ctx: ctx, bundled: f}
	b.mu.Unlock()
	b.join(m)
	context.AfterFunc(ctx, func() {
		stop()
		b.leave(m)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.isFinished = true
		m.finish()
	})
	b.begin.Do(func() { b.client.start(b.client.closed, b.run) })
}

func (b *bundle) join(m *member) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if m.ctx.Err() == nil {
		b.members[m.id], b.unsent = m, append(b.unsent, m.id)
		b.wake.Raise()
	}
}

func (b *bundle) leave(m *member) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.members, m.id)
	b.unsent = append(b.unsent, m.id)
	b.wake.Raise()
}

func (b *bundle) find(id uint64) *member {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.members[id]
}

func (b *bundle) all() []*member {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.AppendSeq(make([]*member, 0, len(b.members)), maps.Values(b.members))
}

func (b *bundle) run(ctx context.Context) {
	isDown := false
	b.client.failOver(ctx, func(ctx context.Context, s *store) error {
		if !b.awaitMember(ctx) {
			return ctx.Err()
		}
		session := &bulkSession{bundle: b, store: s}
		err := session.follow(ctx)
		switch {
		case ctx.Err() != nil:
		case status.Code(err) == codes.Unimplemented:
			b.followApart(s)
		default:
			if session.wasAnswered || !isDown {
				b.client.log.Warn("bulk subscriptions are disconnected", "store", s.address, "cause", status.Convert(err).Message())
			}
			isDown = true
			for _, m := range b.all() {
				m.do(func() { m.interrupt(s, err) })
			}
		}
		return err
	})
}

// awaitMember returns false if ctx ends first. Otherwise every member is left to be sent on a new stream.
func (b *bundle) awaitMember(ctx context.Context) bool {
	for {
		b.mu.Lock()
		b.unsent = slices.Sorted(maps.Keys(b.members))
		found := len(b.unsent) > 0
		b.mu.Unlock()
		if found {
			return true
		}
		select {
		case <-b.wake:
		case <-ctx.Done():
			return false
		}
	}
}

// followApart gives each member a stream of its own, to a store that has no SubscribeBulk. Each joins again when its stream ends.
func (b *bundle) followApart(s *store) {
	b.mu.Lock()
	members := b.members
	b.members = map[uint64]*member{}
	b.mu.Unlock()
	for _, m := range members {
		b.client.start(m.ctx, func(ctx context.Context) {
			var err error
			m.do(func() { err = m.follow(ctx, s) })
			if isRefusal(err) {
				backoff.Sleep(ctx, backoff.Jitter(refusedRetry))
			}
			b.join(m)
		})
	}
}

// bulkSession is one stream of a bundle.
type bulkSession struct {
	*bundle
	store       *store
	clock       streamClock
	wasAnswered bool
	isCutOff    bool
	// refused are sent again, so that one which was over the store's limit gets in when there is room.
	refused []*member
	retried time.Time
}

func (s *bulkSession) follow(ctx context.Context) error {
	var sending sync.WaitGroup
	defer sending.Wait()
	return receive(ctx, s.client, func(ctx context.Context) (grpc.ServerStreamingClient[storev1.SubscribeBulkResponse], error) {
		stream, err := s.store.api().SubscribeBulk(ctx)
		s.clock = streamClock{opened: time.Now()}
		if err == nil {
			sending.Go(func() { s.send(ctx, stream.Send) })
		}
		return stream, err
	}, s.handle)
}

// send leaves it to the receiving side to report a stream that has failed.
func (s *bulkSession) send(ctx context.Context, send func(*storev1.SubscribeBulkRequest) error) {
	for {
		s.mu.Lock()
		ids := s.unsent
		s.unsent = nil
		s.mu.Unlock()
		for _, id := range ids {
			request := &storev1.SubscribeBulkRequest{Id: id}
			if m := s.find(id); m != nil {
				request.Subscription, request.Occupied = m.resume()
			}
			if send(request) != nil {
				return
			}
		}
		select {
		case <-s.wake:
		case <-ctx.Done():
			return
		}
	}
}

func (s *bulkSession) handle(message *storev1.SubscribeBulkResponse) (cutOff bool) {
	s.wasAnswered = true
	switch m := s.find(message.GetId()); {
	case message.GetHeartbeat() != nil:
		s.beat(message.GetHeartbeat())
	case m == nil:
	case message.GetUpdate() != nil:
		m.do(func() { m.handleBulk(message.GetUpdate(), &s.clock) })
	case message.GetRefusal() != "":
		m.do(func() { m.interrupt(s.store, status.Error(codes.InvalidArgument, message.GetRefusal())) })
		s.refused = append(s.refused, m)
	}
	return s.isCutOff
}

// beat counts the store as cut off if it has not heard its source, or if it fails for some members and serves none.
func (s *bulkSession) beat(heartbeat *storev1.BulkHeartbeat) {
	var heard time.Time
	sent := s.clock.sentAt(heartbeat.GetStreamAge().AsDuration(), time.Now())
	if heartbeat.GetHeardAgo() != nil {
		heard = sent.Add(-heartbeat.GetHeardAgo().AsDuration())
	}
	behind, states := slices.Sorted(slices.Values(heartbeat.GetBehind())), map[State]bool{}
	for _, m := range s.all() {
		confirmed := heard
		if _, isBehind := slices.BinarySearch(behind, m.id); isBehind {
			confirmed = time.Time{}
		}
		m.do(func() { states[m.confirm(confirmed)] = true })
	}
	s.isCutOff = sent.Sub(heard) >= freshFor || states[Unavailable] && !states[Ready]
	if time.Since(s.retried) >= refusedRetry {
		for _, m := range s.refused {
			s.join(m)
		}
		s.refused, s.retried = nil, time.Now()
	}
}
