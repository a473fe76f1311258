package integration

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

const (
	cleanupInstant = "2006-01-02T150405Z"
	cleanupWidgets = `---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.cleanup.example},
  spec: {group: cleanup.example, scope: Namespaced, names: {plural: widgets, kind: Widget},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`
)

func (r cleanupRig) ttl(t *testing.T) {
	began, deadlines := time.Now(), map[string]time.Time{}
	for name, value := range map[string]string{"duration": "3s", "fraction": "0.05m", "pairs": "0d3s", "words": "0weeks3Seconds"} {
		deadlines[name] = r.configMap(t, name, "", cleanupTTL+"="+value).CreationTimestamp.Add(3 * time.Second)
	}
	deadlines["instant"] = time.Now().Add(4 * time.Second).Truncate(time.Second)
	deadlines["date"] = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, value := range map[string]string{
		"instant": deadlines["instant"].UTC().Format(cleanupInstant), "date": "2020-01-01",
		"ambiguous": "1y2s", "future": "2099-01-01", "long": "1w3d",
	} {
		r.configMap(t, name, "", cleanupTTL+"="+value)
	}
	r.configMap(t, "labelled-late", "")
	r.create(t, cleanupRef("configmaps", "kube-system", r.namespace), "", cleanupTTL+"=0")
	deadlines["secret"] = r.create(t, cleanupRef("secrets", r.namespace, "secret"), "", cleanupTTL+"=2s").CreationTimestamp.Add(2 * time.Second)

	r.MustKubectl(t, cleanupWidgets, "create", "--filename=-")
	r.MustKubectl(t, "", "wait", "--for=condition=Established", "crd/widgets.cleanup.example")
	for name, value := range map[string]string{"widget": "1s", "wanted": "1h"} {
		r.create(t, cleanupRef("widgets.cleanup.example", r.namespace, name), `"apiVersion": "cleanup.example/v1", "kind": "Widget",`, cleanupTTL+"="+value)
	}
	r.awaitLeft(t, "widgets.cleanup.example", "wanted")
	r.awaitLeft(t, "secrets", "")
	r.awaitLeft(t, "configmaps", "ambiguous future labelled-late long")
	r.awaitEvent(t, "cannot be parsed as any recognizable format")

	r.edit(t, "labelled-late", `{"metadata": {"labels": {"`+cleanupTTL+`": "1s"}}}`)
	r.awaitEvent(t, "the TTL was over when it was set")
	harness.Check(t, r.holds(t, "configmaps", "ambiguous future labelled-late long"))
	harness.Check(t, r.Client.Get(t.Context(), cleanupRef("configmaps", "kube-system", r.namespace), nil))
	if got := r.preview(t, cleanupTTL); !maps.Equal(got, map[string]string{"delete": "future labelled-late long wanted", "error": "ambiguous"}) {
		t.Errorf("the preview is %v", got)
	}
	for _, request := range r.Audit(t, began) {
		if deadline, found := deadlines[request.ObjectRef.Name]; found && request.Verb == "delete" {
			delete(deadlines, request.ObjectRef.Name)
			if request.Received.Before(deadline) {
				t.Errorf("%s was deleted at %s, before %s", request.ObjectRef.Name, request.Received, deadline)
			}
		}
	}
	if len(deadlines) > 0 {
		t.Errorf("no deletion was logged for %v", deadlines)
	}
}

// author lets ann write policies, ConfigMaps and Secrets in the rig's namespace, and delete only ConfigMaps.
func (r cleanupRig) author(t *testing.T) {
	t.Helper()
	r.Apply(t, fmt.Sprintf(`---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[1]s}, rules: [
  {apiGroups: [kyverno.io, policies.kyverno.io], resources: ["*"], verbs: [create]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s}, subjects: [{kind: User, name: ann}], roleRef: {kind: ClusterRole, name: %[1]s}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: ann, namespace: %[1]s}, rules: [
  {apiGroups: [""], resources: [configmaps, secrets, pods, pods/status], verbs: [get, create, patch]}, {apiGroups: [""], resources: [configmaps], verbs: [delete]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: ann, namespace: %[1]s}, subjects: [{kind: User, name: ann}], roleRef: {kind: Role, name: ann}}
`, r.namespace))
	cleanupAwaitRight(t, r.Cluster, "ann", "delete", cleanupRef("configmaps", r.namespace, ""))
}

// says checks kubectl's output for a refusal or warning, or for the lack of both.
func (r cleanupRig) says(t *testing.T, want, stdin string, args ...string) {
	t.Helper()
	out, err := r.Kubectl(stdin, args...)
	warned, text := strings.HasPrefix(want, "Warning: "), strings.TrimPrefix(want, "Warning: ")
	if (err == nil) != (warned || want == "") || !strings.Contains(out, text) || want == "" && strings.Contains(out, "Warning") {
		t.Errorf("kubectl %v on %s\nsays %q, want %q", args, stdin, out, want)
	}
}

