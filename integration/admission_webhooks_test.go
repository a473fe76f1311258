package integration

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/pki"
)

func TestAdmissionKeepsItsWebhooksInShape(t *testing.T) {
	r := startAdmissionRig(t, env.Cluster(t))
	r.enforce(t, admissionDenies("no-mice", "Mouse"))
	r.awaitCondition(t, "clusterpolicy/no-mice", "Ready", "True", "UnknownKind: The API server does not serve Mouse.")

	r.Apply(t, `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: mice.pets.example.com}
spec:
  group: pets.example.com
  scope: Namespaced
  names: {kind: Mouse, plural: mice}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`)
	r.awaitField(t, "clusterpolicy/no-mice", "{.status.conditions[*].message}", "Ready")
	const rules, want = "{.webhooks[1].rules[*].resources} {.webhooks[1].failurePolicy}", `["mice"] Fail`
	r.awaitField(t, admissionWebhooks, rules, want)
	r.expectKubectl(t, "refused by no-mice", "apiVersion: pets.example.com/v1\nkind: Mouse\nmetadata: {name: m}", "create", "--filename=-")

	r.MustKubectl(t, "", "delete", admissionWebhooks, "--wait=false")
	r.awaitField(t, admissionWebhooks, rules, want)
	r.MustKubectl(t, "", "patch", admissionWebhooks, "--type=json", `--patch=[
		{"op": "replace", "path": "/webhooks/1/failurePolicy", "value": "Ignore"},
		{"op": "add", "path": "/webhooks/1/namespaceSelector/matchExpressions/-", "value": {"key": "control-plane", "operator": "DoesNotExist"}}]`)
	r.awaitField(t, admissionWebhooks, rules, want)
	r.awaitField(t, admissionWebhooks, "{.webhooks[1].namespaceSelector.matchExpressions[*].key}", "kubernetes.io/metadata.name")
}

// admissionRequests returns what admission asked of the API server, as "verb resource".
func admissionRequests(t *testing.T, cluster *harness.Cluster, since time.Time) (requests []string) {
	for _, event := range cluster.Audit(t, since) {
		if event.User.Username == harness.ServiceUser("admission") {
			requests = append(requests, event.Verb+" "+event.ObjectRef.Resource)
		}
	}
	return requests
}

// admissionExpectNoWrites waits through a pass over the webhooks and several renewals of the Lease,
// which take longer than a pass over the statuses.
func admissionExpectNoWrites(t *testing.T, cluster *harness.Cluster, since time.Time) {
	t.Helper()
	harness.Eventually(t, "the leader's next passes", func() error {
		requests := admissionRequests(t, cluster, since)
		i := slices.Index(requests, "get mutatingwebhookconfigurations")
		if i < 0 || strings.Count(strings.Join(requests[i:], ","), "update leases") < 2 {
			return fmt.Errorf("so far it has asked to %v", requests)
		}
		return nil
	})
	// An access review stores nothing. Status needs a few for each resource that policies name, and keeps the answers.
	const maxReviews = 10
	reviews := 0
	for _, request := range admissionRequests(t, cluster, since) {
		if request == "create subjectaccessreviews" || request == "create selfsubjectaccessreviews" {
			reviews++
		} else if !strings.HasPrefix(request, "get ") && !strings.HasSuffix(request, " leases") {
			t.Errorf("admission should have been idle, and asked to %s", request)
		}
	}
	if reviews > maxReviews {
		t.Errorf("admission should have been idle, and sent %d access reviews", reviews)
	}
}

