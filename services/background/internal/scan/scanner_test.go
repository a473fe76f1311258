package scan

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plimsoll-io/plimsoll/services/background/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

func (w *fakeCluster) forbid(verb, resource, namespace string) {
	w.do(func() {
		w.refuse = func(asked string, ref kube.Ref) error {
			if asked == verb && ref.Resource.Resource == resource && (namespace == "" || namespace == ref.Namespace) {
				return apierrors.NewForbidden(ref.Resource.GroupResource(), "", errors.New("no"))
			}
			return nil
		}
	})
}

func (w *fakeCluster) allow() { w.do(func() { w.refuse = nil }) }

func (w *fakeCluster) wantAsked(want string) {
	w.t.Helper()
	if got := fmt.Sprint(w.asked()); got != "map["+want+"]" {
		w.t.Errorf("the requests were %s, want %s", got, want)
	}
}

func TestOnlyWhatChangedIsReadAndWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCluster(t, 50)
		w.put("widgets", 0, "1")
		pods := w.Current().Entries[0]
		w.start()
		pass(time.Minute)
		w.wantResults(50, 0)
		w.wantAsked("apply policyreports:50 list clusterpolicyreports:2 list pods:1 list policyreports:2")

		for range 100 {
			w.put("pods", 1, "1")
			w.put("pods", 2, "2")
		}
		pass(time.Minute)
		w.wantResults(49, 1)
		w.wantAsked("apply policyreports:1 get pods:2 get policyreports:1")

		w.enforce(pods, wants(t, "widgets", "1"))
		pass(time.Minute)
		w.wantAsked("apply policyreports:1 list clusterpolicyreports:1 list policyreports:1 list widgets:1")

		// Without a garbage collector, the interval removes one report. It restores another.
		w.do(func() {
			delete(w.objects["pods"], "n0000/o00002")
			delete(w.objects["policyreports"], "n0000/pods-3")
		})
		pass(time.Hour)
		w.wantResults(50, 0)
		w.wantAsked("apply policyreports:1 delete policyreports:1 list clusterpolicyreports:2 list pods:1 list policyreports:2 list widgets:1")

		w.stop()
		w.start()
		pass(time.Minute)
		w.wantAsked("list clusterpolicyreports:2 list pods:1 list policyreports:2 list widgets:1")
	})
}

func TestALongScanFollowsChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCluster(t, 1000)
		w.start()
		pass(2 * time.Second)
		// The list has yet to reach this Pod, and has its old version.
		w.put("pods", 999, "2")
		pass(2 * time.Second)
		if got := w.summary(); got.Fail != 1 || got.Pass > 500 {
			t.Errorf("after 4 s at 100 writes a second, the reports have %s", got)
		}
		pass(time.Minute)
		w.wantResults(999, 1)

		w.asked()
		w.enforce(wants(t, "pods", "2"))
		pass(2 * time.Second)
		w.enforce(wants(t, "pods", "1"))
		pass(time.Minute)
		w.wantResults(999, 1)
		if writes := w.asked()["apply policyreports"]; writes > 600 {
			t.Errorf("an edit that stood for 2 s cost %d writes", writes)
		}
	})
}

func TestTooManyChangesOrAGapMeanAList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCluster(t, 0)
		w.start()
		pass(time.Minute)
		w.asked()
		for i := range maxChanged + 1 {
			w.put("pods", i, "1")
		}
		pass(2 * time.Minute)
		w.wantResults(maxChanged+1, 0)
		if asked := w.asked(); asked["list pods"] != 1 || asked["get pods"] > recheckBatch {
			t.Errorf("the requests were %v", asked)
		}
		w.do(func() { w.watches["pods"](storeclient.Update[struct{}]{Reset: true}) })
		pass(time.Minute)
		w.wantAsked("list clusterpolicyreports:1 list pods:1 list policyreports:1")
	})
}

func TestMissingDataRemovesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCluster(t, 5)
		w.put("widgets", 0, "1")
		w.enforce(wants(t, "pods", "1"), wants(t, "widgets", "1"))
		w.start()
		pass(time.Minute)
		w.wantResults(6, 0)

		w.stop()
		w.forbid("list", "pods", "")
		w.publish(func(s *snapshot.Snapshot) { s.APIs = servedAPIs([]string{"example.io/v1"}, "-widgets") })
		w.start()
		pass(3 * time.Hour)
		w.wantResults(6, 0)

		w.do(func() { w.stale = true })
		w.enforce()
		w.publish(func(s *snapshot.Snapshot) { s.APIs = servedAPIs(nil) })
		pass(3 * time.Hour)
		w.wantResults(6, 0)
		w.do(func() { w.stale = false })
		pass(time.Minute)
		w.wantResults(0, 0)
	})
}

func TestAMissingRightIsSaidOnceAndBacksOff(t *testing.T) {
	for _, test := range []struct{ verb, resource, obstacle string }{
		{"list", "pods", "cannot list pods: pods is forbidden: no"},
		{"list", "policyreports", "cannot list policyreports.wgpolicyk8s.io: policyreports.wgpolicyk8s.io is forbidden: no"},
		{"apply", "policyreports", "cannot write policyreports.wgpolicyk8s.io in namespace n0000: policyreports.wgpolicyk8s.io is forbidden: no"},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := newCluster(t, 1000)
			w.forbid(test.verb, test.resource, "")
			w.start()
			for i := range 1000 {
				pass(3 * time.Second)
				w.put("pods", i, "1")
			}
			w.wantObstacles("pods: " + test.obstacle)
			// That is some twenty attempts, each of a few writes in ten namespaces.
			asked := w.asked()
			if asked["list pods"] > 20 || asked["list policyreports"] > 20 || asked["get pods"] > 20 || asked["apply policyreports"] > 20*70 {
				t.Errorf("without the right to %s %s, the requests were %v", test.verb, test.resource, asked)
			}
			w.allow()
			pass(longestRetry + time.Minute)
			w.wantResults(1000, 0)
			w.wantObstacles("pods: <nil>")
		})
	}
}

func TestOneNamespaceThatRefusesHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCluster(t, 100)
		w.forbid("apply", "policyreports", "n0001")
		w.start()
		pass(20 * time.Minute)
		w.put("pods", 50, "2")
		pass(2 * time.Second)
		w.wantResults(89, 1)
	})
}

func TestABusyAPIServerRewritesNoReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCluster(t, 20)
		w.enforce(catalogtest.Entries(t, catalogtest.Validating("reads", "pods", "size(resource.Get('v1', 'configmaps', 'a', 'b')) == 0"))...)
		w.start()
		pass(time.Minute)
		w.wantResults(20, 0)
		w.asked()
		w.do(func() {
			w.refuse = func(_ string, ref kube.Ref) error {
				if ref.Resource.Resource == "configmaps" {
					return apierrors.NewTooManyRequests("later", 1)
				}
				return nil
			}
		})
		pass(time.Hour)
		if asked := w.asked(); asked["get configmaps"] == 0 || asked["apply policyreports"] > 0 {
			t.Errorf("the requests were %v", asked)
		}
		// A refusal is an answer, and the policy's error.
		w.forbid("get", "configmaps", "")
		pass(longestRetry + time.Minute)
		if writes := w.asked()["apply policyreports"]; writes != 20 {
			t.Errorf("%d reports were written", writes)
		}
		w.wantResults(0, 0)
	})
}

func TestTheConditionFollowsTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCluster(t, 200)
		w.enforce(wants(t, "pods, widgets", "1"), wants(t, "'*'", "1"))
		refuse := func(requests ...string) {
			w.do(func() {
				w.refuse = func(verb string, ref kube.Ref) error {
					if slices.Contains(requests, verb+" "+ref.Resource.Resource) {
						return apierrors.NewForbidden(ref.Resource.GroupResource(), "", errors.New("no"))
					}
					return nil
				}
			})
		}
		refuse("list pods", "list widgets")
		w.start()
		pass(time.Minute)
		w.wantObstacles("pods-widgets: cannot list pods: pods is forbidden: no", "all: <nil>")

		refuse("list widgets", "apply policyreports")
		pass(longestRetry)
		const cannotWrite = "cannot write policyreports.wgpolicyk8s.io in namespace n0000: policyreports.wgpolicyk8s.io is forbidden: no"
		w.wantObstacles("pods-widgets: "+cannotWrite, "all: "+cannotWrite)

		refuse("list widgets")
		pass(2 * longestRetry)
		w.wantObstacles("pods-widgets: cannot list widgets.example.io: widgets.example.io is forbidden: no", "all: <nil>")
		withName := testutil.ToFloat64(w.metrics.failing)
		w.enforce(w.Current().Entries[1])
		pass(time.Minute)
		if without := testutil.ToFloat64(w.metrics.failing); withName != 1 || without != 0 {
			t.Errorf("%v resources count as failing while a policy names them, and %v for a wildcard", withName, without)
		}
	})
}

// selecting is a policy that fails the Pods for which a selector finds the label strict.
func selecting(selector string) string {
	return strings.Replace(catalogtest.Validating("strict", "pods", "false"), "matchConstraints: {", "matchConstraints: {"+selector+": {matchLabels: {strict: a}}, ", 1)
}

func TestAnotherToolsReportOfTheSameNameIsLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const theirs = `{"metadata": {"namespace": "n0000", "name": "pods-0", "labels": {"app.kubernetes.io/managed-by": "other"},
			"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "uid": "pods-0"}]}}`
		w := newCluster(t, 5)
		w.objects["policyreports"]["n0000/pods-0"] = []byte(theirs)
		w.start()
		pass(time.Minute)
		w.wantResults(4, 0)
		w.wantObstacles("pods: <nil>")

		// It takes over one of ours too. Then the results change, and then there are none.
		w.do(func() {
			w.objects["policyreports"]["n0000/pods-1"] = []byte(strings.ReplaceAll(theirs, "pods-0", "pods-1"))
		})
		w.put("pods", 1, "2")
		pass(time.Minute)
		w.wantResults(3, 0)
		w.enforce(catalogtest.Entries(t, selecting("objectSelector"))...)
		w.put("pods", 0, "2")
		pass(2 * time.Hour)
		w.do(func() {
			if left := w.objects["policyreports"]; len(left) != 2 || string(left["n0000/pods-0"]) != theirs {
				t.Errorf("the reports are %s", left)
			}
		})
	})
}

func TestTwoKindsWithOneUIDDoNotTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCluster(t, 1)
		w.objects["widgets"] = w.objects["pods"]
		w.enforce(wants(t, "pods", "1"), wants(t, "widgets", "2"))
		w.start()
		pass(3 * time.Hour)
		if writes := w.asked()["apply policyreports"]; writes != 1 {
			t.Errorf("the report was written %d times", writes)
		}
	})
}

func TestAChangeToANamespaceReachesWhatIsInIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCluster(t, 50)
		w.put("widgets", 10, "1")
		w.enforce(wants(t, "widgets", "1"), catalogtest.Entries(t, selecting("namespaceSelector"))[0])
		relabel := func(name string, labels map[string]any) {
			w.do(func() {
				w.watches["namespaces"](storeclient.Update[struct{}]{Changed: []storeclient.Item[struct{}]{{Key: storeclient.Key{Name: name}}}})
			})
			// The lookups hear of it later.
			pass(cacheLag + tick/2)
			w.do(func() { w.labels[name] = labels })
			pass(3 * time.Second)
		}
		w.start()
		pass(time.Minute)
		w.wantAsked("apply policyreports:1 list clusterpolicyreports:2 list pods:1 list policyreports:2 list widgets:1")

		relabel("n0001", map[string]any{"strict": "a"})
		w.wantResults(1, 10)
		w.wantAsked("apply policyreports:10 get pods:10 list pods:1")
		relabel("n0001", nil)
		w.wantResults(1, 0)

		w.do(func() {
			w.labels["n0002"] = map[string]any{"strict": "a"}
			w.watches["namespaces"](storeclient.Update[struct{}]{Reset: true})
		})
		pass(3 * time.Second)
		w.wantResults(1, 10)
	})
}

