package integration

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

const lookupUniqueHosts = `
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: unique-NAME}
spec:
  validationFailureAction: Enforce
  background: false
  rules:
    - name: check
      match: {any: [{resources: {kinds: [Ingress], operations: [CREATE], selector: {matchLabels: {dialect: NAME}}}}]}
      context: [{name: taken, ENTRY}]
      validate:
        message: it is taken
        deny:
          conditions: {any: [{key: "{{ request.object.spec.rules[0].host }}", operator: AnyIn, value: "{{ taken || ` + "`[]`" + ` }}"}]}
---
`

const lookupOtherDialects = `
apiVersion: kyverno.io/v2
kind: GlobalContextEntry
metadata: {name: watched}
spec: {kubernetesResource: {group: networking.k8s.io, version: v1, resource: ingresses}}
---
apiVersion: kyverno.io/v2
kind: GlobalContextEntry
metadata: {name: polled}
spec: {apiCall: {urlPath: /apis/networking.k8s.io/v1/ingresses, refreshInterval: 1h}}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: unique-cel}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [ingresses]}]
    objectSelector: {matchLabels: {dialect: cel}}
  validations:
    - expression: >-
        resource.List("networking.k8s.io/v1", "ingresses", request.namespace).items.all(i, i.spec.rules[0].host != object.spec.rules[0].host)
      message: it is taken
---
apiVersion: v1
kind: ConfigMap
metadata: {name: unique-rego, namespace: MODULES, labels: {openpolicyagent.org/policy: rego}}
data:
  main: |
    package admission
    import data.k8s.matches
    deny[{"id": "unique", "resource": {"kind": "ingresses", "namespace": namespace, "name": name}, "resolution": {"message": "it is taken"}}] {
      matches[["ingresses", namespace, name, request]]
      request.object.metadata.labels.dialect == "rego"
      data.kubernetes.ingresses[_][_].spec.rules[_].host == request.object.spec.rules[0].host
    }
`

func (r lookupRig) createIngress(namespace, name, dialect, host, query string) error {
	ingress := fmt.Appendf(nil, `{"metadata":{"name":%q,"labels":{"dialect":%q}},"spec":{"rules":[{"host":%q}]}}`, name, dialect, host)
	_, err := r.Client.Raw(context.Background(), http.MethodPost, "/apis/networking.k8s.io/v1/namespaces/"+namespace+"/ingresses"+query, ingress, 1<<20)
	return err
}

// keepBusy writes to a resource that no policy reads, until the test ends.
func (r lookupRig) keepBusy(t *testing.T, namespace string) {
	var writer sync.WaitGroup
	t.Cleanup(writer.Wait)
	writer.Go(func() {
		for t.Context().Err() == nil {
			_, _ = r.Client.Raw(t.Context(), http.MethodPost, "/api/v1/namespaces/"+namespace+"/podtemplates",
				[]byte(`{"metadata":{"generateName":"noise-"},"template":{"spec":{"containers":[{"name":"c","image":"app"}]}}}`), 1<<20)
			time.Sleep(20 * time.Millisecond)
		}
	})
}

func TestAUniquenessPolicySeesTheWriteBeforeTheRequest(t *testing.T) {
	cluster := env.Cluster(t)
	modules, namespace := cluster.NewNamespace(t), cluster.NewNamespace(t)
	lookupAggregateRoles(t, cluster)
	r, proxy := lookupRig{Cluster: cluster, store: env.StartStore(t, cluster)}, env.StartProxy(t)
	proxy.Add(r.store)
	r.admission = env.StartAdmission(t, cluster, []*harness.Service{{Addr: proxy.Addr}}, "--rego-namespaces="+modules)
	t.Cleanup(func() {
		r.MustKubectl(t, "", "delete", "--raw", "/apis/networking.k8s.io/v1/namespaces/"+namespace+"/ingresses")
	})

	policies := ""
	for name, entry := range map[string]string{
		"api-call": lookupIngressHosts,
		"watched":  `globalReference: {name: watched, jmesPath: "[].spec.rules[].host"}`,
		"polled":   `globalReference: {name: polled, jmesPath: "items[].spec.rules[].host"}`,
	} {
		policies += strings.NewReplacer("NAME", name, "ENTRY", entry).Replace(lookupUniqueHosts)
	}
	harness.Check(t, r.createIngress(namespace, "first", "none", "first", ""))
	r.Apply(t, policies+strings.ReplaceAll(lookupOtherDialects, "MODULES", modules))
	r.keepBusy(t, namespace)

	reads := func(source string) float64 {
		return r.admission.Metric(t, "plimsoll_lookup_reads_total", `source="`+source+`"`)
	}
	for _, dialect := range []string{"api-call", "watched", "polled", "cel", "rego"} {
		t.Run(dialect, func(t *testing.T) {
			refuses := func(host string) error {
				return admissionRefusal(r.createIngress(namespace, "duplicate", dialect, host, "?dryRun=All"), lookupTaken)
			}
			harness.Eventually(t, "the policy to be in force", func() error { return refuses("first") })

			// A loaded machine can make the stream late, so there may be several tries for a run without a live list.
			pair := 0
			harness.Eventually(t, "pairs that are answered from the cache", func() error {
				cached, live := reads("cache"), reads("stale")+reads("uncovered")
				for range 3 {
					pair++
					host := fmt.Sprint(dialect, "-", pair)
					harness.Check(t, r.createIngress(namespace, host, dialect, host, ""))
					harness.Check(t, refuses(host))
				}
				cached, live = reads("cache")-cached, reads("stale")+reads("uncovered")-live
				if cached < 6 || live > 0 {
					return fmt.Errorf("%v reads came from the cache and %v were live", cached, live)
				}
				return nil
			})

			defer proxy.Stall()()
			created, edited := dialect+"-created", dialect+"-edited"
			harness.Check(t, r.createIngress(namespace, created, "none", created, ""))
			if err := refuses(created); err != nil {
				t.Errorf("after a creation behind a stalled stream: %v", err)
			}
			r.MustKubectl(t, "", "patch", "ingress", dialect+"-1", "--namespace", namespace, "--type=merge", `--patch={"spec":{"rules":[{"host":"`+edited+`"}]}}`)
			if err := refuses(edited); err != nil {
				t.Errorf("after an update behind a stalled stream: %v", err)
			}
		})
	}
}