func TestAdmissionNeverWatchesAndWritesNothingWhenIdle(t *testing.T) {
	cluster := env.Cluster(t)
	start := time.Now()
	r := startAdmissionRig(t, cluster)
	r.enforce(t, admissionNoHostPID("no-host-pid", "Enforce")+"---\n"+admissionNoHostIPC+"---\n"+admissionMutations)

	// A new leader writes only new secrets into the paths.
	const paths = "--output=jsonpath={.webhooks[*].clientConfig.url}"
	before := r.MustKubectl(t, "", "get", "mutatingwebhookconfiguration/plimsoll", paths)
	r.admission.Stop(t)
	r.admission.Restart(t)
	harness.Eventually(t, "new paths", func() error {
		if r.MustKubectl(t, "", "get", "mutatingwebhookconfiguration/plimsoll", paths) == before {
			return fmt.Errorf("they are still %s", before)
		}
		return nil
	})
	idle := time.Now()
	r.expectPod(t, "")
	r.expectKubectl(t, "Host PID is not allowed", admissionJSON(t, admissionPod("bad", "hostPID")), "create", "--dry-run=server", "--filename=-")
	admissionExpectNoWrites(t, cluster, idle)
	if events := r.admission.Metric(t, "plimsoll_events_total"); events > 0 {
		t.Errorf("%v Events were recorded", events)
	}

	watchers := map[string]bool{}
	for _, event := range cluster.Audit(t, start) {
		if event.Verb == "watch" && event.User.Username != "admin" {
			watchers[event.User.Username] = true
			if slices.Contains([]string{"pods", "secrets", "namespaces", "rolebindings"}, event.ObjectRef.Resource) {
				t.Errorf("no policy reads %s, and they are watched", event.ObjectRef.Resource)
			}
		}
	}
	if len(watchers) != 1 || !watchers[harness.ServiceUser("store")] {
		t.Errorf("the watchers are %v", watchers)
	}
}

func admissionCSR(t *testing.T, signer string) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	harness.Check(t, err)
	subject := pkix.Name{CommonName: "system:node:new", Organization: []string{"system:nodes"}}
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: subject}, key)
	harness.Check(t, err)
	return fmt.Sprintf("apiVersion: certificates.k8s.io/v1\nkind: CertificateSigningRequest\nmetadata: {name: joining}\n"+
		"spec: {signerName: %s, usages: [digital signature, client auth], request: %s}",
		signer, admissionJSON(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request})))
}

