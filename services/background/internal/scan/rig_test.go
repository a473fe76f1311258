package scan

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/background/internal/pending"
	"github.com/plimsoll-io/plimsoll/services/background/internal/reports"
	"github.com/plimsoll-io/plimsoll/services/background/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/settings"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// fakeCluster is a cluster and a store. Its methods may be called while a scan runs.
type fakeCluster struct {
	t    *testing.T
	stop func()
	// silent is a store that never answers a subscription.
	silent bool

	mu sync.Mutex
	// objects has JSON by resource, and then by namespace/name.
	objects   map[string]map[string][]byte
	watches   map[string]func(storeclient.Update[struct{}])
	snapshot  *snapshot.Snapshot
	stale     bool
	refuse    func(verb string, ref kube.Ref) error
	requests  map[string]int
	obstacles []string
	// labels are those of Namespaces, as lookups see them.
	labels  map[string]map[string]any
	metrics *Metrics
	pending *pending.Queue
}

func servedAPIs(failed []string, plurals ...string) *discovery.Index {
	verbs, d := []string{"list", "delete"}, storeclient.Discovery{Failed: failed}
	for _, r := range []storeclient.APIResource{
		{Version: "v1", Kind: "Pod", Plural: "pods", Namespaced: true, Verbs: verbs},
		{Group: "example.io", Version: "v1", Kind: "Widget", Plural: "widgets", Namespaced: true, Verbs: verbs},
		{Group: "wgpolicyk8s.io", Version: "v1alpha2", Kind: "PolicyReport", Plural: "policyreports", Namespaced: true, Verbs: verbs},
		{Group: "wgpolicyk8s.io", Version: "v1alpha2", Kind: "ClusterPolicyReport", Plural: "clusterpolicyreports", Verbs: verbs},
	} {
		if !slices.Contains(plurals, "-"+r.Plural) {
			d.Resources = append(d.Resources, r)
		}
	}
	return discovery.NewIndex(d)
}

// wants is a policy that passes the objects whose label v has a value.
func wants(t *testing.T, resource, value string) *catalog.Entry {
	text := catalogtest.Validating(strings.NewReplacer(", ", "-", "'*'", "all").Replace(resource), resource, "object.metadata.labels.v == '"+value+"'")
	return catalogtest.Entries(t, strings.Replace(text, `apiGroups: [""]`, `apiGroups: ["*"]`, 1))[0]
}

// newCluster has so many Pods, ten to a namespace, and a policy that they pass.
func newCluster(t *testing.T, pods int) *fakeCluster {
	w := &fakeCluster{
		t: t, labels: map[string]map[string]any{}, metrics: NewMetrics(prometheus.NewRegistry()),
		watches: map[string]func(storeclient.Update[struct{}]){}, requests: map[string]int{},
		objects:  map[string]map[string][]byte{"pods": {}, "widgets": {}, "policyreports": {}},
		snapshot: &snapshot.Snapshot{State: catalog.State{Settings: &settings.Settings{}, APIs: servedAPIs(nil)}},
	}
	w.snapshot.Env.Objects = w
	w.pending = pending.New(pending.Config{Leading: func() bool { return true }, Metrics: prometheus.NewRegistry()})
	for i := range pods {
		w.put("pods", i, "1")
	}
	w.enforce(wants(t, "pods", "1"))
	return w
}

func (w *fakeCluster) do(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *fakeCluster) publish(change func(*snapshot.Snapshot)) {
	w.do(func() {
		next := *w.snapshot
		change(&next)
		w.snapshot = &next
	})
}

func (w *fakeCluster) enforce(entries ...*catalog.Entry) {
	w.publish(func(s *snapshot.Snapshot) { s.Entries = entries })
}

func (w *fakeCluster) put(resource string, i int, value string) {
	key := storeclient.Key{Namespace: fmt.Sprintf("n%04d", i/10), Name: fmt.Sprintf("o%05d", i)}
	w.do(func() {
		w.objects[resource][key.String()] = fmt.Appendf(nil, `{"metadata": {"namespace": %q, "name": %q, "uid": "%s-%d", "labels": {"v": %q}}}`, key.Namespace, key.Name, resource, i, value)
		if notify := w.watches[resource]; notify != nil {
			notify(storeclient.Update[struct{}]{Changed: []storeclient.Item[struct{}]{{Key: key}}, Status: storeclient.Status{State: storeclient.Ready}})
		}
	})
}

