package integration

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	lookupTaken        = "it is taken"
	lookupIngressHosts = `apiCall: {urlPath: /apis/networking.k8s.io/v1/ingresses, jmesPath: "items[].spec.rules[].host"}`
)

func TestLookupsAreAnsweredFromTheStore(t *testing.T) {
	r := startLookupRig(t, env.Cluster(t))
	data := r.NewNamespace(t)
	for _, test := range []struct {
		name, kind, resource, status string
		policy                       func(namespace string) string
		data                         func(taken string) string
	}{
		{
			name: "api-call", kind: "clusterpolicy", resource: "ingresses", status: "ingresses.networking.k8s.io: cached (1 object, ",
			policy: func(namespace string) string {
				return lookupPolicy{name: "api-call", namespace: namespace, entry: lookupIngressHosts}.yaml()
			},
			data: func(taken string) string { return lookupIngress(data, taken) },
		},
		{
			name: "config-map", kind: "clusterpolicy", resource: "configmaps", status: fmt.Sprintf(`configmaps "limits" in namespace %q: cached (1 object, `, data),
			policy: func(namespace string) string {
				entry := fmt.Sprintf("configMap: {name: limits, namespace: %s}", data)
				return lookupPolicy{name: "config-map", namespace: namespace, entry: entry, taken: "[taken.data.taken]"}.yaml()
			},
			data: func(taken string) string {
				return lookupConfigMap(data, "limits", taken) + lookupConfigMap(data, "other", "x")
			},
		},
		{
			name: "resource-list", kind: "validatingpolicy", resource: "ingresses", status: "ingresses.networking.k8s.io: cached (1 object, ",
			policy: func(namespace string) string {
				return fmt.Sprintf(`
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: resource-list}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  matchConditions: [{name: here, expression: "request.namespace == '%s'"}]
  validations:
    - expression: >-
        resource.List("networking.k8s.io/v1", "ingresses", "").items.all(i, i.spec.rules.all(r, r.host != object.metadata.labels.wants))
      message: it is taken
`, namespace)
			},
			data: func(taken string) string { return lookupIngress(data, taken) },
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			namespace := r.NewNamespace(t)
			r.Apply(t, test.data("first")+"---\n"+test.policy(namespace))
			r.awaitCaching(t, test.kind+" "+test.name, test.status)
			r.awaitVerdict(t, namespace, "first", lookupTaken)
			r.awaitReadsPerReview(t, 0, test.resource, func() error { return r.judge(namespace, "first", lookupTaken) })

			r.MustKubectl(t, test.data("second"), "apply", "--filename=-")
			r.awaitVerdict(t, namespace, "second", lookupTaken)
			r.awaitReadsPerReview(t, 0, test.resource, func() error { return r.judge(namespace, "first", "") })
		})
	}

	if found := r.requests(t, "store", r.started, "pods", "services", "secrets", "rolebindings", "clusterrolebindings"); len(found) > 0 {
		t.Errorf("the store read what no policy does: %q", found)
	}
	harness.Eventually(t, "the subscriptions to go with their policies", func() error {
		if left := r.admission.Metric(t, "plimsoll_lookup_subscriptions"); left > 0 {
			return fmt.Errorf("%v are left", left)
		}
		return nil
	})
}

func TestLookupsThatAreReadLive(t *testing.T) {
	r := startLookupRig(t, env.Cluster(t), "--lookup-subscription-budget=16Ki")
	data := r.NewNamespace(t)
	objects := lookupIngress(data, "first") + fmt.Sprintf(`---
apiVersion: v1
kind: Secret
metadata: {name: names, namespace: %[1]s}
stringData: {taken: first}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: read, namespace: %[1]s}
rules: [{apiGroups: [""], resources: [secrets, endpoints], verbs: [get, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: read, namespace: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: read}
subjects: [{kind: ServiceAccount, name: plimsoll-admission, namespace: plimsoll}]
---
apiVersion: v1
kind: Endpoints
metadata: {name: first, namespace: %[1]s}
`, data)
	for i := range 30 {
		objects += lookupConfigMap(data, fmt.Sprint("cm-", i), "first")
	}
	r.Apply(t, objects)
	call := func(path, expression string) string {
		return fmt.Sprintf("apiCall: {urlPath: /api/v1/namespaces/%s/%s, jmesPath: %q}", data, path, expression)
	}

	for _, test := range []struct {
		policy           lookupPolicy
		resource, status string
	}{
		{lookupPolicy{name: "secret", entry: call("secrets/names", "[base64_decode(data.taken)]")}, "secrets", ""},
		{lookupPolicy{name: "annotated", annotations: `plimsoll.io/live-reads: "true"`, entry: lookupIngressHosts}, "ingresses", ""},
		{lookupPolicy{name: "large", entry: call("configmaps", "items[].data.taken")}, "configmaps", "read live (OverBudget: "},
		{lookupPolicy{name: "store-may-not", entry: call("endpoints", "items[].metadata.name")}, "endpoints", "read live (Forbidden: "},
	} {
		t.Run(test.policy.name, func(t *testing.T) {
			namespace := r.NewNamespace(t)
			test.policy.namespace = namespace
			r.Apply(t, test.policy.yaml())
			r.awaitCaching(t, "clusterpolicy "+test.policy.name, test.status)
			r.awaitVerdict(t, namespace, "first", lookupTaken)
			r.awaitReadsPerReview(t, 1, test.resource, func() error { return r.judge(namespace, "second", "") })
		})
	}
	t.Run("a refused read is not an empty list", func(t *testing.T) {
		namespace := r.NewNamespace(t)
		r.Apply(t, lookupPolicy{name: "refused", namespace: namespace, entry: call("podtemplates", "items[].metadata.name")}.yaml())
		r.awaitVerdict(t, namespace, "anything", "podtemplates is forbidden")
	})
	if found := r.requests(t, "store", r.started, "secrets", "ingresses"); len(found) > 0 {
		t.Errorf("the store read what is always read live: %q", found)
	}
}

