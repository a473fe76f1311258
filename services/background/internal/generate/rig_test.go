package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/services/background/internal/inbox"
	"github.com/plimsoll-io/plimsoll/services/background/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/discovery/builtin"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/settings"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

const (
	ownNamespace = "plimsoll"
	absent       = "absent"
	thePolicy    = "ClusterPolicy p"
	policyCRD    = "CustomResourceDefinition clusterpolicies.kyverno.io"
)

// rig runs a Controller on a fakeCluster, with a fake clock. Each of its steps waits until the controller is idle.
type rig struct {
	*fakeCluster
	t          *testing.T
	inbox      *inbox.Inbox
	stop       func()
	stale      atomic.Bool
	traffic    traffic
	reportsLag atomic.Bool

	policyMu sync.Mutex // guards current, and the resourceVersion that it was loaded from
	loaded   string
	current  *snapshot.Snapshot
	swapped  wakeup.Signal
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, swapped: wakeup.New()}
		r.fakeCluster = &fakeCluster{revisions: []clusterState{{}}, changed: r.loadPolicy}
		r.put(policyCRD, "{}")
		r.put("Namespace shop", "{}")
		r.start()
		defer func() { r.stop() }()
		test(r)
	})
}

func (r *rig) start() {
	log, metrics, leading := slog.New(slog.DiscardHandler), prometheus.NewRegistry(), func() bool { return true }
	r.inbox = inbox.New(inbox.Config{Cluster: r.fakeCluster, Namespace: ownNamespace, Leading: leading, Log: log, Metrics: metrics})
	controller := New(Config{
		Cluster: slowCluster{r.fakeCluster, &r.traffic}, Subscribe: r.subscribe, Policies: r, Inbox: r.inbox, Record: func(kube.Event) {}, Leading: leading,
		CheckCalls: refuseCalls, Log: log, Metrics: metrics, Namespace: ownNamespace, Excluded: []string{"kube-system", ownNamespace}, Resync: time.Hour,
		Report: func(*backgroundv1.Review) { r.traffic.reported.Add(1) }, ReportsLag: r.reportsLag.Load,
	})
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() { controller.Run(ctx) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
	r.settle()
}

func (r *rig) whileDown(events func()) {
	r.stop()
	events()
	r.start()
}

func (r *rig) settle() {
	time.Sleep(5 * time.Second)
	synctest.Wait()
}

func (r *rig) Fresh() bool                          { return !r.stale.Load() }
func (r *rig) Listen(context.Context) wakeup.Signal { return r.swapped }

func (r *rig) Current() *snapshot.Snapshot {
	r.policyMu.Lock()
	defer r.policyMu.Unlock()
	return r.current
}

// loadPolicy plays the catalog, for the one policy that a test has.
func (r *rig) loadPolicy() {
	r.policyMu.Lock()
	defer r.policyMu.Unlock()
	stored, version := cmp.Or(r.find(at(thePolicy)), r.find(at("GeneratingPolicy p"))), "none"
	if stored != nil {
		version = stored.GetResourceVersion()
	}
	if version == r.loaded {
		return
	}
	r.loaded = version
	listed := []string{"list"}
	next := &snapshot.Snapshot{Env: policy.Env{Objects: r}, State: catalog.State{Settings: &settings.Settings{}, Compiler: engine.Builtin()}}
	next.APIs = discovery.NewIndex(storeclient.Discovery{Resources: []storeclient.APIResource{
		{Version: "v1", Kind: "Namespace", Plural: "namespaces", Verbs: listed},
		{Version: "v1", Kind: "ConfigMap", Plural: "configmaps", Namespaced: true, Verbs: listed},
		{Version: "v1", Kind: "ServiceAccount", Plural: "serviceaccounts", Namespaced: true, Verbs: listed},
		{Group: "apps", Version: "v1", Kind: "ReplicaSet", Plural: "replicasets", Namespaced: true, Verbs: listed},
	}})
	next.Env.Kinds = next.APIs
	if stored != nil && !policy.IsIgnored(stored.GetLabels()) {
		document, _ := json.Marshal(stored.Object)
		entry := catalogtest.Entries(r.t, string(document))[0]
		entry.Object.UID, entry.Generation = string(stored.GetUID()), stored.GetGeneration()
		next.Entries = []*catalog.Entry{entry}
	}
	if r.current == nil || versionsOf(next) != versionsOf(r.current) {
		r.current = next
		r.swapped.Raise()
	}
}

func versionsOf(s *snapshot.Snapshot) (versions string) {
	for _, entry := range s.Entries {
		versions += fmt.Sprint(entry.Object.UID, entry.Generation, entry.Policy.Info().Annotations)
	}
	return versions
}

// Read implements policy.Objects, for single objects.
func (r *rig) Read(_ context.Context, query policy.Query) (map[string]any, error) {
	ref := kube.Ref{Resource: query.Resource, Namespace: query.Namespace, Name: query.Name}
	defer r.traffic.request("get", ref)()
	object := r.find(ref)
	if object == nil {
		return nil, policy.ErrNotFound
	}
	return object.Object, nil
}

// at reads "Kind namespace/name" or "Kind name".
func at(name string) kube.Ref {
	kind, key, _ := strings.Cut(name, " ")
	group := map[string]string{
		"ClusterPolicy": "kyverno.io", "GeneratingPolicy": "policies.kyverno.io", "CustomResourceDefinition": "apiextensions.k8s.io", "ReplicaSet": "apps",
	}[kind]
	ref := kube.Ref{Resource: schema.GroupVersionResource{Group: group, Version: "v1", Resource: builtin.Plural(kind)}, Name: key}
	if namespace, name, found := strings.Cut(key, "/"); found {
		ref.Namespace, ref.Name = namespace, name
	}
	return ref
}

// merge puts YAML into an object, as a user does, and creates it if there is none.
func (r *rig) merge(name, content string) {
	r.t.Helper()
	ref, patch := at(name), map[string]any{}
	check(r.t, yaml.Unmarshal([]byte(content), &patch))
	object := r.find(ref)
	if object == nil {
		object = &unstructured.Unstructured{}
		object.SetGroupVersionKind(ref.Resource.GroupVersion().WithKind(strings.Fields(name)[0]))
	}
	object, err := merged(object, patch)
	check(r.t, err)
	r.store(ref, object, "kubectl")
}

func (r *rig) put(name, content string) {
	r.t.Helper()
	r.merge(name, content)
	r.settle()
}

func (r *rig) remove(name string) {
	r.store(at(name), nil, "kubectl")
	r.settle()
}

// setRule gives the policy one rule, for the ServiceAccounts of the namespace shop.
func (r *rig) setRule(rule string) {
	r.t.Helper()
	r.put(thePolicy, "spec: {rules: [{name: r, match: {resources: {kinds: [ServiceAccount], namespaces: [shop]}}, "+rule+"}]}")
}

// createAs hands over the review of a creation, as admission does, and stores the object unless that is refused.
func (r *rig) createAs(user, name string, stored bool) {
	r.t.Helper()
	ref := at(name)
	object := map[string]any{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": map[string]any{
		"namespace": ref.Namespace, "name": ref.Name, "uid": fmt.Sprint("uid-", len(r.revisions)),
	}}
	if live := r.find(ref); live != nil {
		object = live.Object
	}
	review, err := policy.EncodeReview(&policy.Request{
		UID: user + name, Operation: policy.Create, User: policy.User{Username: user}, Kind: schema.GroupVersionKind{Version: "v1", Kind: "ServiceAccount"},
		Resource: ref.Resource, Namespace: ref.Namespace, Name: ref.Name, Object: object,
	})
	check(r.t, err)
	_, err = r.inbox.Receive(r.t.Context(), &backgroundv1.ForwardRequest{Review: review, Rules: []*backgroundv1.Rule{{PolicyKind: "ClusterPolicy", PolicyName: "p", Name: "r"}}})
	check(r.t, err)
	if stored {
		r.merge(name, "{}")
	}
	r.settle()
}