// start begins a term that writes 100 reports a second.
func (w *fakeCluster) start() {
	ctx, cancel := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	w.stop = func() { cancel(); running.Wait() }
	w.t.Cleanup(w.stop)
	running.Go(func() {
		Run(ctx, Config{
			Cluster: w, Policies: w, Watch: w.watch, Pending: w.pending, Types: []policy.RuleType{policy.Validate, policy.Mutate, policy.MutateExisting, policy.Generate},
			Explain: func(entry *catalog.Entry, err error) {
				w.do(func() { w.obstacles = append(w.obstacles, fmt.Sprint(entry.Object.Name, ": ", err)) })
			},
			API: reports.WGPolicy(), Interval: time.Hour, Workers: 4, Limiter: rate.NewLimiter(100, 1), Keep: objectscan.Outcomes(),
			Metrics: w.metrics, Log: slog.New(slog.DiscardHandler),
		})
	})
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *fakeCluster) watch(_ context.Context, s storeclient.Subscription, notify func(storeclient.Update[struct{}])) {
	w.do(func() { w.watches[s.Resource] = notify })
	if !w.silent {
		notify(storeclient.Update[struct{}]{Reset: true})
	}
}

func (w *fakeCluster) Current() (current *snapshot.Snapshot) {
	w.do(func() { current = w.snapshot })
	return current
}

func (w *fakeCluster) Fresh() (fresh bool) {
	w.do(func() { fresh = !w.stale })
	return fresh
}

func (w *fakeCluster) request(verb string, ref kube.Ref, then func(objects map[string][]byte)) (err error) {
	w.do(func() {
		w.requests[verb+" "+ref.Resource.Resource]++
		if w.refuse != nil {
			err = w.refuse(verb, ref)
		}
		if err == nil {
			then(w.objects[ref.Resource.Resource])
		}
	})
	return err
}

// Scan serves the objects as they were when it began, as a paged list does.
func (w *fakeCluster) Scan(_ context.Context, ref kube.Ref, options metav1.ListOptions, _ bool, each func([]byte) error) error {
	var items [][]byte
	var err error
	if name, one := strings.CutPrefix(options.FieldSelector, "metadata.name="); one {
		err = w.request("get", ref, func(objects map[string][]byte) {
			if item := objects[ref.Namespace+"/"+name]; item != nil {
				items = append(items, item)
			}
		})
	} else {
		err = w.request("list", ref, func(objects map[string][]byte) {
			for _, key := range slices.Sorted(maps.Keys(objects)) {
				if ref.Namespace == "" || strings.HasPrefix(key, ref.Namespace+"/") {
					items = append(items, objects[key])
				}
			}
		})
	}
	for ; err == nil && len(items) > 0; items = items[1:] {
		err = each(items[0])
	}
	return err
}

// Create counts as an apply.
func (w *fakeCluster) Create(ctx context.Context, ref kube.Ref, object, _ any) (err error) {
	w.do(func() {
		if w.objects[ref.Resource.Resource][ref.Namespace+"/"+ref.Name] != nil {
			err = apierrors.NewAlreadyExists(ref.Resource.GroupResource(), ref.Name)
		}
	})
	if err != nil {
		return err
	}
	return w.ApplyAs(ctx, ref, "", object)
}

// Read gives an empty object for any lookup but that of a Namespace.
func (w *fakeCluster) Read(_ context.Context, query policy.Query) (object map[string]any, err error) {
	if query.Resource.Resource == "namespaces" {
		w.do(func() { object = map[string]any{"metadata": map[string]any{"labels": w.labels[query.Name]}} })
		return object, nil
	}
	return map[string]any{}, w.request("get", kube.Ref{Resource: query.Resource}, func(map[string][]byte) {})
}

func (w *fakeCluster) ApplyAs(_ context.Context, ref kube.Ref, _ string, object any) error {
	return w.request("apply", ref, func(objects map[string][]byte) { objects[ref.Namespace+"/"+ref.Name] = object.([]byte) })
}

func (w *fakeCluster) Delete(_ context.Context, ref kube.Ref, options metav1.DeleteOptions) error {
	if options.Preconditions == nil {
		w.t.Errorf("%v was deleted without preconditions", ref)
	}
	return w.request("delete", ref, func(objects map[string][]byte) { delete(objects, ref.Namespace+"/"+ref.Name) })
}

// asked returns the number of each request since the last call.
func (w *fakeCluster) asked() (requests map[string]int) {
	w.do(func() { requests, w.requests = w.requests, map[string]int{} })
	return requests
}

func (w *fakeCluster) summary() (sum objectscan.Summary) {
	w.do(func() {
		for _, stored := range w.objects["policyreports"] {
			var report struct{ Summary objectscan.Summary }
			if err := json.Unmarshal(stored, &report); err != nil {
				w.t.Error(err)
			}
			sum.Pass, sum.Fail = sum.Pass+report.Summary.Pass, sum.Fail+report.Summary.Fail
		}
	})
	return sum
}

func (w *fakeCluster) wantResults(passes, fails int) {
	w.t.Helper()
	if got := w.summary(); got.Pass != passes || got.Fail != fails {
		w.t.Errorf("the reports have %s; want %d passes and %d failures", got, passes, fails)
	}
}

func (w *fakeCluster) wantObstacles(want ...string) {
	w.t.Helper()
	var got []string
	w.do(func() { got, w.obstacles = w.obstacles, nil })
	if !slices.Equal(got, want) {
		w.t.Errorf("the policies were told %q, want %q", got, want)
	}
}
