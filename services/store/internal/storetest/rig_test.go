package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"github.com/plimsoll-io/plimsoll/services/store/internal/cluster"
	"github.com/plimsoll-io/plimsoll/services/store/internal/server"
	"github.com/plimsoll-io/plimsoll/shared/pki"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// tb is what *testing.T and *rapid.T have in common.
type tb interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t tb, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// pass lets fake time go by, and waits until all that it set off is done.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// network is an in-memory port that can refuse, cut or swallow its connections.
type network struct {
	mu       sync.Mutex
	listener *bufconn.Listener
	conns    []*conn
}

type conn struct {
	net.Conn
	mu   sync.Mutex
	deaf bool
}

func (c *conn) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		c.mu.Lock()
		deaf := c.deaf
		c.mu.Unlock()
		if err != nil || !deaf {
			return n, err
		}
	}
}

func (n *network) listen(bufferBytes int) net.Listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listener = bufconn.Listen(bufferBytes)
	return n.listener
}

func (n *network) dial(ctx context.Context) (net.Conn, error) {
	n.mu.Lock()
	listener := n.listener
	n.mu.Unlock()
	if listener == nil {
		return nil, errors.New("connection refused")
	}
	raw, err := listener.DialContext(ctx)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.conns = append(n.conns, &conn{Conn: raw})
	return n.conns[len(n.conns)-1], nil
}

func (n *network) cut() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.conns {
		_ = c.Close()
	}
	n.conns = nil
}

// swallow makes the open connections lose whatever is sent to the dialler.
func (n *network) swallow() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.conns {
		c.mu.Lock()
		c.deaf = true
		c.mu.Unlock()
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// rig holds the stores and clients of one test.
type rig struct {
	t      tb
	ca     *pki.CA
	logs   logBuffer
	log    *slog.Logger
	limits server.Limits
	stores []*store
	// dialOptions are for the clients that are made later.
	dialOptions []grpc.DialOption
}

func newRig(t tb) *rig {
	r := &rig{t: t, ca: must(pki.NewCA("test", 24*time.Hour)), limits: server.DefaultLimits()}
	r.log = slog.New(slog.NewTextHandler(&r.logs, &slog.HandlerOptions{Level: slog.LevelDebug}))
	return r
}

func (r *rig) identity(service string) *pki.Identity {
	dir := must(os.MkdirTemp("", "identity"))
	r.t.Cleanup(func() { check(r.t, os.RemoveAll(dir)) })
	check(r.t, r.ca.WriteIdentity(dir, service))
	return must(pki.LoadIdentity(dir, r.log))
}

type source interface {
	server.Source
	Poll(ctx context.Context)
}

type store struct {
	network
	rig      *rig
	identity *pki.Identity
	open     func(*prometheus.Registry) (source, server.Access)
	metrics  *prometheus.Registry
	stop     func()
}

func (r *rig) addStore(open func(*prometheus.Registry) (source, server.Access)) *store {
	s := &store{rig: r, identity: r.identity("store"), open: open}
	r.stores = append(r.stores, s)
	s.start()
	r.t.Cleanup(func() { s.stop() })
	return s
}

func (r *rig) clusterStore(api *endpoint) *store {
	return r.addStore(func(metrics *prometheus.Registry) (source, server.Access) {
		source := cluster.New(cluster.Config{
			Client: api.client, Server: api.url, Log: r.log, Metrics: metrics, Timing: cluster.DefaultTiming(),
		})
		return source, source.ServiceAccountAccess("plimsoll")
	})
}

func (s *store) start() {
	s.metrics = prometheus.NewRegistry()
	source, access := s.open(s.metrics)
	served := server.New(server.Config{
		Source: source, Access: access, TLS: s.identity.ServerConfig(), Log: s.rig.log, Metrics: s.metrics, Limits: s.rig.limits,
	})
	ctx, cancel := context.WithCancel(context.Background())
	listener := s.listen(128 << 10)
	var running sync.WaitGroup
	running.Go(func() { source.Poll(ctx) })
	running.Go(func() { _ = served.Serve(ctx, listener) })
	s.stop = func() { cancel(); running.Wait() }
}

func (s *store) restart() {
	s.stop()
	s.start()
}

// metric returns the sum and the number of a metric's series.
func (s *store) metric(name string) (sum float64, series int) {
	for _, family := range must(s.metrics.Gather()) {
		if family.GetName() == "plimsoll_store_"+name {
			for _, m := range family.GetMetric() {
				sum, series = sum+m.GetGauge().GetValue()+m.GetCounter().GetValue(), series+1
			}
		}
	}
	return sum, series
}

func (s *store) wantMetric(name string, want float64) {
	s.rig.t.Helper()
	if got, _ := s.metric(name); got != want {
		s.rig.t.Fatalf("%s = %v, want %v", name, got, want)
	}
}

// client connects as admission to every store, in order.
func (r *rig) client() *storeclient.Client { return r.clientAs("admission") }

func (r *rig) clientAs(service string) *storeclient.Client {
	config := storeclient.Config{TLS: r.identity(service).ClientConfig("store"), Logger: r.log}
	stores := map[string]*store{}
	for i, s := range r.stores {
		stores[fmt.Sprint("store", i)] = s
		config.Addresses = append(config.Addresses, fmt.Sprint("passthrough:///store", i))
	}
	return r.connect(config, func(ctx context.Context, name string) (net.Conn, error) { return stores[name].dial(ctx) })
}

// clientOfService has one address, which gives each connection to the next store.
func (r *rig) clientOfService() *storeclient.Client {
	var dials atomic.Int32
	config := storeclient.Config{Addresses: []string{"passthrough:///service"}, TLS: r.identity("admission").ClientConfig("store"), Logger: r.log}
	return r.connect(config, func(ctx context.Context, _ string) (net.Conn, error) {
		return r.stores[int(dials.Add(1)-1)%len(r.stores)].dial(ctx)
	})
}

func (r *rig) connect(config storeclient.Config, dial func(context.Context, string) (net.Conn, error)) *storeclient.Client {
	config.DialOptions = append([]grpc.DialOption{grpc.WithContextDialer(dial)}, r.dialOptions...)
	client := must(storeclient.New(config))
	r.t.Cleanup(func() { check(r.t, client.Close()) })
	return client
}

// consumer keeps its own copy from notifications alone, and can be made to stall.
type consumer struct {
	*storeclient.View[storeclient.Object]
	t tb

	mu      sync.Mutex
	copy    map[string]string
	updates []storeclient.Update[storeclient.Object]
	decoded int
	stalled chan struct{}
}

func (r *rig) subscribe(client *storeclient.Client, subscription storeclient.Subscription) *consumer {
	c := &consumer{t: r.t, copy: map[string]string{}}
	c.View = storeclient.Subscribe(context.Background(), client, subscription,
		storeclient.Handler[storeclient.Object]{Decode: c.decode, Notify: c.notify})
	r.t.Cleanup(c.resume)
	return c
}

func (c *consumer) decode(object storeclient.Object) storeclient.Object {
	c.mu.Lock()
	c.decoded++
	stalled := c.stalled
	c.mu.Unlock()
	if stalled != nil {
		<-stalled
	}
	return object
}

func (c *consumer) notify(update storeclient.Update[storeclient.Object]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.updates = append(c.updates, update)
	if update.Reset {
		clear(c.copy)
	}
	for _, item := range update.Changed {
		c.copy[item.String()] = string(item.Value.JSON)
	}
	for _, key := range update.Deleted {
		delete(c.copy, key.String())
	}
}

func (c *consumer) stall() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stalled == nil {
		c.stalled = make(chan struct{})
	}
}

