package integration

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

// The subtests share a cluster of their own, and run in order.
func TestReports(t *testing.T) {
	t.Parallel()
	cluster := env.NewCluster(t, harness.ClusterOptions{Bare: true})
	cluster.MustKubectl(t, reportsObjects, "apply", "--filename=-")
	t.Run("plimsoll scan with nothing installed", func(t *testing.T) { reportsFromTheCLI(t, cluster) })

	cluster.InstallRoles(t)
	cluster.InstallCRDs(t)
	cluster.StartControllerManager(t)
	cluster.MustKubectl(t, reportsHostPID+"---\n"+reportsHostIPC, "apply", "--filename=-")
	r := &reportsRig{admissionRig: admissionRig{Cluster: cluster, namespace: "shop", store: env.StartStore(t, cluster)}}
	r.owner = t
	r.restart(t)
	r.await(t, reportsBaseline()...)

	t.Run("form", r.testForm)
	t.Run("objects change", r.testObjectChanges)
	t.Run("policies and exceptions change", r.testPolicyChanges)
	t.Run("several versions", r.testVersions)
	t.Run("reviews create nothing", r.testReviews)
	t.Run("what happens at admission", r.testAdmission)
	t.Run("a missing right", r.testMissingRight)
	t.Run("while the service is down", r.testDowntime)
	t.Run("a second scan writes nothing", r.testSecondScan)
	t.Run("flags", r.testFlags)
	t.Run("plimsoll up", r.testUp)
}

func (r *reportsRig) testForm(t *testing.T) {
	uid := r.MustKubectl(t, "", "get", "pod/bad", "--namespace=shop", "--output=jsonpath={.metadata.uid}")
	report := r.reportOf(t, "bad")
	owner := report.Metadata.OwnerReferences[0]
	got := fmt.Sprintln(report.Metadata.Namespace, report.Metadata.Name, report.Metadata.Labels, owner.APIVersion, owner.Kind, owner.Name, owner.UID, report.Scope, report.Summary)
	want := strings.ReplaceAll("shop UID map[app.kubernetes.io/managed-by:kyverno] v1 Pod bad UID {v1 Pod shop bad UID} map[error:0 fail:2 pass:0 skip:0 warn:0]\n", "UID", uid)
	if got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	for _, result := range report.Results {
		if seconds, _ := result["timestamp"].(map[string]any)["seconds"].(float64); time.Since(time.Unix(int64(seconds), 0)).Abs() > time.Hour {
			t.Errorf("the timestamp is %v", result["timestamp"])
		}
		delete(result, "timestamp")
	}
	process := map[string]any{"process": "background scan"}
	if diff := cmp.Diff([]map[string]any{
		{"source": "KyvernoValidatingPolicy", "policy": "no-host-ipc", "result": "fail", "scored": true, "message": "Host IPC is not allowed", "properties": process},
		{
			"source": "kyverno", "policy": "no-host-pid", "rule": "host-pid", "result": "fail", "scored": true, "category": "Pod Security", "severity": "high",
			"message": "validation error: Host PID is not allowed. rule host-pid failed at path /spec/hostPID/", "properties": process,
		},
	}, report.Results); diff != "" {
		t.Error(diff)
	}
	table := strings.Join(strings.Fields(r.MustKubectl(t, "", "get", "polr", uid, "--namespace=shop")), " ")
	if !strings.HasPrefix(table, "NAME KIND NAME PASS FAIL WARN ERROR SKIP AGE "+uid+" Pod bad 0 2 0 0 0 ") {
		t.Errorf("kubectl shows %s", table)
	}
}

func (r *reportsRig) testObjectChanges(t *testing.T) {
	r.Apply(t, reportsNeedOwner("owned", "kinds: [ConfigMap], selector: {matchLabels: {watched: 'yes'}}"))
	r.awaitScans(t, 0)
	kubectl := func(line string) { r.MustKubectl(t, "", append(strings.Fields(line), "--namespace=shop")...) }
	kubectl("create configmap settings")
	kubectl("label configmap settings watched=yes")
	r.await(t, reportsBaseline("ConfigMap/settings owned fail")...)
	kubectl("label configmap settings owner=a")
	r.await(t, reportsBaseline("ConfigMap/settings owned pass")...)
	kubectl("label configmap settings watched-")
	r.await(t, reportsBaseline()...)
	kubectl("label configmap settings watched=yes")
	r.await(t, reportsBaseline("ConfigMap/settings owned pass")...)
	kubectl("delete configmap settings")
	r.await(t, reportsBaseline()...)

	r.Apply(t, reportsNeedOwner("strict", "kinds: [Deployment], namespaceSelector: {matchLabels: {strict: 'yes'}}"))
	kubectl("label namespace shop strict=yes")
	r.await(t, reportsBaseline("Deployment/web strict fail")...)
	r.awaitScans(t, 0)
	kubectl("label namespace shop strict-")
	r.await(t, reportsBaseline()...)
	kubectl("delete clusterpolicy strict")
}

