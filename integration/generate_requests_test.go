package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

func testWithAdmission(t *testing.T, r *generateRig) {
	admission := env.StartAdmission(t, r.Cluster, []*harness.Service{r.store}, "--background-addr="+r.background.Addr)
	t.Run("requests", func(t *testing.T) { testRequests(t, r, admission) })
	t.Run("real reviews", func(t *testing.T) { testRealReviews(t, r) })
	t.Run("made-up reviews", func(t *testing.T) { testMadeUpReviews(t, r) })
	t.Run("rules that match on the user", func(t *testing.T) { testRulesThatMatchOnTheUser(t, r) })
	t.Run("pending requests", func(t *testing.T) { testPendingRequests(t, r, admission) })
	t.Run("a trigger that the stream leaves out", func(t *testing.T) { testUnstreamedTrigger(t, r) })
	t.Run("a trigger that is not watched", func(t *testing.T) { testUnwatchedTrigger(t, r) })
	t.Run("authors", func(t *testing.T) { testAuthors(t, r) })
}

func testRequests(t *testing.T, r *generateRig, admission *harness.Service) {
	r.make(t, "Namespace audit", "{}")
	r.make(t, "ClusterPolicy audit", `spec:
  rules:
    - name: creator
      match: {resources: {kinds: [ServiceAccount], namespaces: [audit], operations: [CREATE]}}
      generate: {apiVersion: v1, kind: ConfigMap, namespace: audit, name: "made-{{request.name}}", synchronize: true,
        data: {data: {by: "{{request.userInfo.username}}"}}}
    - name: farewell
      match: {resources: {kinds: [ServiceAccount], namespaces: [audit], operations: [DELETE]}}
      generate: {apiVersion: v1, kind: ConfigMap, namespace: audit, name: "gone-{{request.name}}", data: {data: {was: "{{request.object.kind}}"}}}
    - name: gate
      match: {resources: {kinds: [ServiceAccount], namespaces: [audit], names: [denied]}}
      validate: {failureAction: Enforce, deny: {}}`)
	account := func(name string, flags ...string) error {
		_, err := r.Kubectl("", append([]string{"create", "serviceaccount", name, "--namespace=audit"}, flags...)...)
		return err
	}
	admission.Await(t, "the webhook", func() error {
		if account("denied", "--dry-run=server") == nil {
			return errors.New("the request is allowed")
		}
		return nil
	})

	harness.Check(t, account("dry", "--dry-run=server"))
	if account("denied") == nil {
		t.Fatal("the request is allowed")
	}
	harness.Check(t, account("app"))
	r.await(t, "ConfigMap audit/made-app", "by:admin")
	if sent := admission.Metric(t, "plimsoll_admission_forwarded_total", `outcome="delivered"`); sent != 1 {
		t.Errorf("%v requests were forwarded, want only the one that was stored", sent)
	}

	// Admission allows this one, and then the name turns out to be taken.
	if account("app", "--as=other", "--as-group=system:masters") == nil {
		t.Fatal("the name was free")
	}
	r.remove(t, "ConfigMap audit/made-app")
	r.await(t, "ConfigMap audit/made-app", "by:admin")

	r.whileDown(t, func() {
		harness.Check(t, account("late"))
		r.remove(t, "ServiceAccount audit/app")
	})
	r.await(t, "ConfigMap audit/made-late", "by:admin")
	r.await(t, "ConfigMap audit/gone-app", "was:ServiceAccount")
	r.await(t, "ConfigMap audit/made-app", absent)
	r.stays(t, "ConfigMap audit/made-dry", absent)
	r.stays(t, "ConfigMap audit/made-denied", absent)
	r.stays(t, "ConfigMap audit/made-late", "by:admin")
	r.remove(t, "ClusterPolicy audit")
}

// followAccounts gives each new ServiceAccount of a new namespace a ConfigMap, by a rule that needs the request.
func (r *generateRig) followAccounts(t *testing.T, namespace, kind string) {
	t.Helper()
	r.make(t, "Namespace "+namespace, "{}")
	r.make(t, "ClusterPolicy "+namespace, `spec: {rules: [{name: r, match: {resources: {kinds: [%q], namespaces: [%s], operations: [CREATE]}},
  generate: {apiVersion: v1, kind: ConfigMap, namespace: %[2]s, name: "{{request.name}}", synchronize: true, data: {data: {by: "{{request.userInfo.username}}"}}}}]}`, kind, namespace)
	t.Cleanup(func() { r.MustKubectl(t, "", "delete", "clusterpolicy", namespace) })
	tries := 0
	r.background.Await(t, "a forwarded request", func() error {
		tries++
		r.make(t, fmt.Sprintf("ServiceAccount %s/try-%d", namespace, tries), "{}")
		r.settle(t)
		return r.holds(t, fmt.Sprintf("ConfigMap %s/try-%d", namespace, tries), "by:admin")
	})
}

