package inbox

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/forwarded"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/service"
)

const (
	// maxMessageBytes is above all that admission sends.
	maxMessageBytes = 5 << 20
	maxStreams      = 8
	// gRPC looks a name up again only when a connection ends. Were none to end, admission would never learn of a replica
	// that has come since, and may lead by now.
	connectionAge = 10 * time.Second
	stopTime      = 2 * time.Second
)

// Serve answers admission until ctx ends.
func (in *Inbox) Serve(ctx context.Context, listener net.Listener, config *tls.Config) error {
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(config)), grpc.MaxRecvMsgSize(maxMessageBytes), grpc.MaxConcurrentStreams(maxStreams),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: connectionAge}))
	backgroundv1.RegisterBackgroundServiceServer(server, in)
	if in.config.Reports != nil {
		backgroundv1.RegisterReportServiceServer(server, reportServer{in.config.Reports})
	}
	defer context.AfterFunc(ctx, func() {
		defer time.AfterFunc(stopTime, server.Stop).Stop()
		server.GracefulStop()
	})()
	return server.Serve(listener)
}

// Forward implements the service.
func (in *Inbox) Forward(ctx context.Context, message *backgroundv1.ForwardRequest) (*backgroundv1.ForwardResponse, error) {
	if caller(ctx) != "admission" {
		return nil, status.Error(codes.PermissionDenied, "only admission may forward requests")
	}
	return in.Receive(ctx, message)
}

// Receive is Forward for a caller that is known to be admission.
func (in *Inbox) Receive(ctx context.Context, message *backgroundv1.ForwardRequest) (*backgroundv1.ForwardResponse, error) {
	decoded, err := policy.DecodeReview(message.GetReview())
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	r := newRequest(message, decoded)
	switch response, known := in.progressOf(r.Key); {
	case known && response.GetProgress() == backgroundv1.Progress_PROGRESS_UNSPECIFIED:
		// A replica that is stepping down still knows what it has finished.
		return response, nil
	case !in.config.Leading():
		return nil, status.Error(codes.Unavailable, "this replica does not lead")
	case known || !forwarded.CanTakeEffect(decoded):
		return response, nil
	case len(r.Rules) > 0 && !in.hasRoom(r.Key):
		return nil, status.Error(codes.ResourceExhausted, "the queue is full")
	}
	// A request without rules matters only to others about the same object, so most need no reading.
	if r.arrival == nil && (len(r.Rules) > 0 || in.hasUndecided(r.Key.Object())) {
		r.arrival, err = forwarded.Observe(ctx, in.config.Cluster, in.config.Namespace, decoded)
		switch {
		case errors.Is(err, forwarded.ErrLate):
			in.late.Inc()
			return &backgroundv1.ForwardResponse{}, nil
		case err != nil:
			return nil, status.Error(codes.Aborted, err.Error())
		}
	}
	in.add(r)
	response, _ := in.progressOf(r.Key)
	return response, nil
}

// reportServer lets only admission call the service that it wraps.
type reportServer struct {
	backgroundv1.ReportServiceServer
}

func (s reportServer) Report(ctx context.Context, request *backgroundv1.ReportRequest) (*backgroundv1.ReportResponse, error) {
	if caller(ctx) != "admission" {
		return nil, status.Error(codes.PermissionDenied, "only admission may report results")
	}
	return s.ReportServiceServer.Report(ctx, request)
}

func caller(ctx context.Context) string {
	name, _ := service.Caller(ctx)
	return name
}
