package generate

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	isWanted  = `{key: "{{ request.object.metadata.labels.want }}", operator: Equals, value: a}`
	meeting   = "metadata: {labels: {want: a}}"
	lapsing   = "metadata: {labels: {want: b}}"
	listsRule = "generate: {synchronize: true, namespace: shop, cloneList: {namespace: vault, kinds: [v1/ConfigMap]}"
)

func TestAnObjectGoesOnlyWhenItsTriggerItselfFailsThePreconditions(t *testing.T) {
	const (
		creation = `{key: "{{ request.operation }}", operator: Equals, value: CREATE}`
		writing  = `{key: "{{ request.operation }}", operator: AnyIn, value: [CREATE, UPDATE]}`
		isOpen   = `{key: "{{ gate.data.open }}", operator: Equals, value: a}`
		context  = `context: [{name: gate, configMap: {namespace: shop, name: gate}}, {name: want, variable: {jmesPath: request.object.metadata.labels.want}}], `
	)
	for preconditions, want := range map[string]string{
		"[" + isWanted + "]":                                                               absent,
		"[" + writing + ", " + isWanted + "]":                                              absent,
		`[{key: "{{ want }}", operator: Equals, value: a}]`:                                absent,
		"[" + creation + "]":                                                               "v:1",
		"[" + creation + ", " + isWanted + "]":                                             "v:1",
		"[" + isOpen + "]":                                                                 "v:1",
		"{any: [" + isOpen + ", " + isWanted + "]}":                                        "v:1",
		`[{key: "{{ request.object.status.phase }}", operator: Equals, value: a}]`:         "v:1",
		`[{key: "{{ request.object.metadata.labels.gone }}", operator: Equals, value: a}]`: "v:1",
		`[{key: "{{ time_since('', request.object.metadata.creationTimestamp, '') }}", operator: LessThan, value: 2s}]`: "v:1",
	} {
		t.Run(preconditions, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.put("ConfigMap shop/gate", "data: {open: a}")
				r.setRule(context + "preconditions: " + preconditions + ", " + generates(synchronized))
				r.put(app, "{metadata: {labels: {want: a, gone: a}}, status: {phase: a}}")
				r.expect("app", "v:1")
				r.put("ConfigMap shop/gate", "data: {open: b}")
				r.put(app, "{metadata: {labels: {want: b, gone: null}}, status: {phase: b}}")
				r.expect("app", want)
				time.Sleep(2 * time.Hour)
				r.expect("app", want)
			})
		})
	}
}

func TestPreconditionsThatATriggerNeverMetDeleteNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		// The record of this object is like those of the first release, which name no preconditions.
		r.setRule(generates(synchronized))
		r.put(app, lapsing)
		r.setRule("preconditions: [" + isWanted + "], " + generates(synchronized))
		r.whileDown(func() {})
		r.put(app, "metadata: {labels: {other: a}}")
		r.expect("app", "v:1")

		r.put(app, meeting)
		r.whileDown(func() { r.put(app, lapsing) })
		r.expect("app", absent)
	})
}

func TestAnElementThatALookupPassesOverKeepsItsObject(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put("ConfigMap shop/gate", "data: {open: a}")
		r.setRule(`context: [{name: gate, configMap: {namespace: shop, name: gate}}], generate: {synchronize: true, foreach: [{list: "[request.name]",
  preconditions: [` + isWanted + `, {key: "{{ gate.data.open }}", operator: Equals, value: a}],
  apiVersion: v1, kind: ConfigMap, namespace: shop, name: "{{ element }}", data: {metadata: {labels: {at: "{{ elementIndex }}"}}, data: {v: "{{ elementIndex }}"}}}]}`)
		r.put(app, meeting)
		r.put("ConfigMap shop/gate", "data: {open: b}")
		r.put(app, "metadata: {labels: {other: a}}")
		r.expect("app", "v:0")
		r.put(app, lapsing)
		r.expect("app", absent)
	})
}

func TestTheCopiesOfACloneListGoWithTheirRule(t *testing.T) {
	for orphan, want := range map[bool]string{false: absent, true: "v:1"} {
		withRig(t, func(r *rig) {
			r.put("ConfigMap vault/shared", "{metadata: {labels: {app.kubernetes.io/managed-by: Helm}}, data: {v: '1'}}")
			r.setRule(fmt.Sprintf("%s, orphanDownstreamOnPolicyDelete: %t}", listsRule, orphan))
			r.put(app, "{}")
			if manager := r.find(at("ConfigMap shop/shared")).GetLabels()["app.kubernetes.io/managed-by"]; manager != "kyverno" {
				t.Errorf("the copy is managed by %s", manager)
			}
			r.remove(thePolicy)
			r.expect("shared", want)
		})
	}
}