// expect compares the data of ConfigMaps in shop, given as pairs of a name and what fmt prints.
func (r *rig) expect(pairs ...string) {
	r.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		got := absent
		if object := r.find(at("ConfigMap shop/" + pairs[i])); object != nil {
			got = strings.TrimSuffix(strings.TrimPrefix(fmt.Sprint(object.Object["data"]), "map["), "]")
		}
		if got != pairs[i+1] {
			r.t.Errorf("the ConfigMap %s is %q, want %q", pairs[i], got, pairs[i+1])
		}
	}
}

// expectWrites compares the service's writes since the last call.
func (r *rig) expectWrites(want string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Join(r.writes, ", "); got != want {
		r.t.Errorf("the writes were %q, want %q", got, want)
	}
	r.writes = nil
}

func (r *rig) expectCondition(want string) {
	r.t.Helper()
	var stored struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	check(r.t, r.Get(r.t.Context(), at(thePolicy), &stored))
	if want == "" && len(stored.Status.Conditions) == 0 {
		return
	}
	if c := stored.Status.Conditions; want == "" || len(c) != 1 || !strings.HasPrefix(c[0].Reason+": "+c[0].Message, want) {
		r.t.Errorf("the conditions are %+v, want %q", c, want)
	}
}

func refuseCalls(calls []policy.Call) error {
	if len(calls) > 0 {
		return errors.New("cannot call " + calls[0].Origin)
	}
	return nil
}
