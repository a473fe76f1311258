package integration

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

func TestCleanup(t *testing.T) {
	t.Parallel()
	r := startCleanupRig(t)
	r.run(t, "each kind", cleanupRig.eachKind)
	r.run(t, "Namespaces and protection", cleanupRig.protection)
	r.run(t, "no wider than written", cleanupRig.noWiderThanWritten)
	r.run(t, "propagation", cleanupRig.propagation)
	r.run(t, "preview, dry run and cap", cleanupRig.rehearsal)
	r.run(t, "changes and failures in mid-sweep", cleanupRig.changes)
	r.run(t, "an expired continue token", cleanupRig.expiredToken)
	r.run(t, "TTL", cleanupRig.ttl)
	r.run(t, "checks on policies", cleanupRig.policyChecks)
	r.run(t, "checks on the label", cleanupRig.labelChecks)
	r.run(t, "the store dies", cleanupRig.storeDies)
	r.run(t, "the API server dies", cleanupRig.apiServerDies)
	r.run(t, "the leader dies", cleanupRig.leaderDies)
	r.run(t, "admission is down", cleanupRig.admissionIsDown)

	for _, request := range r.Audit(t, time.Time{}) {
		if request.User.Username != harness.ServiceUser("cleanup") {
			continue
		}
		if request.Verb == "watch" || request.Verb == "deletecollection" || request.Verb == "list" && !strings.Contains(request.RequestURI, "limit=") {
			t.Errorf("cleanup sent %s %s", request.Verb, request.RequestURI)
		}
	}
}

func (r cleanupRig) eachKind(t *testing.T) {
	other := r
	other.namespace = r.NewNamespace(t)
	for _, kind := range []string{"ccleanpol", "cleanpol", "dpol", "ndpol"} {
		r.configMap(t, kind+"-old", "old", "by="+kind)
		r.configMap(t, kind+"-wanted", "keep", "by="+kind)
		other.configMap(t, kind, "old", "by="+kind)
	}
	r.configMap(t, "excepted", "old", "by=dpol")
	r.configMap(t, "excluded", "old", "by=ccleanpol")
	r.configMap(t, "settings", "old")
	r.create(t, cleanupRef("configmaps", r.namespace, "no-data"), "", "by=ndpol")
	r.create(t, cleanupRef("secrets", r.namespace, "other-kind"), "", "by=cleanpol")

	const rules = `resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]`
	own := "namespace: " + r.namespace
	r.Apply(t, "---\n"+`{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: e, `+own+`},
  spec: {policyRefs: [{kind: DeletingPolicy, name: p}], matchConditions: [{name: c, expression: "object.metadata.name == 'excepted'"}]}}`+"\n"+
		cleanupPolicy("ClusterCleanupPolicy", "p", "", `match: {any: [{resources: {kinds: [ConfigMap], namespaces: [`+r.namespace+`], selector: {matchLabels: {by: ccleanpol}}}}]},
  exclude: {any: [{resources: {names: ["excl*"]}}]},
  context: [{name: unwanted, apiCall: {urlPath: "/api/v1/namespaces/{{ request.namespace }}/configmaps/settings", jmesPath: data.state}}],
  conditions: {all: [{key: "{{ target.data.state }}", operator: Equals, value: "{{ unwanted }}"}]}`)+
		cleanupPolicy("CleanupPolicy", "p", own, `match: {any: [{resources: {kinds: [ConfigMap], selector: {matchLabels: {by: cleanpol}}}}]},
  conditions: {any: [{key: "{{ target.metadata.name }}", operator: NotEquals, value: "*-wanted"}]}`)+
		cleanupPolicy("DeletingPolicy", "p", "", `matchConstraints: {`+rules+`, objectSelector: {matchLabels: {by: dpol}}},
  variables: [{name: state, expression: object.data.state}],
  conditions: [{name: c, expression: "variables.state == 'old' && namespaceObject.metadata.name == '`+r.namespace+`'"}]`)+
		cleanupPolicy("NamespacedDeletingPolicy", "p", own, `matchConstraints: {`+rules+`, objectSelector: {matchLabels: {by: ndpol}}},
  conditions: [{name: c, expression: "object.data.state != 'keep'"}]`))
	r.awaitCondition(t, "ccleanpol/p", "Scheduled", "True", "2099-01-01T")
	for _, object := range []string{"ccleanpol/p", "cleanpol/p", "dpol/p", "ndpol/p"} {
		r.runOnce(t, object)
	}
	for _, object := range []string{"ccleanpol/p", "cleanpol/p", "dpol/p"} {
		r.awaitCondition(t, object, "LastRun", "True", "deleted 1")
	}
	r.awaitCondition(t, "ndpol/p", "LastRun", "False", "deleted 1, kept on error 1; ConfigMap/"+r.namespace+"/no-data")
	harness.Check(t, r.holds(t, "configmaps", "ccleanpol-wanted cleanpol-wanted dpol-wanted excepted excluded ndpol-wanted no-data settings"))
	harness.Check(t, r.holds(t, "secrets", "other-kind"))
	harness.Check(t, other.holds(t, "configmaps", "ccleanpol cleanpol dpol ndpol"))
	if deleted := r.cleanup.Metric(t, "plimsoll_cleanup_objects_total", `result="deleted"`); deleted != 4 {
		t.Errorf("the metric counts %v deletions", deleted)
	}
}