func TestAChangeThatFailsInTheMiddleOfARetryIsNotLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCluster(t, 1000)
		w.forbid("list", "pods", "")
		w.start()
		pass(time.Second)
		w.forbid("get", "pods", "")
		pass(4 * time.Second)
		w.put("pods", 0, "2")
		pass(2 * time.Second)
		w.allow()
		pass(time.Minute)
		w.wantResults(999, 1)
	})
}

func TestTheIntervalNeedsNoWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCluster(t, 2)
		w.silent = true
		w.start()
		pass(time.Minute)
		w.wantResults(2, 0)
		w.do(func() { delete(w.watches, "pods") })
		w.put("pods", 0, "2")
		pass(time.Hour)
		w.wantResults(1, 1)
	})
}

func TestShortLivedObjectsAreForgottenBeforeTheInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCluster(t, 0)
		w.start()
		pass(time.Minute)
		w.asked()
		for i := range spareEntries + 1000 {
			w.put("pods", i, "1")
			if i%10 == 9 {
				pass(time.Second / 4)
			}
			if i%100 == 99 {
				pass(time.Second)
				w.do(func() { clear(w.objects["pods"]); clear(w.objects["policyreports"]) })
			}
		}
		if asked := w.asked(); asked["list policyreports"] != 1 || asked["list pods"] != 0 {
			t.Errorf("the requests were %v", asked)
		}
	})
}

func TestWaitsForTheReportCRDs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCluster(t, 5)
		w.publish(func(s *snapshot.Snapshot) { s.APIs = servedAPIs(nil, "-policyreports") })
		w.start()
		pass(20 * time.Minute)
		w.wantObstacles("pods: the API server does not serve policyreports in wgpolicyk8s.io/v1alpha2: install the CRD, which `plimsoll crds` prints")
		w.publish(func(s *snapshot.Snapshot) { s.APIs = servedAPIs(nil) })
		pass(2 * time.Second)
		w.wantResults(5, 0)
	})
}

func TestReportsConvergeAfterAnyHistory(t *testing.T) {
	for seed := range uint64(15) {
		synctest.Test(t, func(t *testing.T) {
			const pods = 120
			random, w := rand.New(rand.NewPCG(seed, 0)), newCluster(t, pods)
			twos, wanted := map[int]bool{}, 1
			w.start()
			for range 60 {
				switch i, value := random.IntN(pods), 1+random.IntN(2); random.IntN(8) {
				case 0:
					wanted = value
					w.enforce(wants(t, "pods", fmt.Sprint(value)))
				case 1:
					w.enforce()
					pass(time.Duration(i) * 10 * time.Millisecond)
					w.enforce(wants(t, "pods", fmt.Sprint(wanted)))
				case 2:
					w.stop()
					w.start()
				case 3:
					w.forbid([]string{"apply", "delete", "list", "get"}[i%4], []string{"pods", "policyreports"}[value-1], "")
				case 4:
					w.allow()
				default:
					twos[i] = value == 2
					w.put("pods", i, fmt.Sprint(value))
				}
				pass(time.Duration(random.IntN(700)) * time.Millisecond)
			}
			w.allow()
			pass(10 * time.Minute)
			passes := 0
			for i := range pods {
				if twos[i] == (wanted == 2) {
					passes++
				}
			}
			w.wantResults(passes, pods-passes)
			if t.Failed() {
				t.Log("seed", seed)
			}
		})
	}
}
