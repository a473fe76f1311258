package generate

import (
	"fmt"
	"testing"
	"time"
)

const app = "ServiceAccount shop/app"

// generates is a rule that gives each trigger a ConfigMap of its name.
func generates(fields string) string {
	return `generate: {apiVersion: v1, kind: ConfigMap, namespace: shop, name: "{{ request.name }}", ` + fields + "}"
}

const (
	once         = "data: {data: {v: '1'}}"
	synchronized = "synchronize: true, " + once
)

func TestARuleActsOnceOnTheTriggersThatFollowIt(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put("ServiceAccount shop/older", "{}")
		r.setRule(generates(once))
		r.put(app, "{}")
		r.put("ServiceAccount kube-system/app", "{}")
		r.expectWrites("create shop/app")
		r.expectCondition("")

		r.put("ConfigMap shop/app", "data: {v: edited}")
		r.remove(app)
		r.remove(thePolicy)
		r.expect("app", "v:edited", "older", absent)
	})
}

func TestGenerateExistingReachesOlderTriggersOnlyOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put(app, "{}")
		r.setRule(generates("generateExisting: true, " + once))
		r.expect("app", "v:1")
		r.whileDown(func() { r.remove("ConfigMap shop/app") })
		r.expect("app", absent)
	})
}

func TestWhatHappensWhileTheServiceIsDownIsMadeUpFor(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setRule(generates(synchronized))
		r.put(app, "{}")
		r.put("ServiceAccount shop/leaving", "{}")
		r.whileDown(func() {
			r.put("ServiceAccount shop/new", "{}")
			r.remove("ServiceAccount shop/leaving")
			r.put("ConfigMap shop/app", "data: {v: edited}")
		})
		r.expect("app", "v:1", "new", "v:1", "leaving", absent)

		r.writes = nil
		r.whileDown(func() {})
		time.Sleep(2 * time.Hour)
		r.expectWrites("")
	})
}

func TestATriggerFromBeforeThePolicysFirstStatusIsNotOlderThanIt(t *testing.T) {
	withRig(t, func(r *rig) {
		r.whileDown(func() {
			r.merge("ServiceAccount shop/before", "{}")
			r.merge(thePolicy, "spec: {rules: [{name: r, match: {resources: {kinds: [ServiceAccount]}}, "+generates(once)+"}]}")
			r.merge(app, "{}")
			status := at(thePolicy)
			status.Subresource = "status"
			r.store(status, r.find(status), "admission")
		})
		r.expect("app", "v:1", "before", absent)
	})
}

func TestASynchronizedObjectFollowsItsRuleAndTrigger(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setRule(generates(synchronized))
		r.put(app, "{}")
		r.put("ConfigMap shop/app", "{metadata: {labels: {theirs: a}}, data: {v: edited, more: a}}")
		r.expect("app", "v:1")
		if r.find(at("ConfigMap shop/app")).GetLabels()["theirs"] != "a" {
			t.Error("another's label was removed")
		}
		r.remove("ConfigMap shop/app")
		r.setRule(generates("synchronize: true, data: {data: {v: '2'}}"))
		r.expect("app", "v:2")
		r.remove(app)
		r.expectWrites("create shop/app, update shop/app, create shop/app, update shop/app, delete shop/app")
	})
}

func TestACloneFollowsItsSourceAndOutlivesItsRule(t *testing.T) {
	withRig(t, func(r *rig) {
		const source, clones = "ConfigMap shop/source", "synchronize: true, clone: {namespace: shop, name: source}"
		r.put(source, "data: {v: '1'}")
		r.setRule(generates(clones))
		r.put(app, "{}")
		r.put(source, "data: {v: '2'}")
		r.expect("app", "v:2")
		r.remove(source)
		r.expect("app", absent)
		r.put(source, "data: {v: '3'}")
		r.remove(thePolicy)
		r.expect("app", "v:3")
	})
}

func TestWhatADeletedPolicyTakesWithIt(t *testing.T) {
	orphan := generates("orphanDownstreamOnPolicyDelete: true, " + synchronized)
	for name, test := range map[string]struct {
		before func(*rig)
		want   string
	}{
		"as it was":              {func(*rig) {}, absent},
		"told to orphan":         {func(r *rig) { r.setRule(orphan) }, "v:1"},
		"changed back":           {func(r *rig) { r.setRule(orphan); r.setRule(generates(synchronized)) }, absent},
		"left to another engine": {func(r *rig) { r.put(thePolicy, "metadata: {labels: {plimsoll.io/ignore: 'true'}}") }, "v:1"},
		"gone with its CRD":      {func(r *rig) { r.remove(policyCRD) }, "v:1"},
		"out of history":         {func(r *rig) { r.compacted = len(r.revisions) }, "v:1"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.setRule(generates(synchronized))
				r.put(app, "{}")
				r.whileDown(func() {
					test.before(r)
					r.remove(thePolicy)
				})
				r.expect("app", test.want)
			})
		})
	}
}

