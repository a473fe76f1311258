// Package storeclient keeps local views of the objects that the store streams.
//
// Each [View] has one goroutine, which connects, fails over between stores, and calls the view's
// [Handler]. Calls for one view are in order and never overlap; views are independent of each other.
// A slow handler delays only its own view, which then skips to the latest state. Reads never wait
// for the network or for a handler. Values in a view are shared and must not be modified.
//
// The views of [Subscription.Bulk] subscriptions differ: they share one goroutine, so a slow handler delays them all.
package storeclient

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/plimsoll-io/plimsoll/shared/redial"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

const (
	maxMessageBytes = 32 << 20
	// Fixed windows bound what a stalled view buffers. gRPC would grow them to 16 MiB.
	streamWindowBytes     = 256 << 10
	connectionWindowBytes = 1 << 20

	keepaliveEvery   = 10 * time.Second
	keepaliveTimeout = 5 * time.Second
	connectTimeout   = 3 * time.Second
	firstRetry       = 25 * time.Millisecond
	longestRetry     = 500 * time.Millisecond
)

// Config says how to reach the store.
type Config struct {
	// Addresses are the host:port of each store, in order of preference.
	Addresses []string
	// TLS carries the service's identity and verifies the store's.
	TLS *tls.Config
	// Logger receives changes of state. Nil discards them.
	Logger *slog.Logger
	// DialOptions are applied after the client's own.
	DialOptions []grpc.DialOption
}

// Client holds one connection to each store, shared by all views. It is safe for concurrent use.
type Client struct {
	stores []*store
	log    *slog.Logger
	cutOff wakeup.Signal // the only store has been cut off from its source for cutOffLimit
	bundle *bundle

	closed  context.Context
	close   context.CancelFunc
	mu      sync.Mutex // orders running.Go against Close
	running sync.WaitGroup
}

// New returns a client without waiting for a store.
func New(config Config) (*Client, error) {
	if len(config.Addresses) == 0 {
		return nil, errors.New("no store address is given")
	}
	if config.TLS == nil {
		return nil, errors.New("the store needs mutual TLS, but no TLS configuration is given")
	}
	c := &Client{log: config.Logger, cutOff: wakeup.New()}
	c.bundle = &bundle{client: c, members: map[uint64]*member{}, wake: wakeup.New()}
	if c.log == nil {
		c.log = slog.New(slog.DiscardHandler)
	}
	c.closed, c.close = context.WithCancel(context.Background())
	for _, address := range config.Addresses {
		conn, err := grpc.NewClient(address, dialOptions(config)...)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("store address %q: %w", address, err), c.Close())
		}
		s := &store{address: address}
		s.conn.Store(conn)
		c.stores = append(c.stores, s)
	}
	if len(c.stores) == 1 {
		c.running.Go(func() { c.relocate(c.closed, c.stores[0], dialOptions(config)) })
	}
	return c, nil
}

func dialOptions(config Config) []grpc.DialOption {
	return append([]grpc.DialOption{
		grpc.WithTransportCredentials(credentials.NewTLS(config.TLS)),
		grpc.WithStatsHandler(otelgrpc.NewClientHandler()),
		grpc.WithNoProxy(),
		redial.Promptly(),
		grpc.WithDisableServiceConfig(),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: keepaliveEvery, Timeout: keepaliveTimeout}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: firstRetry, Multiplier: 1.6, Jitter: 0.2, MaxDelay: longestRetry},
			MinConnectTimeout: connectTimeout,
		}),
		grpc.WithStaticStreamWindowSize(streamWindowBytes),
		grpc.WithStaticConnWindowSize(connectionWindowBytes),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes)),
	}, config.DialOptions...)
}

// Close ends every view and waits for their handlers, so a handler must not call it.
func (c *Client) Close() error {
	c.mu.Lock()
	c.close()
	c.mu.Unlock()
	c.running.Wait()
	var errs []error
	for _, s := range c.stores {
		errs = append(errs, s.conn.Load().Close())
	}
	return errors.Join(errs...)
}

// start runs work until ctx ends or the client closes.
func (c *Client) start(ctx context.Context, work func(context.Context)) {
	ctx, cancel := context.WithCancel(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Err() != nil {
		cancel()
		go work(ctx)
		return
	}
	c.running.Go(func() {
		defer cancel()
		defer context.AfterFunc(c.closed, cancel)()
		work(ctx)
	})
}
