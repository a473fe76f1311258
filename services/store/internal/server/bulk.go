package server

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/services/store/internal/feed"
	"github.com/plimsoll-io/plimsoll/services/store/internal/projection"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

type bulkStream = grpc.BidiStreamingServer[storev1.SubscribeBulkRequest, storev1.SubscribeBulkResponse]

// bundle is one SubscribeBulk stream. Its handler's goroutine does all the sending, and an idle member costs no
// goroutine, timer or message.
type bundle struct {
	server  *Server
	stream  bulkStream
	service string
	opened  time.Time
	members map[uint64]*member
	reviews *reviews
	// projection is the last member's. The next is likely to have the same, and shares it.
	projection projection.Projection

	wake  wakeup.Signal
	mu    sync.Mutex // guards dirty, and isDirty of each member. It is taken under the lock of a feed.
	dirty []*member
}

// member is one subscription of a bundle.
type member struct {
	subscription
	standing
	bundle *bundle
	id     uint64
	// subscriber is nil while the member is refused or over its budget.
	subscriber       *feed.Subscriber
	budgetRetry      backoff.Retry
	isDirty, isEnded bool

	told           feed.Health
	toldCompleteTo uint64
}

// SubscribeBulk implements the gRPC method.
func (s *Server) SubscribeBulk(stream bulkStream) error {
	service := serviceOf(stream.Context())
	if err := s.streams.enter(service); err != nil {
		return err
	}
	defer s.streams.leave(service)
	b := &bundle{
		server: s, stream: stream, service: service, opened: time.Now(), members: map[uint64]*member{}, reviews: newReviews(), wake: wakeup.New(),
	}
	defer func() {
		for id := range b.members {
			b.remove(id)
		}
	}()
	return statusOf(b.run(stream.Context()))
}

func (b *bundle) run(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer b.reviews.running.Wait()
	defer cancel(nil)
	requests, allowsAll := make(chan *storev1.SubscribeBulkRequest), make(chan bool)
	go b.receive(ctx, requests, cancel) // Only the end of the handler can interrupt it.
	b.reviews.running.Go(func() { b.followAllowsAll(ctx, allowsAll) })
	heartbeat := time.NewTicker(b.server.config.Limits.Heartbeat)
	defer heartbeat.Stop()

	// Requests wait for the answer for all resources, which may spare a review for each.
	var accepted <-chan *storev1.SubscribeBulkRequest
	for {
		var err error
		select {
		case allowed := <-allowsAll:
			accepted = requests
			b.setAllowsAll(allowed)
		case request := <-accepted:
			err = b.replace(ctx, request)
		case v := <-b.reviews.verdicts:
			err = b.conclude(v)
		case <-b.wake:
			err = b.flushNext(ctx)
		case <-heartbeat.C:
			err = b.beat()
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		if err != nil {
			return err
		}
		b.reviews.start(ctx)
	}
}

func (b *bundle) receive(ctx context.Context, requests chan<- *storev1.SubscribeBulkRequest, fail func(error)) {
	for {
		request, err := b.stream.Recv()
		if err != nil {
			if !errors.Is(err, io.EOF) { // A caller that has no more to ask for still listens.
				fail(err)
			}
			return
		}
		select {
		case requests <- request:
		case <-ctx.Done():
			return
		}
	}
}

func (b *bundle) replace(ctx context.Context, wire *storev1.SubscribeBulkRequest) error {
	id := wire.GetId()
	b.remove(id)
	if wire.GetSubscription() == nil {
		return nil
	}
	request, err := parseRequest(wire.GetSubscription(), b.server.config.Limits.SubscriptionBytes)
	if err == nil {
		err = b.server.streams.enter(b.service)
	}
	if err != nil {
		refusal := &storev1.SubscribeBulkResponse_Refusal{Refusal: strings.ToValidUTF8(status.Convert(err).Message(), "?")}
		return b.stream.Send(&storev1.SubscribeBulkResponse{Id: id, Content: refusal})
	}
	if !request.Projection.Equal(b.projection) {
		b.projection = request.Projection
	}
	m := &member{bundle: b, id: id}
	request.Service, request.Projection, request.Bulk, request.Occupied, request.Wake = b.service, b.projection, true, wire.GetOccupied(), m.markDirty
	m.subscription = subscription{server: b.server, stream: m, request: request, opened: b.opened}
	m.entry = b.server.registry.add(ctx, &m.request)
	b.members[id] = m
	b.tend(m, time.Now())
	return m.sendState(feed.Health{State: storev1.State_STATE_SYNCING})
}

func (b *bundle) remove(id uint64) {
	m := b.members[id]
	if m == nil {
		return
	}
	delete(b.members, id)
	m.isEnded = true
	m.leaveHub()
	m.setState(feed.Health{})
	b.server.registry.remove(m.entry)
	b.server.streams.leave(b.service)
}

func (m *member) joinHub() {
	if m.subscriber == nil && m.budgetRetry.IsDue() {
		m.subscriber = m.server.hub.Subscribe(m.request)
		m.entry.subscriber.Store(m.subscriber)
		m.markDirty()
	}
}

func (m *member) leaveHub() {
	if m.subscriber != nil {
		m.entry.subscriber.Store(nil)
		m.subscriber.Close()
		m.subscriber, m.awaitsReview = nil, false
	}
}

// suspend stops serving a member, and tells it why.
func (m *member) suspend(obstacle feed.Health) error {
	m.leaveHub()
	m.logObstacle(obstacle)
	return m.sendState(obstacle)
}

func (m *member) markDirty() {
	b := m.bundle
	b.mu.Lock()
	defer b.mu.Unlock()
	if !m.isDirty {
		m.isDirty, b.dirty = true, append(b.dirty, m)
		b.wake.Raise()
	}
}

func (b *bundle) takeDirty() *member {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.dirty) == 0 {
		return nil
	}
	m := b.dirty[0]
	b.dirty[0], m.isDirty = nil, false
	b.dirty = b.dirty[1:]
	if len(b.dirty) > 0 {
		b.wake.Raise()
	}
	return m
}

