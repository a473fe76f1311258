// Package server serves plimsoll.image.v1. Each call runs on the goroutine that gRPC gives it, and holds no lock while it
// waits for a registry.
package server

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"runtime/debug"
	"time"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/auth"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	imagev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/image/v1"
	"github.com/plimsoll-io/plimsoll/shared/imagewire"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/service"
)

const (
	maxHeaderBytes   = 32 << 10
	handshakeTimeout = 10 * time.Second
	keepaliveEvery   = 10 * time.Second
	// connectionAge lets callers spread over replicas that have come since. It is long because a caller that stays finds its
	// images cached.
	connectionAge = 10 * time.Minute
	// drainTimeout is short because a caller whose call is cut sends it to another replica.
	drainTimeout = 5 * time.Second
)

// Config is what a Server needs.
type Config struct {
	Images  policy.Images
	TLS     *tls.Config
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// Server implements ImageService.
type Server struct {
	imagev1.UnimplementedImageServiceServer
	config  Config
	waiting *waitingRoom
	metrics *metrics
}

// New returns a server and registers its metrics.
func New(config Config) *Server {
	return &Server{config: config, waiting: newWaitingRoom(), metrics: newMetrics(config.Metrics)}
}

// Serve answers until ctx ends, and then lets the calls in flight finish.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	recovered := recovery.WithRecoveryHandler(func(cause any) error {
		s.config.Log.Error("a call panicked", "cause", cause, "stack", string(debug.Stack()))
		return status.Error(codes.Internal, "it hit a bug; see its log")
	})
	server := grpc.NewServer(
		grpc.Creds(credentials.NewTLS(s.config.TLS)),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 3 * keepaliveEvery, MaxConnectionAge: connectionAge}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: keepaliveEvery / 2, PermitWithoutStream: true}),
		grpc.MaxRecvMsgSize(imagewire.MaxQueryBytes+imagewire.EnvelopeBytes),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.ChainUnaryInterceptor(recovery.UnaryServerInterceptor(recovered), auth.UnaryServerInterceptor(authorize)),
		grpc.StreamInterceptor(auth.StreamServerInterceptor(authorize)),
	)
	imagev1.RegisterImageServiceServer(server, s)
	checks := health.NewServer()
	checks.SetServingStatus(imagev1.ImageService_ServiceDesc.ServiceName, grpc_health_v1.HealthCheckResponse_SERVING)
	grpc_health_v1.RegisterHealthServer(server, checks)

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		server.Stop()
		return err
	case <-ctx.Done():
		checks.Shutdown()
		defer time.AfterFunc(drainTimeout, server.Stop).Stop()
		server.GracefulStop()
		return nil
	}
}

// authorize admits only the services that run policies, because a query chooses which Secrets and addresses are used.
func authorize(ctx context.Context) (context.Context, error) {
	caller, err := service.Caller(ctx)
	if err != nil {
		return nil, status.Error(codes.Unauthenticated, err.Error())
	}
	if caller != "admission" && caller != "background" && caller != "cleanup" {
		return nil, status.Errorf(codes.PermissionDenied, "only admission, background and cleanup may ask about images, and not %s", caller)
	}
	return ctx, nil
}
