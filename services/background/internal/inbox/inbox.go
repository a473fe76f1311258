// Package inbox receives the requests that admission forwards, and tells whether one has taken effect.
//
// An Inbox is safe for concurrent use. It holds requests only in memory, and refuses those that do not fit, which
// leaves them with admission.
package inbox

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/plimsoll-io/plimsoll/internal/wakeup"
	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/pki"
)

const (
	maxRequests = 256
	maxBytes    = 4 << 20
	// maxMessageBytes is above all that admission's own queue holds.
	maxMessageBytes = 5 << 20
	maxStreams      = 2
	// gRPC looks a name up again only when a connection ends. Were none to end, admission would never learn of a replica
	// that has come since, and may lead by now.
	connectionAge = 10 * time.Second
)

// Inbox holds the requests that the controller has not taken yet.
type Inbox struct {
	backgroundv1.UnimplementedBackgroundServiceServer

	// Arrived is raised for each request.
	Arrived wakeup.Signal

	leading func() bool
	waiting chan *backgroundv1.ForwardRequest
	bytes   atomic.Int64
}

// New returns an inbox that takes requests while leading holds.
func New(leading func() bool) *Inbox {
	return &Inbox{Arrived: wakeup.New(), leading: leading, waiting: make(chan *backgroundv1.ForwardRequest, maxRequests)}
}

// Serve answers admission until ctx ends.
func (in *Inbox) Serve(ctx context.Context, listener net.Listener, config *tls.Config) error {
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(config)), grpc.MaxRecvMsgSize(maxMessageBytes), grpc.MaxConcurrentStreams(maxStreams),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: connectionAge}))
	backgroundv1.RegisterBackgroundServiceServer(server, in)
	defer context.AfterFunc(ctx, server.Stop)()
	return server.Serve(listener)
}

// Forward implements the service.
func (in *Inbox) Forward(ctx context.Context, request *backgroundv1.ForwardRequest) (*backgroundv1.ForwardResponse, error) {
	if caller(ctx) != "admission" {
		return nil, status.Error(codes.PermissionDenied, "only admission may forward requests")
	}
	if !in.leading() {
		return nil, status.Error(codes.Unavailable, "this replica does not lead")
	}
	size := int64(len(request.GetReview()))
	if in.bytes.Add(size) <= maxBytes {
		select {
		case in.waiting <- request:
			in.Arrived.Raise()
			return &backgroundv1.ForwardResponse{}, nil
		default:
		}
	}
	in.bytes.Add(-size)
	return nil, status.Error(codes.ResourceExhausted, "the queue is full")
}

func caller(ctx context.Context) string {
	from, _ := peer.FromContext(ctx)
	if from == nil {
		return ""
	}
	info, _ := from.AuthInfo.(credentials.TLSInfo)
	name, _ := pki.PeerService(info.State)
	return name
}

// Take returns the oldest request, or nil.
func (in *Inbox) Take() *backgroundv1.ForwardRequest {
	select {
	case request := <-in.waiting:
		in.bytes.Add(-int64(len(request.GetReview())))
		return request
	default:
		return nil
	}
}
