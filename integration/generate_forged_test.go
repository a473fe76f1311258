package integration

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// makeUp hands the background service a review of a Namespace, as admission would if it had been fooled.
func (r *generateRig) makeUp(t *testing.T, operation policy.Operation, rule string, old, object *unstructured.Unstructured) {
	t.Helper()
	request := &policy.Request{UID: rand.Text(), Operation: operation, Resource: at("Namespace a").Resource, User: policy.User{Username: "mallory"}}
	if old != nil {
		request.OldObject = old.Object
	}
	if object != nil {
		request.Object = object.Object
	}
	subject := unstructured.Unstructured{Object: request.Subject()}
	request.Kind, request.Name, request.Namespace = subject.GroupVersionKind(), subject.GetName(), subject.GetName()
	review, err := policy.EncodeReview(request)
	harness.Check(t, err)
	conn, err := grpc.NewClient(r.background.Addr, grpc.WithTransportCredentials(credentials.NewTLS(env.Identity(t, "admission").ClientConfig("background"))))
	harness.Check(t, err)
	defer conn.Close()
	_, err = backgroundv1.NewBackgroundServiceClient(conn).Forward(t.Context(), &backgroundv1.ForwardRequest{
		Review: review, Rules: []*backgroundv1.Rule{{PolicyKind: "ClusterPolicy", PolicyName: "owners", Name: rule}},
	})
	harness.Check(t, err)
}

func testMadeUpReviews(t *testing.T, r *generateRig) {
	victim, gone := r.make(t, "Namespace owned-victim", "{}"), r.make(t, "Namespace owned-gone", "{}")
	r.make(t, "Namespace owners", "{}")
	r.remove(t, "Namespace owned-gone")
	r.make(t, "ClusterRole owner", "{}")
	rule := func(name, operation, user string) string {
		return fmt.Sprintf(`{name: %s, match: {any: [{resources: {kinds: [Namespace], names: ["owned-*"], operations: [%s]}, subjects: [{kind: User, name: %q}]}]},
  generate: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, namespace: owners, name: "%[1]s-{{request.name}}",
    data: {roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: owner}, subjects: [{kind: User, name: "{{request.userInfo.username}}"}]}}}`, name, operation, user)
	}
	r.make(t, "ClusterPolicy owners", "spec: {rules: [%s, %s, %s]}", rule("creator", "CREATE", "*"), rule("editor", "UPDATE", "mallory"), rule("deleter", "DELETE", "mallory"))
	tries := 0
	r.background.Await(t, "the creator of a Namespace to own it", func() error {
		tries++
		r.make(t, fmt.Sprint("Namespace owned-", tries), "{}")
		r.settle(t)
		return r.holds(t, fmt.Sprint("RoleBinding owners/creator-owned-", tries), "<nil>")
	})

	labelled := func(value string) *unstructured.Unstructured {
		object := r.find(t, "Namespace owned-victim")
		harness.Check(t, unstructured.SetNestedField(object.Object, value, "metadata", "labels", "a"))
		return object
	}
	r.makeUp(t, policy.Create, "creator", nil, victim)
	r.makeUp(t, policy.Update, "editor", victim, victim)
	r.makeUp(t, policy.Delete, "deleter", gone, nil)
	never := gone.DeepCopy()
	never.SetName("owned-never")
	r.makeUp(t, policy.Delete, "deleter", never, nil)
	// Another user makes these changes: the first before the review that claims it, and the second after.
	r.patch(t, "Namespace owned-victim", "metadata: {labels: {a: before}}")
	r.makeUp(t, policy.Update, "editor", victim, labelled("before"))
	r.makeUp(t, policy.Update, "editor", r.find(t, "Namespace owned-victim"), labelled("after"))
	r.patch(t, "Namespace owned-victim", "metadata: {labels: {a: after}}")

	r.idle(t)
	for _, name := range []string{"creator-owned-victim", "editor-owned-victim", "deleter-owned-gone", "deleter-owned-never"} {
		if r.find(t, "RoleBinding owners/"+name) != nil {
			t.Errorf("a made-up review has made the RoleBinding %s", name)
		}
	}
	if log := r.background.Log(t); !strings.Contains(log, "different users claim the same change") {
		t.Error("the contested change is not reported")
	}
	r.remove(t, "ClusterPolicy owners")
}

