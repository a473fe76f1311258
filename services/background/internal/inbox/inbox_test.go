package inbox

import (
	"context"
	"log/slog"
	"net"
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
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/internal/wakeup"
	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/pki"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTookEffect(t *testing.T) {
	object := func(text string) (value map[string]any) {
		check(t, yaml.Unmarshal([]byte(text), &value))
		return value
	}
	const (
		first  = `{metadata: {uid: u, resourceVersion: "1"}, data: {a: "1", b: "1"}}`
		edited = `{metadata: {uid: u, resourceVersion: "1"}, data: {a: "2"}}`
		going  = `{metadata: {uid: u, resourceVersion: "2", deletionTimestamp: now}}`
	)
	for _, test := range []struct {
		name                     string
		operation                policy.Operation
		sub, old, object, stored string
		want                     bool
	}{
		{"created", policy.Create, "", "", first, first, true},
		{"not created", policy.Create, "", "", first, "", false},
		{"the name was taken", policy.Create, "", "", first, "metadata: {uid: other}", false},
		{"updated", policy.Update, "", first, edited, `{metadata: {uid: u, resourceVersion: "3"}, data: {a: "2", c: "1"}}`, true},
		{"not updated", policy.Update, "", first, edited, first, false},
		{"another update won", policy.Update, "", first, edited, `{metadata: {uid: u, resourceVersion: "2"}, data: {a: "2", b: "1"}}`, false},
		{"an update of nothing", policy.Update, "", first, first, `{metadata: {uid: u, resourceVersion: "2"}, data: {a: "1", b: "1"}}`, false},
		{"deleted", policy.Delete, "", first, "", "", true},
		{"being deleted", policy.Delete, "", first, "", going, true},
		{"deleted once more", policy.Delete, "", going, "", "", false},
		{"not deleted", policy.Delete, "", first, "", first, false},
		{"bound", policy.Create, "binding", "", "target: {name: a}", "spec: {nodeName: a}", true},
		{"bound elsewhere", policy.Create, "binding", "", "target: {name: a}", "spec: {nodeName: b}", false},
		{"not evicted", policy.Create, "eviction", "", "kind: Eviction", first, false},
	} {
		request := &policy.Request{Operation: test.operation, Subresource: test.sub, OldObject: object(test.old), Object: object(test.object)}
		if got := TookEffect(request, object(test.stored)); got != test.want {
			t.Errorf("%s: got %t", test.name, got)
		}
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
			go func() { _ = New(func() bool { return name == "leader" }).Serve(t.Context(), listener, config) }()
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
			_, err := backgroundv1.NewBackgroundServiceClient(conn).Forward(t.Context(), &backgroundv1.ForwardRequest{})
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
	in, config := New(leading.Load), identity("background").ServerConfig()
	go func() { _ = in.Serve(t.Context(), listener, config) }()
	expect := func(service string, want codes.Code) {
		t.Helper()
		conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(credentials.NewTLS(identity(service).ClientConfig("background"))))
		check(t, err)
		defer conn.Close()
		_, err = backgroundv1.NewBackgroundServiceClient(conn).Forward(t.Context(), &backgroundv1.ForwardRequest{Review: make([]byte, maxBytes/2+1)})
		if status.Code(err) != want {
			t.Errorf("%s got %v, want %s", service, err, want)
		}
	}
	expect("admission", codes.Unavailable)
	leading.Store(true)
	expect("cleanup", codes.PermissionDenied)
	expect("admission", codes.OK)
	expect("admission", codes.ResourceExhausted)
	if in.Take() == nil || in.Take() != nil {
		t.Error("the inbox did not hold exactly one request")
	}
	expect("admission", codes.OK)
}
