package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

func TestGenerate(t *testing.T) {
	t.Parallel()
	r := newGenerateRig(t)
	for _, test := range []struct {
		name string
		run  func(*testing.T, *generateRig)
	}{
		{"synchronize table", testSynchronizeTable},
		{"existing triggers", testExistingTriggers},
		{"triggers of the policy's own second", testTriggersOfTheSameSecond},
		{"adoption", testAdoption},
		{"bulk update", testBulkUpdate},
		{"no deletion on missing data", testMissingData},
		{"random content", testRandomContent},
		{"missing permission", testMissingPermission},
		{"mutate existing", testMutateExisting},
		{"nothing is repeated", testNothingIsRepeated},
		{"orphaning while down", testOrphaningWhileDown},
		{"a second replica, with flags", testSecondReplica},
		{"with admission", testWithAdmission},
		{"CRD deleted", testDefinitionDeleted},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, r) })
	}
}

// accountRule is a policy with one rule, which generates for the ServiceAccounts of a namespace.
func accountRule(namespace, generate string) string {
	return fmt.Sprintf(`spec: {rules: [{name: make, match: {resources: {kinds: [ServiceAccount], namespaces: [%s]}},
  generate: {apiVersion: v1, kind: ConfigMap, namespace: %[1]s, name: "{{request.name}}", %s}}]}`, namespace, generate)
}

func testExistingTriggers(t *testing.T, r *generateRig) {
	r.make(t, "Namespace older", "metadata: {labels: {tenant: a}}")
	r.patch(t, "Namespace kube-system", "metadata: {labels: {tenant: a}}")
	const spec = `spec: {rules: [{name: make, match: {resources: {kinds: [Namespace], selector: {matchLabels: {tenant: a}}}},
  generate: {apiVersion: v1, kind: ConfigMap, namespace: "{{request.name}}", name: %s, generateExisting: %t, synchronize: %t, data: {data: {a: b}}}}]}`
	r.make(t, "ClusterPolicy all", spec, "all", true, false)
	r.make(t, "ClusterPolicy new", spec, "new", false, false)
	r.make(t, "ClusterPolicy kept", spec, "kept", false, true)
	r.make(t, "Namespace newer", "metadata: {labels: {tenant: a}}")
	for _, name := range []string{"older/all", "newer/all", "newer/new", "newer/kept"} {
		r.await(t, "ConfigMap "+name, "a:b")
	}
	r.idle(t)
	r.whileDown(t, func() { r.remove(t, "ConfigMap older/all") })
	r.idle(t)
	for _, name := range []string{"older/all", "older/new", "older/kept", "kube-system/all"} {
		harness.Check(t, r.holds(t, "ConfigMap "+name, absent))
	}

	r.patch(t, "Namespace older", "metadata: {labels: {touched: \"yes\"}}")
	r.await(t, "ConfigMap older/new", "a:b")
	r.await(t, "ConfigMap older/kept", "a:b")

	// What is generated goes with its namespace, and does not keep that from going.
	r.remove(t, "Namespace newer")
	r.await(t, "Namespace newer", absent)
	r.awaitHealthy(t, "ClusterPolicy kept")
	for _, name := range []string{"all", "new", "kept"} {
		r.remove(t, "ClusterPolicy "+name)
	}
}

// Timestamps cannot tell these triggers apart, and admission writes a policy's status just after its creation.
func testTriggersOfTheSameSecond(t *testing.T, r *generateRig) {
	var namespace string
	r.whileDown(t, func() {
		for try := 0; ; try++ {
			namespace = fmt.Sprint("tie-", try)
			r.make(t, "Namespace "+namespace, "{}")
			before := r.make(t, "ServiceAccount "+namespace+"/before", "{}")
			r.make(t, "ClusterPolicy tie", "%s", accountRule(namespace, "data: {data: {a: b}}"))
			after := r.make(t, "ServiceAccount "+namespace+"/after", "{}")
			if before.GetCreationTimestamp() == after.GetCreationTimestamp() {
				break
			}
			r.remove(t, "ClusterPolicy tie")
		}
		r.MustKubectl(t, "", "patch", "clusterpolicy/tie", "--subresource=status", "--type=merge", `--patch={"status": {"ready": true}}`)
	})
	r.await(t, "ConfigMap "+namespace+"/after", "a:b")
	r.stays(t, "ConfigMap "+namespace+"/before", absent)
	r.remove(t, "ClusterPolicy tie")
}