// testRealReviews shows that the checks on a review pass whatever the API server really sends.
func testRealReviews(t *testing.T, r *generateRig) {
	r.make(t, "Namespace real", "{}")
	r.make(t, "Namespace real-log", "{}")
	r.make(t, "ClusterRole read-scale", `{metadata: {labels: {rbac.plimsoll.io/aggregate-to-background: "true"}}, rules: [{apiGroups: [apps], resources: [deployments/scale], verbs: [get]}]}`)
	r.make(t, "ClusterPolicy real", `spec: {rules: [{name: r, match: {any: [{subjects: [{kind: User, name: admin}], resources: {namespaces: [real], operations: [CREATE, UPDATE, DELETE],
    kinds: [Namespace, Pod, Pod/status, Pod/binding, Pod/eviction, Service, Deployment, Deployment/scale, kyverno.io/v1/Policy]}}]},
  generate: {apiVersion: v1, kind: ConfigMap, namespace: real-log, data: {data: {a: b}},
    name: "{{to_lower(request.operation)}}-{{request.resource.resource}}-{{request.subResource || 'itself'}}"}}]}`)
	tries := 0
	r.background.Await(t, "a forwarded request", func() error {
		tries++
		r.patch(t, "Namespace real", "metadata: {labels: {try: '%d'}}", tries)
		r.settle(t)
		return r.holds(t, "ConfigMap real-log/update-namespaces-itself", "a:b")
	})
	const pods = "/api/v1/namespaces/real/pods"
	r.make(t, "ServiceAccount real/default", "{}")
	for _, step := range []struct{ command, input, made string }{
		{"run a --image=a", "", "create-pods-itself"},
		{"label pod a x=y", "", "update-pods-itself"},
		{`patch pod a --subresource=status --patch={"status":{"message":"x"}}`, "", "update-pods-status"},
		{"create --filename=- --raw=" + pods + "/a/binding", `{"metadata": {"name": "a"}, "target": {"name": "node"}}`, "create-pods-binding"},
		{"delete pod a --wait=false", "", "delete-pods-itself"},
		{"run b --image=a", "", "create-pods-itself"},
		{"create --filename=- --raw=" + pods + "/b/eviction", `{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "b"}}`, "create-pods-eviction"},
		{"create service clusterip a --tcp=80", "", "create-services-itself"},
		{`patch service a --patch={"spec":{"ports":[{"port":81,"name":"b"}]}}`, "", "update-services-itself"},
		{"delete service a", "", "delete-services-itself"},
		{"create deployment a --image=a", "", "create-deployments-itself"},
		{"set image deployment/a a=b", "", "update-deployments-itself"},
		{"scale deployment a --replicas=2", "", "update-deployments-scale"},
		{"delete --raw=/apis/apps/v1/namespaces/real/deployments", "", "delete-deployments-itself"},
		{"create --filename=-", "{apiVersion: kyverno.io/v1, kind: Policy, metadata: {name: a}, spec: {rules: []}}", "create-policies-itself"},
		{`patch policy a --type=merge --patch={"spec":{"background":false}}`, "", "update-policies-itself"},
		{"delete policy a", "", "delete-policies-itself"},
		{"delete namespace real --wait=false", "", "delete-namespaces-itself"},
	} {
		r.MustKubectl(t, step.input, append(strings.Fields(step.command), "--namespace=real")...)
		r.await(t, "ConfigMap real-log/"+step.made, "a:b")
	}
	r.remove(t, "ClusterPolicy real")
}