func (r cleanupRig) policyChecks(t *testing.T) {
	r.author(t)
	of := func(kind, resources string) string {
		return cleanupPolicy(kind, "p", "", "match: {any: [{resources: {"+resources+"}}]}")
	}
	configMaps := of("CleanupPolicy", "kinds: [ConfigMap]")
	for _, c := range []struct{ user, document, want string }{
		{"ann", configMaps, ""},
		{"ann", of("ClusterCleanupPolicy", "kinds: [ConfigMap], namespaces: ["+r.namespace+"]"), ""},
		{"ann", of("ClusterCleanupPolicy", "kinds: [ConfigMap], namespaces: ['"+r.namespace+"*']"), "ann may not delete configmaps, and so"},
		{"ann", of("CleanupPolicy", "kinds: [ConfigMap, Secret]"), "ann may not delete secrets in namespace " + r.namespace},
		{"ann", of("CleanupPolicy", "kinds: [Gadget]"), "ann may not delete *.*"},
		{"ann", cleanupPolicy("NamespacedDeletingPolicy", "p", "", cleanupUnless), ""},
		{"ann", cleanupPolicy("NamespacedDeletingPolicy", "p", "", `matchConstraints: {resourceRules: [
  {apiGroups: ["", apps], apiVersions: [v1], resources: [configmaps, deployments]}]}`), "ann may not delete deployments.apps in"},
		{"ann", cleanupPolicy("DeletingPolicy", "p", "", cleanupUnless), "ann may not delete configmaps, and so may not write a policy that does"},
		{"", of("CleanupPolicy", "kinds: [Pod]"), "cleanup controller has no permission to delete kind Pod"},
		{"", cleanupPolicy("NamespacedDeletingPolicy", "p", "", strings.Replace(cleanupUnless, "configmaps", "pods", 1)), "Warning: cleanup controller has no permission to delete kind Pod"},
		{"", of("CleanupPolicy", "kinds: [Namespace]"), "cannot delete the cluster-scoped kind Namespace"},
		{"", of("CleanupPolicy", "kinds: [Gadget]"), "Warning: there is nothing to list and delete as Gadget"},
		{"", of("ClusterCleanupPolicy", "kinds: [ConfigMap], namespaces: [kube-system]"), "Warning: nothing is deleted in the protected namespace kube-system"},
		{"", strings.Replace(configMaps, cleanupLater, "0 0 30 2 *", 1), "no such time ever comes"},
		{"", strings.Replace(configMaps, cleanupLater, "0 0 1 1 * 2020", 1), "no such time ever comes again"},
		{"", strings.Replace(configMaps, cleanupLater, "@every 1h", 1), "not in proper cron format"},
		{"", strings.Replace(configMaps, "match:", "exlude: {}, match:", 1), "spec.exlude: Forbidden: unknown field"},
	} {
		r.says(t, c.want, c.document, "create", "--dry-run=server", "--filename=-", "--namespace="+r.namespace, "--as="+c.user)
	}
}

func (r cleanupRig) labelChecks(t *testing.T) {
	r.author(t)
	r.configMap(t, "c", "")
	r.create(t, cleanupRef("secrets", r.namespace, "s"), "")
	r.create(t, cleanupRef("secrets", r.namespace, "labelled"), "", cleanupTTL+"=1h")
	r.create(t, cleanupRef("podtemplates", r.namespace, "t"), cleanupTemplate)
	r.create(t, cleanupRef("configmaps", "kube-system", r.namespace), "")
	harness.Check(t, r.createPod(r.namespace, admissionPod("p")))
	const refused = "ann may not delete this Secret, and so may not give it the label " + cleanupTTL
	for command, want := range map[string]string{
		"label cm/c TTL=1h --as=ann":                         "",
		"label secret/s TTL=1h --as=ann":                     refused,
		"label secret/labelled TTL=1s --overwrite --as=ann":  refused,
		"label secret/labelled other=x --as=ann":             "",
		"label secret/labelled TTL- --as=ann":                "",
		"label cm/c TTL=1y2d":                                `Warning: label value cannot be parsed as any recognizable format ("1y2d": "y" is not a unit`,
		"label cm/c TTL=2020-01-01":                          "Warning: is already overdue, since 2020-01-01T00:00:00Z",
		"label pod/p TTL=1h":                                 "Warning: has no effect: the cleanup service may not delete pods across the cluster",
		"label podtemplate/t TTL=1h":                         "Warning: has no effect: the store may not list podtemplates across the cluster",
		"annotate cm/c TTL=1h":                               "Warning: has no effect as an annotation",
		"label cm/" + r.namespace + " TTL=1h -n kube-system": "Warning: has no effect: the namespace kube-system is protected",
		`patch pod/p --subresource=status --as=ann -p {"metadata":{"labels":{"TTL":"1h"}}}`: "ann may not delete this Pod",
	} {
		r.says(t, want, "", strings.Fields("--namespace="+r.namespace+" "+strings.Replace(command, "TTL", cleanupTTL, 1)+" --dry-run=server")...)
	}
}

func (r cleanupRig) admissionIsDown(t *testing.T) {
	r.configMap(t, "labelled", "", cleanupTTL+"=1h")
	r.admission.Kill(t)
	r.MustKubectl(t, "", "create", "role", "label", "--verb=get,patch", "--resource=configmaps", "--namespace="+r.namespace)
	r.MustKubectl(t, "", "create", "rolebinding", "label", "--role=label", "--user=bob", "--namespace="+r.namespace)
	cleanupAwaitRight(t, r.Cluster, "bob", "patch", cleanupRef("configmaps", r.namespace, ""))
	relabel := []string{"label", "configmap/labelled", cleanupTTL + "=2h", "--overwrite", "--namespace=" + r.namespace}
	r.says(t, "failed calling webhook", "", append(relabel, "--as=bob")...)
	// Whoever may delete the object does not depend on admission, so controllers go on creating Pods that have a TTL.
	r.MustKubectl(t, "", relabel...)
	r.configMap(t, "unlabelled", "")
	r.create(t, cleanupRef("configmaps", "kube-system", r.namespace), "", cleanupTTL+"=1h")
	r.edit(t, "labelled", `{"data": {"state": "edited"}}`)
	r.edit(t, "labelled", `{"metadata": {"labels": null}}`)
}
