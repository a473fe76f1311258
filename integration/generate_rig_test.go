package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/discovery/builtin"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// generateRig is a cluster of its own, since these tests delete a CRD and need kube-controller-manager.
type generateRig struct {
	*harness.Cluster
	store, background *harness.Service
	// streams is between the two.
	streams *harness.Proxy
}

func newGenerateRig(t *testing.T) *generateRig {
	t.Helper()
	r := &generateRig{Cluster: env.NewCluster(t, harness.ClusterOptions{ControllerManager: true})}
	r.store, r.streams = env.StartStore(t, r.Cluster), env.StartProxy(t)
	r.streams.Add(r.store)
	r.background = env.StartBackground(t, r.Cluster, &harness.Service{Addr: r.streams.Addr}, "--backgroundScan=false")
	return r
}

// whileDown runs events between a crash of the background service and its next start.
func (r *generateRig) whileDown(t *testing.T, events func()) {
	t.Helper()
	r.background.Kill(t)
	r.RemoveBackgroundLease(t)
	events()
	r.background.Start(t)
	r.background.WaitReady(t)
}

// at reads "Kind namespace/name" or "Kind name".
func at(name string) kube.Ref {
	kind, key, _ := strings.Cut(name, " ")
	version := schema.GroupVersion{Version: "v1"}
	switch kind {
	case "ClusterPolicy", "Policy":
		version.Group = "kyverno.io"
	case "GeneratingPolicy", "NamespacedGeneratingPolicy", "MutatingPolicy":
		version.Group = "policies.kyverno.io"
	case "NetworkPolicy":
		version.Group = "networking.k8s.io"
	case "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding":
		version.Group = "rbac.authorization.k8s.io"
	}
	ref := kube.Ref{Resource: version.WithResource(builtin.Plural(kind)), Name: key}
	if namespace, name, found := strings.Cut(key, "/"); found {
		ref.Namespace, ref.Name = namespace, name
	}
	return ref
}

func decodeYAML(t *testing.T, text string) map[string]any {
	t.Helper()
	object := map[string]any{}
	harness.Check(t, yaml.Unmarshal([]byte(text), &object))
	return object
}

// make creates the named object with the content of some YAML.
func (r *generateRig) make(t *testing.T, name, format string, args ...any) *unstructured.Unstructured {
	t.Helper()
	ref, object := at(name), &unstructured.Unstructured{Object: decodeYAML(t, fmt.Sprintf(format, args...))}
	object.SetGroupVersionKind(ref.Resource.GroupVersion().WithKind(strings.Fields(name)[0]))
	object.SetName(ref.Name)
	var stored unstructured.Unstructured
	harness.Check(t, r.Client.Create(t.Context(), ref, object.Object, &stored.Object))
	return &stored
}

func (r *generateRig) patch(t *testing.T, name, format string, args ...any) {
	t.Helper()
	harness.Check(t, r.Client.Patch(t.Context(), at(name), types.MergePatchType, decodeYAML(t, fmt.Sprintf(format, args...)), nil))
}

func (r *generateRig) remove(t *testing.T, name string) {
	t.Helper()
	harness.Check(t, r.Client.Delete(t.Context(), at(name), metav1.DeleteOptions{}))
}

// find returns nil for an object that does not exist.
func (r *generateRig) find(t *testing.T, name string) *unstructured.Unstructured {
	t.Helper()
	var object unstructured.Unstructured
	err := r.Client.Get(t.Context(), at(name), &object.Object)
	if apierrors.IsNotFound(err) {
		return nil
	}
	harness.Check(t, err)
	return &object
}

const absent = "absent"

// holds compares the data of a ConfigMap or Secret, as fmt prints it, with want.
func (r *generateRig) holds(t *testing.T, name, want string) error {
	t.Helper()
	got := absent
	if object := r.find(t, name); object != nil {
		got = strings.TrimSuffix(strings.TrimPrefix(fmt.Sprint(object.Object["data"]), "map["), "]")
	}
	if got != want {
		return fmt.Errorf("%s is %q, want %q", name, got, want)
	}
	return nil
}

func (r *generateRig) await(t *testing.T, name, want string) {
	t.Helper()
	r.background.Await(t, name, func() error { return r.holds(t, name, want) })
}

// stays checks an object once the service has dealt with all that came before.
func (r *generateRig) stays(t *testing.T, name, want string) {
	t.Helper()
	r.settle(t)
	harness.Check(t, r.holds(t, name, want))
}

// settle waits until the service has answered a new policy, its trigger and its deletion, and has had no other work since.
func (r *generateRig) settle(t *testing.T) {
	t.Helper()
	name := fmt.Sprint("probe-", time.Now().UnixNano())
	r.make(t, "Policy default/"+name, `spec: {rules: [{name: r, match: {resources: {kinds: [ServiceAccount], names: [%s]}},
      generate: {apiVersion: v1, kind: ConfigMap, namespace: default, name: %[1]s, synchronize: true, data: {data: {a: b}}}}]}`, name)
	r.make(t, "ServiceAccount default/"+name, "{}")
	r.await(t, "ConfigMap default/"+name, "a:b")
	r.remove(t, "Policy default/"+name)
	r.await(t, "ConfigMap default/"+name, absent)
}

// idle waits until no job is left, which a rule that fails prevents.
func (r *generateRig) idle(t *testing.T) {
	t.Helper()
	r.settle(t)
	r.background.Await(t, "an empty queue", func() error {
		if pending := r.background.Metric(t, "plimsoll_generate_pending"); pending > 0 {
			return fmt.Errorf("%v jobs are pending", pending)
		}
		return nil
	})
}

// awaitCondition waits until a policy's BackgroundApplied has a reason, and a message with some text.
func (r *generateRig) awaitCondition(t *testing.T, policy, reason, text string) {
	t.Helper()
	r.background.Await(t, "the condition of "+policy, func() error {
		if c := r.problemOf(t, policy); c["reason"] != reason || !strings.Contains(fmt.Sprint(c["message"]), text) {
			return fmt.Errorf("the condition is %v, want %s with %q", c, reason, text)
		}
		return nil
	})
}

// awaitHealthy waits until the service has taken up a policy, and the policy has no BackgroundApplied.
func (r *generateRig) awaitHealthy(t *testing.T, policy string) {
	t.Helper()
	r.settle(t)
	r.background.Await(t, policy+" to have no problem", func() error {
		if c := r.problemOf(t, policy); c != nil {
			return fmt.Errorf("the condition is %v", c)
		}
		return nil
	})
}

// problemOf returns a policy's BackgroundApplied, or nil.
func (r *generateRig) problemOf(t *testing.T, policy string) map[string]any {
	t.Helper()
	object := r.find(t, policy).Object
	conditions, found, _ := unstructured.NestedSlice(object, "status", "conditions")
	if !found {
		conditions, _, _ = unstructured.NestedSlice(object, "status", "conditionStatus", "conditions")
	}
	for _, item := range conditions {
		if c, _ := item.(map[string]any); c["type"] == "BackgroundApplied" {
			return c
		}
	}
	return nil
}

// writes returns the service's attempts to write a resource since a time.
func (r *generateRig) writes(t *testing.T, since time.Time, resource string) (events []harness.AuditEvent) {
	t.Helper()
	for _, event := range r.Audit(t, since) {
		if event.User.Username == harness.ServiceUser("background") && event.Verb != "get" && event.Verb != "list" &&
			event.ObjectRef.Resource == resource && event.ObjectRef.Namespace != harness.Namespace && !strings.HasPrefix(event.ObjectRef.Name, "probe-") {
			events = append(events, event)
		}
	}
	return events
}