func TestAdmissionCannotLockTheClusterOut(t *testing.T) {
	r := startAdmissionRig(t, env.Cluster(t), "--webhook-owner=plimsoll-admission")
	excluded := r.NewNamespace(t)
	r.Apply(t, "apiVersion: v1\nkind: Node\nmetadata: {name: existing}")
	r.enforce(t, admissionDenies("everything", "*/*", "exclude: {any: [{resources: {namespaces: ["+excluded+"]}}]}"))
	r.awaitField(t, admissionWebhooks, "{.metadata.ownerReferences[*].name}", "plimsoll-admission")

	try := func(refusal, manifest string, as ...string) {
		t.Helper()
		if len(as) > 0 {
			as = append(as, "--as-group=system:masters")
		}
		r.expectKubectl(t, refusal, "---\n"+manifest, append(as, "create", "--validate=false", "--dry-run=server", "--filename=-")...)
	}
	const node = "{apiVersion: v1, kind: Node, metadata: {name: new}}"
	kubelet := []string{"--as=system:node:new", "--as-group=system:nodes"}
	r.expectPod(t, "refused by everything")
	try("", node)

	// Named outright, Nodes and certificate requests are intercepted for everyone but the cluster itself.
	r.enforce(t, admissionDenies("no-nodes", "Node")+"---\n"+admissionDenies("no-certificates", "CertificateSigningRequest/*"))
	try("refused by no-nodes", node)
	try("refused by no-certificates", admissionCSR(t, "example.com/signer"))
	kubeletCSR := admissionCSR(t, "kubernetes.io/kube-apiserver-client-kubelet")
	try("refused by no-certificates", kubeletCSR)
	try("refused by no-certificates", strings.Replace(kubeletCSR, "spec: {", "spec: {groups: ['system:nodes'], ", 1))

	r.admission.Kill(t)
	r.expectPod(t, "failed calling webhook")
	for _, namespace := range []string{"kube-system", harness.Namespace, excluded} {
		r.expectKubectl(t, "", admissionJSON(t, admissionPod("p")), "create", "--dry-run=server", "--namespace="+namespace, "--filename=-")
	}
	try("", node, kubelet...)
	try("", "{apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: new}, spec: {drivers: []}}", kubelet...)
	try("", "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: new, namespace: kube-node-lease}}", kubelet...)
	try("", "{apiVersion: authentication.k8s.io/v1, kind: TokenReview, spec: {token: none}}")
	try("", "{apiVersion: authorization.k8s.io/v1, kind: SubjectAccessReview, spec: {user: a, nonResourceAttributes: {path: /, verb: get}}}")
	r.MustKubectl(t, "", "label", "node/existing", "a=b", "--as=system:kube-controller-manager", "--as-group=system:masters")
	r.MustKubectl(t, kubeletCSR, "create", "--filename=-", "--as=system:bootstrap:new", "--as-group=system:bootstrappers", "--as-group=system:masters")
	t.Cleanup(func() { r.MustKubectl(t, "", "delete", "certificatesigningrequest/joining") })
	r.MustKubectl(t, "", "certificate", "approve", "joining")
	r.MustKubectl(t, "", "delete", "clusterpolicy/no-nodes")

	r.MustKubectl(t, "", "annotate", "clusterrole/plimsoll-admission", "plimsoll.io/break-glass=true")
	t.Cleanup(func() { r.MustKubectl(t, "", "annotate", "clusterrole/plimsoll-admission", "plimsoll.io/break-glass-") })
	r.MustKubectl(t, "", "delete", "leases", "--all", "--namespace="+harness.Namespace)
	r.admission.Restart(t)
	r.awaitCondition(t, "clusterpolicy/everything", "", "False", "plimsoll.io/break-glass")
	if broken := r.admission.Metric(t, "plimsoll_admission_break_glass"); broken != 1 {
		t.Errorf("the break-glass metric is %v", broken)
	}
	r.awaitPod(t, "")
	r.admission.Stop(t)
}

func TestAdmissionBehindAServiceHandsOver(t *testing.T) {
	cluster := env.Cluster(t)
	cluster.Apply(t, "apiVersion: v1\nkind: Service\nmetadata: {name: hooks, namespace: "+harness.Namespace+"}\nspec: {type: ExternalName, externalName: localhost}")
	dir, addr := t.TempDir(), env.Addr(t)
	harness.Check(t, env.CA(t).WriteIdentity(dir, "admission", "hooks."+harness.Namespace+".svc"))
	_, port, _ := net.SplitHostPort(addr)
	flags := []string{
		"--webhook-url=", fmt.Sprintf("--webhook-service=hooks:%s", port),
		"--tls-cert-file=" + filepath.Join(dir, pki.CertFile), "--tls-private-key-file=" + filepath.Join(dir, pki.KeyFile),
	}
	r := startAdmissionRig(t, cluster, flags...)
	r.awaitField(t, admissionWebhooks, "{.webhooks[0].clientConfig.service.port}", port)
	first := r.admission

	// The Service leads to the second replica, which does not lead.
	r.admission = env.StartAdmission(t, cluster, []*harness.Service{r.store}, append(flags, "--addr="+addr, "--remove-webhooks-on-exit")...)
	r.enforce(t, admissionNoHostPID("no-host-pid", "Enforce"))
	r.expectPod(t, "Host PID is not allowed", "hostPID")
	if leads := r.admission.Metric(t, "plimsoll_admission_leader"); leads != 0 || strings.Contains(r.admission.Log(t), "wrote a webhook") {
		t.Error("both replicas lead")
	}

	first.Stop(t)
	r.enforce(t, admissionDenies("no-secrets", "Secret"))
	r.expectKubectl(t, "refused by no-secrets", "", "create", "secret", "generic", "s", "--namespace="+r.namespace)
	r.admission.Stop(t)
	r.expectKubectl(t, "NotFound", "", "get", admissionWebhooks)
}
