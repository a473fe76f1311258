package integration

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/pki"
)

// mutationOfPods is a ClusterPolicy with further fields of its spec.
func mutationOfPods(name, mutate string, spec ...string) string {
	return fmt.Sprintf("---\n{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: %s}, spec: {rules: [{name: r, match: {resources: {kinds: [Pod]}}, mutate: {%s}}], %s}}\n",
		name, mutate, strings.Join(spec, ", "))
}

func mutationAddsContainer(name string) string {
	return fmt.Sprintf(`patchesJson6902: '[{op: add, path: /spec/containers/-, value: {name: %s, image: mirror/%[1]s}}]'`, name)
}

// mutationMarks is a MutatingPolicy that adds an x to an annotation each time that it runs.
func mutationMarks(name, reinvocation string) string {
	return fmt.Sprintf(`---
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata: {name: %s}
spec:
  reinvocationPolicy: %s
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: 'Object{metadata: Object.metadata{annotations: {"%[1]s": object.metadata.?annotations[?"%[1]s"].orValue("") + "x"}}}'
`, name, reinvocation)
}

// mutationInjector registers a webhook after ours that adds a container, as a service mesh does.
func mutationInjector(t *testing.T, cluster *harness.Cluster) {
	t.Helper()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
			return
		}
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op": "add", "path": "/spec/containers/-", "value": {"name": "proxy", "image": "proxy"}}]`),
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	dir := env.IdentityDir(t, "injector")
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, pki.CertFile), filepath.Join(dir, pki.KeyFile))
	harness.Check(t, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	t.Cleanup(server.Close)
	cluster.Apply(t, fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: sidecars}, webhooks: [{
		name: sidecars.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: %q, caBundle: %s},
		objectSelector: {matchLabels: {mesh: "true"}}, rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}]}`,
		server.URL, admissionJSON(t, env.CA(t).PEM())))
}

// expectMutated compares the images and the annotations of a Pod that is created in a dry run.
func (r admissionRig) expectMutated(labels, want string) error {
	pod := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "labels": {%s}}, "spec": {"containers": [{"name": "app", "image": "app"}]}}`, labels)
	answer, err := r.Client.Raw(context.Background(), http.MethodPost, "/api/v1/namespaces/"+r.namespace+"/pods?dryRun=All", []byte(pod), 1<<20)
	if err != nil {
		return err
	}
	var created corev1.Pod
	if err := json.Unmarshal(answer, &created); err != nil {
		return err
	}
	var images []string
	for _, container := range created.Spec.Containers {
		images = append(images, container.Image)
	}
	if got := fmt.Sprint(images, created.Annotations); got != want {
		return fmt.Errorf("got %s, want %s", got, want)
	}
	return nil
}

func TestAMutationHappensOnceBesideRealControllers(t *testing.T) {
	t.Parallel()
	// The ServiceAccount plugin gives each new container a token, which alone has webhooks reinvoked.
	cluster := env.NewCluster(t, harness.ClusterOptions{NoAudit: true, ServiceAccounts: true})
	cluster.StartControllerManager(t, "serviceaccount", "deployment", "replicaset", "statefulset", "daemonset", "job", "cronjob")
	r := startAdmissionRig(t, cluster)
	r.awaitField(t, "serviceaccount/default", "{.metadata.name}", "default")

	t.Run("older workloads", r.mutateOlderWorkloads)
	t.Run("several webhooks", r.mutateInSeveralWebhooks)
}

