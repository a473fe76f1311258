package storeclient

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
)

const (
	// probeTimeout covers a connection, and a store's own attempt to reach its source.
	probeTimeout = connectTimeout + 2*time.Second
	probePause   = time.Second
)

// store is one address, and the connection to it.
type store struct {
	address string
	conn    atomic.Pointer[grpc.ClientConn]
}

func (s *store) api() storev1.StoreServiceClient { return storev1.NewStoreServiceClient(s.conn.Load()) }

// relocate serves a client whose one address may stand for several replicas, as a Service's does. While a stream is cut off
// it tries new connections, and moves all streams once it has found a replica that is better. An outage of the API server,
// or of one aggregated API, therefore moves nothing.
func (c *Client) relocate(ctx context.Context, s *store, options []grpc.DialOption) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.cutOff:
		}
		pause := probePause
		if reachesSource(ctx, s.conn.Load()) {
			pause = cutOffLimit
		} else if conn, err := grpc.NewClient(s.address, options...); err == nil { // New has accepted this address.
			if reachesSource(ctx, conn) {
				c.log.Warn("moving to another replica of the store", "cause", errCutOff)
				conn = s.conn.Swap(conn)
			}
			_ = conn.Close()
		}
		backoff.Sleep(ctx, pause)
	}
}

// reachesSource reports whether a store can reach its API server or folder now. It resumes a watch of discovery,
// because the store then reports an error until it has confirmed its own.
func reachesSource(ctx context.Context, conn *grpc.ClientConn) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	stream, err := storev1.NewStoreServiceClient(conn).WatchDiscovery(ctx, &storev1.WatchDiscoveryRequest{Resuming: true})
	if err != nil {
		return false
	}
	message, err := stream.Recv()
	return err == nil && message.GetError() == ""
}