func testAdoption(t *testing.T, r *generateRig) {
	const labelled = `{metadata: {labels: {app.kubernetes.io/managed-by: kyverno, generate.kyverno.io/policy-name: adopt, generate.kyverno.io/policy-namespace: "",
  generate.kyverno.io/rule-name: make, generate.kyverno.io/trigger-kind: ServiceAccount, generate.kyverno.io/trigger-uid: %q}}, data: {v: %s}}`
	r.make(t, "Namespace adopt", "{}")
	trigger := r.make(t, "ServiceAccount adopt/app", "{}")
	theirs := r.make(t, "ConfigMap adopt/app", labelled, trigger.GetUID(), "old")
	r.make(t, "ConfigMap adopt/forged", labelled, trigger.GetUID(), "mine")
	r.make(t, "ConfigMap adopt/stray", labelled, "no-such-trigger", "mine")
	r.make(t, "ConfigMap adopt/taken", "data: {v: mine}")
	r.make(t, "ClusterPolicy adopt", "%s", accountRule("adopt", "synchronize: true, data: {data: {v: new}}"))
	r.await(t, "ConfigMap adopt/app", "v:new")
	adopted := r.find(t, "ConfigMap adopt/app")
	if adopted.GetUID() != theirs.GetUID() {
		t.Error("the object was recreated")
	}

	r.make(t, "ServiceAccount adopt/taken", "{}")
	r.awaitCondition(t, "ClusterPolicy adopt", "Conflict", "ConfigMap/adopt/taken exists and was not generated")

	// A copy carries the labels and the record.
	record := adopted.GetAnnotations()["plimsoll.io/generated"]
	r.make(t, "ConfigMap adopt/copy", labelled, trigger.GetUID(), "mine")
	r.patch(t, "ConfigMap adopt/copy", "metadata: {annotations: {plimsoll.io/generated: %q}}", record)

	r.patch(t, "ConfigMap adopt/app", "{metadata: {labels: null, annotations: null}, data: {v: stripped}}")
	r.await(t, "ConfigMap adopt/app", "v:new")

	r.remove(t, "ServiceAccount adopt/app")
	r.await(t, "ConfigMap adopt/app", absent)
	r.remove(t, "ClusterPolicy adopt")
	r.idle(t)
	for _, name := range []string{"forged", "stray", "taken", "copy"} {
		harness.Check(t, r.holds(t, "ConfigMap adopt/"+name, "v:mine"))
	}
}

func testMissingData(t *testing.T, r *generateRig) {
	r.make(t, "Namespace lists", "{}")
	r.make(t, "ConfigMap lists/names", "data: {names: 'a,b'}")
	r.make(t, "GeneratingPolicy lists", `spec:
  evaluation: {synchronize: {enabled: true}}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [serviceaccounts], resourceNames: [lister], operations: [CREATE]}]
  variables: [{name: list, expression: "resource.Get('v1', 'configmaps', 'lists', 'names')"}]
  generate:
    - expression: >-
        variables.list == null || variables.list.data.names.split(',').all(name, generator.Apply('lists',
          [{'apiVersion': dyn('v1'), 'kind': dyn('ConfigMap'), 'metadata': dyn({'name': name}), 'data': dyn({'v': name})}]))`)
	r.make(t, "ServiceAccount lists/lister", "{}")
	r.await(t, "ConfigMap lists/b", "v:b")
	r.patch(t, "ConfigMap lists/names", "data: {names: a}")
	r.await(t, "ConfigMap lists/b", absent)
	r.remove(t, "ConfigMap lists/names")
	r.idle(t)
	r.stays(t, "ConfigMap lists/a", "v:a")

	// Without admission, a policy that does not compile can be stored.
	r.patch(t, "GeneratingPolicy lists", "spec: {generate: [{expression: '('}]}")
	r.stays(t, "ConfigMap lists/a", "v:a")
	r.remove(t, "GeneratingPolicy lists")
	r.await(t, "ConfigMap lists/a", absent)
}

