package integration

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	cleanupTTL      = "cleanup.kyverno.io/ttl"
	cleanupTemplate = `"template": {"spec": {"containers": [{"name": "app", "image": "app"}]}},`
	cleanupLater    = "0 0 1 1 * 2099"

	cleanupRights = `apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cleanup-targets, labels: {rbac.plimsoll.io/aggregate-to-cleanup: "true"}}
rules:
  - {apiGroups: ["", cleanup.example], resources: [configmaps, secrets, namespaces, widgets, podtemplates], verbs: [list, delete]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cleanup-store, labels: {rbac.plimsoll.io/aggregate-to-store: "true"}}
rules: [{apiGroups: ["", cleanup.example], resources: [secrets, widgets], verbs: [list, watch]}]
`
)

// cleanupRig is store, admission and cleanup on a cluster with a controller manager.
type cleanupRig struct {
	admissionRig
	cleanup *harness.Service
}

func cleanupFlags() []string {
	return []string{"--leaderElectionRetryPeriod=1s", "--exception-namespaces=*", "--loggingFormat=text", "--ttl-grace-period=1h"}
}

func startCleanupRig(t *testing.T) cleanupRig {
	t.Helper()
	// Continue tokens for PodTemplates expire within seconds.
	cluster := env.NewCluster(t, harness.ClusterOptions{
		ControllerManager: true, APIServerFlags: []string{"--etcd-compaction-interval=3s", "--watch-cache-sizes=podtemplates#0"},
	})
	cluster.MustKubectl(t, cleanupRights, "create", "--filename=-")
	cleanupAwaitRight(t, cluster, harness.ServiceUser("cleanup"), "delete", cleanupRef("secrets", "", ""))
	cleanupAwaitRight(t, cluster, harness.ServiceUser("store"), "watch", cleanupRef("secrets", "", ""))
	r := cleanupRig{admissionRig: startAdmissionRig(t, cluster, "--cleanup-service-account=plimsoll-cleanup", "--exception-namespaces=*")}
	r.cleanup = env.StartCleanup(t, cluster, r.store, cleanupFlags()...)
	r.awaitChecks(t)
	return r
}

func (r cleanupRig) awaitChecks(t *testing.T) {
	t.Helper()
	harness.Eventually(t, "the webhooks", func() error {
		_, err := r.Kubectl(cleanupPolicy("ClusterCleanupPolicy", "probe", "", "match: {}"), "create", "--dry-run=server", "--filename=-")
		return admissionRefusal(err, "name the kinds to delete")
	})
}

func cleanupAwaitRight(t *testing.T, cluster *harness.Cluster, user, verb string, ref kube.Ref) {
	t.Helper()
	harness.Eventually(t, "a role to take effect", func() error {
		if allowed, err := cluster.Client.May(t.Context(), &authorizationv1.SubjectAccessReviewSpec{User: user}, verb, ref); !allowed {
			return fmt.Errorf("%s may not %s %v (%w)", user, verb, ref, err)
		}
		return nil
	})
}

// run gives a subtest a namespace of its own.
func (r cleanupRig) run(t *testing.T, name string, test func(cleanupRig, *testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		r.namespace = r.NewNamespace(t)
		test(r, t)
	})
}

func cleanupRef(resource, namespace, name string) kube.Ref {
	resource, group, _ := strings.Cut(resource, ".")
	return kube.Ref{Resource: schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}, Namespace: namespace, Name: name}
}

func cleanupPolicy(kind, name, metadata, spec string) string {
	apiVersion := "kyverno.io/v2"
	if strings.Contains(kind, "Deleting") {
		apiVersion = "policies.kyverno.io/v1"
	}
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: %s, %s}, spec: {schedule: '%s', %s}}\n", apiVersion, kind, name, metadata, cleanupLater, spec)
}

// cleanupUnless is the spec of a deleting policy for ConfigMaps whose data does not say keep.
const cleanupUnless = `matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]},
  conditions: [{name: unwanted, expression: "object.data.state != 'keep'"}]`

// runOnce returns when a policy is due for the only run that it will have, so that no later one can hide a loss.
func (r cleanupRig) runOnce(t *testing.T, object string) {
	t.Helper()
	for margin := 2 * time.Second; ; margin *= 2 {
		due := time.Now().Add(margin).Truncate(time.Second)
		if edited := r.reschedule(t, object, due); edited.Before(due) {
			time.Sleep(time.Until(due))
			return
		}
	}
}

// reschedule has a policy run at one moment and then not before 2099, and returns when the API server took the edit.
func (r cleanupRig) reschedule(t *testing.T, object string, at time.Time) time.Time {
	t.Helper()
	stamp := r.MustKubectl(t, "", "patch", object, "--namespace="+r.namespace, "--type=merge", "--field-manager=schedule",
		`--patch={"spec": {"schedule": "`+at.Format("5 4 15 2 1 * 2006")+`,2099"}}`, `--output=jsonpath={.metadata.managedFields[?(@.manager=="schedule")].time}`)
	// Any warnings come first.
	words := strings.Fields(stamp)
	edited, err := time.Parse(time.RFC3339, words[len(words)-1])
	harness.Check(t, err)
	return edited
}

