package expiry

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/cleanuptest"
	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/deleter"
	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/ttl"
)

// store is a view that holds what a test streams to it.
type store struct {
	mu      sync.Mutex // guards the fields below
	handler storeclient.Handler[Entry]
	entries map[storeclient.Key]Entry
	stale   bool
}

func (s *store) Discovery() *discovery.Index { return cleanuptest.Discovery() }
func (s *store) Discovered() <-chan struct{} { return nil }

func (s *store) Get(key storeclient.Key) (value Entry, found, fresh bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	value, found = s.entries[key]
	return value, found, !s.stale
}

func (s *store) List() (items []storeclient.Item[Entry], _ storeclient.Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, value := range s.entries {
		items = append(items, storeclient.Item[Entry]{Key: key, Value: value})
	}
	return items, storeclient.Status{}
}

func (s *store) setStale(stale bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stale = stale
}

type rig struct {
	*cleanuptest.Cluster
	t     *testing.T
	store *store
	began time.Time
}

func inBubble(t *testing.T, test func(rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := rig{cleanuptest.New(t), t, &store{entries: map[storeclient.Key]Entry{}}, time.Now()}
		go Run(t.Context(), Config{
			Subscribe: func(_ context.Context, _ storeclient.Subscription, handler storeclient.Handler[Entry]) View {
				r.store.handler = handler
				return r.store
			},
			Discovery: r.store, Cluster: r.Cluster, Interval: time.Minute, Grace: time.Minute,
			Deleter:    &deleter.Deleter{Client: r.Cluster, Limiter: rate.NewLimiter(rate.Inf, 0), Leading: func() bool { return true }},
			Protection: cleanupplan.Protection{Namespaces: cleanupplan.SystemNamespaces(), Managed: true},
			Record:     r.Record, Metrics: NewMetrics(prometheus.NewRegistry()), Log: slog.New(slog.DiscardHandler),
		})
		synctest.Wait()
		test(r)
	})
}

func label(value string) string { return "labels: {" + ttl.Label + ": '" + value + "'}" }

func (r rig) stream(document []byte) {
	var object metav1.PartialObjectMetadata
	if err := json.Unmarshal(document, &object); err != nil {
		r.t.Fatal(err)
	}
	key := storeclient.Key{Namespace: object.Namespace, Name: object.Name}
	entry := r.store.handler.Decode(storeclient.Object{Key: key, JSON: document})
	r.store.mu.Lock()
	r.store.entries[key] = entry
	r.store.mu.Unlock()
	r.store.handler.Notify(storeclient.Update[Entry]{Changed: []storeclient.Item[Entry]{{Key: key, Value: entry}}})
}

func (r rig) at(since time.Duration, want string) {
	r.t.Helper()
	time.Sleep(time.Until(r.began.Add(since)))
	synctest.Wait()
	if got := strings.Join(r.Pods(), " "); got != want {
		r.t.Fatalf("after %s the Pods are %q, want %q", since, got, want)
	}
}

func (r rig) said(parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(r.Events(), part) {
			r.t.Errorf("no Event has %q:\n%s", part, r.Events())
		}
	}
}

func TestEachFormatIsDeletedAtItsDeadline(t *testing.T) {
	for value, due := range map[string]time.Duration{
		"7s": 7 * time.Second, "61s": 61 * time.Second, "1.5h": 90 * time.Minute, "1d1min": 24*time.Hour + time.Minute,
		"2000-01-02": 24 * time.Hour, "2000-01-01T001011Z": 611 * time.Second,
	} {
		inBubble(t, func(r rig) {
			r.stream(r.Pod("a", label(value)))
			r.at(due-time.Millisecond, "a")
			r.at(due, "")
		})
	}
}

func TestTheLiveObjectDecides(t *testing.T) {
	inBubble(t, func(r rig) {
		for _, name := range []string{"extended", "garbled", "recreated", "unlabelled"} {
			r.stream(r.Pod(name, label("10s")))
		}
		r.at(9*time.Second, "extended garbled recreated unlabelled")
		// The store has not streamed any of this.
		r.Edit("pods/shop/extended", "metadata: {"+label("1h")+"}")
		r.Edit("pods/shop/garbled", "metadata: {"+label("1y2d")+"}")
		r.Edit("pods/shop/unlabelled", "metadata: {labels: null}")
		recreated := r.Pod("recreated", label("10s"))
		r.at(18*time.Second, "extended garbled recreated unlabelled")
		r.stream(recreated)
		r.at(59*time.Minute, "extended garbled unlabelled")
	})
}

