package lookup

import (
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func expectError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

func sameMap(a, b map[string]any) bool {
	return reflect.ValueOf(a).Pointer() == reflect.ValueOf(b).Pointer()
}

func selecting(query policy.Query, selector string) policy.Query {
	query.LabelSelector = selector
	return query
}

func TestCacheAnswersAndFollowsChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, withCluster)
		r.fake.hold("configmaps", configMap("a-b", "x", "db"), configMap("a", "y", "web"), configMap("a", "x", "db"))
		all, inA, inAB := configMaps("", ""), configMaps("a", ""), configMaps("a-b", "")
		r.want(reading("p", all))

		expect(t, "all", r.names(all), []string{"a/x", "a/y", "a-b/x"})
		expect(t, "one namespace", r.names(inA), []string{"a/x", "a/y"})
		expect(t, "a selector", r.names(selecting(all, "tier notin (web)")), []string{"a/x", "a-b/x"})
		expect(t, "an empty list", asJSON(t, r.read(configMaps("none", ""))),
			`{"apiVersion":"v1","items":[],"kind":"ConfigMapList","metadata":{"resourceVersion":"7"}}`)

		list, object := r.read(inAB), r.read(configMaps("a-b", "x"))
		r.fake.push("configmaps", &storev1.SubscribeResponse{
			Objects: []*storev1.Object{configMap("a", "w", "db"), configMap("a", "y", "db")},
			Deleted: []*storev1.Key{{Namespace: "a", Name: "x"}},
		})
		expect(t, "one namespace, changed", r.names(inA), []string{"a/w", "a/y"})
		expect(t, "a selector, changed", r.names(selecting(all, "tier notin (web)")), []string{"a/w", "a/y", "a-b/x"})
		if !sameMap(list, r.read(inAB)) || !sameMap(object, r.read(configMaps("a-b", "x"))) {
			t.Error("an answer that did not change is a new map")
		}
		expect(t, "API requests", r.api.sent(), nil)
		expect(t, "cached objects", r.metric("plimsoll_lookup_cached_objects", "configmaps"), 3)
	})
}

func TestWhatIsReadLive(t *testing.T) {
	labelled := policy.Query{Resource: core("configmaps"), Namespace: "shop", Fields: [][]string{{"metadata", "labels"}}}
	with := func(change func(*policy.Query)) policy.Query {
		query := labelled
		change(&query)
		return query
	}
	const list = "GET /api/v1/namespaces/shop/configmaps?limit=250"
	for name, test := range map[string]struct {
		query           policy.Query
		request, source string
	}{
		"asked for":       {with(func(q *policy.Query) { q.Live = true }), list, "live"},
		"a Secret":        {policy.Query{Resource: core("secrets"), Namespace: "shop", Name: "s"}, "GET /api/v1/namespaces/shop/secrets/s", "live"},
		"managedFields":   {with(func(q *policy.Query) { q.Fields = [][]string{{"metadata", "managedFields", "manager"}} }), list, "live"},
		"another field":   {with(func(q *policy.Query) { q.Fields = [][]string{{"data"}} }), list, "uncovered"},
		"a wider scope":   {with(func(q *policy.Query) { q.Namespace = "" }), "GET /api/v1/configmaps?limit=250", "uncovered"},
		"a miss":          {with(func(q *policy.Query) { q.Name = "new?#" }), "GET /api/v1/namespaces/shop/configmaps/new%3F%23", "miss"},
		"a bad selector":  {selecting(labelled, "a&=("), "GET /api/v1/namespaces/shop/configmaps?labelSelector=a%26%3D%28&limit=250", "uncovered"},
		"the wrong scope": {policy.Query{Resource: core("namespaces"), Namespace: "shop"}, "GET /api/v1/namespaces/shop/namespaces?limit=250", "uncovered"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, withCluster)
				r.fake.hold("configmaps", configMap("shop", "old", "web"))
				r.want(reading("p", labelled, policy.Query{Resource: core("secrets")}, policy.Query{Resource: core("\xff")}, policy.Query{Resource: core("namespaces")}))
				expect(t, "subscriptions", r.fake.subscribed(), []string{"configmaps", "namespaces"})

				if answer, err := r.tryRead(test.query); err == nil || errors.Is(err, policy.ErrNotFound) {
					t.Errorf("a failing API server gave %v, %v", answer, err)
				}
				expect(t, "API requests", r.api.sent(), []string{test.request})
				expect(t, "reads counted as "+test.source, r.metric("plimsoll_lookup_reads_total", test.source), 1)
			})
		})
	}
}

