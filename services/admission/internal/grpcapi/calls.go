package grpcapi

import (
	"context"
	"errors"
	"log/slog"
	"path"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/callerauth"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/connlimit"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	// maxAnswerTime bounds a unary call, and each request of a stream. It is the API server's longest for a webhook.
	maxAnswerTime = 30 * time.Second
	// maxStall is how long a caller may take to send a request or to accept an answer, and maxIdle how long
	// between the requests of a stream.
	maxStall = 10 * time.Second
	maxIdle  = time.Minute
	// reflectionIdle is short because grpcurl leaves that stream open, and opens another if it needs one.
	reflectionIdle = 2 * time.Second
)

// intercept runs every call, and is where errors become statuses.
func (s *Server) intercept(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	recovered := recovery.StreamServerInterceptor(recovery.WithRecoveryHandler(func(cause any) error {
		s.config.Log.Error("a call panicked", "cause", cause, "stack", string(debug.Stack()))
		return status.Error(codes.Internal, "admission hit a bug; see its log")
	}))
	outcome := statusOf(recovered(service, stream, info, func(service any, stream grpc.ServerStream) error {
		return s.admit(service, stream, info, handler)
	}))
	s.calls.WithLabelValues(path.Base(info.FullMethod), outcome.Code().String()).Inc()
	level := slog.LevelDebug
	if outcome.Code() == codes.Internal {
		level = slog.LevelError
	}
	s.config.Log.Log(stream.Context(), level, "a call ended", "method", info.FullMethod, "code", outcome.Code().String(), "error", outcome.Message())
	return outcome.Err()
}

func statusOf(err error) *status.Status {
	if known, ok := status.FromError(err); ok {
		return known
	}
	code := codes.Internal
	switch {
	case errors.Is(err, callerauth.ErrUnauthenticated):
		code = codes.Unauthenticated
	case errors.Is(err, callerauth.ErrForbidden):
		code = codes.PermissionDenied
	case errors.Is(err, callerauth.ErrUnavailable):
		code = codes.Unavailable
	case errors.Is(err, context.DeadlineExceeded):
		code = codes.DeadlineExceeded
	case errors.Is(err, context.Canceled):
		code = codes.Canceled
	}
	return status.New(code, err.Error())
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

// text makes a string fit for protobuf, which refuses a whole message over one bad byte.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

// admit lets a call in once its caller is known and its turn has come.
func (s *Server) admit(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	ctx := stream.Context()
	caller, err := s.authenticate(ctx)
	if err != nil {
		return err
	}
	from, _ := peer.FromContext(ctx)
	connection, err := as[*connlimit.Peer](from.Addr)
	if err != nil {
		return err
	}
	defer connection.Hold()()
	var endTurn func()
	for _, limiter := range []*callLimiter{s.limits.open, s.limits.of(info)} {
		leave, err := limiter.enter(ctx, caller.Username)
		if err != nil {
			return err
		}
		endTurn = sync.OnceFunc(leave)
		defer endTurn()
	}

	admitted := &call{ServerStream: stream, ctx: context.WithValue(ctx, callerKey{}, caller), peer: connection, readTimeout: maxStall}
	switch s.limits.of(info) {
	case s.limits.reflection:
		admitted.readTimeout, admitted.stopping = reflectionIdle, s.stopping
	case s.limits.twoWay:
		admitted.readTimeout, admitted.stopping = maxIdle, s.stopping
	case s.limits.watches:
		// There are too many of these for each to hold a request of any size.
		leave, err := s.limits.unary.enter(ctx, caller.Username)
		if err != nil {
			return err
		}
		admitted.requested = sync.OnceFunc(leave)
		defer admitted.requested()
	default:
		var cancel context.CancelFunc
		admitted.ctx, cancel = context.WithTimeout(admitted.ctx, maxAnswerTime)
		defer cancel()
		held := s.hold(admitted.ctx)
		defer held.End()
		holds(held, 0, endTurn)
		admitted.ctx = held
	}
	return handler(service, admitted)
}

// authenticate is repeated while a stream lasts, since a token or certificate may not.
func (s *Server) authenticate(ctx context.Context) (policy.User, error) {
	presented := callerauth.Credentials{Authorization: strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), " ")}
	if from, ok := peer.FromContext(ctx); ok {
		if info, ok := from.AuthInfo.(credentials.TLSInfo); ok {
			presented.Chain = info.State.PeerCertificates
		}
	}
	return s.config.Guard.Authenticate(ctx, presented)
}

type callerKey struct{}

func callerOf(ctx context.Context) policy.User {
	caller, _ := ctx.Value(callerKey{}).(policy.User)
	return caller
}

func shuttingDown() error { return status.Error(codes.Unavailable, "this replica is shutting down") }