func TestALabelTakenOffAtTheLastMomentSavesTheObject(t *testing.T) {
	inBubble(t, func(r rig) {
		r.Before(func(request string) error {
			if request == "delete pods/shop/a" {
				r.Edit("pods/shop/a", "metadata: {labels: null}")
			}
			return nil
		})
		r.stream(r.Pod("a", label("10s")))
		r.at(time.Hour, "a")
	})
}

func TestWhatIsKept(t *testing.T) {
	inBubble(t, func(r rig) {
		r.stream(r.Create("{apiVersion: v1, kind: Pod, metadata: {name: dns, namespace: kube-system, " + label("1s") + "}}"))
		r.stream(r.Pod("ambiguous", label("1y2s")))
		r.stream(r.Pod("managed", "labels: {"+ttl.Label+": 1s, app.kubernetes.io/managed-by: kyverno}"))
		r.stream(r.Pod("misspelt", label("1s")+", annotations: {"+ttl.PropagationAnnotation+": orphan}"))
		r.at(time.Hour, "dns ambiguous managed misspelt")
		r.said(`InvalidTTL: `+ttl.Label+` label value cannot be parsed`, `is "orphan"; expected Foreground, Background or Orphan`)
	})
}

func TestAnOverdueLabelGetsAGracePeriod(t *testing.T) {
	inBubble(t, func(r rig) {
		r.Pod("late", "")
		r.Pod("long-ago", "")
		r.at(time.Hour, "late long-ago")
		r.stream(r.Edit("pods/shop/late", "metadata: {"+label("5m")+"}"))
		// A new leader sees a label that has been there for long, and owes it no further grace.
		r.stream(r.Edit("pods/shop/long-ago", "metadata: {"+label("5m")+`, managedFields: [{time: '2000-01-01T00:30:00Z',
			fieldsV1: {'f:metadata': {'f:labels': {'f:`+ttl.Label+`': {}}}}}]}`))
		r.stream(r.Pod("born-overdue", label("0")))
		r.at(time.Hour+59*time.Second, "late")
		r.said("OverdueTTL: the TTL was over when it was set; remove the label " + ttl.Label + " before 2000-01-01T01:01:00Z")
		r.at(time.Hour+time.Minute, "")
	})
}

func TestTheSameKeyElsewhereCostsNoGrace(t *testing.T) {
	const key = "{'f:" + ttl.Label + "': {}}"
	for _, fields := range []string{"'f:metadata': {'f:annotations': " + key + "}", "'f:spec': {'f:template': {'f:metadata': {'f:labels': " + key + "}}}"} {
		inBubble(t, func(r rig) {
			r.Pod("a", "managedFields: [{time: '2000-01-01T00:00:00Z', fieldsV1: {"+fields+"}}]")
			r.at(time.Hour, "a")
			r.stream(r.Edit("pods/shop/a", "metadata: {"+label("5m")+"}"))
			r.at(time.Hour+59*time.Second, "a")
			r.at(time.Hour+time.Minute, "")
		})
	}
}

func TestDeletionWaitsForAFreshView(t *testing.T) {
	inBubble(t, func(r rig) {
		r.stream(r.Pod("a", label("10s")))
		r.store.setStale(true)
		r.at(time.Hour, "a")
		r.store.setStale(false)
		r.at(time.Hour+scanInterval, "")
	})
}

func TestARefusalIsRetriedAndHoldsUpNoOther(t *testing.T) {
	for _, refusal := range []error{apierrors.NewBadRequest("refused"), errors.New("refused")} {
		inBubble(t, func(r rig) {
			r.Before(func(request string) error {
				if request == "delete pods/shop/a" && time.Since(r.began) < time.Hour {
					return refusal
				}
				return nil
			})
			r.stream(r.Pod("a", label("10s")))
			r.stream(r.Pod("b", label("11s")))
			r.at(11*time.Second, "a")
			r.said("TTLError: failed to delete the object: refused")
			r.at(time.Hour+scanInterval, "")
		})
	}
}