// flushNext serves one member, so that a heartbeat or a request can come between any two.
func (b *bundle) flushNext(ctx context.Context) error {
	m := b.takeDirty()
	if m == nil || m.subscriber == nil {
		return nil
	}
	flush := m.subscriber.FlushIfVacant
	if m.maySeeObjects() {
		flush = m.subscriber.Flush
	}
	err := m.flush(ctx, flush)
	m.awaitsReview = errors.Is(err, feed.ErrOccupied)
	switch {
	case m.awaitsReview:
		b.reviews.add(m, urgent)
		return nil
	case errors.Is(err, feed.ErrOverBudget), errors.Is(err, feed.ErrFull):
		obstacle, _ := m.overBudget(err, &m.budgetRetry)
		return m.suspend(obstacle)
	}
	return err
}

// Send leaves out a status that the heartbeat can stand for.
func (m *member) Send(message *storev1.SubscribeResponse) error {
	if wire := message.GetStatus(); wire != nil {
		health := feed.Health{State: wire.GetState(), Message: wire.GetMessage()}
		isRepeat := health == m.told && wire.GetCompleteTo() == m.toldCompleteTo
		m.told, m.toldCompleteTo = health, wire.GetCompleteTo()
		if isRepeat && message.GetSynced() == nil && len(message.GetObjects())+len(message.GetDeleted()) == 0 {
			return nil
		}
	}
	return m.bundle.stream.Send(&storev1.SubscribeBulkResponse{Id: m.id, Content: &storev1.SubscribeBulkResponse_Update{Update: message}})
}

// beat sends the heartbeat, and starts whatever is due.
func (b *bundle) beat() error {
	heard, heartbeat := b.server.config.Source.Heard(), &storev1.BulkHeartbeat{}
	now := time.Now()
	isQuiet := now.Sub(heard) > freshFor
	for _, m := range b.members {
		b.tend(m, now)
		// A quiet source changes a member's state, though not its feed's.
		saysFine := m.state.Current() || m.state.State == storev1.State_STATE_SYNCING
		if isQuiet && saysFine || !isQuiet && m.state.Message == errQuiet.Error() {
			m.markDirty()
		}
		b.mu.Lock()
		isBehind := m.isDirty || m.awaitsReview
		b.mu.Unlock()
		if isBehind {
			heartbeat.Behind = append(heartbeat.Behind, m.id)
		} else {
			m.entry.confirm(heard)
		}
	}
	now = time.Now()
	heartbeat.StreamAge = durationpb.New(now.Sub(b.opened))
	if !heard.IsZero() {
		heartbeat.HeardAgo = durationpb.New(now.Sub(heard))
	}
	return b.stream.Send(&storev1.SubscribeBulkResponse{Content: &storev1.SubscribeBulkResponse_Heartbeat{Heartbeat: heartbeat}})
}