func testRandomContent(t *testing.T, r *generateRig) {
	r.make(t, "Namespace random", "{}")
	r.make(t, "ConfigMap random/older", `{data: {password: kept}, metadata: {labels: {generate.kyverno.io/policy-name: random, generate.kyverno.io/rule-name: make,
  generate.kyverno.io/trigger-uid: %q}}}`, r.make(t, "ServiceAccount random/older", "{}").GetUID())
	// Timestamps have whole seconds, and a write in the second of the adoption counts as an edit.
	r.patch(t, "ConfigMap random/older", `metadata: {managedFields: [{manager: kyverno, operation: Update, apiVersion: v1, time: "2020-01-01T00:00:00Z",
  fieldsType: FieldsV1, fieldsV1: {"f:data": {"f:password": {}}}}]}`)
	r.make(t, "ClusterPolicy random", "%s", accountRule("random", `synchronize: true, data: {data: {password: "{{random('[a-z]{20}')}}"}}`))
	r.make(t, "ServiceAccount random/app", "{}")
	r.awaitHealthy(t, "ClusterPolicy random")
	r.idle(t)
	first := r.find(t, "ConfigMap random/app")
	r.whileDown(t, func() {})
	r.idle(t)
	if second := r.find(t, "ConfigMap random/app"); second.GetResourceVersion() != first.GetResourceVersion() {
		t.Errorf("a restart changed %v to %v", first.Object["data"], second.Object["data"])
	}
	harness.Check(t, r.holds(t, "ConfigMap random/older", "password:kept"))
	r.remove(t, "ClusterPolicy random")
	r.await(t, "ConfigMap random/older", absent)
}

func testMissingPermission(t *testing.T, r *generateRig) {
	const triggers = 20
	r.make(t, "Namespace vault", "{}")
	r.make(t, "ClusterPolicy vault", "%s", strings.Replace(accountRule("vault", "data: {stringData: {a: b}}"), "ConfigMap", "Secret", 1))
	r.awaitHealthy(t, "ClusterPolicy vault")
	since := time.Now()
	for i := range triggers {
		r.make(t, fmt.Sprint("ServiceAccount vault/app-", i), "{}")
	}
	r.awaitCondition(t, "ClusterPolicy vault", "Forbidden", `cannot get resource "secrets"`)
	r.settle(t)
	refused := 0
	for _, event := range r.Audit(t, since) {
		if event.ResponseStatus.Code == 403 && event.ObjectRef.Resource == "secrets" {
			refused++
		}
	}
	// Each trigger is tried once. The retries share a back-off, which takes over a minute to reach twelve.
	if refused > triggers+12 {
		t.Errorf("%d requests were refused for %d triggers", refused, triggers)
	}
	if writes := r.writes(t, since, "clusterpolicies"); len(writes) != 1 {
		t.Errorf("status was written %d times, want once", len(writes))
	}

	r.make(t, "ClusterRole vault", `{metadata: {labels: {rbac.plimsoll.io/aggregate-to-background: "true"}},
  rules: [{apiGroups: [""], resources: [secrets], verbs: [get, create]}]}`)
	for i := range triggers {
		r.await(t, fmt.Sprint("Secret vault/app-", i), "a:Yg==")
	}
	r.awaitHealthy(t, "ClusterPolicy vault")
	r.remove(t, "ClusterPolicy vault")
}

func testMutateExisting(t *testing.T, r *generateRig) {
	r.make(t, "Namespace mutate", "{}")
	r.make(t, "ConfigMap mutate/counter", "data: {count: x}")
	r.make(t, "ConfigMap mutate/settings", "data: {v: '1'}")
	r.make(t, "ConfigMap mutate/old", "{metadata: {labels: {fix: 'yes'}}, data: {a: b}}")
	// The target is a trigger too, and each run adds a letter.
	r.make(t, "Policy mutate/count", `spec: {rules: [{name: count, match: {resources: {kinds: [ConfigMap], names: [settings, counter], operations: [UPDATE]}},
  mutate: {targets: [{apiVersion: v1, kind: ConfigMap, name: "count*"}], patchStrategicMerge: {data: {count: "{{@}}x"}}}}]}`)
	r.make(t, "MutatingPolicy fix", `spec:
  evaluation: {mutateExisting: {enabled: true}}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}]
    objectSelector: {matchLabels: {fix: "yes"}}
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {'fixed': object.metadata.name}}"}}]`)
	r.await(t, "ConfigMap mutate/old", "a:b fixed:old")
	r.awaitHealthy(t, "Policy mutate/count")
	r.stays(t, "ConfigMap mutate/counter", "count:x")

	r.patch(t, "ConfigMap mutate/settings", "data: {v: '2'}")
	r.await(t, "ConfigMap mutate/counter", "count:xx")
	r.idle(t)
	r.whileDown(t, func() {})
	r.idle(t)
	r.stays(t, "ConfigMap mutate/counter", "count:xx")

	r.whileDown(t, func() { r.patch(t, "ConfigMap mutate/settings", "data: {v: '3'}") })
	r.await(t, "ConfigMap mutate/counter", "count:xxx")
	r.stays(t, "ConfigMap mutate/counter", "count:xxx")
	r.remove(t, "Policy mutate/count")
	r.remove(t, "MutatingPolicy fix")

	const stray = `spec: {rules: [{name: r, match: {resources: {kinds: [Namespace], names: [mutate]}}, context: [{name: posted, apiCall: {method: POST,
  urlPath: /api/v1/namespaces/mutate/configmaps, data: [{key: metadata, value: {name: posted}}]}}],
  mutate: {mutateExistingOnPolicyUpdate: true, targets: [{apiVersion: v1, kind: ConfigMap, %s}], patchStrategicMerge: {data: {stray: %q}}}}]}`
	r.make(t, "ClusterPolicy nowhere", stray, `name: old, namespace: "{{request.object.metadata.namespace || ''}}"`, "x")
	r.make(t, "ClusterPolicy post", stray, "name: old", "{{posted.kind}}")
	r.make(t, "ClusterPolicy ledger", stray, "name: plimsoll-background-ledger", "x")
	r.background.Await(t, "the error of nowhere", func() error {
		if !strings.Contains(r.background.Log(t), "the namespace is empty") {
			return errors.New("it is not in the log")
		}
		return nil
	})
	r.awaitCondition(t, "ClusterPolicy post", "Failed", "posts only access and token reviews")
	r.awaitHealthy(t, "ClusterPolicy ledger")
	harness.Check(t, r.holds(t, "ConfigMap mutate/posted", absent))
	harness.Check(t, r.holds(t, "ConfigMap "+harness.Namespace+"/plimsoll-background-ledger", "<nil>"))
	for _, name := range []string{"nowhere", "post", "ledger"} {
		r.remove(t, "ClusterPolicy "+name)
	}
}

