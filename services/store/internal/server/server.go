// Package server is the store's gRPC server. It checks who asks and for what, and runs each stream in the
// goroutine that gRPC gives it. A stream that blocks holds no lock and delays no other.
package server

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"runtime/debug"
	"time"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/auth"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/services/store/internal/discovery"
	"github.com/plimsoll-io/plimsoll/services/store/internal/feed"
	"github.com/plimsoll-io/plimsoll/shared/service"
)

const (
	maxRequestBytes  = 4 << 20
	keepaliveEvery   = 10 * time.Second
	keepaliveTimeout = 5 * time.Second
	handshakeTimeout = 10 * time.Second
	// freshFor is how long the source may be quiet before nothing from it counts as current.
	freshFor = 10 * time.Second
)

// Source is a cluster or a folder.
type Source interface {
	feed.Source
	Discovery() discovery.Snapshot
	// RefreshDiscovery returns once Discovery is as new as the moment of the call.
	RefreshDiscovery(ctx context.Context) error
	// MergeSchema returns nil for a kind that has no schema.
	MergeSchema(ctx context.Context, group, version, kind string) ([]byte, error)
}

// Access decides what a service may subscribe to.
type Access interface {
	// Refusal returns why the service may not, or "" if it may.
	Refusal(ctx context.Context, service string, target feed.Target, names []string) (string, error)
	// AllowsAll reports whether the service may list all resources, exceptions aside.
	AllowsAll(ctx context.Context, service string) (bool, error)
}

// Config is what a server is made of.
type Config struct {
	Source Source
	// Access is nil for a folder, which every authenticated service may read.
	Access  Access
	TLS     *tls.Config
	Log     *slog.Logger
	Metrics prometheus.Registerer
	Tracing bool
	Limits  Limits
}

// Limits bounds and paces a server.
type Limits struct {
	Feed feed.Limits
	// SubscriptionBytes is the default and largest byte budget.
	SubscriptionBytes int64
	// Streams is how many streams one service may have open, over all its replicas. Each bulk subscription counts as one.
	Streams   int
	Heartbeat time.Duration
	// AccessRecheck is the time between checks of a subscriber that is allowed, and AccessRetry of one that has just
	// been refused.
	AccessRecheck, AccessRetry time.Duration
	// BudgetRetry is how long a subscription is paused after going over its budget. It doubles, up to 16 times.
	BudgetRetry time.Duration
}

// DefaultLimits suits production.
func DefaultLimits() Limits {
	return Limits{
		Feed: feed.DefaultLimits(), SubscriptionBytes: 64 << 20, Streams: 10_000, Heartbeat: 2 * time.Second,
		AccessRecheck: 5 * time.Second, AccessRetry: 2 * time.Second, BudgetRetry: 30 * time.Second,
	}
}

// Server serves one source.
type Server struct {
	storev1.UnimplementedStoreServiceServer
	config    Config
	hub       *feed.Hub
	streams   *streams
	registry  *registry
	snapshots turnLimiter
	senders   turnLimiter
}

// New returns a server and registers its metrics.
func New(config Config) *Server {
	s := &Server{
		config: config, hub: feed.NewHub(config.Source, config.Limits.Feed),
		streams: newStreams(config.Limits.Streams), registry: newRegistry(), snapshots: make(turnLimiter, concurrentSnapshots), senders: make(turnLimiter, concurrentSenders),
	}
	config.Metrics.MustRegister(newCollector(s))
	return s
}

// Serve answers until ctx ends. It then cuts every stream, since none ends by itself and clients fail over.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := grpc.NewServer(s.options()...)
	storev1.RegisterStoreServiceServer(server, s)
	healthServer := health.NewServer()
	healthServer.SetServingStatus(storev1.StoreService_ServiceDesc.ServiceName, grpc_health_v1.HealthCheckResponse_SERVING)
	grpc_health_v1.RegisterHealthServer(server, healthServer)

	defer s.hub.Close()
	defer server.Stop()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		healthServer.Shutdown()
		return nil
	}
}

func (s *Server) options() []grpc.ServerOption {
	logger := logging.LoggerFunc(func(ctx context.Context, level logging.Level, message string, fields ...any) {
		s.config.Log.Log(ctx, slog.Level(level), message, fields...)
	})
	logged := []logging.Option{logging.WithLogOnEvents(logging.FinishCall), logging.WithLevels(levelOf)}
	recovered := recovery.WithRecoveryHandler(s.panicked)
	options := []grpc.ServerOption{
		grpc.Creds(credentials.NewTLS(s.config.TLS)),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: keepaliveEvery, Timeout: keepaliveTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: keepaliveEvery / 2, PermitWithoutStream: true}),
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.WaitForHandlers(true),
		grpc.ChainUnaryInterceptor(logging.UnaryServerInterceptor(logger, logged...),
			recovery.UnaryServerInterceptor(recovered), auth.UnaryServerInterceptor(authenticate)),
		grpc.ChainStreamInterceptor(logging.StreamServerInterceptor(logger, logged...),
			recovery.StreamServerInterceptor(recovered), auth.StreamServerInterceptor(authenticate)),
	}
	if s.config.Tracing {
		options = append(options, grpc.StatsHandler(otelgrpc.NewServerHandler()))
	}
	return options
}

func (s *Server) panicked(cause any) error {
	s.config.Log.Error("a call panicked", "cause", cause, "stack", string(debug.Stack()))
	return status.Error(codes.Internal, "the store hit a bug; see its log")
}

// aside waits while another goroutine does some work. Sending would double the stack of a handler for good, and
// thousands of those wait at once.
func (s *Server) aside(ctx context.Context, work func() error) error {
	defer s.senders.take(ctx)()
	done := make(chan error)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- s.panicked(cause)
			}
		}()
		done <- work()
	}()
	return <-done
}

// levelOf keeps quiet about the ways in which streams normally end.
func levelOf(code codes.Code) logging.Level {
	switch code {
	case codes.OK, codes.Canceled, codes.NotFound, codes.Unavailable:
		return logging.LevelDebug
	default:
		return logging.LevelWarn
	}
}

type serviceKey struct{}

func authenticate(ctx context.Context) (context.Context, error) {
	caller, err := service.Caller(ctx)
	if err != nil {
		return nil, status.Error(codes.Unauthenticated, err.Error())
	}
	logging.AddFields(ctx, logging.Fields{"service", caller})
	return context.WithValue(ctx, serviceKey{}, caller), nil
}

func serviceOf(ctx context.Context) string {
	service, _ := ctx.Value(serviceKey{}).(string)
	return service
}
