package storeclient

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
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
		if hearsSource(ctx, s.conn.Load()) {
			pause = patience
		} else if conn, err := grpc.NewClient(s.address, options...); err == nil { // New has accepted the same.
			if hearsSource(ctx, conn) {
				c.log.Warn("moving to another replica of the store", "cause", errCutOff)
				conn = s.conn.Swap(conn)
			}
			_ = conn.Close()
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// hearsSource asks as a resuming watcher of discovery does, who gets no answer from before it came.
func hearsSource(ctx context.Context, conn *grpc.ClientConn) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	stream, err := storev1.NewStoreServiceClient(conn).WatchDiscovery(ctx, &storev1.WatchDiscoveryRequest{Resuming: true})
	if err != nil {
		return false
	}
	message, err := stream.Recv()
	return err == nil && message.GetError() == ""
}
