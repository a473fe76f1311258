package integration

import (
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

func TestQueryAPIOnAFolder(t *testing.T) {
	policies, pods := harness.Path(t, "deploy", "examples", "policies"), harness.Path(t, "deploy", "examples", "pods")
	up := launchUp(t, t.TempDir(), "--policies", policies)
	state := up.ready(t)

	for _, command := range [][]string{
		{"apply", "--detailed-results"}, {"apply", "-o", "json"}, {"apply", "-o", "review"}, {"apply", "--mutated", "-"},
		{"apply", "--operation", "UPDATE", "--audit-warn", "-o", "junit"}, {"explain"}, {"explain", "--all"},
	} {
		offline := apiCLI(t, "", append(command, "-r", pods, policies)...)
		served := apiCLI(t, "", append(command, "-r", pods, "--state-dir", up.dir)...)
		if diff := cmp.Diff(offline, served, cmp.AllowUnexported(apiRun{})); diff != "" || offline.stdout == "" {
			t.Errorf("%v (-files +server):\n%s", command, diff)
		}
	}

	api := state.API
	harness.Check(t, errors.Join(
		apiExec(t, "", env.Tool(t, "grpcurl"), "-cacert", api.CAFile, "-cert", api.CertFile, "-key", api.KeyFile, api.Addr, apiService+"/ListPolicies").
			shows(0, `"name": "pinned-images"`, "POLICY_STATE_ACTIVE"),
		apiCLI(t, "", "status", "--state-dir", up.dir, "--token-file", harness.WriteFile(t, "token", "abc")).shows(2, "there is no cluster to check a token with"),
	))
	harness.Eventually(t, "a healthy status", func() error {
		return apiCLI(t, "", "status", "--state-dir", up.dir).shows(0, "policies: revision", "clusterpolicies.kyverno.io all ready", "admission policies")
	})

	store := state.Services["store"].Pid
	harness.Check(t, syscall.Kill(store, syscall.SIGSTOP))
	stopped := apiCLI(t, "", "status", "--state-dir", up.dir, "-o", "json")
	harness.Check(t, errors.Join(syscall.Kill(store, syscall.SIGCONT), stopped.shows(1, `"error": "`, `"services": []`)))
}

// apiUnderUp needs a cluster that trusts the harness's CA for clients, and has upPolicy in force.
func apiUnderUp(t *testing.T, up upRig, cluster *harness.Cluster) {
	run := func(args ...string) apiRun {
		return apiCLI(t, apiObject("Pod", "web"), append([]string{"apply", "--state-dir", up.dir, "-r", "-"}, args...)...)
	}
	byCertificate := func(name string, groups ...string) string {
		certFile, keyFile := apiUserFiles(t, name, groups...)
		return harness.WriteFile(t, "kubeconfig", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "c",
			"contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}], "clusters": [{"name": "c", "cluster": {"server": %q}}],
			"users": [{"name": "u", "user": {"client-certificate": %q, "client-key": %q}}]}`, cluster.Config.Host, certFile, keyFile))
	}
	harness.Eventually(t, "the cluster to publish its CA", func() error {
		return run("--kubeconfig", byCertificate("root", "system:masters")).shows(1, "Name an owner.")
	})
	harness.Check(t, errors.Join(
		run().shows(1, "Name an owner."),
		run("--kubeconfig", cluster.Kubeconfig).shows(1, "Name an owner."),
		run("--kubeconfig", byCertificate("ann")).shows(2, `"ann" may not create evaluations.plimsoll.io`),
	))
}