func (r cleanupRig) protection(t *testing.T) {
	doomed, kept := r.NewNamespace(t, "trial=y"), r.NewNamespace(t, "trial=y", "keep=y")
	r.MustKubectl(t, "", "label", "namespace/kube-public", "namespace/"+harness.Namespace, "trial=y")
	// No settings are stored, so the default resourceFilters cover this one.
	r.create(t, cleanupRef("namespaces", "", "kyverno"), "", "trial=y")
	for _, namespace := range []string{doomed, kept, harness.Namespace, "kube-public", "kyverno"} {
		r.create(t, cleanupRef("configmaps", namespace, "trial"), "", "trial=y")
	}
	r.Apply(t, cleanupPolicy("ClusterCleanupPolicy", "trials", "", `match: {any: [{resources: {kinds: [Namespace, ConfigMap], selector: {matchLabels: {trial: "y"}},
  namespaceSelector: {matchExpressions: [{key: keep, operator: DoesNotExist}]}}}]}`))
	r.runOnce(t, "ccleanpol/trials")
	r.awaitCondition(t, "ccleanpol/trials", "LastRun", "True", "deleted 2, protected 6")
	for namespace, wanted := range map[string]bool{doomed: false, kept: true, harness.Namespace: true, "kube-public": true, "kyverno": true} {
		var object metav1.PartialObjectMetadata
		err := r.Client.Get(t.Context(), cleanupRef("namespaces", "", namespace), &object)
		inside := r.Client.Get(t.Context(), cleanupRef("configmaps", namespace, "trial"), nil)
		if (err == nil && object.DeletionTimestamp == nil) != wanted || (inside == nil) != wanted {
			t.Errorf("%s: deleted at %v (%v), and its ConfigMap: %v", namespace, object.DeletionTimestamp, err, inside)
		}
	}
}

