package integration

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

// requestSecrets names the Secrets of one kind, "pending" or "trigger".
func (r *generateRig) requestSecrets(t *testing.T, kind string) (names []string) {
	t.Helper()
	for name := range strings.FieldsSeq(r.MustKubectl(t, "", "get", "secrets", "--namespace="+harness.Namespace, "--output=jsonpath={.items[*].metadata.name}")) {
		if strings.HasPrefix(name, "plimsoll-"+kind+"-requests-") {
			names = append(names, "Secret "+harness.Namespace+"/"+name)
		}
	}
	return names
}

func (r *generateRig) awaitNoRequests(t *testing.T, kind string) {
	t.Helper()
	for _, name := range r.requestSecrets(t, kind) {
		r.await(t, name, "<nil>")
	}
}

// userRules has a rule for each way of depending on the user. Each makes the ConfigMap of its name for the ServiceAccount app.
func userRules(version int) string {
	var rules []string
	for _, rule := range [][2]string{{"match", "x"}, {"name", "{{request.userInfo.username}}"}, {"groups", "{{request.userInfo.groups[0]}}"}} {
		rules = append(rules, fmt.Sprintf(`{name: %s, match: {any: [{resources: {kinds: [ServiceAccount], namespaces: [users], operations: [CREATE]}, subjects: [{kind: Group, name: "system:masters"}]}]},
  generate: {apiVersion: v1, kind: ConfigMap, namespace: users, name: "%[1]s-{{request.name}}", synchronize: true, data: {data: {by: %q, v: "%d"}}}}`, rule[0], rule[1], version))
	}
	return "spec: {rules: [" + strings.Join(rules, ", ") + "]}"
}

func testRulesThatMatchOnTheUser(t *testing.T, r *generateRig) {
	const celRule = `spec:
  evaluation: {synchronize: {enabled: true}}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [serviceaccounts], operations: [CREATE]}]
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: users}}
  matchConditions: [{name: admins, expression: "'system:masters' in request.userInfo.groups"}]
  generate: [{expression: "generator.Apply('users', [{'apiVersion': dyn('v1'), 'kind': dyn('ConfigMap'), 'metadata': dyn({'name': 'cel-' + object.metadata.name}), 'data': dyn({'by': 'x', 'v': '%d'})}])"}]`
	by := map[string]string{"match": "x", "name": "admin", "groups": "system:masters", "cel": "x"}
	r.make(t, "Namespace users", "{}")
	r.make(t, "GeneratingPolicy users", celRule, 1)
	r.make(t, "ClusterPolicy users", "%s", userRules(1))
	app := ""
	r.background.Await(t, "a forwarded request", func() error {
		app += "a"
		r.make(t, "ServiceAccount users/"+app, "{}")
		r.settle(t)
		if r.find(t, "ConfigMap users/cel-"+app) == nil || r.find(t, "ConfigMap users/match-"+app) == nil {
			r.remove(t, "ServiceAccount users/"+app)
			return fmt.Errorf("%s has no objects", app)
		}
		return nil
	})
	expect := func(version int, rules ...string) {
		t.Helper()
		for _, rule := range rules {
			r.await(t, "ConfigMap users/"+rule+"-"+app, fmt.Sprintf("by:%s v:%d", by[rule], version))
		}
	}
	revise := func(version int) {
		t.Helper()
		r.patch(t, "ClusterPolicy users", "%s", userRules(version))
		r.patch(t, "GeneratingPolicy users", celRule, version)
	}
	removeAll := func(rules ...string) {
		t.Helper()
		for _, rule := range rules {
			r.remove(t, "ConfigMap users/"+rule+"-"+app)
		}
	}
	expect(1, "match", "name", "groups", "cel")
	r.whileDown(t, func() { removeAll("match", "name", "groups", "cel") })
	expect(1, "match", "name", "groups", "cel")
	revise(2)
	expect(2, "match", "name", "groups", "cel")
	r.awaitHealthy(t, "ClusterPolicy users")

	// This is how the first release left things: the objects have their records, and no request is kept.
	r.whileDown(t, func() {
		for _, name := range r.requestSecrets(t, "trigger") {
			r.patch(t, name, "data: null")
		}
	})
	r.awaitCondition(t, "ClusterPolicy users", "UnknownRequest", "rule groups")
	r.awaitHealthy(t, "GeneratingPolicy users")
	r.settle(t)
	if failing := r.background.Metric(t, "plimsoll_generate_failing_policies"); failing != 1 {
		t.Errorf("%v policies are counted as failing", failing)
	}
	r.whileDown(t, func() { removeAll("match", "name", "cel") })
	expect(2, "match", "name", "cel")
	revise(3)
	expect(3, "match", "name", "cel")
	expect(2, "groups")

	r.whileDown(t, func() { r.remove(t, "ServiceAccount users/"+app) })
	for rule := range by {
		r.await(t, "ConfigMap users/"+rule+"-"+app, absent)
	}
	r.awaitHealthy(t, "ClusterPolicy users")
	r.awaitNoRequests(t, "trigger")
	r.remove(t, "ClusterPolicy users")
	r.remove(t, "GeneratingPolicy users")
}

