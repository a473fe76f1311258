package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

func reportsScan(t *testing.T, kubeconfig, policies string, wantCode int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	cmd := exec.CommandContext(t.Context(), env.Binary(t, "plimsoll"), append([]string{"scan", harness.WriteFile(t, "policies.yaml", policies)}, args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "KUBECONFIG="+kubeconfig), &out, &errs
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != wantCode {
		t.Fatalf("%v; want exit code %d:\n%s%s", err, wantCode, &out, &errs)
	}
	return out.String(), errs.String()
}

func reportsFromTheCLI(t *testing.T, cluster *harness.Cluster) {
	both, since, dir := reportsHostPID+"---\n"+reportsHostIPC, time.Now(), t.TempDir()
	text, progress := reportsScan(t, cluster.Kubeconfig, both, 1, "--save", filepath.Join(dir, "scan.html"), "--save", filepath.Join(dir, "scan.sarif"))
	workloads, text, _ := strings.Cut(text, "\n\n")
	if !strings.HasPrefix(workloads, "WORKLOAD") {
		t.Errorf("the scan starts with:\n%s", workloads)
	}
	if diff := cmp.Diff(`POLICY       SEVERITY  FAIL  WARN  ERROR  PASS  SKIP
no-host-pid  high      2     0     0      1     0
no-host-ipc            1     0     0      2     0

NAMESPACE  FAIL  WARN  ERROR  PASS  SKIP
shop       3     0     0      3     0

workloads with findings: 2, never intercepted: 0
objects: 3, pass: 3, fail: 3, warn: 0, error: 0, skip: 0
`, text); diff != "" || !strings.HasPrefix(progress, "[1/8] pods: 2\n") {
		t.Errorf("%s\nprogress:\n%s", diff, progress)
	}
	for _, name := range []string{"scan.html", "scan.sarif"} {
		if saved, err := os.ReadFile(filepath.Join(dir, name)); !strings.Contains(string(saved), "Host IPC is not allowed") {
			t.Errorf("%s lacks a finding: %v", name, err)
		}
	}

	// The service's reports are held to the same list. A second copy of a policy adds nothing.
	out, notes := reportsScan(t, cluster.Kubeconfig, both+"---\n"+reportsHostPID, 1, "--output=json", "--detailed-results", "--namespace=shop,shpo")
	if !strings.Contains(notes, "note: no rule matched any object in shpo\n") {
		t.Errorf("a misspelt namespace gave:\n%s", notes)
	}
	var findings struct {
		Results []struct{ Kind, Name, Policy, Result string }
	}
	harness.Check(t, json.Unmarshal([]byte(out), &findings))
	var got []string
	for _, r := range findings.Results {
		got = append(got, fmt.Sprintf("%s/%s %s %s", r.Kind, r.Name, r.Policy, r.Result))
	}
	if !slices.Equal(got, reportsBaseline()) {
		t.Error(cmp.Diff(reportsBaseline(), got))
	}

	lookups := `apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: %s}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}]}
  validations: [{expression: "%s"}]
`
	reportsScan(t, cluster.Kubeconfig, fmt.Sprintf(lookups, "reads", "namespaceObject.metadata.labels.owner == 'a' && size(resource.List('v1', 'pods', 'shop').items) == 2"), 0)
	out, _ = reportsScan(t, cluster.Kubeconfig, fmt.Sprintf(lookups, "writes", "has(resource.Post('v1', 'configmaps', 'shop', {'metadata': {'name': 'made'}}).kind)"), 1, "--list")
	if !strings.Contains(out, "this command only reads") {
		t.Errorf("a policy that posts an object gave:\n%s", out)
	}
	native := strings.NewReplacer("policies.kyverno.io", "admissionregistration.k8s.io", "ValidatingPolicy", "ValidatingAdmissionPolicy").Replace(fmt.Sprintf(lookups, "native", "false"))
	reportsScan(t, cluster.Kubeconfig, native+`---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: elsewhere}
spec: {policyName: native, validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {owner: b}}}}
`, 0)
	reportsScan(t, cluster.Kubeconfig, native, 1)
	reportsExpectNoWrites(t, cluster, "admin", since)

	// A tenant may list Pods in one namespace, and nothing else.
	cluster.MustKubectl(t, "", "create", "role", "pods", "--namespace=shop", "--verb=list", "--resource=pods")
	cluster.MustKubectl(t, "", "create", "rolebinding", "pods", "--namespace=shop", "--role=pods", "--user=tenant")
	config, err := os.ReadFile(cluster.Kubeconfig)
	harness.Check(t, err)
	tenant := harness.WriteFile(t, "kubeconfig", strings.Replace(string(config), "    token:", "    as: tenant\n    token:", 1))
	harness.Eventually(t, "the role", func() error {
		_, err := cluster.Kubectl("", "auth", "can-i", "list", "pods", "--namespace=shop", "--as=tenant")
		return err
	})
	out, problems := reportsScan(t, tenant, both, 2, "--namespace=shop")
	if !strings.Contains(out, "objects: 2, pass: 2, fail: 2") || !strings.Contains(problems, "error: the scan is incomplete: cannot list deployments.apps in namespace shop") {
		t.Errorf("a tenant's scan gave:\n%s%s", out, problems)
	}
	if _, notes := reportsScan(t, tenant, reportsNeedOwner("all", `kinds: ["*"]`), 1, "--namespace=shop"); !strings.Contains(notes, "note: a wildcard also matches what you may not list") {
		t.Errorf("a tenant's scan with a wildcard gave:\n%s", notes)
	}
}
