package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/cleanuptest"
	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/deleter"
	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/policies"
	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const (
	policyKey = "deletingpolicies/p"
	notKept   = "!object.metadata.?labels.?keep.hasValue()"
)

// rig is a scheduler that deletes one object a second. It is also its own catalog, and the source of lookups.
// A bubble's clock starts on the hour.
type rig struct {
	forbidden atomic.Bool
	reviews   atomic.Int32
	*cleanuptest.Cluster
	t               *testing.T
	config          Config
	spans           *tracetest.SpanRecorder
	stale, deposed  atomic.Bool
	version         atomic.Uint64
	changed         chan struct{}
	stop            func()
	mu              sync.Mutex // guards the fields below
	policies        []*policies.Policy
	exceptions      []*cleanupplan.Exception
	settings        cleanupplan.Settings
	lookupErr       error
	lookups, answer int
}

func inBubble(t *testing.T, pods string, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Cluster: cleanuptest.New(t), t: t, spans: tracetest.NewSpanRecorder(), changed: make(chan struct{}, 1)}
		r.config = Config{
			Catalog: r, Cluster: r.Cluster, Env: policy.Env{Objects: r}, Protection: cleanupplan.Protection{Namespaces: cleanupplan.SystemNamespaces()},
			Deleter: &deleter.Deleter{Client: r.Cluster, Limiter: rate.NewLimiter(1, 1), Leading: func() bool { return !r.deposed.Load() }},
			Settings: func(context.Context) (settings cleanupplan.Settings, _ error) {
				r.locked(func() { settings = r.settings })
				return settings, nil
			},
			May: func(context.Context, string, kube.Ref) (bool, error) {
				r.reviews.Add(1)
				return !r.forbidden.Load(), nil
			},
			Record: r.Record, Metrics: NewMetrics(prometheus.NewRegistry()), Log: slog.New(slog.DiscardHandler),
			Tracer: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans)).Tracer(""),
		}
		for name := range strings.FieldsSeq(pods) {
			r.Pod(name, "")
		}
		r.start()
		defer func() { r.stop() }()
		test(r)
	})
}

func (r *rig) start() {
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() { Run(ctx, r.config) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
}

func (r *rig) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *rig) notify() {
	r.changed <- struct{}{}
	synctest.Wait()
}

// hourly stores and streams the policy p.
func (r *rig) hourly(annotations, condition string) {
	r.stream(r.Create(fmt.Sprintf(`{apiVersion: policies.kyverno.io/v1, kind: DeletingPolicy, metadata: {name: p, annotations: {%s}}, spec: {
		schedule: '@hourly', matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [pods]}]},
		conditions: [{name: c, expression: "%s"}]}}`, annotations, condition)))
}

func (r *rig) stream(document []byte) {
	kinds := engine.Builtin().Kinds()
	kind := kinds[slices.IndexFunc(kinds, func(k engine.Kind) bool { return k.Kind == "DeletingPolicy" })]
	r.locked(func() {
		r.policies = []*policies.Policy{policies.NewPolicy(engine.Builtin(), kind, storeclient.Object{JSON: document})}
	})
	r.notify()
}

// at moves the clock to a time on the first day, and checks which Pods are left then.
func (r *rig) at(clock, want string) {
	r.t.Helper()
	then, err := time.ParseDuration(clock)
	if err != nil {
		r.t.Fatal(err)
	}
	time.Sleep(time.Until(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).Add(then)))
	synctest.Wait()
	if got := strings.Join(r.Pods(), " "); got != want {
		r.t.Fatalf("at %s the Pods are %q, want %q", clock, got, want)
	}
}

func (r *rig) shows(kind, want string) {
	r.t.Helper()
	var stored storedPolicy
	if err := r.Get(r.t.Context(), r.Policies()[0].Ref(), &stored); err != nil {
		r.t.Fatal(err)
	}
	if c := meta.FindStatusCondition(stored.Status.List(policy.Traits{NestedStatus: true}), kind); c == nil || !strings.HasPrefix(c.Reason+": "+c.Message, want) {
		r.t.Errorf("the condition %s is %+v, want %q", kind, c, want)
	}
}

// once runs f before the first such request.
func (r *rig) once(request string, f func()) {
	var once sync.Once
	r.Before(func(got string) error {
		if got == request {
			once.Do(f)
		}
		return nil
	})
}

func (r *rig) failing(prefix string, err error) {
	r.Before(func(request string) error {
		if strings.HasPrefix(request, prefix) {
			return err
		}
		return nil
	})
}

func (r *rig) Changed() <-chan struct{}    { return r.changed }
func (r *rig) Discovery() *discovery.Index { return cleanuptest.Discovery() }
func (r *rig) Version() uint64             { return r.version.Load() }

func (r *rig) Policies() (policies []*policies.Policy) {
	r.locked(func() { policies = r.policies })
	return policies
}

func (r *rig) Fresh(*policies.Policy) error {
	if r.stale.Load() {
		return errors.New("stale")
	}
	return nil
}

func (r *rig) Attachments(p *policies.Policy) (exceptions cleanupplan.Exceptions, _ []*engine.Policy, err error) {
	r.locked(func() { exceptions, err = cleanupplan.ExceptionsFor(p.Compiled.Info(), r.exceptions) })
	return exceptions, nil, err
}

func (r *rig) except(trusted bool, expression string) {
	document := `{"apiVersion": "policies.kyverno.io/v1", "kind": "PolicyException", "metadata": {"name": "e", "namespace": "shop"},
		"spec": {"policyRefs": [{"kind": "DeletingPolicy", "name": "p"}], "matchConditions": [{"name": "c", "expression": "` + expression + `"}]}}`
	r.locked(func() {
		r.exceptions = []*cleanupplan.Exception{cleanupplan.NewException(engine.Builtin(), "e", []byte(document), trusted)}
	})
	r.version.Add(1)
}

func (r *rig) Read(context.Context, policy.Query) (map[string]any, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lookups++
	return map[string]any{"answer": int64(r.answer)}, r.lookupErr
}