func testPendingRequests(t *testing.T, r *generateRig, admission *harness.Service) {
	r.followAccounts(t, "pending", "ServiceAccount")
	stored := func() float64 { return admission.Metric(t, "plimsoll_admission_forwarded_total", `outcome="stored"`) }

	// The object in the way keeps this request pending in the background service.
	r.make(t, "ConfigMap pending/blocked", "{}")
	before := stored()
	r.make(t, "ServiceAccount pending/blocked", "{}")
	r.awaitCondition(t, "ClusterPolicy pending", "Conflict", "blocked")
	admission.Await(t, "the request to be stored", func() error {
		if stored() == before {
			return fmt.Errorf("%v requests have been stored", before)
		}
		return nil
	})
	r.whileDown(t, func() {
		r.make(t, "ServiceAccount pending/late", "{}")
		admission.Restart(t)
		r.remove(t, "ConfigMap pending/blocked")
	})
	r.await(t, "ConfigMap pending/blocked", "by:admin")
	r.await(t, "ConfigMap pending/late", "by:admin")
	r.awaitNoRequests(t, "pending")

	r.whileDown(t, func() {
		for _, name := range r.requestSecrets(t, "pending") {
			r.patch(t, name, "data: {filler: %s}", base64.StdEncoding.EncodeToString(make([]byte, 1<<20-64)))
		}
		create := func(name string) (string, error) {
			return r.Kubectl("", "create", "serviceaccount", name, "--namespace=pending")
		}
		if output, err := create("refused"); err == nil || !strings.Contains(output, "is full") {
			t.Errorf("with a full backlog, got %q", output)
		}
		r.patch(t, "ClusterPolicy pending", "spec: {failurePolicy: Ignore}")
		admission.Await(t, "the new failurePolicy", func() error {
			output, err := create("ignored")
			if err == nil && !strings.Contains(output, "Warning") {
				t.Errorf("the request is dropped silently: %q", output)
			}
			return err
		})
	})
	// The filler is no request.
	r.awaitNoRequests(t, "pending")
}

func testOrphaningWhileDown(t *testing.T, r *generateRig) {
	const spec = `spec: {rules: [{name: %s, match: {resources: {kinds: [ServiceAccount], namespaces: [orphans]}},
  generate: {apiVersion: v1, kind: ConfigMap, namespace: orphans, name: %s, synchronize: %t, orphanDownstreamOnPolicyDelete: %t, data: {data: {v: "1"}}}}]}`
	edit := func(name, rule string, synchronize, orphan bool) {
		r.patch(t, "ClusterPolicy "+name, spec, rule, name, synchronize, orphan)
	}
	tests := map[string]struct {
		events func(name string)
		want   string
	}{
		"orphaned": {func(name string) { edit(name, "r", true, true); r.remove(t, "ClusterPolicy "+name) }, "v:1"},
		"ignored": {func(name string) {
			r.patch(t, "ClusterPolicy "+name, "metadata: {labels: {plimsoll.io/ignore: 'true'}}")
			r.remove(t, "ClusterPolicy "+name)
		}, "v:1"},
		"unsynchronized":  {func(name string) { edit(name, "r", false, false); r.remove(t, "ClusterPolicy "+name) }, "v:1"},
		"renamed":         {func(name string) { edit(name, "r", true, true); edit(name, "other", true, false) }, "v:1"},
		"renamed-at-once": {func(name string) { edit(name, "other", true, true) }, "v:1"},
		"replaced": {func(name string) {
			edit(name, "r", true, true)
			r.remove(t, "ClusterPolicy "+name)
			r.make(t, "ClusterPolicy "+name, spec, "other", "other", false, false)
		}, "v:1"},
		"changed-back": {func(name string) {
			edit(name, "r", true, true)
			edit(name, "r", true, false)
			r.remove(t, "ClusterPolicy "+name)
		}, absent},
	}
	cel := cell{mode: "celdata", synchronize: true, name: "orphans-cel"}
	cel.prepare(t, r)
	cel.makeTrigger(t, r)
	r.make(t, "Namespace orphans", "{}")
	r.make(t, "ClusterPolicy compacted", spec, "r", "compacted", true, false)
	for name := range tests {
		r.make(t, "ClusterPolicy "+name, spec, "r", name, true, false)
	}
	r.make(t, "ServiceAccount orphans/app", "{}")
	r.await(t, cel.out(), "v:1")
	r.await(t, "ConfigMap orphans/compacted", "v:1")
	for name := range tests {
		r.await(t, "ConfigMap orphans/"+name, "v:1")
	}
	made := r.find(t, "ConfigMap orphans/renamed").GetUID()

	r.whileDown(t, func() {
		edit("compacted", "r", true, true)
		r.remove(t, "ClusterPolicy compacted")
		r.Compact(t)
		for name, test := range tests {
			test.events(name)
		}
		r.patch(t, cel.policy(), "spec: {evaluation: {orphanDownstreamOnPolicyDelete: {enabled: true}}}")
		r.remove(t, cel.policy())
	})
	r.await(t, "ConfigMap orphans/changed-back", absent)
	r.stays(t, cel.out(), "v:1")
	r.stays(t, "ConfigMap orphans/compacted", "v:1")
	for name, test := range tests {
		if err := r.holds(t, "ConfigMap orphans/"+name, test.want); err != nil {
			t.Error(err)
		}
	}
	if now := r.find(t, "ConfigMap orphans/renamed"); now == nil || now.GetUID() != made {
		t.Error("the object of a renamed rule was deleted")
	}
	r.MustKubectl(t, "", "delete", "clusterpolicy", "renamed", "renamed-at-once", "replaced")
}

