package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

func TestAdmissionValidates(t *testing.T) {
	r := startAdmissionRig(t, env.Cluster(t))
	r.enforce(t, admissionNoHostPID("no-host-pid", "Enforce")+"---\n"+admissionNoHostIPC)

	r.expectPod(t, "")
	r.expectPod(t, "Policy no-host-ipc failed: Host IPC is not allowed", "hostIPC")
	harness.Check(t, admissionRefusal(r.createPod(r.namespace, admissionPod("bad", "hostPID")),
		`admission webhook "validate.plimsoll.svc-fail" denied the request: `+"\n\nresource Pod/"+r.namespace+
			"/bad was blocked due to the following policies \n\nno-host-pid:\n  host-pid: 'validation error: Host PID is not allowed."))
	for _, namespace := range []string{"kube-system", harness.Namespace} {
		r.expectKubectl(t, "", admissionJSON(t, admissionPod("bad", "hostPID")), "create", "--dry-run=server", "--namespace="+namespace, "--filename=-")
	}

	for flag, refusal := range map[string]string{"hostPID": "autogen-host-pid", "hostIPC": "Host IPC is not allowed", "stdin": ""} {
		deployment := fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {%s: true, containers: [{name: app, image: "app:1"}]}}}}`, flag)
		r.expectKubectl(t, refusal, "---\n"+deployment, "create", "--validate=false", "--namespace="+r.namespace, "--filename=-")
	}
	r.awaitField(t, "clusterpolicy/no-host-pid", "{.status.rulecount.validate} {.status.autogen.rules[*].name}", "1 autogen-host-pid autogen-cronjob-host-pid")
	r.expectAutogenStatus(t)
	r.awaitField(t, "validatingpolicy/no-host-ipc", "{.status.conditionStatus.ready}", "true")

	// Audit admits the Pod and says so on it.
	r.enforce(t, admissionNoHostPID("no-host-pid", "Audit"))
	harness.Check(t, r.createPod(r.namespace, admissionPod("audited", "hostPID")))
	r.awaitField(t, "events", `{.items[?(@.involvedObject.name=="audited")].reason}`, "PolicyViolation")
	r.awaitField(t, "events", `{.items[?(@.involvedObject.name=="audited")].action}`, "Resource Passed")
	if failures := r.admission.Metric(t, "plimsoll_admission_policy_results_total", `policy="no-host-pid"`, `result="fail"`); failures != 3 {
		t.Errorf("the policy failed %v times in three violating requests", failures)
	}

	r.MustKubectl(t, "", "delete", "validatingpolicy/no-host-ipc", "clusterpolicy/no-host-pid")
	r.awaitPod(t, "", "hostIPC")
	r.awaitField(t, admissionWebhooks, "{.webhooks[*].name}", "check.plimsoll.svc settings.check.plimsoll.svc")
	if left := r.admission.Metric(t, "plimsoll_admission_policy_results_total"); left != 0 {
		t.Errorf("deleted policies still have %v results", left)
	}
}

func TestAdmissionRefusesInvalidPolicies(t *testing.T) {
	cluster := env.Cluster(t)
	broken := strings.Replace(admissionNoHostIPC, "orValue(false)", "orValue(", 1)
	cluster.Apply(t, strings.Replace(broken, "{name: no-host-ipc}", "{name: no-host-ipc, finalizers: [example.com/hold]}", 1))
	r := startAdmissionRig(t, cluster)

	// One that was stored before admission ran follows its failurePolicy.
	r.awaitCondition(t, "validatingpolicy/no-host-ipc", "", "False", "The policy is invalid: spec.validations[0].expression")
	r.awaitPod(t, "the policy is invalid")

	r.expectKubectl(t, `The ValidatingPolicy "other" is invalid: spec.validations[0].expression`, strings.Replace(broken, "no-host-ipc", "other", 1), "apply", "--filename=-")
	misspelt := strings.Replace(admissionNoHostPID("p", "Enforce"), "pattern:", "patern:", 1)
	r.expectKubectl(t, "spec.rules[0].validate.patern", misspelt, "apply", "--filename=-")
	r.expectKubectl(t, "spec.rules[0].validate.patern", strings.Replace(misspelt, "ClusterPolicy", "Policy", 1), "apply", "--namespace=kube-system", "--filename=-")

	// It can be got rid of even while admission is down.
	r.admission.Kill(t)
	r.expectKubectl(t, "failed calling webhook", admissionNoHostPID("valid", "Audit"), "apply", "--filename=-")
	r.MustKubectl(t, "", "delete", "validatingpolicy/no-host-ipc", "--wait=false")
	r.MustKubectl(t, "", "patch", "validatingpolicy/no-host-ipc", "--type=merge", `--patch={"metadata":{"finalizers":null}}`)
	r.expectKubectl(t, "NotFound", "", "get", "validatingpolicy/no-host-ipc")
}

func TestAdmissionLeavesSpecsAsApplied(t *testing.T) {
	r := startAdmissionRig(t, env.Cluster(t))
	for _, yaml := range append(strings.Split(admissionMutations, "---\n"), admissionNoHostPID("p", "Audit"), admissionNoHostIPC) {
		applied := r.MustKubectl(t, yaml, "create", "--dry-run=client", "--output=jsonpath=1 {.spec}", "--filename=-")
		r.enforce(t, yaml)
		stored := r.MustKubectl(t, yaml, "get", "--output=jsonpath={.items[0].metadata.generation} {.items[0].spec}", "--filename=-")
		// kubectl may first warn of a deprecated version.
		if !strings.HasSuffix("\n"+stored, "\n"+applied) {
			t.Errorf("generation and spec are\n%s\nand should be\n%s", stored, applied)
		}
	}
}

func TestAdmissionMutates(t *testing.T) {
	r := startAdmissionRig(t, env.Cluster(t))
	inNamespace := "--namespace=" + r.namespace
	older := admissionPod("older")
	older["metadata"] = map[string]any{"name": "older", "finalizers": []any{"example.com/hold"}}
	harness.Check(t, r.createPod(r.namespace, older))
	r.enforce(t, admissionMutations)

	for _, mode := range []string{"server", "none"} {
		got := r.MustKubectl(t, admissionJSON(t, admissionPod("new")), "create", inNamespace, "--dry-run="+mode, "--output=jsonpath={.metadata.labels} {.spec.hostname}", "--filename=-")
		if want := `{"owner":"shop","team":"shop"} ours`; got != want {
			t.Errorf("with --dry-run=%s: got %s, want %s", mode, got, want)
		}
	}

	// The hostname is immutable, so setting it would fail each of these.
	r.MustKubectl(t, "", "annotate", inNamespace, "pod/older", "a=b")
	r.awaitField(t, "pod/older", "{.metadata.labels.team}/{.spec.hostname}", "shop/")
	r.MustKubectl(t, "", "delete", inNamespace, "pod/older", "--wait=false")
	r.MustKubectl(t, "", "patch", inNamespace, "pod/older", "--type=merge", `--patch={"metadata":{"finalizers":null}}`)
	r.expectKubectl(t, "NotFound", "", "get", inNamespace, "pod/older")

	checkMergeByCRDKeys(t, r)
}

func TestAdmissionValidatesTerminatingObjects(t *testing.T) {
	r := startAdmissionRig(t, env.Cluster(t))
	inNamespace := "--namespace=" + r.namespace
	r.MustKubectl(t, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: held, finalizers: [example.com/hold]}", "create", inNamespace, "--filename=-")
	r.MustKubectl(t, "", "delete", inNamespace, "configmap/held", "--wait=false")
	r.enforce(t, admissionDenies("frozen", "ConfigMap"))
	r.expectKubectl(t, "refused by frozen", "", "label", inNamespace, "configmap/held", "a=b")

	// A Pod that is older than the policy can still go.
	pod := admissionPod("old", "hostIPC")
	pod["metadata"] = map[string]any{"name": "old", "finalizers": []any{"example.com/hold"}}
	harness.Check(t, r.createPod(r.namespace, pod))
	r.MustKubectl(t, "", "delete", inNamespace, "pod/old", "--wait=false")
	r.enforce(t, admissionNoHostIPC)
	r.expectKubectl(t, "Host IPC is not allowed", "", "label", inNamespace, "pod/old", "a=b")
	r.expectKubectl(t, "", "", "patch", inNamespace, "pod/old", "--type=merge", `--patch={"metadata":{"finalizers":null}}`)
}

func TestAdmissionHonoursExceptionsOnlyFromGivenNamespaces(t *testing.T) {
	const exceptions = `apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: pid, namespace: %s}