func TestARuleThatNamesAnotherObjectLeavesTheOldOne(t *testing.T) {
	withRig(t, func(r *rig) {
		renamed := strings.Replace(generates(synchronized), "}}", "}}-new", 1)
		r.setRule(generates(synchronized))
		r.put(app, "{}")
		r.setRule(renamed)
		r.put(app, meeting)
		r.expect("app", "v:1", "app-new", "v:1")
		r.setRule(generates(synchronized))
		r.remove(thePolicy)
		r.expect("app", absent, "app-new", "v:1")
	})
}

func TestDeletionsStopOnceThePolicyIsBack(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setRule(generates(synchronized))
		for _, name := range []string{"a", "b", "c"} {
			r.put("ServiceAccount shop/"+name, "{}")
		}
		spec, isBack := r.find(at(thePolicy)).Object["spec"], false
		r.writes = nil
		r.changed = func() {
			r.mu.Lock()
			comesBack := len(r.writes) > 0 && !isBack
			isBack = isBack || comesBack
			r.mu.Unlock()
			if comesBack {
				r.store(at(thePolicy), &unstructured.Unstructured{Object: map[string]any{"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "spec": spec}}, "kubectl")
			}
			r.loadPolicy()
		}
		r.remove(thePolicy)
		if writes := strings.Join(r.writes, ", "); strings.Count(writes, "delete") != 1 {
			t.Errorf("the writes were %s", writes)
		}
		r.expect("a", "v:1", "b", "v:1", "c", "v:1")
	})
}

func TestAnEditOfThePolicyCountsBeforeItHasArrived(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setRule(generates(synchronized))
		for _, name := range []string{"edited", "deleted", "untriggered"} {
			r.put("ServiceAccount shop/"+name, "{}")
		}
		r.changed = func() {}
		r.setRule(generates(once))
		r.put("ConfigMap shop/edited", "data: {v: mine}")
		r.remove("ConfigMap shop/deleted")
		r.remove("ServiceAccount shop/untriggered")
		r.loadPolicy()
		r.settle()
		r.expect("edited", "v:mine", "deleted", absent, "untriggered", "v:1")
	})
}

func TestOnlyTheSameObjectMadeJustAfterItsTriggerIsAdopted(t *testing.T) {
	withRig(t, func(r *rig) {
		r.merge("ConfigMap shop/before", "data: {v: '1'}")
		r.setRule(generates(synchronized))
		r.stale.Store(true)
		for _, name := range []string{"before", "same", "more", "later"} {
			r.merge("ServiceAccount shop/"+name, "{}")
		}
		r.merge("ConfigMap shop/same", "data: {v: '1'}")
		r.merge("ConfigMap shop/more", "data: {v: '1', w: mine}")
		time.Sleep(time.Minute)
		r.merge("ConfigMap shop/later", "data: {v: '1'}")
		r.stale.Store(false)
		r.settle()
		r.remove(thePolicy)
		r.expectWrites("update shop/same, delete shop/same")
	})
}

func TestAnErrorOnOneObjectReachesStatusOnlyIfItLasts(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setRule("preconditions: [" + isWanted + "], " + generates(synchronized))
		r.put(app, "{}")
		if status := fmt.Sprint(r.find(at(thePolicy)).Object["status"]); strings.Contains(status, reasonFailed) {
			t.Errorf("the status is %s", status)
		}
		time.Sleep(objectErrorGrace)
		r.settle()
		r.expectCondition("Failed: rule r: for ServiceAccount/shop/app")
	})
}

func TestTheOptionsOfAnExecHaveItsNamespace(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put(thePolicy, `spec: {rules: [{name: r, match: {resources: {kinds: ["*/exec"]}}, `+generates(`data: {data: {v: "{{ request.object.metadata.namespace }}"}}`)+"}]}")
		request := &policy.Request{
			UID: "u", Operation: policy.Connect, Resource: at(app).Resource, Subresource: "exec", Namespace: "shop", Name: "app",
			Kind: at(app).Resource.GroupVersion().WithKind("PodExecOptions"), Object: map[string]any{"apiVersion": "v1", "kind": "PodExecOptions"},
		}
		review, err := policy.EncodeReview(request)
		check(t, err)
		_, err = r.inbox.Receive(t.Context(), &backgroundv1.ForwardRequest{Review: review, Rules: []*backgroundv1.Rule{{PolicyKind: "ClusterPolicy", PolicyName: "p", Name: "r"}}})
		check(t, err)
		r.settle()
		r.expect("app", "v:shop")
	})
}