func (c *consumer) resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stalled != nil {
		close(c.stalled)
		c.stalled = nil
	}
}

// take returns the updates since the last call, and how many objects were decoded.
func (c *consumer) take() (updates []storeclient.Update[storeclient.Object], decoded int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	updates, decoded, c.updates, c.decoded = c.updates, c.decoded, nil, 0
	return updates, decoded
}

// changes returns the changes since the last call, as +key and -key.
func (c *consumer) changes() string {
	var changes []string
	updates, _ := c.take()
	for _, update := range updates {
		for _, item := range update.Changed {
			changes = append(changes, "+"+item.String())
		}
		for _, key := range update.Deleted {
			changes = append(changes, "-"+key.String())
		}
	}
	return strings.Join(changes, " ")
}

// content returns the view, having checked that the notifications and the sizes add up to it.
func (c *consumer) content() map[string]string {
	c.t.Helper()
	items, status := c.List()
	content, size := map[string]string{}, 0
	for _, item := range items {
		content[item.String()] = string(item.Value.JSON)
		size += len(item.Value.JSON)
		if item.Value.Origin != nil {
			size += len(item.Value.Origin.Source)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if status.Synced && !maps.Equal(content, c.copy) {
		c.t.Fatalf("the notifications do not add up to the view:\n%s", cmp.Diff(content, c.copy))
	}
	if status.Objects != len(items) || status.Bytes != uint64(size) {
		c.t.Fatalf("the status is %+v for %d objects of %d bytes", status, len(items), size)
	}
	return content
}

// want checks the state, the freshness that goes with it, and the keys.
func (c *consumer) want(state storeclient.State, keys ...string) {
	c.t.Helper()
	c.content()
	items, status := c.List()
	var got []string
	for _, item := range items {
		got = append(got, item.String())
	}
	fresh := state == storeclient.Ready || state == storeclient.Absent
	if status.State != state || status.Fresh() != fresh || !cmp.Equal(got, keys) {
		c.t.Fatalf("got %q, fresh %v, %+v\nwant %q, %s", got, status.Fresh(), status, keys, state)
	}
}

func (c *consumer) wantMessage(part string) {
	c.t.Helper()
	if got := c.Status().Message; !strings.Contains(got, part) {
		c.t.Fatalf("the message is %q, want it to contain %q", got, part)
	}
}
