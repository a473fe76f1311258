package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/services/store/internal/feed"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
)

const (
	longestBudgetRetryFactor = 16
	// A subscription that stays refused is checked again after an eighth of that time, up to longestAccessRetry.
	accessRetryDivisor = 8
	longestAccessRetry = 30 * time.Second
	// vacantRecheck is AccessRecheck for a subscription that has had no objects. Its first waits for a check.
	vacantRecheck = time.Minute
)

var errRevoked = errors.New("access was revoked")

// sender is a Subscribe stream, or one subscription's part of a SubscribeBulk stream.
type sender interface {
	Send(*storev1.SubscribeResponse) error
}

// subscription is what one subscriber has asked for and been told. Only one goroutine at a time sends.
type subscription struct {
	server    *Server
	stream    sender
	request   feed.Request
	opened    time.Time
	heartbeat *time.Ticker
	// state was sent last, and is repeated until something better is known.
	state feed.Health
	// since is when the state last changed.
	since time.Time
	entry *registryEntry
}

// Subscribe implements the gRPC method.
func (s *Server) Subscribe(wire *storev1.SubscribeRequest, stream grpc.ServerStreamingServer[storev1.SubscribeResponse]) error {
	request, err := parseRequest(wire, s.config.Limits.SubscriptionBytes)
	if err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	request.Service = serviceOf(stream.Context())
	if err := s.streams.enter(request.Service); err != nil {
		return err
	}
	defer s.streams.leave(request.Service)

	sub := &subscription{server: s, stream: stream, request: request, opened: time.Now(), heartbeat: time.NewTicker(s.config.Limits.Heartbeat)}
	defer sub.heartbeat.Stop()
	sub.entry = s.registry.add(stream.Context(), &sub.request)
	defer s.registry.remove(sub.entry)
	defer sub.setState(feed.Health{})
	return statusOf(sub.run(stream.Context()))
}

func statusOf(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	return status.FromContextError(err).Err()
}

// run serves the subscription whenever it is allowed and within its budget, and says why not in between.
func (s *subscription) run(ctx context.Context) error {
	limits := s.server.config.Limits
	var overBudget backoff.Retry
	for {
		obstacle, err := s.checkAccess(ctx)
		wait := limits.AccessRetry
		if obstacle.State == storev1.State_STATE_FORBIDDEN && s.state.State == obstacle.State {
			wait = max(wait, min(time.Since(s.since)/accessRetryDivisor, longestAccessRetry))
		}
		if err == nil && obstacle == (feed.Health{}) {
			err = s.serve(ctx)
		}
		switch {
		case errors.Is(err, errRevoked):
			continue
		case errors.Is(err, feed.ErrOverBudget), errors.Is(err, feed.ErrFull):
			obstacle, wait = s.overBudget(err, &overBudget)
		case err != nil:
			return err
		}
		if err := s.pause(ctx, obstacle, wait); err != nil {
			return err
		}
	}
}

// overBudget says what to tell a subscriber whose view was freed, and how long to leave it so.
func (s *subscription) overBudget(err error, retry *backoff.Retry) (obstacle feed.Health, wait time.Duration) {
	if s.state.Current() {
		retry.Reset() // One that was being served retries sooner than the one that displaced it.
	}
	first := s.server.config.Limits.BudgetRetry
	wait = retry.Fail(first, longestBudgetRetryFactor*first)
	wait -= rand.N(1 + wait/10) //nolint:gosec // Jitter spreads out those that were freed together.
	retry.Due = time.Now().Add(wait)
	return feed.Health{State: storev1.State_STATE_OVER_BUDGET, Message: s.overBudgetMessage(err)}, wait
}

func (s *subscription) overBudgetMessage(err error) string {
	if errors.Is(err, feed.ErrFull) {
		return fmt.Sprintf("all subscriptions together take more than the %d bytes of the store's --max-total-bytes", s.server.config.Limits.Feed.TotalBytes)
	}
	return fmt.Sprintf("the objects take more than the budget of %d bytes", s.request.Budget)
}

// checkAccess returns what stands in the way, if anything. It keeps up the heartbeat while it waits.
func (s *subscription) checkAccess(ctx context.Context) (feed.Health, error) {
	answer := make(chan feed.Health, 1)
	go func() { answer <- s.obstacle(ctx) }()
	for {
		select {
		case obstacle := <-answer:
			return obstacle, ctx.Err()
		case <-s.heartbeat.C:
			state := s.state
			if state.Current() || state == (feed.Health{}) {
				state = feed.Health{State: storev1.State_STATE_SYNCING}
			}
			if err := s.sendState(state); err != nil {
				return feed.Health{}, err
			}
		}
	}
}

func (s *subscription) obstacle(ctx context.Context) feed.Health {
	access := s.server.config.Access
	if access == nil {
		return feed.Health{}
	}
	switch refusal, err := access.Refusal(ctx, s.request.Service, s.request.Target, s.request.Names); {
	case err != nil:
		return feed.Health{State: storev1.State_STATE_UNAVAILABLE, Message: err.Error()}
	case refusal != "":
		return feed.Health{State: storev1.State_STATE_FORBIDDEN, Message: refusal}
	default:
		return feed.Health{}
	}
}