func (r admissionRig) mutateOlderWorkloads(t *testing.T) {
	// Whatever the settings say: these filter out no ReplicaSet.
	r.Apply(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: kyverno, namespace: `+harness.Namespace+`}, data: {resourceFilters: "[Event,*,*]"}}`)
	r.Apply(t, `{apiVersion: v1, kind: Node, metadata: {name: only}}`)
	template := func(app, restart string) string {
		return fmt.Sprintf("template: {metadata: {labels: {app: %s}}, spec: {restartPolicy: %s, tolerations: [{operator: Exists}], containers: [{name: app, image: app}]}}", app, restart)
	}
	kubectl := func(stdin string, args ...string) {
		r.MustKubectl(t, stdin, append(args, "--namespace="+r.namespace)...)
	}
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
		policy := map[string]string{"StatefulSet": "podManagementPolicy: Parallel"}[kind]
		kubectl(fmt.Sprintf("---\n{apiVersion: apps/v1, kind: %s, metadata: {name: old}, spec: {selector: {matchLabels: {app: %[1]s}}, %s, %s}}", kind, template(kind, "Always"), policy), "create", "--filename=-")
	}
	kubectl("---\n{apiVersion: batch/v1, kind: Job, metadata: {name: old}, spec: {suspend: true, "+template("Job", "Never")+"}}", "create", "--filename=-")
	kubectl("---\n{apiVersion: batch/v1, kind: CronJob, metadata: {name: old}, spec: {schedule: '0 0 1 1 *', jobTemplate: {spec: {"+template("CronJob", "Never")+"}}}}", "create", "--filename=-")
	const pods = "{range .items[*]}{.metadata.labels.app}:{.spec.hostname} {end}"
	awaitPods := func(app, want string) {
		t.Helper()
		harness.Eventually(t, "the Pods of the "+app, func() error {
			got := strings.Fields(r.MustKubectl(t, "", "get", "pods", "--namespace="+r.namespace, "--selector=app="+app, "--output=jsonpath="+pods))
			if strings.Count(strings.Join(got, " "), ":ours") != strings.Count(want, "ours") || len(got) != len(strings.Fields(want)) {
				return fmt.Errorf("got %v, want %s", got, want)
			}
			return nil
		})
	}
	for _, app := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
		awaitPods(app, "plain")
	}

	r.enforce(t, mutationOfPods("hostname", "patchStrategicMerge: {spec: {hostname: ours}}"))
	kubectl("", "scale", "deployment/old", "statefulset/old", "--replicas=3")
	kubectl("", "patch", "job/old", `--patch={"spec": {"suspend": false}}`)
	kubectl("", "create", "job", "run", "--from=cronjob/old")
	r.Apply(t, `{apiVersion: v1, kind: Node, metadata: {name: second}}`)
	awaitPods("Deployment", "plain ours ours")
	awaitPods("StatefulSet", "plain ours ours")
	awaitPods("DaemonSet", "plain ours")
	awaitPods("Job", "ours")
	awaitPods("CronJob", "ours")
	r.awaitField(t, "deployment/old", "{.status.replicas} {.status.updatedReplicas} {.status.collisionCount}", "3 3 ")
	r.awaitField(t, "replicasets", "{.items[*].spec.replicas}", "3")
	r.awaitField(t, "controllerrevisions", "{.items[*].revision}", "1 1")
}

func (r admissionRig) mutateInSeveralWebhooks(t *testing.T) {
	const mirrors = `foreach: [{list: request.object.spec.containers, patchesJson6902: ` +
		`"[{op: replace, path: '/spec/containers/{{ elementIndex }}/image', value: \"mirror/{{ trim_prefix(element.image, 'mirror/') }}\"}]"}]`
	r.enforce(t, mutationOfPods("a-slow", mutationAddsContainer("slow"), "webhookTimeoutSeconds: 5")+
		mutationOfPods("b-optional", mutationAddsContainer("optional"), "failurePolicy: Ignore")+
		mutationOfPods("c-mirror", mirrors)+mutationMarks("never", "Never"))
	const ours = "mirror/app mirror/slow mirror/optional"
	harness.Check(t, r.expectMutated("", "["+ours+"] map[never:x]"))

	// Only the policies that can be reinvoked see the injected container.
	mutationInjector(t, r.Cluster)
	r.enforce(t, mutationMarks("repeated", "IfNeeded"))
	const meshed = "[" + ours + " mirror/proxy] map[never:x repeated:xx]"
	harness.Eventually(t, "the injector to be called", func() error { return r.expectMutated(`"mesh": "true"`, meshed) })

	// Each of these changes the webhooks, and the list of policies in their paths.
	adding, stop := context.WithCancel(t.Context())
	var requests sync.WaitGroup
	defer requests.Wait()
	defer stop()
	requests.Go(func() {
		for adding.Err() == nil {
			if err := r.expectMutated(`"mesh": "true"`, meshed); err != nil {
				t.Error(err)
				return
			}
		}
	})
	for i := range 6 {
		unrelated := mutationOfPods(fmt.Sprint("a-unrelated-", i), "patchStrategicMerge: {metadata: {labels: {a: b}}}", fmt.Sprint("webhookTimeoutSeconds: ", i+11))
		r.enforce(t, strings.Replace(unrelated, "[Pod]", "["+[]string{"Service", "LimitRange", "ResourceQuota"}[i%3]+"]", 1))
	}
}
