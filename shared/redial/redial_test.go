package redial

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/test/bufconn"
)

// slowNames looks a name up once, and then waits for longer than any test, as gRPC's resolver does for minutes.
type slowNames struct {
	answer  func() ([]resolver.Address, error)
	lookups atomic.Int32
}

func (*slowNames) Scheme() string                        { return "dns" }
func (*slowNames) ResolveNow(resolver.ResolveNowOptions) {}
func (*slowNames) Close()                                {}

func (n *slowNames) Build(_ resolver.Target, conn resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	n.lookups.Add(1)
	if addresses, err := n.answer(); err != nil {
		conn.ReportError(err)
	} else {
		_ = conn.UpdateState(resolver.State{Addresses: addresses})
	}
	return n, nil
}

func TestAServiceIsFoundWithinSecondsOfALongOutage(t *testing.T) {
	for name, outage := range map[string]struct {
		addresses []resolver.Address
		err       error
	}{
		"the name server is down": {err: errors.New("timeout")},
		"no Pod is ready":         {},
		"the old Pod is gone":     {addresses: []resolver.Address{{Addr: "old"}}},
	} {
		synctest.Test(t, func(t *testing.T) {
			listener, server := bufconn.Listen(1<<16), grpc.NewServer()
			healthv1.RegisterHealthServer(server, health.NewServer())
			go func() { _ = server.Serve(listener) }()
			defer server.Stop()

			over := time.Now().Add(5 * time.Minute)
			names := &slowNames{answer: func() ([]resolver.Address, error) {
				if time.Now().Before(over) {
					return outage.addresses, outage.err
				}
				return []resolver.Address{{Addr: "new"}}, nil
			}}
			conn, err := grpc.NewClient("service:1", grpc.WithResolvers(builder{names}), grpc.WithTransportCredentials(insecure.NewCredentials()),
				grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: pause, MaxDelay: pause}, MinConnectTimeout: pause}),
				grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
					if address != "new" {
						return nil, errors.New("refused")
					}
					return listener.DialContext(ctx)
				}))
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			ctx, cancel := context.WithDeadline(t.Context(), over.Add(3*time.Second))
			defer cancel()
			if _, err := healthv1.NewHealthClient(conn).Check(ctx, &healthv1.HealthCheckRequest{}, grpc.WaitForReady(true)); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			time.Sleep(3 * pause)
			before := names.lookups.Load()
			time.Sleep(time.Minute)
			if after := names.lookups.Load(); after != before || before > 310 {
				t.Errorf("%s: %d lookups in five minutes of outage, and %d more while connected", name, before, after-before)
			}
		})
	}
}
