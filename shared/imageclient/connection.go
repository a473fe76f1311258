package imageclient

import (
	"context"
	"crypto/tls"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	grpcbackoff "google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	imagev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/image/v1"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/imagewire"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/redial"
)

const (
	// reconnectGrace is how long calls wait for another replica once the connection is lost. After that they fail at once.
	// It outlasts one attempt that a Service sends to a Pod that has gone.
	reconnectGrace = 3 * time.Second
	connectTimeout = 2 * time.Second
	firstRetry     = 25 * time.Millisecond
	longestRetry   = 500 * time.Millisecond

	keepaliveEvery   = 10 * time.Second
	keepaliveTimeout = 5 * time.Second
	windowBytes      = 1 << 20
	bufferBytes      = 8 << 10
)

// connection reaches whichever replica of the verifier is up.
type connection struct {
	addr    string
	conn    *grpc.ClientConn
	service imagev1.ImageServiceClient
	// lost is when the present outage began, or nil.
	lost     atomic.Pointer[time.Time]
	watching sync.WaitGroup
}

func dial(addr string, config *tls.Config) (*connection, error) {
	conn, err := grpc.NewClient(addr,
		grpc.WithTransportCredentials(credentials.NewTLS(config)),
		grpc.WithNoProxy(),
		redial.Promptly(),
		grpc.WithDisableServiceConfig(),
		// Unlike the default, round_robin reconnects without waiting for a call, which keeps check current.
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithIdleTimeout(0),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: keepaliveEvery, Timeout: keepaliveTimeout, PermitWithoutStream: true}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           grpcbackoff.Config{BaseDelay: firstRetry, Multiplier: 1.6, Jitter: 0.2, MaxDelay: longestRetry},
			MinConnectTimeout: connectTimeout,
		}),
		grpc.WithStaticStreamWindowSize(windowBytes),
		grpc.WithStaticConnWindowSize(windowBytes),
		grpc.WithReadBufferSize(bufferBytes),
		grpc.WithWriteBufferSize(bufferBytes),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(imagewire.MaxAnswerBytes+imagewire.EnvelopeBytes)),
	)
	if err != nil {
		return nil, err
	}
	c := &connection{addr: addr, conn: conn, service: imagev1.NewImageServiceClient(conn)}
	c.watching.Go(c.watch)
	return c, nil
}

func (c *connection) watch() {
	for state := c.conn.GetState(); state != connectivity.Shutdown; state = c.conn.GetState() {
		if state == connectivity.Ready {
			c.lost.Store(nil)
		} else if state != connectivity.Idle {
			c.lost.CompareAndSwap(nil, new(time.Now()))
		}
		c.conn.WaitForStateChange(context.Background(), state)
	}
}

func (c *connection) close() error {
	defer c.watching.Wait()
	return c.conn.Close()
}

func (c *connection) graceIsOver() bool {
	lost := c.lost.Load()
	return lost != nil && time.Since(*lost) >= reconnectGrace
}

func (c *connection) unreachable() error {
	return fmt.Errorf("%w at %s", policy.ErrImageVerifierDown, c.addr)
}

func (c *connection) check() error {
	c.conn.Connect()
	if c.graceIsOver() {
		return c.unreachable()
	}
	return nil
}

func (c *connection) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reconnectGrace)
	defer cancel()
	c.conn.Connect()
	for state := c.conn.GetState(); state != connectivity.Ready; state = c.conn.GetState() {
		if c.graceIsOver() || !c.conn.WaitForStateChange(ctx, state) {
			return c.unreachable()
		}
	}
	return nil
}

// inspect sends a request again if its replica goes away.
func (c *connection) inspect(ctx context.Context, request *imagev1.InspectRequest) (*imagev1.InspectResponse, error) {
	var giveUp time.Time
	for {
		response, err := c.service.Inspect(ctx, request)
		switch code := status.Code(err); {
		case err == nil:
			return response, nil
		case ctx.Err() != nil:
			return nil, fmt.Errorf("waiting for the image verifier and the registry: %w", ctx.Err())
		case code == codes.DeadlineExceeded:
			return nil, fmt.Errorf("waiting for the image verifier and the registry: %w", context.DeadlineExceeded)
		case code == codes.ResourceExhausted:
			return nil, policy.AsRegistryDown(fmt.Errorf("the image verifier refused: %s", status.Convert(err).Message()))
		case code != codes.Unavailable:
			return nil, fmt.Errorf("the image verifier refused: %s", status.Convert(err).Message())
		case giveUp.IsZero():
			giveUp = time.Now().Add(reconnectGrace)
		}
		if c.graceIsOver() || time.Now().After(giveUp) || !backoff.Sleep(ctx, firstRetry) {
			return nil, fmt.Errorf("%w: %s", c.unreachable(), status.Convert(err).Message())
		}
	}
}