func (r *reportsRig) testPolicyChanges(t *testing.T) {
	namespaced := strings.NewReplacer("ClusterPolicy", "Policy", "name: ours", "name: ours, namespace: shop").Replace(reportsNeedOwner("ours", "kinds: [Deployment]"))
	unscored := strings.Replace(reportsNeedOwner("spaces", "kinds: [Namespace], names: [shop, default]"), "name: spaces", `name: spaces, annotations: {policies.kyverno.io/scored: "false"}`, 1)
	notInBackground := reportsNeedOwner("admission-only", "kinds: [Pod]") + "  background: false\n"
	all := strings.Join([]string{namespaced, unscored, notInBackground}, "---\n")
	r.Apply(t, all)
	r.await(t, reportsBaseline("Deployment/web shop/ours fail", "Namespace/shop spaces pass", "Namespace/default spaces warn")...)

	exception := `{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: %s, namespace: %s}, spec: {
		exceptions: [{policyName: no-host-pid, ruleNames: ["*"]}], match: {any: [{resources: {names: [%[1]s]}}]}}}`
	exceptions := strings.ReplaceAll("# Exceptions\n"+fmt.Sprintf(exception, "web", "default")+"\n---\n"+fmt.Sprintf(exception, "bad", "shop"), "\t", " ")
	r.MustKubectl(t, all, "delete", "--filename=-")
	r.Apply(t, exceptions)
	excepted := reportsBaseline()
	excepted[3] = "Pod/bad no-host-pid skip"
	r.await(t, excepted...)
	if got := fmt.Sprint(r.reportOf(t, "bad").Results[1]["properties"]); got != "map[exceptions:bad process:background scan]" {
		t.Errorf("the properties are %s", got)
	}
	r.MustKubectl(t, exceptions, "delete", "--filename=-")
	r.await(t, reportsBaseline()...)
}

func (r *reportsRig) testVersions(t *testing.T) {
	policy := `apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: %s}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [autoscaling], apiVersions: ["%s"], operations: [CREATE], resources: [horizontalpodautoscalers]}]}
  validations: [{expression: "%s"}]
---
`
	all := fmt.Sprintf(policy, "old", "v1", "object.spec.targetCPUUtilizationPercentage == 80") +
		fmt.Sprintf(policy, "new", "v2", "size(object.spec.metrics) == 2") + fmt.Sprintf(policy, "either", "*", "object.spec.maxReplicas == 3") +
		"{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: hpa, namespace: shop}, spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}"
	r.Apply(t, all)
	r.await(t, reportsBaseline("HorizontalPodAutoscaler/hpa old pass", "HorizontalPodAutoscaler/hpa new fail", "HorizontalPodAutoscaler/hpa either pass")...)
	r.MustKubectl(t, all, "delete", "--filename=-")
	r.await(t, reportsBaseline()...)
}

// The benchmark's scan workload does the same with 100,000 reviews.
func (r *reportsRig) testReviews(t *testing.T) {
	const reviews, clients, mostEvents = 2000, 4, 200
	admission := env.StartAdmission(t, r.Cluster, []*harness.Service{r.store})
	harness.Eventually(t, "the webhooks", func() error {
		_, err := r.Kubectl("", "get", admissionWebhooks)
		return err
	})
	before, client, review := r.StoredKeys(t), env.HTTPClient(t), admissionReview(t, "hostPID", "hostIPC")
	var group errgroup.Group
	group.SetLimit(clients)
	for i := range reviews {
		group.Go(func() error {
			body := strings.ReplaceAll(review, `"metadata":{`, fmt.Sprintf(`"metadata":{"uid":"uid-%d",`, i))
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, admission.URL()+"/validate", strings.NewReader(body))
			request.Header.Set("Content-Type", "application/json")
			response, err := client.Do(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			_, err = io.Copy(io.Discard, response.Body)
			return err
		})
	}
	harness.Check(t, group.Wait())
	if failed := admission.Metric(t, "plimsoll_admission_policy_results_total", `result="fail"`); failed != 2*reviews {
		t.Errorf("%v rules failed in %d reviews", failed, reviews)
	}
	admission.Stop(t)
	if events, others := r.CreatedSince(t, before); events > mostEvents || len(others) > 0 {
		t.Errorf("the reviews created %d Events and %v", events, others)
	}
}