// comeAndGo makes two triggers, and deletes one once both have their objects.
func (r *generateRig) comeAndGo(t *testing.T, namespace string) (checkOutcome func()) {
	t.Helper()
	for _, name := range []string{"/lasting", "/brief"} {
		r.make(t, "ServiceAccount "+namespace+name, "{}")
		r.await(t, "ConfigMap "+namespace+name, "by:admin")
	}
	r.remove(t, "ServiceAccount "+namespace+"/brief")
	return func() {
		r.await(t, "ConfigMap "+namespace+"/brief", absent)
		r.stays(t, "ConfigMap "+namespace+"/lasting", "by:admin")
	}
}

func testUnstreamedTrigger(t *testing.T, r *generateRig) {
	r.followAccounts(t, "unstreamed", "ServiceAccount")
	defer r.streams.Stall()()
	checkOutcome := r.comeAndGo(t, "unstreamed")
	r.streams.Cut()
	checkOutcome()
}

func testUnwatchedTrigger(t *testing.T, r *generateRig) {
	r.whileDown(t, func() {
		eager := *r
		eager.background = env.StartBackground(t, r.Cluster, r.store, "--backgroundScan=false", "--generate-resync=1s", "--addr="+r.background.Addr)
		defer r.RemoveBackgroundLease(t)
		defer eager.background.Kill(t)
		eager.followAccounts(t, "unwatched", "ServiceAcc*")
		eager.comeAndGo(t, "unwatched")()
	})
}

func testAuthors(t *testing.T, r *generateRig) {
	r.make(t, "Namespace team", "{}")
	r.make(t, "Role team/author", `rules:
  - {apiGroups: [kyverno.io, policies.kyverno.io], resources: ["*"], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps, serviceaccounts], verbs: [get, create]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [update]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [create]}`)
	r.make(t, "RoleBinding team/author", "{roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: author}, subjects: [{kind: User, name: ada}]}")
	const (
		classic = `{apiVersion: kyverno.io/v1, kind: Policy, metadata: {name: p}, spec: {rules: [{name: r, match: {resources: {kinds: [ServiceAccount]}}, %s}]}}`
		cel     = `{apiVersion: policies.kyverno.io/v1, kind: NamespacedGeneratingPolicy, metadata: {name: p}, spec: {generate: [{expression: "generator.Apply([%s])"}],
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [serviceaccounts], operations: [CREATE]}]}}}`
	)
	for _, test := range []struct{ format, body, refusal string }{
		{classic, "generate: {apiVersion: v1, kind: ConfigMap, name: a, namespace: team}", ""},
		{classic, "generate: {apiVersion: v1, kind: ConfigMap, name: a, namespace: team, synchronize: true}", `"ada" may not update configmaps "a" in namespace "team"`},
		{classic, "generate: {apiVersion: v1, kind: Secret, name: a, namespace: team}", `may not create secrets in namespace "team"`},
		{classic, `generate: {apiVersion: v1, kind: "{{request.name}}", name: a, namespace: team}`, "may not create any kind"},
		{classic, "generate: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, name: a, namespace: team}", "may not bind roles"},
		{classic, "generate: {apiVersion: v1, kind: ConfigMap, name: a, namespace: default}", "confined to its own namespace"},
		{classic, "mutate: {targets: [{apiVersion: v1, kind: ConfigMap}], patchStrategicMerge: {data: {a: b}}}", "may not update configmaps"},
		{classic, "mutate: {targets: [{apiVersion: v1, kind: ServiceAccount}], patchStrategicMerge: {metadata: {labels: {a: 1s}}}}", ""},
		{classic, "mutate: {targets: [{apiVersion: v1, kind: ServiceAccount}], patchStrategicMerge: {metadata: {labels: {cleanup.kyverno.io/ttl: 1s}}}}", "may not delete serviceaccounts"},
		{classic, "context: [{name: c, apiCall: {urlPath: '/api/v1/namespaces/team/secrets?limit=9'}}], generate: {apiVersion: v1, kind: ConfigMap, name: a, namespace: team}", "may not get secrets"},
		{cel, "resource.Get('v1', 'configmaps', 'a')", ""},
		{cel, "resource.List('v1', 'configmaps')", "may not list configmaps"},
		{cel, "{'apiVersion': dyn('v1'), 'kind': dyn('ConfigMap'), 'data': resource.Get('v1', 'secrets', 'a').data}", `may not get secrets "a"`},
		{cel, "json.unmarshal(object.metadata.annotations.wish)", "may not create any kind"},
	} {
		output, err := r.Kubectl(fmt.Sprintf(test.format, test.body), "create", "--as=ada", "--namespace=team", "--dry-run=server", "--validate=false", "--filename=-")
		if (err == nil) != (test.refusal == "") || !strings.Contains(output, test.refusal) {
			t.Errorf("%s: got %q, want a refusal with %q", test.body, output, test.refusal)
		}
	}
}