spec:
  exceptions: [{policyName: no-host-pid, ruleNames: ["*"]}]
  match: {any: [{resources: {kinds: [Pod], namespaces: [%s]}}]}
---
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: ipc, namespace: %[1]s}
spec:
  policyRefs: [{kind: ValidatingPolicy, name: no-host-ipc}]
  matchConditions: [{name: here, expression: "request.namespace == '%[2]s'"}]
`
	cluster := env.Cluster(t)
	trusted, elsewhere := cluster.NewNamespace(t), cluster.NewNamespace(t)
	r := startAdmissionRig(t, cluster, "--enablePolicyException", "--exceptionNamespace="+trusted)
	r.enforce(t, admissionNoHostPID("no-host-pid", "Enforce")+"---\n"+admissionNoHostIPC)

	if out := r.Apply(t, fmt.Sprintf(exceptions, r.namespace, r.namespace)); !strings.Contains(out, "Warning: this PolicyException has no effect") {
		t.Errorf("kubectl gave no warning:\n%s", out)
	}
	r.Apply(t, fmt.Sprintf(exceptions, trusted, elsewhere))
	harness.Eventually(t, "the trusted exceptions to apply", func() error { return r.createPod(elsewhere, admissionPod("", "hostPID", "hostIPC")) })
	r.expectPod(t, "Host PID is not allowed", "hostPID")
	r.expectPod(t, "Host IPC is not allowed", "hostIPC")
}

func TestAdmissionReloadsSettings(t *testing.T) {
	const settings = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: kyverno, namespace: " + harness.Namespace + "}\ndata: "
	r := startAdmissionRig(t, env.Cluster(t))
	r.enforce(t, admissionNoHostPID("no-host-pid", "Enforce"))

	r.Apply(t, settings+`{resourceFilters: "[Pod,test-*,*]", matchConditions: '[{"name": "good", "expression": "true"}]'}`)
	r.awaitPod(t, "", "hostPID")
	r.awaitField(t, admissionWebhooks, "{.webhooks[1].matchConditions[-1].name}", "good")

	r.Apply(t, settings+`{resourceFilters: "[Pod,test-*,*]", matchConditions: '[{"name": "bad", "expression": "("}]', webhookLabels: '{"a": "b"}'}`)
	admissionAwaitLog(t, r.admission, "refused a setting", "key=matchConditions")
	r.awaitField(t, admissionWebhooks, "{.metadata.labels.a} {.webhooks[1].matchConditions[-1].name}", "b good")
	r.expectPod(t, "", "hostPID")

	// A bad value is refused. One that is stored during an outage costs only itself, and is reported.
	bad := settings + `{resourceFilters: "[Pod [Pod,test-*,*]"}`
	r.expectKubectl(t, "invalid settings: resourceFilters", bad, "replace", "--filename=-")
	r.admission.Kill(t)
	r.MustKubectl(t, bad, "replace", "--filename=-")
	r.RemoveWebhooksAndLeases(t)
	r.admission.Start(t)
	r.admission.WaitReady(t)
	r.enforce(t, admissionNoHostPID("after-restart", "Enforce"))
	r.expectPod(t, "", "hostPID")
	if invalid := r.admission.Metric(t, "plimsoll_admission_invalid_settings"); invalid != 1 {
		t.Errorf("the metric counts %v invalid settings", invalid)
	}
	r.admission.Await(t, "an Event on the ConfigMap", func() error {
		if r.MustKubectl(t, "", "get", "events", "--namespace="+harness.Namespace, "--field-selector=reason=InvalidSettings", "--output=name") == "" {
			return errors.New("there is none")
		}
		return nil
	})

	r.MustKubectl(t, settings+"{}", "delete", "--filename=-")
	r.awaitPod(t, "Host PID is not allowed", "hostPID")
}

func TestAdmissionReportsCachedData(t *testing.T) {
	r := startAdmissionRig(t, env.Cluster(t))
	r.MustKubectl(t, "", "create", "configmap", "switch", "--namespace="+r.namespace, "--from-literal=on=yes")
	r.enforce(t, admissionDenies("switched", "Pod",
		"context: [{name: switch, configMap: {name: switch, namespace: "+r.namespace+"}}]",
		`preconditions: {all: [{key: "{{ switch.data.on }}", operator: Equals, value: "yes"}]}`))
	r.expectPod(t, "refused by switched")
	r.awaitField(t, "clusterpolicy/switched", "{.status.conditions[*].type} {.status.conditions[*].message}", "Ready Ready")
	lookupRig{Cluster: r.Cluster}.awaitCaching(t, "clusterpolicy switched", `configmaps "switch"`)

	r.enforce(t, admissionDenies("forbidden", "Secret", "context: [{name: templates, apiCall: {urlPath: /api/v1/podtemplates}}]",
		`preconditions: {all: [{key: "{{ length(templates.items) }}", operator: Equals, value: 1}]}`)+`---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: unlisted}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [podtemplates]}]}
  validations: [{expression: "http.Get('https://check.example/' + object.metadata.name).ok"}]
