package server

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/services/store/internal/feed"
)

const (
	// usageReader is the one service that may see the others' subscriptions.
	usageReader   = "admission"
	maxNamesShown = 5
)

// registry knows every open subscription, including those that the hub is not serving.
type registry struct {
	mu   sync.Mutex // guards open and last
	open map[*registryEntry]bool
	// last holds, for each service, when its most recently ended subscription was last current.
	last map[string]time.Time
}

type registryEntry struct {
	service, peer string
	target        feed.Target
	names         []string
	reason        string
	// subscriber is nil while the subscription is refused or over its budget.
	subscriber atomic.Pointer[feed.Subscriber]

	mu        sync.Mutex // guards status and confirmed
	status    feed.Health
	confirmed time.Time
}

func newRegistry() *registry {
	return &registry{open: map[*registryEntry]bool{}, last: map[string]time.Time{}}
}

func (r *registry) add(ctx context.Context, request *feed.Request) *registryEntry {
	e := &registryEntry{service: request.Service, target: request.Target, names: request.Names, reason: request.Reason}
	if from, ok := peer.FromContext(ctx); ok {
		e.peer = from.Addr.String()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open[e] = true
	return e
}

func (r *registry) remove(e *registryEntry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.open, e)
	if !e.confirmed.IsZero() { // Only this goroutine writes it.
		r.last[e.service] = e.confirmed
	}
}

func (e *registryEntry) recordStatus(sent *storev1.Status, current bool, heard time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.status = feed.Health{State: sent.GetState(), Message: sent.GetMessage()}
	if current {
		e.confirmed = heard
	}
}

// confirm is for a heartbeat that repeats the last status.
func (e *registryEntry) confirm(heard time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.status.Current() {
		e.confirmed = heard
	}
}

func (e *registryEntry) usage() *storev1.SubscriptionUsage {
	t := e.target
	usage := &storev1.SubscriptionUsage{Service: e.service, Peer: e.peer, NameCount: uint32(len(e.names)), Request: &storev1.SubscribeRequest{
		Group: t.Group, Version: t.Version, Resource: t.Resource, Namespace: t.Namespace, LabelSelector: t.Selector,
		Names: e.names[:min(len(e.names), maxNamesShown)], Reason: e.reason,
	}}
	if subscriber := e.subscriber.Load(); subscriber != nil {
		objects, bytes := subscriber.Size()
		usage.Objects, usage.Bytes = uint64(objects), uint64(bytes)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	usage.State, usage.Message, usage.Age = cmp.Or(e.status.State, storev1.State_STATE_SYNCING), e.status.Message, ageOf(e.confirmed)
	return usage
}

func ageOf(moment time.Time) *durationpb.Duration {
	if moment.IsZero() {
		return nil
	}
	return durationpb.New(time.Since(moment))
}

// GetUsage implements the gRPC method.
func (s *Server) GetUsage(ctx context.Context, _ *storev1.GetUsageRequest) (*storev1.GetUsageResponse, error) {
	if service := serviceOf(ctx); service != usageReader {
		return nil, status.Errorf(codes.PermissionDenied, "only %s may ask for usage, not %s", usageReader, service)
	}
	s.registry.mu.Lock()
	open, departed := slices.Collect(maps.Keys(s.registry.open)), maps.Clone(s.registry.last)
	s.registry.mu.Unlock()

	held := s.hub.Usage()
	response := &storev1.GetUsageResponse{
		SourceAge: ageOf(s.config.Source.Heard()), Watches: uint32(held.Watches), Bytes: uint64(held.Bytes),
		Departed: map[string]*durationpb.Duration{},
	}
	slices.SortFunc(open, func(a, b *registryEntry) int {
		x, y := &a.target, &b.target
		return cmp.Or(cmp.Compare(a.service, b.service), cmp.Compare(a.peer, b.peer), cmp.Compare(x.Group, y.Group),
			cmp.Compare(x.Resource, y.Resource), cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(a.reason, b.reason))
	})
	for _, e := range open {
		delete(departed, e.service)
		response.Subscriptions = append(response.Subscriptions, e.usage())
	}
	for service, confirmed := range departed {
		response.Departed[service] = ageOf(confirmed)
	}
	return response, nil
}