func (r *reportsRig) testMissingRight(t *testing.T) {
	secret := "# A Secret\n{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: shop}, stringData: {password: correct-horse}}"
	policies := `apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: quotes}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets], resourceNames: [db]}]}
  validations: [{expression: "false", messageExpression: "'weak: ' + object.data.password"}]
---
` + reportsNeedOwner("secrets", "kinds: [Secret], names: [db]")
	r.Apply(t, secret)
	r.Apply(t, policies)
	conditions := r.admissionRig
	conditions.admission = r.background
	for _, policy := range []string{"validatingpolicy/quotes", "clusterpolicy/secrets"} {
		conditions.awaitCondition(t, policy, "Scanned", "False", `cannot list resource "secrets"`)
	}

	// The store is given no right to watch them, and the scan goes ahead without.
	r.Apply(t, `apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: scan-secrets, labels: {rbac.plimsoll.io/aggregate-to-background: "true"}}
rules: [{apiGroups: [""], resources: [secrets], verbs: [list]}]`)
	r.await(t, reportsBaseline("Secret/db quotes fail", "Secret/db secrets fail")...)
	if message := r.reportOf(t, "db").Results[0]["message"]; message != "weak: [redacted]" {
		t.Errorf("the message is %q", message)
	}
	r.awaitField(t, "validatingpolicy/quotes", "{.status.conditionStatus.conditions[*].type}", "")
	r.awaitField(t, "clusterpolicy/secrets", "{.status.conditions[*].type}", "")
	r.MustKubectl(t, policies, "delete", "--filename=-")
	r.await(t, reportsBaseline()...)
}

func (r *reportsRig) testDowntime(t *testing.T) {
	r.MustKubectl(t, reportsNeedOwner("brief", "kinds: [Namespace], names: [shop]"), "apply", "--filename=-")
	r.await(t, reportsBaseline("Namespace/shop brief pass")...)
	r.background.Kill(t)
	r.background = nil
	r.RemoveBackgroundLease(t)

	good, bad, web := r.reportOf(t, "good").Metadata, r.reportOf(t, "bad").Metadata, r.reportOf(t, "web").Metadata
	r.MustKubectl(t, "", "delete", "clusterpolicy/brief")
	r.MustKubectl(t, "", "patch", "polr", bad.Name, "--namespace=shop", "--type=merge", `--patch={"results": [{"policy": "forged", "result": "pass"}]}`)
	r.MustKubectl(t, "", "delete", "polr", good.Name, web.Name, "--namespace=shop")
	// One report is as Kyverno leaves it, and one is another tool's, in the place of ours.
	r.MustKubectl(t, fmt.Sprintf(`apiVersion: wgpolicyk8s.io/v1alpha2
kind: PolicyReport
metadata:
  name: %[1]s
  namespace: shop
  labels: {app.kubernetes.io/managed-by: kyverno}
  ownerReferences: [{apiVersion: v1, kind: Pod, name: good, uid: %[1]s}]
results: [{policy: gone, result: fail}]
---
{apiVersion: wgpolicyk8s.io/v1alpha2, kind: PolicyReport, metadata: {name: %[2]s, namespace: shop}, scope: {kind: Image, name: a}, results: [{policy: cve, result: fail}]}
`, good.Name, web.Name), "create", "--filename=-")
	adopted := r.MustKubectl(t, "", "get", "polr", good.Name, "--namespace=shop", "--output=jsonpath={.metadata.uid}")

	r.restart(t)
	withoutWeb := reportsBaseline("Image/a cve fail")[2:]
	r.await(t, withoutWeb...)
	r.awaitScans(t, 0)
	r.await(t, withoutWeb...)
	if now := r.reportOf(t, "good").Metadata.UID; string(now) != adopted {
		t.Error("Kyverno's report was replaced and not adopted")
	}
	r.MustKubectl(t, "", "delete", "polr", web.Name, "--namespace=shop")
	r.MustKubectl(t, "", "annotate", "deployment/web", "--namespace=shop", "changed=once")
	r.await(t, reportsBaseline()...)
}

func (r *reportsRig) testSecondScan(t *testing.T) {
	// Pods and their seven controllers.
	const resources = 8
	r.awaitScans(t, 0)
	since := time.Now()
	r.restart(t, "--backgroundScanInterval=2s")
	r.awaitScans(t, 2*resources)
	r.MustKubectl(t, "", "annotate", "pod/good", "--namespace=shop", "changed=but-not-its-results")
	r.awaitScans(t, resources)
	reportsExpectNoWrites(t, r.Cluster, harness.ServiceUser("background"), since)
}

func (r *reportsRig) testFlags(t *testing.T) {
	failures := []string{"Deployment/web no-host-pid fail", "Pod/bad no-host-ipc fail", "Pod/bad no-host-pid fail"}
	r.restart(t, "--report-failures-only")
	r.await(t, failures...)

	r.MustKubectl(t, "", "create", "configmap", "kyverno", "--namespace="+harness.Namespace, "--from-literal=resourceFilters=[Pod,shop,g*]")
	r.MustKubectl(t, reportsNeedOwner("spaces", "kinds: [Namespace], names: [shop]"), "apply", "--filename=-")
	r.restart(t, "--openreportsEnabled", "--skipResourceFilters=false", "--allowedResults=pass")
	r.awaitIn(t, true, "Deployment/web no-host-ipc pass", "Namespace/shop spaces pass")
	r.await(t, failures...)
}

func (r *reportsRig) testUp(t *testing.T) {
	r.background.Stop(t)
	up := launchUp(t, t.TempDir(), "--kubeconfig", r.Kubeconfig, "--services", "background")
	r.background = &harness.Service{Process: up.Process}
	r.await(t, reportsBaseline("Namespace/shop spaces pass")...)
}