// create makes an object from fields in JSON, and labels written as key=value.
func (r cleanupRig) create(t *testing.T, ref kube.Ref, fields string, labels ...string) (created metav1.PartialObjectMetadata) {
	t.Helper()
	metadata := metav1.ObjectMeta{Name: ref.Name, Labels: map[string]string{}}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		metadata.Labels[key] = value
	}
	harness.Check(t, r.Client.Create(t.Context(), ref, fmt.Appendf(nil, `{%s "metadata": %s}`, fields, admissionJSON(t, metadata)), &created))
	return created
}

func (r cleanupRig) configMap(t *testing.T, name, state string, labels ...string) metav1.PartialObjectMetadata {
	t.Helper()
	return r.create(t, cleanupRef("configmaps", r.namespace, name), `"data": {"state": "`+state+`"},`, labels...)
}

func (r cleanupRig) edit(t *testing.T, name, patch string) {
	t.Helper()
	harness.Check(t, r.Client.Patch(t.Context(), cleanupRef("configmaps", r.namespace, name), types.MergePatchType, []byte(patch), nil))
}

// holds checks the names of the objects in the rig's namespace.
func (r cleanupRig) holds(t *testing.T, resource, want string) error {
	t.Helper()
	var names []string
	err := r.Client.List(t.Context(), cleanupRef(resource, r.namespace, ""), metav1.ListOptions{}, func(item []byte) error {
		var object metav1.PartialObjectMetadata
		err := json.Unmarshal(item, &object)
		names = append(names, object.Name)
		return err
	})
	if got := strings.Join(names, " "); err == nil && got != want {
		return fmt.Errorf("the %s are %q, want %q", resource, got, want)
	}
	return err
}

func (r cleanupRig) awaitLeft(t *testing.T, resource, want string) {
	t.Helper()
	harness.Eventually(t, "deletions", func() error { return r.holds(t, resource, want) })
}

func (r cleanupRig) awaitEvent(t *testing.T, text string) {
	t.Helper()
	harness.Eventually(t, "an Event", func() error {
		page, err := r.Client.Raw(t.Context(), http.MethodGet, "/api/v1/namespaces/"+r.namespace+"/events", nil, 1<<20)
		if err == nil && !strings.Contains(string(page), text) {
			return fmt.Errorf("none has %q: %s", text, page)
		}
		return err
	})
}

// gate registers a webhook for the deletion of ConfigMaps labelled gate. It refuses those named "stuck". The first
// of the others waits, and with it the sweep, while the returned function runs its argument.
func (r cleanupRig) gate(t *testing.T) (midSweep func(func())) {
	t.Helper()
	reached, opened := make(chan struct{}), make(chan struct{})
	reach, open := sync.OnceFunc(func() { close(reached) }), sync.OnceFunc(func() { close(opened) })
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var review struct {
			Request struct {
				UID, Name string
				DryRun    bool
			}
		}
		_ = json.NewDecoder(request.Body).Decode(&review) // Without a UID the API server refuses the answer.
		allowed := !review.Request.DryRun && review.Request.Name != "stuck"
		if allowed {
			reach()
			<-opened
		}
		fmt.Fprintf(w, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {"uid": %q, "allowed": %t}}`, review.Request.UID, allowed)
	}))
	t.Cleanup(server.Close)
	t.Cleanup(open)
	r.Apply(t, fmt.Sprintf(`{"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": %q},
		"webhooks": [{"name": "gate.example.com", "clientConfig": {"url": %q, "caBundle": %s}, "sideEffects": "None", "timeoutSeconds": 30,
		"admissionReviewVersions": ["v1"], "objectSelector": {"matchLabels": {"gate": %[1]q}},
		"rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["DELETE"]}]}]}`,
		r.namespace, server.URL, admissionJSON(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))))
	r.configMap(t, "gate", "old", "gate="+r.namespace)
	harness.Eventually(t, "the gate", func() error {
		return admissionRefusal(r.Client.Delete(t.Context(), cleanupRef("configmaps", r.namespace, "gate"), metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}), "denied")
	})
	return func(do func()) {
		harness.Eventually(t, "the sweep to reach the gate", func() error {
			select {
			case <-reached:
				return nil
			default:
				return fmt.Errorf("%s is not being deleted", r.namespace)
			}
		})
		do()
		open()
	}
}

// preview runs the CLI on the cluster, and returns the names under each action.
func (r cleanupRig) preview(t *testing.T, policy string, args ...string) map[string]string {
	t.Helper()
	cli := harness.StartProcess(t, env.Binary(t, "plimsoll"), slices.Concat([]string{"cleanup", "preview", "--output=json", "--kubeconfig=" + r.Kubeconfig}, args)...)
	cli.Wait(t)
	type object struct{ Namespace, Name, Action string }
	var outlooks []struct {
		Policy  string
		Objects []object
	}
	harness.Check(t, json.Unmarshal([]byte(cli.Log(t)), &outlooks))
	names := map[string]string{}
	for _, outlook := range outlooks {
		slices.SortFunc(outlook.Objects, func(a, b object) int { return strings.Compare(a.Name, b.Name) })
		for _, o := range outlook.Objects {
			if strings.HasSuffix(outlook.Policy, policy) && o.Namespace == r.namespace {
				names[o.Action] = strings.TrimSpace(names[o.Action] + " " + o.Name)
			}
		}
	}
	return names
}