func testNothingIsRepeated(t *testing.T, r *generateRig) {
	const ledger = "ConfigMap " + harness.Namespace + "/plimsoll-background-ledger"
	r.make(t, "Namespace once", "{}")
	for _, name := range []string{"settings", "other", "itself", "swept", "idle"} {
		r.make(t, "ConfigMap once/"+name, "data: {count: x}")
	}
	appends := func(target, trigger, operation string, existing bool) string {
		return fmt.Sprintf(`{name: %s, match: {resources: {kinds: [ConfigMap], names: [%s], operations: [%s]}},
  mutate: {mutateExistingOnPolicyUpdate: %t, targets: [{apiVersion: v1, kind: ConfigMap, name: %[1]s}], patchStrategicMerge: {data: {count: "{{@}}x"}}}}`, target, trigger, operation, existing)
	}
	r.make(t, "Policy once/append", "spec: {rules: [%s, %s]}", appends("other", "settings", "UPDATE", false), appends("itself", "itself", "UPDATE", false))
	r.make(t, "NamespacedGeneratingPolicy once/nameless", `spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], resourceNames: [settings], operations: [UPDATE]}]}
  generate: [{expression: "generator.Apply([{'apiVersion': dyn('v1'), 'kind': dyn('ResourceQuota'), 'metadata': dyn({'generateName': 'log-'})}])"}]`)
	r.awaitHealthy(t, "Policy once/append")
	r.awaitHealthy(t, "NamespacedGeneratingPolicy once/nameless")
	r.idle(t)
	earlier := r.find(t, ledger).Object["binaryData"]

	r.make(t, "Policy once/sweep", "spec: {rules: [%s]}", appends("swept", "idle", "CREATE", true))
	r.await(t, "ConfigMap once/swept", "count:xx")
	r.patch(t, "ConfigMap once/settings", "data: {count: new}")
	r.await(t, "ConfigMap once/other", "count:xx")
	r.patch(t, "ConfigMap once/itself", "data: {count: a}")
	r.await(t, "ConfigMap once/itself", "count:ax")
	r.idle(t)

	// With the ledger as it was before, this is a crash between the writes and their record.
	r.whileDown(t, func() {
		r.patch(t, ledger, "binaryData: %s", admissionJSON(t, earlier))
		eager := *r
		eager.background = env.StartBackground(t, r.Cluster, r.store, "--backgroundScan=false", "--generate-resync=1s")
		defer r.RemoveBackgroundLease(t)
		defer eager.background.Kill(t)
		// Only a resync reaches a target that is newer than its trigger.
		eager.settle(t)
		r.make(t, "Policy once/resync", "spec: {rules: [%s]}", appends("newer", "idle", "CREATE", true))
		eager.awaitHealthy(t, "Policy once/resync")
		r.make(t, "ConfigMap once/newer", "data: {count: x}")
		eager.await(t, "ConfigMap once/newer", "count:xx")
	})
	r.idle(t)
	for name, want := range map[string]string{"other": "count:xx", "itself": "count:ax", "swept": "count:xx", "newer": "count:xx"} {
		if err := r.holds(t, "ConfigMap once/"+name, want); err != nil {
			t.Error(err)
		}
	}
	if made := strings.Fields(r.MustKubectl(t, "", "get", "resourcequotas", "--namespace=once", "--output=name")); len(made) != 1 {
		t.Errorf("one update has generated %v", made)
	}
	r.patch(t, "ConfigMap once/settings", "data: {count: newer}")
	r.await(t, "ConfigMap once/other", "count:xxx")
	r.MustKubectl(t, "", "delete", "policies,namespacedgeneratingpolicies", "--all", "--namespace=once")
}