func TestNothingIsDeletedOnDoubtfulGrounds(t *testing.T) {
	for name, doubt := range map[string]func(*rig){
		"a policy that does not compile": func(r *rig) { r.setRule("generate: {synchronise: true}") },
		"a policy that is held":          func(r *rig) { r.put(thePolicy, "metadata: {annotations: {plimsoll.io/held: why}}") },
		"a lookup that fails": func(r *rig) {
			r.setRule(`context: [{name: gone, configMap: {namespace: shop, name: gone}}], ` + generates(`synchronize: true, data: {data: {v: "{{ gone.data.v }}"}}`))
		},
		"policies that are not fresh": func(r *rig) {
			r.stale.Store(true)
			r.remove(app)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.setRule(generates(synchronized))
				r.put(app, "{}")
				doubt(r)
				r.expectWrites("create shop/app")
			})
		})
	}
}

func TestAnObjectThatWasNotGeneratedIsLeftAlone(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put("ConfigMap shop/app", "data: {v: mine}")
		r.setRule(generates(synchronized))
		r.put(app, "{}")
		r.expectCondition("Conflict: rule r: for ServiceAccount/shop/app: ConfigMap/shop/app exists and was not generated")
		r.remove(app)
		r.expectWrites("")
		r.expectCondition("")
	})
}

func TestAMissingAllowlistEntryIsNamedBeforeAnyTrigger(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setRule(`context: [{name: v, apiCall: {service: {url: "https://check.example/a"}}}], ` + generates(once))
		r.expectCondition("NotOnAllowlist: rule r: the background service cannot call https://check.example")
	})
}

func TestAMissingRightIsNamedAndThenMadeUpFor(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setRule(generates(once))
		r.forbid("configmaps")
		r.put(app, "{}")
		r.expectCondition("Forbidden")
		r.forbid("")
		time.Sleep(longestRefusal)
		r.settle()
		r.expect("app", "v:1")
		r.expectCondition("")
	})
}

func TestARandomValueOutlastsRestartsAndResyncs(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setRule(generates(`synchronize: true, data: {data: {v: "{{ random('[a-z]{16}') }}"}}`))
		r.put(app, "{}")
		r.whileDown(func() {})
		time.Sleep(2 * time.Hour)
		r.expectWrites("create shop/app")
	})
}

func TestOnlyARequestThatCameBeforeItsChangeIsBelieved(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put("ServiceAccount shop/older", "{}")
		r.setRule(generates(`synchronize: true, data: {data: {by: "{{ request.userInfo.username }}"}}`))
		r.createAs("ada", app, true)
		r.createAs("eve", "ServiceAccount shop/older", false)
		r.createAs("eve", "ServiceAccount shop/refused", false)
		time.Sleep(2 * effectTime)
		r.expectWrites("create shop/app")

		r.whileDown(func() { r.remove("ConfigMap shop/app") })
		r.expect("app", "by:ada")
	})
}

func TestAnAppendHappensOnceForEachChangeOfItsTrigger(t *testing.T) {
	withRig(t, func(r *rig) {
		const ledger = "ConfigMap plimsoll/plimsoll-background-ledger"
		r.put("ConfigMap shop/tally", "data: {marks: '-'}")
		r.setRule(`mutate: {targets: [{apiVersion: v1, kind: ConfigMap, namespace: shop, name: tally}], patchStrategicMerge: {data: {marks: "{{ @ }}x"}}}`)
		earlier := r.find(at(ledger))
		r.put(app, "{}")
		// This is a crash between the write and its record.
		r.whileDown(func() { r.store(at(ledger), earlier, "crash") })
		r.expect("tally", "marks:-x")
		r.put(app, "metadata: {labels: {a: b}}")
		r.expect("tally", "marks:-xx")
	})
}

func TestTheTemplateOfAnOwnedReplicaSetIsNoTarget(t *testing.T) {
	withRig(t, func(r *rig) {
		for name, owned := range map[string]bool{"owned": true, "own": false} {
			r.put("ReplicaSet shop/"+name, fmt.Sprintf("{metadata: {ownerReferences: [{controller: %t}]}, spec: {template: {spec: {}}}}", owned))
		}
		r.setRule(`mutate: {targets: [{apiVersion: apps/v1, kind: ReplicaSet, namespace: shop}], patchStrategicMerge: {spec: {template: {spec: {hostname: a}}}}}`)
		r.put(app, "{}")
		r.expectWrites("update shop/own")
	})
}