func TestUnhealthySubscriptionIsReadLive(t *testing.T) {
	report := func(state storev1.State) func(*rig) {
		return func(r *rig) {
			r.fake.push("configmaps", &storev1.SubscribeResponse{Status: &storev1.Status{State: state, Message: "why"}})
		}
	}
	for state, trouble := range map[string]func(*rig){
		"Forbidden":   report(storev1.State_STATE_FORBIDDEN),
		"Absent":      report(storev1.State_STATE_ABSENT),
		"Unavailable": report(storev1.State_STATE_UNAVAILABLE),
		"OverBudget":  report(storev1.State_STATE_OVER_BUDGET),
		"Invalid": func(r *rig) {
			r.fake.push("configmaps", &storev1.SubscribeResponse{Objects: []*storev1.Object{stored("shop", "bad", `{"a":1e999}`)}})
		},
		"Disconnected": func(r *rig) {
			r.fake.silent.Store(true)
			time.Sleep(11 * time.Second)
		},
	} {
		t.Run(state, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, withCluster)
				r.fake.hold("configmaps", configMap("shop", "cached", "web"))
				r.api.answer(http.StatusOK, `{"kind":"ConfigMapList","items":[{"metadata":{"namespace":"shop","name":"live"}}]}`)
				info := reading("p", configMaps("shop", ""))
				r.want(info)
				expect(t, "healthy", r.names(info.Reads[0]), []string{"shop/cached"})
				expect(t, "status", r.Cached(info)[0].String(), `configmaps in namespace "shop": cached (1 object, 2 KiB)`)

				trouble(r)
				expect(t, "unhealthy", r.names(info.Reads[0]), []string{"shop/live"})
				if status := r.Cached(info)[0]; !strings.Contains(status.String(), "read live ("+state+": ") {
					t.Errorf("the status is %q", status)
				}
			})
		})
	}
}

func TestSubscriptionsFollowPolicies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, withCluster)
		namespaces := policy.Query{Resource: core("namespaces")}
		r.want(reading("p", configMaps("shop", "a")), reading("q", namespaces))
		r.want(reading("renamed", configMaps("shop", "a"), namespaces))
		expect(t, "streams opened over an edit that reads the same", r.fake.opened.Load(), 2)

		r.want(reading("q", namespaces), &policy.Info{UsesRoles: true})
		expect(t, "with roles", r.fake.subscribed(), []string{"clusterrolebindings", "namespaces", "rolebindings"})
		r.want()
		expect(t, "with no policy", r.fake.subscribed(), nil)
	})
}

func TestSubscriptionsAreLimitedInNumber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, withCluster)
		tenant, shared := reading("tenant"), reading("shared", policy.Query{Resource: core("namespaces")})
		tenant.Namespace = "shop"
		for i := range maxSubscriptions {
			tenant.Reads = append(tenant.Reads, selecting(configMaps("shop", ""), fmt.Sprintf("n=%03d", i)))
		}
		r.want(tenant, shared)
		expect(t, "subscriptions", len(r.fake.subscribed()), maxSubscriptions)
		expect(t, "the cluster-wide policy is cached", r.Cached(shared)[0].Fresh, true)
		expect(t, "the last read", r.Cached(tenant)[maxSubscriptions-1].Message, "policies ask for more than 128 subscriptions")
	})
}

func TestBudgets(t *testing.T) {
	for flag, cause := range map[string]string{
		"--lookup-subscription-budget=100Ki": "the objects need more than the subscription's budget of 102400 bytes",
		"--lookup-cache-budget=100Ki":        "all subscriptions together need more than 102400 bytes, and this is the largest",
	} {
		t.Run(flag, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, withCluster, flag)
				// As JSON these are a tenth of the budget.
				r.fake.hold("configmaps", manyConfigMaps(100)...)
				r.api.answer(http.StatusOK, `{"kind":"ConfigMapList","items":[]}`)
				wide, narrow := reading("wide", configMaps("", "")), reading("narrow", configMaps("shop", "cm-1"))
				r.want(wide, narrow)

				expect(t, "wide", r.Cached(wide), []CachedData{{Data: "configmaps", State: "OverBudget", Message: cause}})
				r.read(narrow.Reads[0])
				r.read(wide.Reads[0])
				expect(t, "API requests", r.api.sent(), []string{"GET /api/v1/configmaps?limit=250"})
				expect(t, "open streams", len(r.fake.subscribed()), 1)

				r.fake.hold("configmaps", manyConfigMaps(10)...)
				time.Sleep(time.Minute)
				expect(t, "objects once they fit", len(r.names(wide.Reads[0])), 10)
			})
		})
	}
}

func TestReadsAllocateTheSameHoweverManyObjects(t *testing.T) {
	for _, count := range []int{100, 50_000} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, withCluster, "--lookup-subscription-budget=1Gi", "--lookup-cache-budget=1Gi")
			r.fake.hold("configmaps", manyConfigMaps(count)...)
			r.want(reading("p", configMaps("", "")))
			for _, query := range []policy.Query{configMaps("shop", "cm-42"), configMaps("", ""), selecting(configMaps("shop", ""), "tier=web")} {
				if allocations := testing.AllocsPerRun(20, func() { r.read(query) }); allocations > 0 {
					t.Errorf("%s among %d: %v allocations", describe(query), count, allocations)
				}
			}
		})
	}
}

func TestKeptListsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, withCluster)
		r.want(reading("p", configMaps("", "")))
		for i := range 2000 {
			r.read(selecting(configMaps("", ""), fmt.Sprint("n=", i)))
		}
		memo := &r.current.Load().byResource[core("configmaps")][0].lists
		if kept := len(memo.lists); kept == 0 || kept > memoBaseBytes/listOverhead {
			t.Errorf("%d lists are kept", kept)
		}
	})
}

func TestFolder(t *testing.T) {
	for name, reads := range map[string][]policy.Query{
		"subscribed":     {configMaps("", ""), {Resource: core("namespaces")}},
		"not subscribed": nil,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, withFolder)
				r.fake.hold("configmaps", configMap("shop", "a", "web"))
				r.fake.hold("namespaces", stored("", "held", `{"metadata":{"name":"held"}}`))
				r.fake.hold("secrets", stored("shop", "s", `{"metadata":{"name":"s"}}`))
				r.Want([]*policy.Info{reading("p", reads...)})
				expect(t, "a list before any sync", r.names(configMaps("shop", "")), []string{"shop/a"})
				synctest.Wait()

				expect(t, "a get", jsonvalue.String(r.read(configMaps("shop", "a")), "kind"), "ConfigMap")
				for _, missing := range []policy.Query{configMaps("shop", "b"), configMaps("", "a"), configMaps("default", "a")} {
					if _, err := r.tryRead(missing); !errors.Is(err, policy.ErrNotFound) {
						t.Errorf("%s: got %v", describe(missing), err)
					}
				}
				for _, name := range []string{"held", "other"} {
					labels := jsonvalue.LabelsOf(r.read(policy.Query{Resource: core("namespaces"), Name: name}))
					expect(t, "labels", labels, jsonvalue.Labels{"kubernetes.io/metadata.name": name})
				}
				_, err := r.tryRead(policy.Query{Resource: core("secrets"), Namespace: "shop", Name: "s"})
				expectError(t, err, "the store serves no secret content")
			})
		})
	}
}

func TestFolderWithTheStoreAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, withFolder)
		r.fake.hold("configmaps", configMap("shop", "a", "web"))
		r.want(reading("p", configMaps("shop", "")))
		r.fake.silent.Store(true)
		time.Sleep(time.Minute)

		expect(t, "the last known objects", r.names(configMaps("shop", "")), []string{"shop/a"})
		_, err := r.tryRead(policy.Query{Resource: core("namespaces"), Name: "shop"})
		expectError(t, err, "the store's folder cannot be read (Disconnected)")
	})
}

func TestKinds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, folder := newRig(t, withCluster).Env().Kinds, newRig(t, withFolder).Env().Kinds
		ingress := schema.GroupVersionKind{Group: "networking.k8s.io", Version: "v1", Kind: "Ingress"}
		expect(t, "served", fmt.Sprintln(cluster.ResourceFor(schema.GroupVersionKind{Version: "v1", Kind: "Namespace"})), "namespaces false <nil>\n")
		expect(t, "not in the folder", fmt.Sprintln(folder.ResourceFor(ingress)), "ingresses true <nil>\n")
		_, _, err := cluster.ResourceFor(ingress)
		expectError(t, err, `the API server serves no kind "Ingress" in "networking.k8s.io/v1"`)
		_, _, err = newKinds(false).ResourceFor(ingress)
		expectError(t, err, "the store has not sent API discovery yet")
	})
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// benchmarkHeld reports what a policy's subscriptions are said to take, and what they do take.
func benchmarkHeld(b *testing.B, info *policy.Info, resource string, objects []*storev1.Object, use func(*rig)) {
	r := newRig(b, withCluster, "--lookup-subscription-budget=1Gi", "--lookup-cache-budget=1Gi")
	r.fake.hold(resource, objects...)
	<-r.kinds.arrived
	before := liveHeap()
	r.Want([]*policy.Info{info})
	var reported int64
	for i := range r.Cached(info) {
		for !r.Cached(info)[i].Fresh {
			time.Sleep(time.Millisecond)
		}
		reported += r.Cached(info)[i].Bytes
	}
	use(r)
	heap := liveHeap() - before
	b.ReportAllocs()
	for b.Loop() {
		use(r)
	}
	b.ReportMetric(heap/1024, "heap-KiB")
	b.ReportMetric(float64(reported)/1024, "reported-KiB")
}

func BenchmarkDecodedSize(b *testing.B) {
	for name, rest := range map[string]string{
		"hosts": `"spec":{"rules":[{"host":"a.example.com"},{"host":"b.example.com"}]}`,
		"large": `"data":{"file":"` + strings.Repeat("x", 4000) + `"}`,
		"wide":  `"data":{"a":1000,"b":2000,"c":"x","d":true,"e":[],"f":{},"g":"some text","h":[1,2,3],"i":null,"j":1.5}`,
	} {
		b.Run(name, func(b *testing.B) {
			objects := manyConfigMaps(3000)
			for _, object := range objects {
				object.Json = fmt.Appendf(object.Json[:len(object.Json)-1], ",%s}", rest)
			}
			benchmarkHeld(b, reading("p", configMaps("", "")), "configmaps", objects, func(r *rig) { r.read(configMaps("", "")) })
		})
	}
}
