package main

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	manyServices      = 4000
	manyIngresses     = 3000
	crossObjectMillis = 50

	// Each rule lists a whole resource for each review.
	crossObjectPolicy = `---
{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: bench-ingresses}, spec: {background: false, rules: [
  {name: unique-host, match: {any: [{resources: {kinds: [Ingress], operations: [CREATE]}}]},
    context: [{name: hosts, apiCall: {urlPath: /apis/networking.k8s.io/v1/ingresses, jmesPath: "items[].spec.rules[].host"}}],
    validate: {failureAction: Enforce, message: The host is taken.,
      deny: {conditions: {any: [{key: "{{ request.object.spec.rules[].host }}", operator: AnyIn, value: "{{ hosts }}"}]}}}},
  {name: backend-exists, match: {any: [{resources: {kinds: [Ingress], operations: [CREATE]}}]},
    context: [{name: services, apiCall: {urlPath: /api/v1/services, jmesPath: "items[?metadata.namespace == '{{ request.namespace }}'].metadata.name"}}],
    validate: {failureAction: Enforce, message: The backend is missing.,
      deny: {conditions: {any: [{key: "{{ request.object.spec.rules[].http.paths[].backend.service.name }}", operator: AnyNotIn, value: "{{ services }}"}]}}}}]}}
`
	// No controller manager aggregates the chart's roles here.
	lookupRights = `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: bench-lookups-%[1]s},
  roleRef: {kind: ClusterRole, name: plimsoll-%[1]s-common-lookups}, subjects: [{kind: ServiceAccount, namespace: plimsoll, name: plimsoll-%[1]s}]}
`
)

// crossObject reviews Ingresses by a policy that compares each with every Ingress and Service in the cluster.
func (b *bench) crossObject(t harness.T) {
	services, ingresses := b.scaled(manyServices), b.scaled(manyIngresses)
	name := fmt.Sprintf("%d Services and %d Ingresses", services, ingresses)
	b.report.printf("\n%s: one policy lists them all for each review\n", name)
	spread := func(group, resource string) func(i int) kube.Ref {
		return func(i int) kube.Ref { return refTo(group, resource, b.namespaceOf(i), fmt.Sprint("web-", i)) }
	}
	b.createTemporary(t, crowdWriters, services, spread("", "services"), func(i int) string {
		return fmt.Sprintf(`{"metadata": {"name": "web-%d", "labels": {"app": "web"}},
			"spec": {"clusterIP": "None", "selector": {"app": "web"}, "ports": [{"name": "http", "port": 80, "targetPort": 8080}]}}`, i)
	})
	b.createTemporary(t, crowdWriters, ingresses, spread("networking.k8s.io", "ingresses"), func(i int) string { return ingressJSON(i, "", i) })
	b.cluster.Apply(t, fmt.Sprintf(lookupRights, "store")+fmt.Sprintf(lookupRights, "admission")+crossObjectPolicy)
	store := b.env.StartStore(t, b.cluster)
	admission := b.env.StartAdmission(t, b.cluster, []*harness.Service{store})
	admission.Await(t, "the objects to be cached", func() error {
		if cached := admission.Metric(t, "plimsoll_lookup_cached_objects"); cached < float64(services+ingresses) {
			return fmt.Errorf("it has %.0f", cached)
		}
		return nil
	})

	m := load(t, b.webhookOf(t, admission), targetClients, b.fewerRequests(), b.ingressReview)
	const reads = "plimsoll_lookup_reads_total"
	live := admission.Metric(t, reads) - admission.Metric(t, reads, `source="cache"`)
	b.report.printf("  a review took %.2f ms of CPU, %.1f ms (p50) and %.1f ms (p99); admission peaked at %.1f MiB and the store at %.1f\n",
		milliseconds(m.CPU), milliseconds(m.P50), milliseconds(m.P99), peakMiB(t, admission.Pid()), peakMiB(t, store.Pid()))
	b.report.atMost(name+": p99, 8 clients", milliseconds(m.P99), crossObjectMillis, "ms")
	b.report.atMost(name+": not from the cache", live, 0, "reads")
}

func ingressJSON(host int, namespace string, service int) string {
	return fmt.Sprintf(`{"kind":"Ingress","apiVersion":"networking.k8s.io/v1","metadata":{"name":"web-%[1]d","namespace":%[2]q},`+
		`"spec":{"ingressClassName":"public","rules":[{"host":"web-%[1]d.example.com","http":{"paths":[`+
		`{"path":"/","pathType":"Prefix","backend":{"service":{"name":"web-%[3]d","port":{"number":80}}}}]}}]}}`, host, namespace, service)
}

// ingressReview varies with i. One in ten takes a host that is in use, and one in ten names a Service that is not there.
func (o options) ingressReview(i int) review {
	host, service, denial := o.scaled(manyIngresses)+i, i%o.scaled(manyServices), ""
	namespace := o.namespaceOf(service)
	switch i % 10 {
	case 0:
		host, denial = i%o.scaled(manyIngresses), "taken"
	case 1:
		service, denial = service+o.scaled(manyServices), "missing"
	}
	r := o.creation(i, metav1.GroupVersionKind{Group: "networking.k8s.io", Version: "v1", Kind: "Ingress"}, "ingresses", namespace, ingressJSON(host, namespace, service))
	r.denial = denial
	return r
}