---
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata: {name: tokens}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [limitranges]}]}
  generate: [{expression: "generator.Apply(object.metadata.namespace, [{'apiVersion': dyn('v1'), 'kind': dyn('Secret'), 'metadata': dyn({'name': 'token'})}])"}]
`)
	for object, want := range map[string]string{
		"clusterpolicy/forbidden":   "Forbidden: admission may not list podtemplates",
		"validatingpolicy/unlisted": `NotOnAllowlist: admission cannot call a service: "check.example:443" is not allowed by --lookup-allow-http`,
		"generatingpolicy/tokens":   "Forbidden: the background service may not create secrets",
	} {
		if table := r.MustKubectl(t, "", "get", object); !strings.Contains(table, want) {
			t.Errorf("kubectl get shows %s, want %s", table, want)
		}
	}
	r.awaitCondition(t, "validatingpolicy/unlisted", "RBACPermissionsGranted", "False", "list /v1, Resource=podtemplates")
	r.awaitCondition(t, "clusterpolicy/forbidden", "DataCached", "False", "podtemplates")
	r.awaitField(t, "generatingpolicy/tokens", "{.status.conditionStatus.ready} {.status.conditionStatus.conditions[*].type}", "false WebhookConfigured RBACPermissionsGranted Permitted")
	harness.Check(t, errors.Join(r.admission.Ready(), r.store.Ready()))
}