func (r cleanupRig) noWiderThanWritten(t *testing.T) {
	r.configMap(t, "named", "old", "wide=y")
	r.configMap(t, "unwanted", "old", "wide=y")
	r.Apply(t, `{apiVersion: v1, kind: PersistentVolume, metadata: {name: wide, labels: {wide: "y"}},
  spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}}}
---
{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e, namespace: `+r.namespace+`},
  spec: {exceptions: [{policyName: wide, ruleNames: ["*"]}], match: {any: [{resources: {kinds: [ConfigMap], names: [named]}}]}}}
`+cleanupPolicy("DeletingPolicy", "wide", "", `matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps, persistentvolumes]}],
  objectSelector: {matchLabels: {wide: "y"}}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: `+r.namespace+`}}}`))
	r.awaitCondition(t, "dpol/wide", "Ready", "True", "PersistentVolume is in no namespace, so selecting by namespace deletes none; the PolicyException "+r.namespace+"/e is not honoured")

	// This schedule had a match between the policy's creation and the edit.
	missed := time.Now().Add(time.Second).Truncate(time.Second)
	time.Sleep(time.Until(missed))
	r.reschedule(t, "dpol/wide", missed)
	r.awaitCondition(t, "dpol/wide", "Scheduled", "True", missed.AddDate(2099-missed.Year(), 0, 0).UTC().Format(time.RFC3339))
	harness.Check(t, r.holds(t, "configmaps", "named unwanted"))

	r.runOnce(t, "dpol/wide")
	r.awaitCondition(t, "dpol/wide", "LastRun", "True", "examined 2, deleted 1, protected 1")
	harness.Check(t, r.holds(t, "configmaps", "named"))
}

func (r cleanupRig) propagation(t *testing.T) {
	var policies string
	for _, mode := range []string{"Background", "Foreground", "Orphan", "ttl-Orphan"} {
		name := strings.ToLower(mode)
		owner := r.configMap(t, name, "old")
		r.configMap(t, name+"-child", "old")
		r.edit(t, name+"-child", fmt.Sprintf(`{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": %q, "uid": %q}]}}`, name, owner.UID))
		if mode != "ttl-Orphan" {
			policies += cleanupPolicy("CleanupPolicy", name, "namespace: "+r.namespace,
				"deletionPropagationPolicy: "+mode+", match: {any: [{resources: {kinds: [ConfigMap], names: ["+name+"]}}]}")
		}
	}
	// The garbage collector orphans only the dependents that it has seen.
	r.configMap(t, "witness", "old")
	r.edit(t, "witness", `{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "none", "uid": "none"}]}}`)
	harness.Eventually(t, "the garbage collector", func() error {
		return admissionRefusal(r.Client.Get(t.Context(), cleanupRef("configmaps", r.namespace, "witness"), nil), "not found")
	})
	r.Apply(t, strings.ReplaceAll(policies, cleanupLater, "* * * * * * *"))
	r.edit(t, "ttl-orphan", fmt.Sprintf(`{"metadata": {"labels": {%q: %q}, "annotations": {"cleanup.kyverno.io/propagation-policy": "Orphan"}}}`,
		cleanupTTL, time.Now().Add(4*time.Second).UTC().Format(cleanupInstant)))
	r.awaitLeft(t, "configmaps", "orphan-child ttl-orphan-child")
	for _, child := range []string{"orphan-child", "ttl-orphan-child"} {
		r.awaitField(t, "configmap/"+child, "{.metadata.ownerReferences}", "")
	}
}