func TestLookupOfRoles(t *testing.T) {
	r := startLookupRig(t, env.Cluster(t))
	namespace := r.NewNamespace(t)
	r.Apply(t, fmt.Sprintf(`
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: roles}
spec:
  validationFailureAction: Enforce
  background: false
  rules:
    - name: check
      match: {any: [{resources: {kinds: [Pod], namespaces: [%[1]s]}}]}
      exclude: {any: [{roles: ["%[1]s:trusted"]}]}
      validate: {message: not trusted, deny: {}}
`, namespace))
	r.awaitCaching(t, "clusterpolicy roles", "rolebindings.rbac.authorization.k8s.io: cached")
	r.awaitVerdict(t, namespace, "", "not trusted")

	r.MustKubectl(t, "", "create", "rolebinding", "trusted", "--namespace", namespace, "--role=trusted", "--user=admin")
	r.awaitVerdict(t, namespace, "", "")
	r.awaitReadsPerReview(t, 0, "rolebindings", func() error { return r.judge(namespace, "", "") })
	if !slices.Contains(r.requests(t, "store", r.started, "rolebindings"), "watch rolebindings") {
		t.Error("the audit log shows no watch on RoleBindings")
	}

	r.store.Kill(t)
	r.awaitReadsPerReview(t, 1, "rolebindings", func() error { return r.judge(namespace, "", "") })
	r.MustKubectl(t, "", "delete", "rolebinding", "trusted", "--namespace", namespace)
	harness.Check(t, r.judge(namespace, "", "not trusted"))
}

func TestLookupStaysInATenantsNamespace(t *testing.T) {
	r := startLookupRig(t, env.Cluster(t))
	tenant, other := r.NewNamespace(t), r.NewNamespace(t)
	// The cluster-wide policy puts both namespaces' ConfigMaps in the cache.
	entry := `configMap: {name: limits, namespace: "{{ request.object.metadata.labels.wants }}"}`
	r.Apply(t, lookupConfigMap(tenant, "limits", "x")+lookupConfigMap(other, "limits", other)+
		lookupPolicy{name: "shared", namespace: other, entry: entry, taken: "[taken.data.taken]"}.yaml()+
		lookupPolicy{name: "own", namespace: tenant, own: true, entry: entry, taken: "[taken.data.taken]"}.yaml())
	r.awaitVerdict(t, other, other, lookupTaken)
	r.awaitReadsPerReview(t, 0, "configmaps", func() error { return r.judge(other, other, lookupTaken) })

	r.awaitVerdict(t, tenant, other, "a namespaced policy is confined to its own namespace")
	r.awaitReadsPerReview(t, 0, "configmaps", func() error { return r.judge(tenant, tenant, "") })
}

func TestLookupOfNamespacesWithTheStreamStalled(t *testing.T) {
	const pairs = 1000
	// Namespaces cannot be removed here, so these get a cluster of their own.
	r := startLookupRig(t, env.NewCluster(t, harness.ClusterOptions{}))
	// The wildcard keeps the API server from applying the selector for us.
	r.Apply(t, `
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: strict}
spec:
  validationFailureAction: Enforce
  rules:
    - name: check
      match: {any: [{resources: {kinds: [Pod], namespaceSelector: {matchLabels: {tier: "strict*"}}}}]}
      validate: {message: not here, deny: {}}
`)
	known := r.NewNamespace(t, "tier=strict")
	r.awaitVerdict(t, known, "", "not here")
	r.awaitReadsPerReview(t, 0, "namespaces", func() error { return r.judge(known, "", "not here") })

	r.store.Signal(t, syscall.SIGSTOP)
	defer r.store.Signal(t, syscall.SIGCONT)
	r.MustKubectl(t, "", "label", "--overwrite", "namespace", known, "tier=free")
	var group errgroup.Group
	group.SetLimit(16)
	for i := range pairs {
		group.Go(func() error {
			name, tier, denial := fmt.Sprint("pair-", i), "free", ""
			if i%2 == 0 {
				tier, denial = "strict", "not here"
			}
			ref := kube.Ref{Resource: schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}}
			if err := r.Client.Create(t.Context(), ref, fmt.Appendf(nil, `{"metadata":{"name":%q,"labels":{"tier":%q}}}`, name, tier), nil); err != nil {
				return err
			}
			return r.judge(name, "", denial)
		})
	}
	harness.Check(t, group.Wait())
	const reads = "plimsoll_lookup_reads_total"
	if live := r.admission.Metric(t, reads, `source="miss"`) + r.admission.Metric(t, reads, `source="stale"`); live < pairs {
		t.Errorf("admission read %v Namespaces live for %d pairs", live, pairs)
	}
	// A label that changed behind the stall is seen once the subscription stops being fresh.
	r.awaitVerdict(t, known, "", "")

	r.store.Signal(t, syscall.SIGCONT)
	r.awaitReadsPerReview(t, 0, "namespaces", func() error { return r.judge("pair-998", "", "not here") })
}
