package generate

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/services/background/internal/generated"
	"github.com/plimsoll-io/plimsoll/shared/forwarded/forwardedtest"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	// crowd is enough triggers for a listing.
	crowd   = 2 * minListed
	latency = 100 * time.Millisecond

	theSource  = "ConfigMap vault/source"
	clonesRule = "synchronize: true, clone: {namespace: vault, name: source}"
)

func account(i int) string { return fmt.Sprint("ServiceAccount shop/a", i) }

func (r *rig) addAccounts(count int) {
	for i := range count {
		r.merge(account(i), "{}")
	}
	r.settle()
}

// countHolding returns how many ConfigMaps of some names have a value.
func (r *rig) countHolding(format string, count int, value string) (found int) {
	for i := range count {
		if object := r.find(at(fmt.Sprintf("ConfigMap "+format, i))); object != nil && jsonvalue.String(object.Object, "data", "v") == value {
			found++
		}
	}
	return found
}

func (r *rig) expectAll(value string) {
	r.t.Helper()
	if found := r.countHolding("shop/a%d", crowd, value); found != crowd {
		r.t.Errorf("%d of %d objects have %q", found, crowd, value)
	}
}

// withClones starts from one source that has been cloned for each trigger, on a slow API server.
func withClones(t *testing.T, test func(*rig)) {
	withRig(t, func(r *rig) {
		r.put(theSource, "data: {v: '1'}")
		r.setRule(generates(clonesRule))
		r.addAccounts(crowd)
		r.traffic.measure(latency)
		test(r)
	})
}

func TestBulkWorkIsCheapAndLetsANewTriggerPass(t *testing.T) {
	const celClones = `spec:
  evaluation: {synchronize: {enabled: true}}
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [serviceaccounts], operations: [CREATE]}]}
  generate: [{expression: "generator.Apply(object.metadata.name, [resource.Get('v1', 'configmaps', 'vault', 'source')])"}]`
	rule := func(body string) [2]string {
		return [2]string{thePolicy, "spec: {rules: [{name: r, match: {resources: {kinds: [ServiceAccount]}}, " + body + "}]}"}
	}
	mutates := func(value string) [2]string {
		return rule(`mutate: {mutateExistingOnPolicyUpdate: true, patchStrategicMerge: {data: {v: '` + value + `'}},
  targets: [{apiVersion: v1, kind: ConfigMap, namespace: shop, name: "{{ request.name }}"}]}`)
	}
	newSource := [2]string{theSource, "data: {v: '2'}"}
	for name, test := range map[string]struct {
		before, change [2]string
		objects        string
		// mustRead is set if each object is read before it is written, and exists from the start.
		mustRead bool
	}{
		"clone": {rule(generates(clonesRule)), newSource, "shop/a%d", false},
		"cloneList": {
			rule(`generate: {synchronize: true, namespace: "{{ request.name }}", cloneList: {namespace: vault, kinds: [v1/ConfigMap]}}`), newSource, "a%d/source", false,
		},
		"GeneratingPolicy": {[2]string{"GeneratingPolicy p", celClones}, newSource, "a%d/source", false},
		"edited data":      {rule(generates(synchronized)), rule(generates("synchronize: true, data: {data: {v: '2'}}")), "shop/a%d", false},
		"generateExisting": {[2]string{theSource, "{}"}, rule(generates("generateExisting: true, data: {data: {v: '2'}}")), "shop/a%d", false},
		"mutate existing":  {mutates("1"), mutates("2"), "shop/a%d", true},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				most := crowd * 3 / 2
				if test.mustRead {
					most += crowd
					for i := range crowd + 1 {
						r.merge(fmt.Sprint("ConfigMap shop/a", i), "data: {v: '0'}")
					}
				}
				r.put(theSource, "data: {v: '1'}")
				r.put(test.before[0], test.before[1])
				r.addAccounts(crowd)
				r.traffic.measure(latency)
				r.merge(test.change[0], test.change[1])
				time.Sleep(5 * latency)
				r.merge(account(crowd), "{}")
				time.Sleep(5 * latency)
				if all, old := r.countHolding(test.objects, crowd+1, "2"), r.countHolding(test.objects, crowd, "2"); all == old || old == 0 || old > crowd/2 {
					t.Errorf("%d objects are current, of which %d are old", all, old)
				}
				r.settle()
				if found := r.countHolding(test.objects, crowd, "2"); found != crowd {
					t.Errorf("%d objects are current in the end", found)
				}
				if got := r.traffic.measure(0); got.all > most || got.writes != crowd+1 || got.mostAtOnce < maxRuleOldJobs {
					t.Errorf("the requests were %+v", got)
				}
			})
		})
	}
}