func (s *subscription) logObstacle(obstacle feed.Health) {
	if obstacle.State != s.state.State {
		t := s.request.Target
		s.server.config.Log.Warn("not serving a subscription", "service", s.request.Service,
			"resource", path.Join(t.Group, t.Version, t.Resource), "reason", s.request.Reason, "cause", obstacle.Message)
	}
}

// pause repeats why the subscription is not served, at each heartbeat, until the wait is over.
func (s *subscription) pause(ctx context.Context, obstacle feed.Health, wait time.Duration) error {
	s.logObstacle(obstacle)
	over := time.After(wait)
	for {
		if err := s.sendState(obstacle); err != nil {
			return err
		}
		select {
		case <-s.heartbeat.C:
		case <-over:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// serve streams from the hub until the caller leaves, loses its access or goes over its budget.
func (s *subscription) serve(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var isOccupied atomic.Bool
	if s.server.config.Access != nil {
		s.guard(ctx, &isOccupied, time.Now(), cancel)
	}
	subscriber := s.server.hub.Subscribe(s.request)
	defer subscriber.Close()
	s.entry.subscriber.Store(subscriber)
	defer s.entry.subscriber.Store(nil)
	for ctx.Err() == nil {
		if err := s.server.aside(ctx, func() error { return s.flushChecked(ctx, subscriber, &isOccupied) }); err != nil {
			return err
		}
		select {
		case <-subscriber.Wake():
		case <-s.heartbeat.C:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// flushChecked checks access before the first object is sent. From then on, guard does so often enough.
func (s *subscription) flushChecked(ctx context.Context, subscriber *feed.Subscriber, isOccupied *atomic.Bool) error {
	if !isOccupied.Load() {
		if err := s.flush(ctx, subscriber.FlushIfVacant); !errors.Is(err, feed.ErrOccupied) {
			return err
		}
		switch obstacle, err := s.checkAccess(ctx); {
		case err != nil:
			return cmp.Or(context.Cause(ctx), err)
		case obstacle.State == storev1.State_STATE_FORBIDDEN:
			return errRevoked
		}
		isOccupied.Store(true)
	}
	return s.flush(ctx, subscriber.Flush)
}

// flush takes a turn for a snapshot of more than one message.
func (s *subscription) flush(ctx context.Context, flush func(send func(*storev1.SubscribeResponse, *feed.Report) error) error) error {
	endTurn := func() {}
	defer func() { endTurn() }()
	return flush(func(message *storev1.SubscribeResponse, report *feed.Report) error {
		err := s.send(message, report)
		if message.GetSnapshot() && report == nil {
			endTurn = s.server.snapshots.take(ctx)
		}
		return err
	})
}

// guard ends ctx once access is refused. It lets a check that fails pass: an API server outage must not cut off
// those who were allowed. It has no goroutine between checks.
func (s *subscription) guard(ctx context.Context, isOccupied *atomic.Bool, checked time.Time, cancel context.CancelCauseFunc) {
	time.AfterFunc(s.server.config.Limits.AccessRecheck, func() {
		if ctx.Err() != nil {
			return
		}
		if isOccupied.Load() || time.Since(checked) >= vacantRecheck {
			checked = time.Now()
			if s.obstacle(ctx).State == storev1.State_STATE_FORBIDDEN {
				cancel(errRevoked)
				return
			}
		}
		s.guard(ctx, isOccupied, checked, cancel)
	})
}

func (s *subscription) sendState(state feed.Health) error {
	return s.send(&storev1.SubscribeResponse{}, &feed.Report{Health: state})
}

func (s *subscription) send(message *storev1.SubscribeResponse, report *feed.Report) error {
	s.request.MinRevision = max(s.request.MinRevision, message.GetRevision()) // for when it joins the hub again
	if message.GetSynced() != nil && s.state.State == storev1.State_STATE_OVER_BUDGET {
		s.setState(feed.Health{State: storev1.State_STATE_SYNCING})
	}
	if report != nil {
		message.Status = s.statusFor(*report)
	}
	return s.stream.Send(message)
}

func (s *subscription) statusFor(report feed.Report) *storev1.Status {
	now := time.Now()
	wire := &storev1.Status{StreamAge: durationpb.New(now.Sub(s.opened)), CompleteTo: report.CompleteTo}
	if report.Current() && !report.Heard.IsZero() {
		wire.HeardAgo = durationpb.New(now.Sub(report.Heard))
	}
	syncing := report.State == storev1.State_STATE_SYNCING
	switch quiet := now.Sub(s.server.config.Source.Heard()) > freshFor; {
	case syncing && s.state.State == storev1.State_STATE_OVER_BUDGET:
		report.Health = s.state // The state stays until a retry has succeeded.
	case quiet && (report.Current() || syncing && now.Sub(s.opened) > freshFor):
		report.Health = feed.Health{State: storev1.State_STATE_UNAVAILABLE, Message: errQuiet.Error()}
	}
	s.setState(report.Health)
	wire.State, wire.Message = report.State, strings.ToValidUTF8(report.Message, "?")
	s.entry.recordStatus(wire, report.Current(), report.Heard)
	return wire
}

func (s *subscription) setState(state feed.Health) {
	if state.State != s.state.State {
		s.server.streams.move(s.request.Service, s.state.State, state.State)
		s.since = time.Now()
	}
	s.state = state
}
