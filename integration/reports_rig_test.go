package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	reportsHostPID = `apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: no-host-pid
  annotations: {policies.kyverno.io/category: Pod Security, policies.kyverno.io/severity: high}
spec:
  rules:
    - name: host-pid
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        message: Host PID is not allowed
        pattern: {spec: {=(hostPID): false}}
`
	reportsHostIPC = `apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: no-host-ipc}
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  validations: [{expression: "!object.spec.?hostIPC.orValue(false)", message: Host IPC is not allowed}]
`
	reportsObjects = `---
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {owner: a}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: good, namespace: shop}, spec: {containers: [{name: a, image: a}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: bad, namespace: shop}, spec: {hostPID: true, hostIPC: true, containers: [{name: a, image: a}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {hostPID: true, containers: [{name: a, image: a}]}}
`
)

// reportsBaseline is what the two policies make of those objects.
func reportsBaseline(more ...string) []string {
	return append([]string{
		"Deployment/web no-host-ipc pass", "Deployment/web no-host-pid fail",
		"Pod/bad no-host-ipc fail", "Pod/bad no-host-pid fail",
		"Pod/good no-host-ipc pass", "Pod/good no-host-pid pass",
	}, more...)
}

// reportsNeedOwner is a ClusterPolicy that wants the label owner on what the fields of a match select.
func reportsNeedOwner(name, resources string) string {
	return fmt.Sprintf(`apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: %s}
spec:
  rules: [{name: owner, match: {any: [{resources: {%s}}]}, validate: {message: no owner, pattern: {metadata: {labels: {owner: "?*"}}}}}]
`, name, resources)
}

type reportsRig struct {
	admissionRig
	background *harness.Service
	// owner is the test that the service lasts for.
	owner *testing.T
}

type reportsStored struct {
	Metadata metav1.ObjectMeta
	Scope    kube.ObjectRef
	Summary  map[string]int
	Results  []map[string]any
}

func reportsList(t *testing.T, cluster *harness.Cluster, openReports bool) (all []reportsStored) {
	t.Helper()
	version, resources := schema.GroupVersion{Group: "wgpolicyk8s.io", Version: "v1alpha2"}, []string{"policyreports", "clusterpolicyreports"}
	if openReports {
		version, resources = schema.GroupVersion{Group: "openreports.io", Version: "v1alpha1"}, []string{"reports", "clusterreports"}
	}
	for _, resource := range resources {
		harness.Check(t, cluster.Client.List(t.Context(), kube.Ref{Resource: version.WithResource(resource)}, metav1.ListOptions{}, func(item []byte) error {
			all = append(all, reportsStored{})
			return json.Unmarshal(item, &all[len(all)-1])
		}))
	}
	return all
}

// await waits until the reports hold exactly these results, each as "Kind/name policy result".
func (r *reportsRig) await(t *testing.T, want ...string) {
	t.Helper()
	r.awaitIn(t, false, want...)
}

func (r *reportsRig) awaitIn(t *testing.T, openReports bool, want ...string) {
	t.Helper()
	slices.Sort(want)
	r.background.Await(t, "the reports", func() error {
		var got []string
		for _, report := range reportsList(t, r.Cluster, openReports) {
			if len(report.Results) == 0 {
				got = append(got, "an empty report")
			}
			for _, result := range report.Results {
				got = append(got, fmt.Sprintf("%s/%s %s %s", report.Scope.Kind, report.Scope.Name, result["policy"], result["result"]))
			}
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			return fmt.Errorf("got\n  %s\nwant\n  %s", strings.Join(got, "\n  "), strings.Join(want, "\n  "))
		}
		return nil
	})
}

func (r *reportsRig) reportOf(t *testing.T, name string) reportsStored {
	t.Helper()
	all := reportsList(t, r.Cluster, false)
	i := slices.IndexFunc(all, func(report reportsStored) bool { return report.Scope.Name == name })
	if i < 0 {
		t.Fatalf("%s has no report", name)
	}
	return all[i]
}

// restart starts the service again with other flags.
func (r *reportsRig) restart(t *testing.T, args ...string) {
	t.Helper()
	if r.background != nil {
		r.background.Stop(t)
	}
	r.background = env.StartBackground(r.owner, r.Cluster, r.store, append([]string{"--exception-namespaces=shop"}, args...)...)
}

// awaitScans waits until so many more resources have been scanned, and nothing is left to do.
func (r *reportsRig) awaitScans(t *testing.T, more float64) {
	t.Helper()
	const scans = "plimsoll_background_scans_total"
	from := r.background.Metric(t, scans, `outcome="success"`)
	r.background.Await(t, "the scans to end", func() error {
		if done, pending := r.background.Metric(t, scans, `outcome="success"`)-from, r.background.Metric(t, "plimsoll_background_pending_scans"); done < more || pending > 0 {
			return fmt.Errorf("%v are done and %v are pending", done, pending)
		}
		return nil
	})
}

// reportsRequests returns a user's requests as "verb resource", apart from those for Leases.
func reportsRequests(t *testing.T, cluster *harness.Cluster, user string, since time.Time, verbs ...string) (requests []string) {
	t.Helper()
	for _, event := range cluster.Audit(t, since) {
		if event.User.Username == user && event.ObjectRef.Resource != "leases" && slices.Contains(verbs, event.Verb) {
			requests = append(requests, event.Verb+" "+event.ObjectRef.Resource)
		}
	}
	return requests
}

func reportsExpectNoWrites(t *testing.T, cluster *harness.Cluster, user string, since time.Time) {
	t.Helper()
	if !slices.Contains(reportsRequests(t, cluster, user, since, "list"), "list pods") {
		t.Errorf("%s listed no Pods", user)
	}
	if writes := reportsRequests(t, cluster, user, since, "create", "update", "patch", "delete", "deletecollection", "watch"); len(writes) > 0 {
		t.Errorf("%s did more than read: %v", user, writes)
	}
}
