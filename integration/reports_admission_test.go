package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

// These match the ServiceAccounts that have the label admitted. The gate has a webhook of its own, so the others allow what it refuses.
const reportsAtAdmission = `apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: at}
spec:
  background: false
  failurePolicy: Ignore
  rules:
    - name: audit
      match: &match {resources: {kinds: [ServiceAccount], selector: {matchLabels: {admitted: "*"}}}}
      reportProperties: {by: "{{ request.userInfo.groups[-1] }}"}
      validate: {pattern: {metadata: {labels: {admitted: good}}}}
    - name: team
      match: *match
      mutate: {patchStrategicMerge: {metadata: {labels: {team: shop}}}}
    - name: touch
      match: {resources: {kinds: [ServiceAccount], names: [app]}}
      mutate: {targets: [{apiVersion: v1, kind: ConfigMap, namespace: shop, name: target}], patchStrategicMerge: {data: {a: b}}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: gate, labels: {reports.kyverno.io/disabled: "true"}}
spec:
  rules:
    - name: gate
      match: {resources: {kinds: [ServiceAccount], selector: {matchLabels: {admitted: "*"}}}}
      validate: {failureAction: Enforce, message: refused by the gate, pattern: {metadata: {labels: {admitted: "!refused"}}}}
---
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata: {name: makes}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts], resourceNames: [app]}]}
  generate: [{expression: 'generator.apply("shop", [{"apiVersion": dyn("v1"), "kind": dyn("ConfigMap"), "metadata": dyn({"name": "made"})}])'}]
---
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata: {name: marks}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts], resourceNames: [app]}]}
  targetMatchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [configmaps], resourceNames: [target]}]}
  mutations: [{patchType: JSONPatch, jsonPatch: {expression: '[JSONPatch{op: "add", path: "/metadata/labels", value: {"marked": "yes"}}]'}}]
---
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata: {name: spares}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts], resourceNames: [app]}]}
  mutations: [{patchType: JSONPatch, jsonPatch: {expression: '[JSONPatch{op: "add", path: "/metadata/labels/a", value: "b"}]'}}]
`

const reportsAdmissionSetup = `apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: spared, namespace: shop}
spec: {policyRefs: [{kind: MutatingPolicy, name: spares}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: write-configmaps, labels: {rbac.plimsoll.io/aggregate-to-background: "true"}}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [create, update]}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: target, namespace: shop}}
`

func (r *reportsRig) testAdmission(t *testing.T) {
	r.Apply(t, reportsAdmissionSetup)
	webhooks := r.admissionRig
	webhooks.admission = env.StartAdmission(t, r.Cluster, []*harness.Service{r.store}, "--background-addr="+r.background.Addr, "--exception-namespaces=shop")
	webhooks.enforce(t, reportsAtAdmission)
	create := func(metadata, label string, flags ...string) (string, error) {
		account := fmt.Sprintf("apiVersion: v1\nkind: ServiceAccount\nmetadata: {%s, namespace: shop, labels: {admitted: %s}}", metadata, label)
		return r.Kubectl(account, append([]string{"create", "--filename=-", "--output=jsonpath={.metadata.name} {.metadata.labels.team}"}, flags...)...)
	}
	webhooks.admission.Await(t, "the webhooks", func() error {
		mutated, _ := create("name: app", "bad", "--dry-run=server")
		if _, err := create("name: app", "refused", "--dry-run=server"); err == nil || mutated != "app shop" {
			return errors.New("they are not called")
		}
		return nil
	})
	label := func(labels string) error {
		_, err := r.Kubectl("", "label", "serviceaccount/app", "--namespace=shop", "--overwrite", labels)
		return err
	}

	_, err := create("name: app", "good")
	harness.Check(t, err)
	effects := []string{"ServiceAccount/app at pass", "ServiceAccount/app makes pass", "ServiceAccount/app spares skip", "ConfigMap/target marks pass"}
	r.await(t, reportsBaseline(append(effects, "ServiceAccount/app at pass", "ServiceAccount/app at pass")...)...)
	var got []string
	for _, result := range r.reportOf(t, "app").Results {
		got = append(got, fmt.Sprintln(result["source"], result["rule"], result["message"], result["properties"]))
	}
	if want := []string{
		"kyverno audit validation rule 'audit' passed. map[by:system:authenticated process:admission review]\n",
		"kyverno team mutated ServiceAccount/app in namespace shop map[process:admission review]\n",
		"kyverno touch mutated ConfigMap/target in namespace shop map[patched-target:/v1, Kind=ConfigMap Name=target Namespace=shop process:admission review]\n",
		"KyvernoGeneratingPolicy makes policy evaluated successfully map[generated-resources:/v1, Kind=ConfigMap Name=made Namespace=shop process:admission review]\n",
		"KyvernoMutatingPolicy exception rule is skipped due to policy exception: shop/spared map[exceptions:spared process:background scan]\n",
	}; !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}

	// None of this changes the report of app, and the new account's is the only write.
	since := time.Now()
	harness.Check(t, label("other=change"))
	harness.Check(t, admissionRefusal(label("admitted=refused"), "refused by the gate"))
	r.background.Kill(t)
	r.RemoveBackgroundLease(t)
	created, err := create("generateName: job-", "bad")
	harness.Check(t, err)
	r.background.Start(t)
	r.background.WaitReady(t)
	job := "ServiceAccount/" + strings.Fields(created)[0]
	effects = append(effects, job+" at fail", job+" at pass", "ServiceAccount/app at pass")
	r.await(t, reportsBaseline(append(effects, "ServiceAccount/app at pass")...)...)
	r.awaitScans(t, 0)
	writes := reportsRequests(t, r.Cluster, harness.ServiceUser("background"), since, "create", "patch", "delete")
	if writes = slices.DeleteFunc(writes, func(write string) bool { return !strings.HasSuffix(write, "policyreports") }); len(writes) != 1 {
		t.Errorf("the writes were %v", writes)
	}

	harness.Check(t, label("admitted=bad"))
	r.await(t, reportsBaseline(append(effects, "ServiceAccount/app at fail")...)...)
	r.MustKubectl(t, reportsAtAdmission, "delete", "--filename=-")
	r.MustKubectl(t, reportsAdmissionSetup, "delete", "--filename=-")
	r.await(t, reportsBaseline()...)
}
