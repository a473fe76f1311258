package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

const ignoreLabel = "plimsoll.io/ignore"

func TestABrokenPolicyCanBeLoosenedOrLeftToAnotherEngine(t *testing.T) {
	const signed = `apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: %s}
spec:
  validationFailureAction: Enforce
  rules: [{name: signed, match: {any: [{resources: {kinds: [Pod]}}]}, validate: {manifests: {}}}]
`
	cluster := env.Cluster(t)
	for _, name := range []string{"audited", "ignoring", "left"} {
		cluster.Apply(t, fmt.Sprintf(signed, name))
	}
	const slip = `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: %s}, spec: {rules: [{name: r,
  match: {resources: {kinds: [ResourceQuota], selector: {}}}, validate: {failureAction: Enforce, message: no quotas, deny: {}}}]}}`
	cluster.Apply(t, fmt.Sprintf(slip, "stored"))
	r := startAdmissionRig(t, cluster)
	r.awaitPod(t, ignoreLabel+"=true")
	patch := func(refusal, name, spec string) {
		t.Helper()
		r.expectKubectl(t, refusal, "", "patch", "clusterpolicy/"+name, "--type=merge", `--patch={"spec":`+spec+`}`)
	}
	patch("", "audited", `{"validationFailureAction":"Audit"}`)
	patch("", "ignoring", `{"failurePolicy":"Ignore"}`)
	patch("manifest verification is not supported", "audited", `{"validationFailureAction":"Enforce"}`)

	r.MustKubectl(t, "", "label", "clusterpolicy/left", ignoreLabel+"=true")
	r.awaitPod(t, "")
	r.expectKubectl(t, "manifest verification is not supported", "", "label", "clusterpolicy/left", ignoreLabel+"-")

	// A slip keeps a new policy out, but a stored one runs and can be edited.
	r.expectKubectl(t, "an empty selector selects every object", fmt.Sprintf(slip, "new"), "create", "--filename=-")
	r.expectKubectl(t, "no quotas", "", "create", "quota", "q", "--namespace="+r.namespace)
	patch("", "stored", `{"emitWarning":true}`)

	// A kind's scope counts from the moment that its CRD is served, which is before the store hears of it.
	r.Apply(t, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: planets.scope.example}, spec: {group: scope.example, scope: Cluster,
		names: {kind: Planet, plural: planets}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`)
	harness.Eventually(t, "the CRD to be served", func() error {
		_, err := r.Client.Raw(t.Context(), http.MethodGet, "/apis/scope.example/v1", nil, 1<<20)
		return err
	})
	r.expectKubectl(t, "cluster-scoped", fmt.Sprintf(`---
{apiVersion: kyverno.io/v1, kind: Policy, metadata: {name: planets, namespace: %s}, spec: {rules: [{name: r, match: {resources: {kinds: [Secret]}},
  generate: {apiVersion: scope.example/v1, kind: Planet, namespace: %[1]s, name: a, data: {}}}]}}`, r.namespace), "create", "--filename=-")

	// Neither the label nor an edit under it needs admission.
	r.admission.Kill(t)
	r.MustKubectl(t, "", "label", "clusterpolicy/audited", ignoreLabel+"=true")
	patch("", "audited", `{"validationFailureAction":"Enforce"}`)
	r.expectKubectl(t, "failed calling webhook", "", "label", "clusterpolicy/audited", ignoreLabel+"-")
}

func testLeftToAnotherEngine(t *testing.T, r *generateRig) {
	r.make(t, "Namespace left", "{}")
	r.make(t, "ClusterPolicy left", "%s", accountRule("left", "synchronize: true, data: {data: {a: b}}"))
	r.make(t, "ServiceAccount left/before", "{}")
	r.await(t, "ConfigMap left/before", "a:b")

	r.patch(t, "ClusterPolicy left", "metadata: {labels: {%s: 'true'}}", ignoreLabel)
	r.settle(t)
	r.patch(t, "ConfigMap left/before", "data: {a: theirs}")
	r.make(t, "ServiceAccount left/after", "{}")
	r.stays(t, "ConfigMap left/before", "a:theirs")
	harness.Check(t, r.holds(t, "ConfigMap left/after", absent))

	r.patch(t, "ClusterPolicy left", "metadata: {labels: {%s: null}}", ignoreLabel)
	r.await(t, "ConfigMap left/before", "a:b")

	r.patch(t, "ClusterPolicy left", "metadata: {labels: {%s: 'true'}}", ignoreLabel)
	r.settle(t)
	r.remove(t, "ClusterPolicy left")
	r.stays(t, "ConfigMap left/before", "a:b")
}

func testUnknownSettings(t *testing.T, r *generateRig) {
	const settings = "ConfigMap " + harness.Namespace + "/kyverno"
	r.make(t, "Namespace paused", "{}")
	r.make(t, "ClusterPolicy paused", "%s", accountRule("paused", "data: {data: {a: b}}"))
	r.settle(t)
	// Only the settings spare the one trigger, so it shows a write that was made without them.
	resume := func(suffix string, repair func()) {
		t.Helper()
		r.make(t, "ServiceAccount paused/spared-"+suffix, "{}")
		r.make(t, "ServiceAccount paused/wanted-"+suffix, "{}")
		repair()
		r.await(t, "ConfigMap paused/wanted-"+suffix, "a:b")
		r.stays(t, "ConfigMap paused/spared-"+suffix, absent)
	}

	r.whileDown(t, func() { r.make(t, settings, `data: {resourceFilters: "[ServiceAccount,paused,spared-*"}`) })
	admissionAwaitLog(t, r.background, "nothing is written or deleted until the settings are fixed")
	resume("invalid", func() { r.patch(t, settings, `data: {resourceFilters: "[ServiceAccount,paused,spared-*]"}`) })

	// The store may no longer list ConfigMaps.
	r.background.Kill(t)
	r.RemoveBackgroundLease(t)
	rename := func(from, to string) {
		t.Helper()
		for role := range strings.FieldsSeq(r.MustKubectl(t, "", "get", "clusterroles", "--output=name")) {
			if !strings.Contains(role, "/plimsoll-") {
				continue
			}
			if stored := r.MustKubectl(t, "", "get", role, "--output=json"); strings.Contains(stored, from) && !strings.Contains(stored, "aggregationRule") {
				r.MustKubectl(t, strings.ReplaceAll(stored, from, to), "replace", "--filename=-")
			}
		}
	}
	rename(`"configmaps"`, `"withheld"`)
	r.store.Restart(t)
	r.background.Start(t)
	r.background.Await(t, "it to wait for the settings", func() error {
		if err := r.background.Ready(); err == nil || !strings.Contains(err.Error(), "the settings in ConfigMap") || !strings.Contains(err.Error(), "Forbidden") {
			return fmt.Errorf("its readiness is %w", err)
		}
		return nil
	})
	resume("forbidden", func() { rename(`"withheld"`, `"configmaps"`) })
	r.remove(t, settings)
	r.remove(t, "ClusterPolicy paused")
}

func TestBackgroundLeavesAloneWhatIsNotItsToWrite(t *testing.T) {
	t.Parallel()
	r := newGenerateRig(t)
	t.Run("a policy that is left to another engine", func(t *testing.T) { testLeftToAnotherEngine(t, r) })
	t.Run("settings that are invalid or forbidden", func(t *testing.T) { testUnknownSettings(t, r) })
}