func TestRolesAndWritesOfAPolicyStayWhereTheyBelong(t *testing.T) {
	r := startLookupRig(t, env.Cluster(t))
	own, other := r.NewNamespace(t), r.NewNamespace(t)

	t.Run("a RoleBinding excludes only in its namespace", func(t *testing.T) {
		r.MustKubectl(t, "", "create", "rolebinding", "owner", "--namespace", own, "--clusterrole=admin", "--user=admin")
		r.Apply(t, fmt.Sprintf(`
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: admins-only}
spec:
  validationFailureAction: Enforce
  background: false
  rules:
    - name: check
      match: {any: [{resources: {kinds: [Pod], namespaces: [%s, %s], selector: {matchLabels: {wants: roles}}}}]}
      exclude: {any: [{clusterRoles: [admin]}]}
      validate: {message: only for admins, deny: {}}
`, own, other))
		r.awaitVerdict(t, other, "roles", "only for admins")
		harness.Check(t, r.judge(own, "roles", ""))
	})

	t.Run("a dry run stores nothing", func(t *testing.T) {
		r.MustKubectl(t, "", "create", "role", "write", "--namespace", own, "--verb=create", "--resource=configmaps")
		r.MustKubectl(t, "", "create", "rolebinding", "write", "--namespace", own, "--role=write", "--serviceaccount=plimsoll:plimsoll-admission")
		r.Apply(t, fmt.Sprintf(`
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: receipts}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  matchConditions: [{name: here, expression: "request.namespace == '%s'"}]
  validations:
    - expression: >-
        !resource.Post("v1", "configmaps", request.namespace, {"metadata": {"generateName": "receipt-"}}).metadata.name.startsWith("receipt-")
      message: the answer came
`, own))
		receipts := func() int {
			return strings.Count(r.MustKubectl(t, "", "get", "configmaps", "--namespace", own), "receipt-")
		}
		r.awaitVerdict(t, own, "receipt", "the answer came")
		if got := receipts(); got != 0 {
			t.Errorf("dry runs stored %d ConfigMaps", got)
		}
		_, err := r.Kubectl("", "run", "real", "--image=app", "--namespace", own)
		harness.Check(t, admissionRefusal(err, "the answer came"))
		if receipts() == 0 {
			t.Error("a real request stored nothing")
		}
	})
}

func TestAdmissionIsNotReadyWhileAPolicyFileIsBrokenAtStartUp(t *testing.T) {
	f := admissionFolder{dir: t.TempDir(), client: env.HTTPClient(t)}
	f.save(t, "pid.yaml", admissionNoHostPID("no-host-pid", "Enforce")+"\n  - [")
	f.Service = env.LaunchAdmission(t, nil, []*harness.Service{env.StartStore(t, nil, "--policies="+f.dir)})
	harness.Eventually(t, "/readyz to name the file", func() error { return admissionRefusal(f.Ready(), "pid.yaml:") })
	review := `{"spec": {"user": "ann", "resourceAttributes": {"verb": "get", "resource": "secrets"}}}`
	if status, reply, err := f.post(t, "/v1/authorize", review); status != http.StatusServiceUnavailable {
		t.Errorf("an access review got %d %s (%v), want no decision", status, reply, err)
	}

	f.save(t, "pid.yaml", admissionNoHostPID("no-host-pid", "Enforce"))
	f.WaitReady(t)
	if f.ask(t, "/validate", admissionReview(t, "hostPID")).Allowed {
		t.Error("the mended policy is not in force")
	}
}