func TestWhatLeavesClonesTheSameNeitherReadsNorWritesThem(t *testing.T) {
	withClones(t, func(r *rig) {
		r.traffic.reported.Store(0)
		r.put(theSource, "metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: x}}")
		if reported := r.traffic.reported.Load(); reported > 0 {
			t.Errorf("%d results were reported again", reported)
		}
		time.Sleep(time.Hour)
		if got := r.traffic.measure(latency); got.writes > 0 || got.all > crowd/4 || r.traffic.reported.Load() != crowd {
			t.Errorf("with a resync, the requests were %+v, and %d results were reported", got, r.traffic.reported.Load())
		}

		// A new process has to read each once, and is then as well off.
		r.whileDown(func() {})
		r.settle()
		if got := r.traffic.measure(latency); got.writes > 0 {
			t.Errorf("after a restart, the requests were %+v", got)
		}
		r.put(theSource, "data: {v: '2'}")
		r.expectAll("2")
		if got := r.traffic.measure(0); got.gets > crowd/4 {
			t.Errorf("for a change, the requests were %+v", got)
		}
	})
}

func TestAnUnreadCloneLosesNothingOfOthers(t *testing.T) {
	withClones(t, func(r *rig) {
		r.put(theSource, "metadata: {labels: {dropped: a}}")
		r.put("ConfigMap shop/a0", "metadata: {labels: {theirs: a}}")
		r.put("ConfigMap shop/a1", "metadata: {finalizers: [theirs]}")
		// No watch shows this edit in time.
		r.mu.Lock()
		watches := r.watches
		r.watches = nil
		r.mu.Unlock()
		r.merge("ConfigMap shop/a2", "metadata: {annotations: {theirs: a}}")
		r.mu.Lock()
		r.watches = watches
		r.mu.Unlock()

		r.put(theSource, "{metadata: {labels: {dropped: null}}, data: {v: '2'}}")
		r.expectAll("2")
		for i := range 4 {
			metadata := fmt.Sprint(r.find(at(fmt.Sprint("ConfigMap shop/a", i))).Object["metadata"])
			if strings.Contains(metadata, "theirs") != (i < 3) || i == 3 && strings.Contains(metadata, "dropped") {
				t.Errorf("clone %d has %s", i, metadata)
			}
		}
	})
}

func TestASourceThatChangesDuringItsUpdateEndsUpEverywhere(t *testing.T) {
	for name, unlisted := range map[string]string{"listed": "", "without the right to list": "serviceaccounts"} {
		t.Run(name, func(t *testing.T) {
			withClones(t, func(r *rig) {
				r.traffic.mu.Lock()
				r.traffic.unlisted = unlisted
				r.traffic.mu.Unlock()
				for version := range 5 {
					r.merge(theSource, fmt.Sprintf("data: {v: 'v%d'}", version))
					time.Sleep(latency * 13 / 3)
				}
				r.settle()
				r.expectAll("v4")
			})
		})
	}
}

func TestAChangeDuringATriggersFirstJobIsNotLost(t *testing.T) {
	for step := range 8 {
		withRig(t, func(r *rig) {
			r.put(theSource, "data: {v: '1'}")
			r.setRule(generates(clonesRule))
			r.put("ServiceAccount shop/first", "{}")
			r.traffic.measure(latency)
			r.merge(app, "{}")
			r.merge("ServiceAccount shop/brief", "{}")
			time.Sleep(latency/4 + time.Duration(step)*latency/2)
			r.merge(theSource, "data: {v: '2'}")
			r.remove("ServiceAccount shop/brief")
			r.expect("app", "v:2", "brief", absent)
		})
	}
}

func TestTurningSynchronizeOffCountsInTheMiddleOfBulkWork(t *testing.T) {
	withClones(t, func(r *rig) {
		var isBehind atomic.Bool
		r.changed = func() {
			if !isBehind.Load() {
				r.loadPolicy()
			}
		}
		r.merge(theSource, "data: {v: '2'}")
		time.Sleep(latency * 17 / 4)
		isBehind.Store(true)
		r.merge(thePolicy, "spec: {rules: [{name: r, match: {resources: {kinds: [ServiceAccount]}}, "+generates(once)+"}]}")
		for i := range crowd / 2 {
			r.merge(fmt.Sprint("ConfigMap shop/a", i), "data: {v: mine}")
		}
		r.put(theSource, "data: {v: '3'}")
		if mine, newest := r.countHolding("shop/a%d", crowd, "mine"), r.countHolding("shop/a%d", crowd, "3"); mine != crowd/2 || newest > 0 {
			t.Errorf("%d edits have stayed, and %d clones have followed their source", mine, newest)
		}
	})
}

