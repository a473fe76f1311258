package grpcapi

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/authorize"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/callerauth"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/connlimit"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/decision"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
	"github.com/plimsoll-io/plimsoll/shared/discovery/discoverytest"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/pki"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/settings"
)

// rig is a server in memory, for use inside synctest. A token is its user's name.
type rig struct {
	policyv1.PolicyServiceClient
	t       *testing.T
	conn    *grpc.ClientConn
	dial    func() *grpc.ClientConn
	socket  *bufconn.Listener
	stop    func()
	env     policy.Env
	current atomic.Pointer[snapshot.Snapshot]
	loaded  chan struct{}
	// refused holds parts of the descriptions of rights that nobody has.
	refused atomic.Pointer[[]string]
	expired atomic.Bool
	// slow holds part of the description of a right that takes a second to check.
	slow      string
	decisions *decision.Log
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{t: t, loaded: make(chan struct{}), decisions: decision.NewLog(1 << 20)}
	r.refuse()
	ca, err := pki.NewCA("test", 24*time.Hour)
	r.check(err)
	cert, key, err := ca.Issue("admission", 24*time.Hour)
	r.check(err)
	pair, err := tls.X509KeyPair(cert, key)
	r.check(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.PEM())

	server := New(Config{
		Policies: r, Guard: r, Decisions: r.decisions, Authorizer: &authorize.Authorizer{}, TLS: &tls.Config{Certificates: []tls.Certificate{pair}},
		Connections: connlimit.New(func() bool { return false }, func() {}), Log: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry(),
	})
	listener := bufconn.Listen(1 << 20)
	r.socket = listener
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx, listener) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		r.check(<-served)
	})
	t.Cleanup(r.stop)
	r.dial = func() *grpc.ClientConn {
		conn, err := grpc.NewClient("passthrough:///plimsoll-admission", grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: roots})),
			grpc.WithStaticStreamWindowSize(windowBytes), grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
		r.check(err)
		t.Cleanup(func() { r.check(conn.Close()) })
		return conn
	}
	r.conn = r.dial()
	r.PolicyServiceClient = policyv1.NewPolicyServiceClient(r.conn)
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) load(documents ...string) *rig {
	r.t.Helper()
	input := snapshot.Input{State: catalog.State{Entries: catalogtest.Entries(r.t, documents...), Settings: &settings.Settings{}, APIs: discoverytest.Index(), Compiler: engine.Builtin()}, Env: r.env}
	if r.current.Swap(snapshot.New(input, nil)) == nil {
		close(r.loaded)
	}
	return r
}

func (r *rig) refuse(rights ...string) { r.refused.Store(&rights) }

func (r *rig) as(user string) context.Context {
	return metadata.AppendToOutgoingContext(r.t.Context(), "authorization", user)
}

func (r *rig) Current() *snapshot.Snapshot { return r.current.Load() }
func (r *rig) Loaded() <-chan struct{}     { return r.loaded }
func (r *rig) Fresh() bool                 { return true }
func (r *rig) Age() time.Duration          { return time.Second }

func (r *rig) Authenticate(_ context.Context, presented callerauth.Credentials) (policy.User, error) {
	if presented.Authorization == "" || r.expired.Load() {
		return policy.User{}, callerauth.ErrUnauthenticated
	}
	return policy.User{Username: presented.Authorization, Groups: []string{"staff"}}, nil
}

func (r *rig) Allows(_ context.Context, _ policy.User, right callerauth.Right) (bool, error) {
	if r.slow != "" && strings.Contains(right.String(), r.slow) {
		time.Sleep(time.Second)
	}
	return !slices.ContainsFunc(*r.refused.Load(), func(part string) bool { return strings.Contains(right.String(), part) }), nil
}

func (r *rig) Check(ctx context.Context, who policy.User, right callerauth.Right) error {
	if allowed, _ := r.Allows(ctx, who, right); !allowed {
		return fmt.Errorf("%w: may not %s", callerauth.ErrForbidden, right)
	}
	return nil
}

func wantCode(t *testing.T, err error, code codes.Code, part string) {
	t.Helper()
	if status.Code(err) != code || !strings.Contains(status.Convert(err).Message(), part) {
		t.Errorf("got %v, want %s with %q", err, code, part)
	}
}

const pod = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "shop"}, "spec": {"containers": [{"name": "a", "image": "a"}]}}`

func change(c *policyv1.Change) *policyv1.EvaluateRequest {
	return &policyv1.EvaluateRequest{Input: &policyv1.EvaluateRequest_Change{Change: c}}
}

func create(object string) *policyv1.EvaluateRequest {
	return change(&policyv1.Change{ObjectJson: object})
}

// onPods is a ClusterPolicy with one rule, "r".
func onPods(name string, rule ...string) string {
	return fmt.Sprintf(`{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: %s},
  spec: {background: false, rules: [{name: r, match: {any: [{resources: {kinds: [Pod]}}]}, %s}]}}`, name, strings.Join(rule, ", "))
}

func denies(action, message string) string {
	return fmt.Sprintf("validate: {failureAction: %s, allowExistingViolations: false, message: %q, deny: {}}", action, message)
}