func testSecondReplica(t *testing.T, r *generateRig) {
	first, second := r.background, env.StartBackground(t, r.Cluster, r.store, "--backgroundScan=false", "--generate-overwrite", "--generate-resync=1s")
	r.make(t, "Namespace pair", "{}")
	r.make(t, "ConfigMap pair/values", "data: {v: '1'}")
	r.make(t, "ConfigMap pair/taken", "data: {v: mine}")
	const spec = `spec: {useServerSideApply: true, rules: [{name: make, match: {resources: {kinds: [ServiceAccount], namespaces: [pair], names: [app, taken]}},
  context: [{name: values, configMap: {namespace: pair, name: values}}],
  generate: {apiVersion: v1, kind: ConfigMap, namespace: pair, name: "{{request.name}}", synchronize: true, data: {data: {v: "{{values.data.v}}", %s}}}}]}`
	r.make(t, "ClusterPolicy pair", spec, "old: x")
	r.make(t, "ServiceAccount pair/app", "{}")
	r.make(t, "ServiceAccount pair/taken", "{}")
	r.await(t, "ConfigMap pair/app", "old:x v:1")

	// Server-side apply keeps what others add, and drops what the rule no longer sets.
	r.patch(t, "ConfigMap pair/app", "data: {v: edited, theirs: x}")
	r.await(t, "ConfigMap pair/app", "old:x theirs:x v:1")
	r.patch(t, "ClusterPolicy pair", spec, "")
	r.await(t, "ConfigMap pair/app", "theirs:x v:1")
	r.stays(t, "ConfigMap pair/taken", "v:mine")
	if writes := second.Metric(t, "plimsoll_generate_writes_total"); writes > 0 {
		t.Errorf("the replica that does not lead wrote %v objects", writes)
	}

	first.Stop(t)
	r.background = second
	r.await(t, "ConfigMap pair/taken", "v:1")
	r.idle(t)
	// Only a resync notices a change in a rule's context.
	r.patch(t, "ConfigMap pair/values", "data: {v: '2'}")
	r.await(t, "ConfigMap pair/app", "theirs:x v:2")
	r.remove(t, "ClusterPolicy pair")
	r.await(t, "ConfigMap pair/app", absent)
	second.Stop(t)
	r.background = first
	first.Start(t)
	first.WaitReady(t)
	r.idle(t)
	if r.find(t, "ConfigMap pair/taken") == nil {
		t.Error("an object that was overwritten has been deleted")
	}
}

func testDefinitionDeleted(t *testing.T, r *generateRig) {
	c := cell{mode: "celdata", synchronize: true, name: "uninstall"}
	c.prepare(t, r)
	c.makeTrigger(t, r)
	r.await(t, c.out(), "v:1")
	r.MustKubectl(t, "", "delete", "crd", "generatingpolicies.policies.kyverno.io")
	r.background.Await(t, "the policy to be given up", func() error {
		if !strings.Contains(r.background.Log(t), "gone with its CRD") {
			return fmt.Errorf("%s is not given up yet", c.policy())
		}
		return nil
	})
	r.stays(t, c.out(), "v:1")
}
