package lookup

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

func core(resource string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Version: "v1", Resource: resource}
}

func configMaps(namespace, name string) policy.Query {
	return policy.Query{Resource: core("configmaps"), Namespace: namespace, Name: name}
}

func reading(name string, reads ...policy.Query) *policy.Info {
	return &policy.Info{Kind: schema.GroupVersionKind{Kind: "ClusterPolicy"}, Name: name, Reads: reads}
}

func configMap(namespace, name, tier string) *storev1.Object {
	return stored(namespace, name, fmt.Sprintf(
		`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"namespace":%q,"name":%q,"labels":{"tier":%q}}}`, namespace, name, tier))
}

func stored(namespace, name, text string) *storev1.Object {
	return &storev1.Object{Key: &storev1.Key{Namespace: namespace, Name: name}, Json: []byte(text)}
}

func manyConfigMaps(count int) []*storev1.Object {
	objects := make([]*storev1.Object, count)
	for i := range objects {
		objects[i] = configMap("shop", fmt.Sprint("cm-", i), "web")
	}
	return objects
}

// fakeStore sends each subscriber a snapshot, then heartbeats and whatever a test pushes.
// The integration tests hold the same code against the real store.
type fakeStore struct {
	storev1.UnimplementedStoreServiceServer
	// silent stops snapshots and heartbeats.
	silent     atomic.Bool
	opened     atomic.Int64
	completeTo atomic.Uint64

	mu      sync.Mutex // guards the rest
	objects map[string][]*storev1.Object
	streams map[*storev1.SubscribeRequest]chan *storev1.SubscribeResponse
}

func (f *fakeStore) hold(resource string, objects ...*storev1.Object) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.objects[resource] = objects
}

func (f *fakeStore) push(resource string, message *storev1.SubscribeResponse) {
	f.mu.Lock()
	for request, stream := range f.streams {
		if request.GetResource() == resource {
			stream <- message
		}
	}
	f.mu.Unlock()
	synctest.Wait()
}

// subscribed lists the resources of the open streams.
func (f *fakeStore) subscribed() (resources []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for request := range f.streams {
		resources = append(resources, request.GetResource())
	}
	slices.Sort(resources)
	return resources
}

func (f *fakeStore) attach(request *storev1.SubscribeRequest) chan *storev1.SubscribeResponse {
	f.mu.Lock()
	defer f.mu.Unlock()
	snapshot := &storev1.SubscribeResponse{Snapshot: true, Synced: &storev1.Synced{}, Revision: 7}
	for _, object := range f.objects[request.GetResource()] {
		namespace, names := request.GetNamespace(), request.GetNames()
		if (namespace == "" || namespace == object.GetKey().GetNamespace()) && (names == nil || slices.Contains(names, object.GetKey().GetName())) {
			snapshot.Objects = append(snapshot.Objects, object)
		}
	}
	pushed := make(chan *storev1.SubscribeResponse, 1)
	if !f.silent.Load() {
		pushed <- snapshot
	}
	f.streams[request] = pushed
	f.opened.Add(1)
	return pushed
}

func (f *fakeStore) Subscribe(request *storev1.SubscribeRequest, stream grpc.ServerStreamingServer[storev1.SubscribeResponse]) error {
	opened, pushed := time.Now(), f.attach(request)
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.streams, request)
	}()
	for {
		next := &storev1.SubscribeResponse{}
		select {
		case <-stream.Context().Done():
			return nil
		case next = <-pushed:
		case <-time.After(2 * time.Second):
		}
		if f.silent.Load() {
			continue
		}
		err := stream.Send(next)
		if err == nil && next.GetStatus() == nil {
			err = stream.Send(&storev1.SubscribeResponse{Status: &storev1.Status{
				State: storev1.State_STATE_READY, StreamAge: durationpb.New(time.Since(opened)), HeardAgo: durationpb.New(0),
				CompleteTo: f.completeTo.Load(),
			}})
		}
		if err != nil {
			return err
		}
	}
}

