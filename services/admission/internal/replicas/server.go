package replicas

import (
	"context"
	"crypto/tls"
	"net"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	replicav1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/replica/v1"
	"github.com/plimsoll-io/plimsoll/shared/service"
)

// maxStreams bounds the answers that one other replica can have under way.
const maxStreams = 8

// Serve answers the other replicas until ctx ends.
func Serve(ctx context.Context, listener net.Listener, config *tls.Config, answers replicav1.ReplicaServiceServer) error {
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(config)), grpc.MaxConcurrentStreams(maxStreams), grpc.ConnectionTimeout(connectTimeout),
		grpc.ChainUnaryInterceptor(recovery.UnaryServerInterceptor(), onlyAdmission))
	replicav1.RegisterReplicaServiceServer(server, answers)
	defer context.AfterFunc(ctx, server.Stop)()
	return server.Serve(listener)
}

// onlyAdmission keeps out the other services, because a question can name any caller.
func onlyAdmission(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if caller, _ := service.Caller(ctx); caller != "admission" {
		return nil, status.Error(codes.PermissionDenied, "only admission may ask for a replica's decisions")
	}
	return handler(ctx, request)
}
