package generate

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// claims is a rule whose precondition stops holding with its own first write.
func claims(targets string) string {
	return `{name: r, match: {resources: {kinds: [ServiceAccount]}}, context: [{name: claim, configMap: {namespace: shop, name: claim}}],
  preconditions: [{key: "{{ claim.data.by }}", operator: Equals, value: nobody}], mutate: {targets: [` + targets + `], patchStrategicMerge: {data: {by: app}}}}`
}

func target(name string) string {
	return "{apiVersion: v1, kind: ConfigMap, namespace: shop, name: " + name + "}"
}

// touchesClaim is a second rule, for which each ReplicaSet writes to the ConfigMap that the first looks up.
func touchesClaim() string {
	return "{name: other, match: {resources: {kinds: [ReplicaSet]}}, mutate: {targets: [" + target("claim") + "], patchStrategicMerge: {metadata: {labels: {seen: a}}}}}"
}

// atEveryStep runs a test with each delay that puts a second job at another point of the first.
func atEveryStep(t *testing.T, test func(r *rig, delay time.Duration)) {
	for step := range 10 {
		withRig(t, func(r *rig) { test(r, latency/4+time.Duration(step)*latency/2) })
	}
}

func TestAJobThatHasWrittenIsNotLeftHalfDone(t *testing.T) {
	atEveryStep(t, func(r *rig, delay time.Duration) {
		for _, name := range []string{"claim", "second", "third"} {
			r.merge("ConfigMap shop/"+name, "data: {by: nobody}")
		}
		r.put(thePolicy, "spec: {rules: ["+claims(target("claim")+", "+target("second")+", "+target("third"))+", "+touchesClaim()+"]}")
		r.traffic.measure(latency)
		r.merge(app, "{}")
		time.Sleep(delay)
		r.put("ReplicaSet shop/web", "{}")
		r.expect("claim", "by:app", "second", "by:app", "third", "by:app")
	})
}

func TestAJobThatHasWrittenStillUndoesNoWriteOfAnother(t *testing.T) {
	atEveryStep(t, func(r *rig, delay time.Duration) {
		for _, name := range []string{"a0", "a1", "tally"} {
			r.merge("ConfigMap shop/"+name, "data: {marks: '-'}")
		}
		r.setRule("context: [{name: was, configMap: {namespace: shop, name: tally}}], mutate: {targets: [" + target(`"{{ request.name }}"`) + ", " + target("tally") +
			`], patchStrategicMerge: {data: {marks: "{{ was.data.marks }}x"}}}`)
		r.traffic.measure(latency)
		r.merge(account(0), "{}")
		time.Sleep(delay)
		r.put(account(1), "{}")
		r.expect("tally", "marks:-xx")
	})
}

// updateAs hands over the review of a change of a label, as admission does, and stores the change after a while.
func (r *rig) updateAs(user string, wait time.Duration) {
	r.t.Helper()
	ref := at(app)
	old, next := r.find(ref), r.find(ref)
	next.SetLabels(map[string]string{"by": user})
	review, err := policy.EncodeReview(&policy.Request{
		UID: user + app, Operation: policy.Update, User: policy.User{Username: user}, Kind: schema.GroupVersionKind{Version: "v1", Kind: "ServiceAccount"},
		Resource: ref.Resource, Namespace: ref.Namespace, Name: ref.Name, Object: next.Object, OldObject: old.Object,
	})
	check(r.t, err)
	_, err = r.inbox.Receive(r.t.Context(), &backgroundv1.ForwardRequest{Review: review, Rules: []*backgroundv1.Rule{{PolicyKind: "ClusterPolicy", PolicyName: "p", Name: "r"}}})
	check(r.t, err)
	time.Sleep(wait)
	r.store(ref, next, "kubectl")
}

func TestARequestThatStartsAgainStaysAheadOfTheNext(t *testing.T) {
	rules := func(mark string) string {
		return `spec: {rules: [{name: r, match: {resources: {kinds: [ServiceAccount]}}, context: [{name: claim, configMap: {namespace: shop, name: claim}}],
  mutate: {targets: [` + target("last") + `], patchStrategicMerge: {metadata: {labels: {mark: ` + mark + `}},
  data: {by: "{{ request.userInfo.username }}", claim: "{{ claim.data.by }}"}}}}, ` + touchesClaim() + "]}"
	}
	for name, test := range map[string]struct{ before, after [2]string }{
		"overtaken":   {before: [2]string{"ReplicaSet shop/web", "{}"}},
		"interrupted": {after: [2]string{thePolicy, rules("b")}},
	} {
		t.Run(name, func(t *testing.T) {
			atEveryStep(t, func(r *rig, delay time.Duration) {
				r.merge("ConfigMap shop/claim", "data: {by: nobody}")
				r.merge("ConfigMap shop/last", "data: {by: nobody}")
				r.merge(app, "{}")
				r.put(thePolicy, rules("a"))
				r.traffic.measure(latency)
				if test.before[0] != "" {
					r.merge(test.before[0], test.before[1])
					time.Sleep(delay)
				}
				// The pause lets both requests be stored before the first is checked.
				r.stale.Store(true)
				r.updateAs("ada", 0)
				r.updateAs("bob", 0)
				r.stale.Store(false)
				r.swapped.Raise()
				if test.after[0] != "" {
					time.Sleep(delay)
					r.merge(test.after[0], test.after[1])
				}
				r.settle()
				r.expect("last", "by:bob claim:nobody")
			})
		})
	}
}

func TestARequestThatWasSlowToBeStoredStaysAheadOfTheNext(t *testing.T) {
	withRig(t, func(r *rig) {
		r.merge("ConfigMap shop/last", "data: {by: nobody}")
		r.merge(app, "{}")
		r.setRule("mutate: {targets: [" + target("last") + `], patchStrategicMerge: {data: {by: "{{ request.userInfo.username }}"}}}`)
		r.updateAs("ada", time.Second)
		r.updateAs("bob", 0)
		r.settle()
		r.expect("last", "by:bob")
	})
}

func TestAReplacedTriggerGetsANewObject(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setRule(generates(synchronized))
		r.put(app, "{}")
		r.stale.Store(true)
		r.remove(app)
		r.put(app, "{}")
		r.stale.Store(false)
		r.settle()
		r.expectWrites("create shop/app, delete shop/app, create shop/app")
	})
}

func TestANewTriggerWaitsForTheFinalizersOfTheOldOnesObject(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setRule(generates(synchronized))
		r.put(app, "{}")
		r.put("ConfigMap shop/app", "metadata: {finalizers: [theirs], deletionTimestamp: '2000-01-01T00:00:00Z'}")
		r.remove(app)
		r.put(app, "{}")
		r.remove("ConfigMap shop/app")
		r.expect("app", "v:1")
	})
}