func TestClonesGoWithTheirSourceInBulkToo(t *testing.T) {
	withClones(t, func(r *rig) {
		r.remove(theSource)
		time.Sleep(time.Minute)
		if left := r.countHolding("shop/a%d", crowd, "1"); left > 0 {
			t.Errorf("%d clones are left", left)
		}
	})
}

func TestJobsNeverRaceOnOneTarget(t *testing.T) {
	const (
		triggers = 12
		appends  = `patchStrategicMerge: {data: {marks: "{{ @ }}x"}}}`
		named    = "mutate: {targets: [{apiVersion: v1, kind: ConfigMap, namespace: shop, name: tally}], "
	)
	for name, rule := range map[string]string{
		"by name":     named + appends,
		"from a list": "mutate: {targets: [{apiVersion: v1, kind: ConfigMap, namespace: shop}], " + appends,
		"through a lookup": "context: [{name: was, configMap: {namespace: shop, name: tally}}], " + named +
			`patchStrategicMerge: {data: {marks: "{{ was.data.marks }}x"}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.put("ConfigMap shop/tally", "data: {marks: '-'}")
				r.setRule(rule)
				r.traffic.measure(latency)
				r.addAccounts(triggers)
				r.settle()
				r.expect("tally", "marks:-"+strings.Repeat("x", triggers))
				if got := r.traffic.measure(0); got.conflicts > 0 {
					t.Errorf("the requests were %+v", got)
				}
			})
		})
	}
}

func TestOnlyOneTriggerGetsWhatALookupShowsToBeFree(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put("ConfigMap shop/claim", "data: {by: nobody}")
		r.put(thePolicy, `spec: {rules: [{name: r, match: {resources: {kinds: [ServiceAccount]}}, context: [{name: claim, configMap: {namespace: shop, name: claim}}],
  preconditions: [{key: "{{ claim.data.by }}", operator: Equals, value: nobody}],
  mutate: {targets: [{apiVersion: v1, kind: ConfigMap, namespace: shop, name: claim}], patchStrategicMerge: {data: {by: "{{ request.name }}"}}}}]}`)
		r.traffic.measure(latency)
		r.addAccounts(maxRuleJobs)
		r.expectWrites("update shop/claim")
	})
}

func TestAWriteThatAWatchShowsBeforeItsAnswerTriggersNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put(thePolicy, `spec: {rules: [{name: r, match: {resources: {kinds: [ConfigMap], namespaces: [shop]}},
  generate: {apiVersion: v1, kind: ConfigMap, namespace: shop, name: "{{ request.name }}x", `+once+"}}]}")
		r.traffic.measure(latency)
		r.put("ConfigMap shop/a", "{}")
		r.expectWrites("create shop/ax")
	})
}

func TestDeletingARulesObjectsHoldsUpNoOtherRule(t *testing.T) {
	withRig(t, func(r *rig) {
		const match = "match: {resources: {kinds: [ServiceAccount]}}, "
		other := "{name: other, " + match + generates("generateExisting: true, data: {data: {v: '2'}}") + "}"
		r.put(thePolicy, "spec: {rules: [{name: r, "+match+generates(synchronized)+"}, "+strings.Replace(other, "ServiceAccount", "ReplicaSet", 1)+"]}")
		r.addAccounts(crowd)
		r.traffic.measure(latency)
		r.merge(thePolicy, "spec: {rules: ["+other+"]}")
		time.Sleep(10 * latency)
		r.merge(app, "{}")
		time.Sleep(5 * latency)
		r.expect("app", "v:2")
		if left := r.countHolding("shop/a%d", crowd, "1"); left < crowd/2 {
			t.Errorf("only %d objects were left by then", left)
		}
		// The new rule acts once, and still makes those that it found in the way.
		time.Sleep(time.Minute)
		r.expectAll("2")
	})
}

func TestHowManyJobsRunAtOnce(t *testing.T) {
	for _, test := range []struct {
		rules  int
		areNew bool
		want   int
	}{{1, false, 4}, {1, true, 6}, {3, false, 8}, {3, true, 12}, {17, true, 16}} {
		withRig(t, func(r *rig) {
			var rules []string
			for i := range test.rules {
				body := strings.Replace(generates("generateExisting: true, "+once), "}}", fmt.Sprint("}}-", i), 1)
				rules = append(rules, fmt.Sprintf("{name: r%d, match: {resources: {kinds: [ServiceAccount]}}, %s}", i, body))
			}
			if !test.areNew {
				r.addAccounts(7)
				r.traffic.measure(time.Second)
			}
			r.put(thePolicy, "spec: {rules: ["+strings.Join(rules, ", ")+"]}")
			if test.areNew {
				r.traffic.measure(time.Second)
				r.stale.Store(true)
				r.addAccounts(min(7, 24/test.rules))
				r.stale.Store(false)
			}
			r.settle()
			if got := r.traffic.measure(0).mostAtOnce; got != test.want {
				t.Errorf("%+v: got %d", test, got)
			}
		})
	}
}

func TestBulkWorkSlowsDownWhileReportsLag(t *testing.T) {
	withClones(t, func(r *rig) {
		r.traffic.measure(0)
		r.reportsLag.Store(true)
		r.merge(theSource, "data: {v: '2'}")
		time.Sleep(tick / 2)
		if found := r.countHolding("shop/a%d", crowd, "2"); found == 0 || found > laggingBurst+laggingJobsPerSecond/10 {
			t.Errorf("%d clones were updated at once", found)
		}
		r.settle()
		r.expectAll("2")
	})
}

func TestNoLaneStarves(t *testing.T) {
	var q queue
	for i := range 100 {
		for _, why := range []cause{created, updated, sourceChanged, rechecked} {
			q.add(trigger{uid: fmt.Sprint(why, "-", i)}, why)
		}
	}
	var started [laneCount]int
	for range 80 {
		j := q.next(routineLane)
		started[j.lane]++
		q.finish(j)
	}
	if started[newLane] < 40 || slices.Min(started[:]) < 7 {
		t.Errorf("the lanes have started %v", started)
	}
}

func TestTheJobsOfOneTriggerKeepTheirOrder(t *testing.T) {
	var q queue
	for _, id := range []string{"a1", "a2", "b1", "a3"} {
		q.add(trigger{uid: id[:1], request: id}, updated)
	}
	first, second := q.next(newLane), q.next(newLane)
	if first.trigger.request != "a1" || second.trigger.request != "b1" || q.next(newLane) != nil {
		t.Fatalf("the first jobs are %v and %v", first.trigger.request, second.trigger.request)
	}
	q.finish(first)
	if third := q.next(newLane); third.trigger.request != "a2" {
		t.Errorf("the third is %v", third.trigger.request)
	}
}

func TestTheReviewOfAWriteThatIsUnderWayTriggersNothing(t *testing.T) {
	s := offline(Config{})
	r := addRule(s, "", "p", "")
	review := forwardedtest.Review("1", "ada", nil, forwardedtest.Object("p1", nil))
	w := s.api.inFlight.begin(kube.Ref{Resource: review.Resource, Namespace: "shop", Name: review.Name}, nil, nil)
	forward(t, s, "p", "shop", 1)
	s.api.own.note("p1", nil)
	s.endWrite(w)
	s.requests.receive(s.rules.byKey)
	if len(r.queue.jobs)+len(s.requests.held) > 0 {
		t.Errorf("the jobs are %v, and %d requests are held", r.queue.jobs, len(s.requests.held))
	}
}

func TestARecordThatCountsEmptyAnnotationsIsNotWrittenAgain(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put(theSource, "{metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: x}}, data: {v: '1'}}")
		r.setRule(generates(clonesRule))
		r.put(app, "{}")
		r.whileDown(func() {
			// This is how the first release signed the clone of a source that kubectl has applied.
			ref := at("ConfigMap shop/app")
			stored := r.find(ref)
			signer := generated.Signer{Secret: string(r.find(at("ConfigMap plimsoll/plimsoll-background-ledger")).GetUID()), Rule: keyOf("ClusterPolicy", "", "p", "r")}
			asked := &unstructured.Unstructured{Object: map[string]any{
				"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]any{"v": "1"}, "metadata": map[string]any{"namespace": "shop", "name": "app"},
			}}
			asked.SetLabels(stored.GetLabels())
			asked.SetAnnotations(map[string]string{})
			stored.SetAnnotations(signer.Signed(ref, asked, *signer.Record(ref, stored)).GetAnnotations())
			r.store(ref, stored, "plimsoll-background")
		})
		r.put(theSource, "metadata: {annotations: null}")
		r.expectWrites("create shop/app")
	})
}