func (r cleanupRig) rehearsal(t *testing.T) {
	for name, state := range map[string]string{"a": "old", "b": "keep", "c": "old"} {
		r.configMap(t, name, state)
	}
	document := func(annotations string) string {
		return cleanupPolicy("NamespacedDeletingPolicy", "p", "namespace: "+r.namespace+", annotations: {"+annotations+"}", cleanupUnless)
	}
	if got := r.preview(t, "/p", harness.WriteFile(t, "p.yaml", document(""))); !maps.Equal(got, map[string]string{"delete": "a c"}) {
		t.Errorf("the preview of a file is %v", got)
	}
	r.Apply(t, document("plimsoll.io/dry-run: 'true'"))
	r.runOnce(t, "ndpol/p")
	r.awaitCondition(t, "ndpol/p", "LastRun", "True", "examined 3, would delete 2")
	r.awaitEvent(t, "would delete the target resource ConfigMap/"+r.namespace+"/c")

	r.Apply(t, document("plimsoll.io/max-deletions: '1'"))
	if got := r.preview(t, r.namespace+"/p"); !maps.Equal(got, map[string]string{"over-cap": "a c"}) {
		t.Errorf("the preview of the stored policy is %v", got)
	}
	r.runOnce(t, "ndpol/p")
	r.awaitCondition(t, "ndpol/p", "LastRun", "False", "2 objects are selected, and plimsoll.io/max-deletions allows 1")
	harness.Check(t, r.holds(t, "configmaps", "a b c"))

	r.Apply(t, document("plimsoll.io/max-deletions: '2'"))
	r.runOnce(t, "ndpol/p")
	r.awaitCondition(t, "ndpol/p", "LastRun", "True", "deleted 2")
	harness.Check(t, r.holds(t, "configmaps", "b"))

	r.MustKubectl(t, "", "label", "ndpol/p", "plimsoll.io/dry-run=true", "--namespace="+r.namespace)
	r.awaitCondition(t, "ndpol/p", "Ready", "False", "make it an annotation")
}

func (r cleanupRig) changes(t *testing.T) {
	midSweep := r.gate(t)
	for _, name := range []string{"gone", "recreated", "rescued", "touched", "untouched"} {
		r.configMap(t, name, "old")
	}
	r.configMap(t, "stuck", "old", "gate="+r.namespace)
	r.Apply(t, strings.Replace(cleanupPolicy("NamespacedDeletingPolicy", "p", "namespace: "+r.namespace, cleanupUnless), cleanupLater, "* * * * * * *", 1))
	midSweep(func() {
		r.MustKubectl(t, "", "delete", "configmap/gone", "configmap/recreated", "--namespace="+r.namespace)
		r.configMap(t, "recreated", "keep")
		r.edit(t, "rescued", `{"data": {"state": "keep"}}`)
		r.edit(t, "touched", `{"data": {"state": "older"}}`)
	})
	r.awaitLeft(t, "configmaps", "recreated rescued stuck")
	r.awaitCondition(t, "ndpol/p", "LastRun", "False", "failed 1; deleting ConfigMap/"+r.namespace+"/stuck")
	r.awaitEvent(t, "failed to delete the target resource ConfigMap/"+r.namespace+"/stuck")
	r.configMap(t, "the-next-run", "old")
	r.awaitLeft(t, "configmaps", "recreated rescued stuck")
}

func (r cleanupRig) expiredToken(t *testing.T) {
	for _, name := range []string{"a", "b"} {
		r.create(t, cleanupRef("podtemplates", r.namespace, name), cleanupTemplate)
	}
	began, seen := time.Now(), 0
	harness.Check(t, r.Client.Scan(t.Context(), cleanupRef("podtemplates", r.namespace, ""), metav1.ListOptions{Limit: 1}, true, func(item []byte) error {
		if strings.Contains(string(item), `"image"`) {
			t.Errorf("more than metadata was sent: %s", item)
		}
		seen++
		if seen > 1 {
			return nil
		}
		version := r.configMap(t, "later", "").ResourceVersion
		harness.Eventually(t, "compaction", func() error {
			_, err := r.Client.Raw(t.Context(), http.MethodGet, "/api/v1/podtemplates?resourceVersionMatch=Exact&resourceVersion="+version, nil, 1<<20)
			if !apierrors.IsResourceExpired(err) {
				return fmt.Errorf("version %s is still there (%w)", version, err)
			}
			return nil
		})
		return nil
	}))
	expired := false
	for _, request := range r.Audit(t, began) {
		expired = expired || strings.Contains(request.RequestURI, "continue=") && request.ResponseStatus.Code == http.StatusGone
	}
	if seen != 2 || !expired {
		t.Errorf("saw %d of 2 objects; a token expired: %t", seen, expired)
	}
}
