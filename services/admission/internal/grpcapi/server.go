// Package grpcapi serves plimsoll.policy.v1.
//
// Each call runs on the goroutine that gRPC gives it, by the snapshot that is current when its turn comes. It
// takes none of the webhooks' turns, and leaves no Event or policy metric. A caller is authenticated before any
// of its message is read.
package grpcapi

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/authorize"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/callerauth"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/connlimit"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/decision"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/replicas"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/settings"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

const (
	maxHeaderBytes = 32 << 10
	// windowBytes is what a call that is not being read can make us hold.
	windowBytes      = 64 << 10
	bufferBytes      = 4 << 10
	handshakeTimeout = 5 * time.Second
	// idleConnection is short so that abandoned connections soon cost nothing. Clients reconnect unnoticed.
	idleConnection = 15 * time.Second
	keepaliveEvery = 30 * time.Second
	drainTimeout   = 5 * time.Second
)

// Policies is the part of catalog.Holder that a Server needs.
type Policies interface {
	Current() *snapshot.Snapshot
	Loaded() <-chan struct{}
	Fresh() bool
	Age() time.Duration
}

// Guard is the part of callerauth.Guard that a Server needs.
type Guard interface {
	Authenticate(ctx context.Context, credentials callerauth.Credentials) (policy.User, error)
	Check(ctx context.Context, who policy.User, right callerauth.Right) error
	Allows(ctx context.Context, who policy.User, right callerauth.Right) (bool, error)
}

// Config is what a Server needs.
type Config struct {
	Policies   Policies
	Guard      Guard
	Authorizer *authorize.Authorizer
	// Usage asks the stores, and Readers names the policies behind one of admission's subscriptions.
	Usage   func(context.Context) []storeclient.Usage
	Readers func(storeclient.Subscription) []string
	// ProbeVerifier says why the image verifier at VerifierAddr cannot be reached. The address is empty if there is none.
	VerifierAddr  string
	ProbeVerifier func(context.Context) error
	// Decisions is nil if none are recorded, and Replicas if this replica is alone.
	Decisions *decision.Log
	Replicas  *replicas.Set
	// Exceptions are the namespaces whose exceptions are honoured, and Namespace is Plimsoll's own.
	Exceptions settings.Namespaces
	Namespace  string
	// Folder means that discovery lists only the kinds that a folder happens to hold.
	Folder bool
	// Connections is a limiter of the API's own, so that its callers cannot crowd out those of the webhooks.
	Connections *connlimit.Limiter
	TLS         *tls.Config
	Log         *slog.Logger
	Metrics     prometheus.Registerer
	Tracing     bool
}

// Server implements PolicyService.
type Server struct {
	policyv1.UnimplementedPolicyServiceServer
	config   Config
	limits   callLimits
	decoding *semaphore.Weighted
	room     *waiting.Room
	calls    *prometheus.CounterVec
	stopping chan struct{}
}

// New returns a server and registers its metrics.
func New(config Config) *Server {
	return &Server{
		config: config, limits: newCallLimits(), decoding: semaphore.NewWeighted(maxBytesDecoded), stopping: make(chan struct{}),
		room: waiting.NewRoom(maxWaitingBytes),
		calls: promauto.With(config.Metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "plimsoll_admission_api_calls_total",
			Help: "Calls to the gRPC API that have ended.",
		}, []string{"method", "code"}),
	}
}

// Serve answers until ctx ends. It then ends the streams, and lets other calls finish.
func (s *Server) Serve(ctx context.Context, listeners ...net.Listener) error {
	server, checks := grpc.NewServer(s.options()...), health.NewServer()
	services := interceptedServer{server, s.intercept}
	policyv1.RegisterPolicyServiceServer(services, s)
	policyv1.RegisterDecisionServiceServer(services, decisionService{server: s, own: &replicaService{server: s}})
	grpc_health_v1.RegisterHealthServer(services, checks)
	reflection.Register(services)
	report := func(state grpc_health_v1.HealthCheckResponse_ServingStatus) {
		checks.SetServingStatus("", state)
		checks.SetServingStatus(policyv1.PolicyService_ServiceDesc.ServiceName, state)
		checks.SetServingStatus(policyv1.DecisionService_ServiceDesc.ServiceName, state)
	}
	report(grpc_health_v1.HealthCheckResponse_NOT_SERVING)

	failed := make(chan error, len(listeners))
	for _, listener := range listeners {
		go func() { failed <- server.Serve(s.config.Connections.ListenForCalls(listener)) }()
	}
	for loaded := s.config.Policies.Loaded(); ; {
		select {
		case <-loaded:
			loaded = nil
			report(grpc_health_v1.HealthCheckResponse_SERVING)
		case err := <-failed:
			server.Stop()
			return err
		case <-ctx.Done():
			checks.Shutdown()
			close(s.stopping)
			defer time.AfterFunc(drainTimeout, server.Stop).Stop()
			server.GracefulStop()
			return nil
		}
	}
}

func (s *Server) options() []grpc.ServerOption {
	options := []grpc.ServerOption{
		grpc.Creds(credentials.NewTLS(s.config.TLS)),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleConnection, Time: keepaliveEvery}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.ForceServerCodecV2(rawCodec{}),
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.MaxConcurrentStreams(maxCallsPerConnection),
		grpc.StaticStreamWindowSize(windowBytes),
		grpc.StaticConnWindowSize(windowBytes),
		grpc.ReadBufferSize(bufferBytes),
		grpc.WriteBufferSize(bufferBytes),
	}
	if s.config.Tracing {
		options = append(options, grpc.StatsHandler(otelgrpc.NewServerHandler()))
	}
	return options
}

// interceptedServer puts every method behind one interceptor, a unary one as a stream of one message each way.
// gRPC's own unary interceptors run once the request has been read, from anyone and without a turn.
type interceptedServer struct {
	*grpc.Server
	intercept grpc.StreamServerInterceptor
}

func (r interceptedServer) RegisterService(service *grpc.ServiceDesc, implementation any) {
	streams := slices.Clone(service.Streams)
	for _, method := range service.Methods {
		streams = append(streams, grpc.StreamDesc{StreamName: method.MethodName, Handler: func(implementation any, stream grpc.ServerStream) error {
			response, err := method.Handler(implementation, stream.Context(), stream.RecvMsg, nil)
			if err != nil {
				return err
			}
			return stream.SendMsg(response)
		}})
	}
	for i, method := range streams {
		info := &grpc.StreamServerInfo{
			FullMethod: "/" + service.ServiceName + "/" + method.StreamName, IsClientStream: method.ClientStreams, IsServerStream: method.ServerStreams,
		}
		streams[i].Handler = func(implementation any, stream grpc.ServerStream) error {
			return r.intercept(implementation, stream, info, method.Handler)
		}
	}
	guarded := *service
	guarded.Methods, guarded.Streams = nil, streams
	r.Server.RegisterService(&guarded, implementation)
}

// current returns the snapshot to answer by, and its description.
func (s *Server) current() (*snapshot.Snapshot, *policyv1.Snapshot, error) {
	current := s.config.Policies.Current()
	if current == nil {
		return nil, nil, status.Error(codes.Unavailable, "the policies are not loaded yet")
	}
	return current, &policyv1.Snapshot{
		Revision: current.Revision(), Age: durationpb.New(s.config.Policies.Age()), Stale: !s.config.Policies.Fresh(),
	}, nil
}
