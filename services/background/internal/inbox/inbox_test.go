package inbox

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/forwarded/forwardedtest"
	"github.com/plimsoll-io/plimsoll/shared/pki"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func identities(t *testing.T) func(service string) *pki.Identity {
	ca, err := pki.NewCA("test", time.Hour)
	check(t, err)
	return func(service string) *pki.Identity {
		dir := t.TempDir()
		check(t, ca.WriteIdentity(dir, service, "127.0.0.1"))
		id, err := pki.LoadIdentity(dir, slog.New(slog.DiscardHandler))
		check(t, err)
		return id
	}
}

func TestAdmissionLearnsOfALeaderThatCameLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		identity, replicas := identities(t), map[string]*bufconn.Listener{}
		for _, name := range []string{"standby", "leader"} {
			listener, config := bufconn.Listen(1<<16), identity("background").ServerConfig()
			replicas[name] = listener
			go func() {
				_ = newInbox(&forwardedtest.Cluster{}, func() bool { return name == "leader" }).Serve(t.Context(), listener, config)
			}()
		}
		// Like DNS, it is asked again only when gRPC sees a reason to.
		names := manual.NewBuilderWithScheme("test")
		names.InitialState(resolver.State{Addresses: []resolver.Address{{Addr: "standby"}}})
		asked := wakeup.New()
		names.ResolveNowCallback = func(resolver.ResolveNowOptions) { asked.Raise() }
		conn, err := grpc.NewClient("test:///background", grpc.WithResolvers(names),
			grpc.WithTransportCredentials(credentials.NewTLS(identity("admission").ClientConfig("background"))),
			grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
			grpc.WithContextDialer(func(ctx context.Context, name string) (net.Conn, error) { return replicas[name].DialContext(ctx) }))
		check(t, err)
		defer conn.Close()
		for began := time.Now(); ; {
			_, err := backgroundv1.NewBackgroundServiceClient(conn).Forward(t.Context(), message(t, forwardedtest.Review("1", "ada", nil, forwardedtest.Object("u", nil)), "r"))
			if err == nil {
				return
			}
			if time.Since(began) > 15*time.Second {
				t.Fatal(err)
			}
			select {
			case <-asked:
				names.UpdateState(resolver.State{Addresses: []resolver.Address{{Addr: "standby"}, {Addr: "leader"}}})
			case <-time.After(time.Second):
			}
		}
	})
}

func TestOnlyAdmissionFillsTheInboxAndOnlyToItsBound(t *testing.T) {
	identity := identities(t)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	var leading atomic.Bool
	in, config := newInbox(&forwardedtest.Cluster{}, leading.Load), identity("background").ServerConfig()
	go func() { _ = in.Serve(t.Context(), listener, config) }()
	large := forwardedtest.Object("u", map[string]any{"a": strings.Repeat("x", maxBytes)})
	expect := func(service, uid string, want codes.Code) {
		t.Helper()
		conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(credentials.NewTLS(identity(service).ClientConfig("background"))))
		check(t, err)
		defer conn.Close()
		_, err = backgroundv1.NewBackgroundServiceClient(conn).Forward(t.Context(), message(t, forwardedtest.Review(uid, "ada", nil, large), "r"))
		if status.Code(err) != want {
			t.Errorf("%s got %v, want %s", service, err, want)
		}
	}
	expect("admission", "1", codes.Unavailable)
	leading.Store(true)
	expect("cleanup", "1", codes.PermissionDenied)
	expect("admission", "1", codes.OK)
	expect("admission", "1", codes.OK)
	expect("admission", "2", codes.ResourceExhausted)
	first := in.Take()
	if first == nil || in.Take() != nil {
		t.Fatal("the inbox did not hold exactly one request")
	}
	in.Finish(first)
	expect("admission", "2", codes.OK)
}
