package integration

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

// impactInjectProxies runs a webhook that adds a sidecar, as a service mesh does.
func impactInjectProxies(t *testing.T, cluster *harness.Cluster) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op": "add", "path": "/spec/containers/-", "value": {"name": "proxy", "image": "proxy:1"}}]`),
		}
		_ = json.NewEncoder(w).Encode(review) // The API server reports a broken answer.
	}))
	t.Cleanup(server.Close)
	ca := admissionJSON(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	cluster.Apply(t, fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: mesh}
webhooks:
  - name: mesh.example.com
    clientConfig: {url: %q, caBundle: %s}
    objectSelector: {matchLabels: {%s: "true"}}
    rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
    sideEffects: None
    admissionReviewVersions: [v1]
`, server.URL, ca, harness.InjectLabel))
}

func TestImpactPredictsWhatARestartShows(t *testing.T) {
	t.Parallel()
	const honoured = "--exception-namespaces=*"
	plimsoll := env.Binary(t, "plimsoll")
	cluster := env.NewCluster(t, harness.ClusterOptions{ServiceAccounts: true})
	impactInjectProxies(t, cluster)
	cluster.StartControllerManager(t, "serviceaccount", "deployment", "replicaset", "statefulset", "daemonset", "job")
	cluster.MustKubectl(t, "---\n{apiVersion: v1, kind: Node, metadata: {name: node}}", "create", "--filename=-")
	env.StartAdmission(t, cluster, []*harness.Service{env.StartStore(t, cluster)}, honoured)
	rollouts := cluster.StartRollouts(t)

	exceptions := filepath.Join(t.TempDir(), "exceptions.yaml")
	config := cluster.MustKubectl(t, "", "config", "view", "--raw")
	cluster.MustKubectl(t, `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}, rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list]}]}`,
		"create", "--filename=-")
	cluster.MustKubectl(t, "", "create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=reader")
	reader := harness.WriteFile(t, "kubeconfig", strings.Replace(config, "    token:", "    as: reader\n    token:", 1))
	predicted := rollouts.Predict(t, plimsoll, honoured, "--write-exceptions="+exceptions, "--kubeconfig="+reader)

	rollouts.Enforce(t)
	refused := rollouts.Restart(t)
	want := []string{"CronJob/nightly", "DaemonSet/logs", "Deployment/limitless", "Deployment/meshed", "Deployment/token", "Deployment/unowned", "StatefulSet/ledger"}
	if !slices.Equal(predicted, refused) || !slices.Equal(refused, want) {
		t.Fatalf("impact predicted %v\nand a restart showed %v\nwant %v", predicted, refused, want)
	}

	// With the exceptions, the controllers' retries get through. A new offender does not.
	cluster.MustKubectl(t, "", "create", "--filename="+exceptions)
	in := "--namespace=" + harness.RolloutsNamespace
	harness.Eventually(t, "the excepted CronJob to run", func() error {
		_, err := cluster.Kubectl("", "create", "job", "nightly-now", "--from=cronjob/nightly", in)
		return err
	})
	harness.Eventually(t, "the excepted workloads' Pods", func() error {
		apps := strings.Fields(cluster.MustKubectl(t, "", "get", "pods", "--all-namespaces",
			`--output=jsonpath={.items[?(@.metadata.annotations.kubectl\.kubernetes\.io/restartedAt)].metadata.labels.app}`))
		for _, name := range want[1:] {
			if !slices.Contains(apps, filepath.Base(name)) {
				return fmt.Errorf("%s is not among %v", name, apps)
			}
		}
		return nil
	})
	if out, _ := cluster.Kubectl("", "create", "deployment", "unowned-too", "--image=app:1", in); !strings.Contains(out, "an owner is required") {
		t.Errorf("a new offender got: %s", out)
	}
}