func (f *fakeStore) WatchDiscovery(_ *storev1.WatchDiscoveryRequest, stream grpc.ServerStreamingServer[storev1.WatchDiscoveryResponse]) error {
	err := stream.Send(&storev1.WatchDiscoveryResponse{Discovery: &storev1.Discovery{GroupVersions: []*storev1.GroupVersion{{
		Version: "v1",
		Resources: []*storev1.Resource{
			{Plural: "configmaps", Kind: "ConfigMap", Namespaced: true},
			{Plural: "namespaces", Kind: "Namespace"},
		},
	}}}})
	<-stream.Context().Done()
	return err
}

// fakeAPI is an API server that needs no socket.
type fakeAPI struct {
	mu       sync.Mutex // guards requests
	requests []string
	handle   http.HandlerFunc
}

func (f *fakeAPI) RoundTrip(request *http.Request) (*http.Response, error) {
	f.mu.Lock()
	f.requests = append(f.requests, request.Method+" "+request.URL.RequestURI())
	f.mu.Unlock()
	recorder := httptest.NewRecorder()
	f.handle(recorder, request)
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

func (f *fakeAPI) sent() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.requests)
}

func (f *fakeAPI) answer(status int, body string) {
	f.handle = func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// rig is Sources between a fake store and a fake API server.
type rig struct {
	*Sources
	t       testing.TB
	fake    *fakeStore
	api     *fakeAPI
	metrics *prometheus.Registry
}

type mode bool

const (
	withCluster mode = true
	withFolder  mode = false
)

func newRig(t testing.TB, cluster mode, args ...string) *rig {
	t.Helper()
	r := &rig{t: t, api: &fakeAPI{}, metrics: prometheus.NewPedanticRegistry(), fake: &fakeStore{
		objects: map[string][]*storev1.Object{}, streams: map[*storev1.SubscribeRequest]chan *storev1.SubscribeResponse{},
	}}
	r.api.answer(http.StatusInternalServerError, "")
	config := Config{Store: r.fake.serve(t), Metrics: r.metrics, Log: slog.New(slog.DiscardHandler)}
	flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
	config.Flags.Register(flags)
	err := flags.Parse(args)
	if err == nil && cluster {
		config.Cluster, err = kube.New(&rest.Config{Host: "http://127.0.0.1", Transport: r.api, QPS: -1})
	}
	if err == nil {
		r.Sources, err = New(config)
	}
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = r.Run(t.Context()) }()
	return r
}

func (f *fakeStore) serve(t testing.TB) *storeclient.Client {
	t.Helper()
	listener := bufconn.Listen(1 << 20)
	server := grpc.NewServer(grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second}))
	storev1.RegisterStoreServiceServer(server, f)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	client, err := storeclient.New(storeclient.Config{
		Addresses: []string{"passthrough:///store"}, TLS: &tls.Config{MinVersion: tls.VersionTLS13},
		DialOptions: []grpc.DialOption{
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }),
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// want returns once the subscriptions have settled.
func (r *rig) want(policies ...*policy.Info) {
	r.Want(policies)
	synctest.Wait()
}

func (r *rig) tryRead(query policy.Query) (map[string]any, error) {
	return r.Env().Objects.Read(r.t.Context(), query)
}

func (r *rig) read(query policy.Query) map[string]any {
	r.t.Helper()
	answer, err := r.tryRead(query)
	if err != nil {
		r.t.Fatal(err)
	}
	return answer
}

// names reads a list and returns namespace/name for each item.
func (r *rig) names(query policy.Query) []string {
	r.t.Helper()
	names := []string{}
	for _, item := range r.read(query)["items"].([]any) {
		metadata := jsonvalue.Object(item, "metadata")
		names = append(names, jsonvalue.String(metadata, "namespace")+"/"+jsonvalue.String(metadata, "name"))
	}
	return names
}

// metric sums the samples that have a label with the given value.
func (r *rig) metric(name, labelValue string) (sum float64) {
	r.t.Helper()
	families, err := r.metrics.Gather()
	if err != nil {
		r.t.Fatal(err)
	}
	for _, family := range families {
		for _, sample := range family.GetMetric() {
			for _, label := range sample.GetLabel() {
				if family.GetName() == name && label.GetValue() == labelValue {
					sum += sample.GetCounter().GetValue() + sample.GetGauge().GetValue()
				}
			}
		}
	}
	return sum
}

func asJSON(t testing.TB, value any) string {
	t.Helper()
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
