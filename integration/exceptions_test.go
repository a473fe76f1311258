package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/exempt"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// exceptionsFor returns the YAML of the exceptions that take a Deployment past the policies.
func exceptionsFor(t *testing.T, deployment string, expires time.Time, policies ...string) (text string) {
	t.Helper()
	var compiled []*engine.Policy
	for _, document := range policies {
		encoded, err := yaml.YAMLToJSON([]byte(document))
		harness.Check(t, err)
		p, err := engine.Builtin().Compile(encoded)
		harness.Check(t, err)
		compiled = append(compiled, p)
	}
	request := &policy.Request{
		Operation: policy.Create, Kind: appsv1.SchemeGroupVersion.WithKind("Deployment"), Resource: appsv1.SchemeGroupVersion.WithResource("deployments"),
	}
	harness.Check(t, yaml.Unmarshal([]byte(deployment), &request.Object))
	exceptions, err := exempt.For(request, engine.NewSet(compiled).Validate(t.Context(), request, &policy.Env{}), exempt.Options{Expires: expires})
	harness.Check(t, err)
	for _, exception := range exceptions {
		encoded, err := json.Marshal(exception)
		harness.Check(t, err)
		text += "---\n" + string(encoded) + "\n"
	}
	return text
}

func TestAWrittenExceptionAdmitsOneWorkloadUntilItExpires(t *testing.T) {
	t.Parallel()
	cluster := env.NewCluster(t, harness.ClusterOptions{})
	cluster.StartControllerManager(t, "deployment", "replicaset")
	r := startAdmissionRig(t, cluster, "--exception-namespaces=*")
	policies := []string{admissionNoHostPID("no-host-pid", "Enforce"), admissionNoHostIPC}
	r.enforce(t, strings.Join(policies, "---\n"))
	deployment := func(name string) string {
		return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, namespace: %s}, spec: {selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {hostPID: true, hostIPC: true, containers: [{name: app, image: "app:1"}]}}}}`, name, r.namespace)
	}
	list := func() apiRun {
		return apiCLI(t, "", "exceptions", "--all", "--kubeconfig="+r.Kubeconfig, "--expiring-days=0")
	}

	if out := r.MustKubectl(t, exceptionsFor(t, deployment("web"), time.Now().Add(time.Hour), policies...), "apply", "--filename=-"); strings.Contains(out, "Warning") {
		t.Errorf("kubectl gave a warning:\n%s", out)
	}
	harness.Check(t, list().shows(1, "kyverno.io unused it selects no object", "exceptions: 2, need attention: 2"))
	harness.Eventually(t, "the exceptions to apply", func() error {
		_, err := r.Kubectl(deployment("web"), "create", "--filename=-")
		return err
	})
	r.awaitField(t, "pods", "{.items[*].metadata.labels.app}", "web")
	for _, refusal := range []string{"Host PID is not allowed", "Host IPC is not allowed"} {
		r.expectKubectl(t, refusal, deployment("web-api"), "create", "--filename=-")
	}
	harness.Check(t, list().shows(0, "used Deployment "+r.namespace+"/web would fail", "exceptions: 2, need attention: 0"))

	r.MustKubectl(t, exceptionsFor(t, deployment("web"), time.Now().Add(2*time.Second), policies...), "apply", "--filename=-")
	r.awaitField(t, "events", `{.items[?(@.reason=="Expired")].count}`, "1 1")
	r.MustKubectl(t, "", "delete", "deployment/web", "--namespace="+r.namespace)
	for _, refusal := range []string{"Host PID is not allowed", "Host IPC is not allowed"} {
		r.expectKubectl(t, refusal, deployment("web"), "create", "--filename=-")
	}
	harness.Check(t, list().shows(1, "expired expired on", "exceptions: 2, need attention: 2"))
}
