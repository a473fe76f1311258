package snapshot

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
	"github.com/plimsoll-io/plimsoll/shared/exempt"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	neverPods = `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: no-pods}, spec: {validationFailureAction: Enforce,
  rules: [{name: never, match: {resources: {kinds: [Pod]}}, validate: {deny: {}}}]}}`
	namesake = `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: no-pots}, spec: {
  rules: [{name: never, match: {resources: {kinds: [Pot]}}, validate: {deny: {}}}]}}`
	forWeb = `{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e, namespace: exceptions}, spec: {
  exceptions: [{policyName: no-pods, ruleNames: [never]}], match: {resources: {kinds: [Pod], names: [web], namespaces: [shop]}}}}`
	celForWeb = `{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: e, namespace: exceptions}, spec: {
  policyRefs: [{kind: ValidatingPolicy, name: no-pods}],
  matchConditions: [{name: web, expression: "object.metadata.namespace == 'shop' && object.metadata.name == 'web'"}]}}`
)

// edited replaces pairs of texts.
func edited(document string, pairs ...string) string {
	return strings.NewReplacer(pairs...).Replace(document)
}

// nearMisses has a request for shop/web fail without the exceptions, and looks for them in another snapshot.
func nearMisses(t *testing.T, kind, failing string, exceptions ...string) (lines []string) {
	t.Helper()
	gvk := schema.GroupVersionKind{Version: "v1", Kind: kind}
	if kind == "Deployment" {
		gvk.Group = "apps"
	}
	resource, _ := meta.UnsafeGuessKindToResource(gvk)
	request := &policy.Request{Operation: policy.Create, Kind: gvk, Resource: resource, Namespace: "shop", Name: "web", Object: map[string]any{
		"kind": kind, "metadata": map[string]any{"name": "web", "namespace": "shop", "labels": map[string]any{"app": "web"}},
	}}
	env := &policy.Env{Now: func() time.Time { return time.Date(2030, 6, 1, 0, 0, 0, 0, time.UTC) }}
	results := build(t, nil, failing).All().Validate(t.Context(), request, env)
	if len(results) != 1 || results[0].Outcome != policy.Fail {
		t.Fatalf("got %v, want one failure", results)
	}
	s := build(t, nil, append([]string{failing, namesake}, exceptions...)...)
	for _, entry := range s.Entries {
		if entry.Object.Namespace == "shop" { // The catalog leaves one that is not honoured uncompiled.
			entry.Policy = nil
		}
	}
	for _, miss := range s.NearMisses(t.Context(), request, env, results[0]) {
		lines = append(lines, strings.TrimSuffix(miss.Exception+" "+miss.Reason+": "+miss.Detail, ": "))
	}
	return lines
}

func TestNearMisses(t *testing.T) {
	const expired = `conditions: [{key: "{{ time_before(time_now_utc(), '2030-01-31T00:00:00Z') }}", operator: Equals, value: true}], match:`
	celPolicy := catalogtest.Validating("no-pods", "pods", "false")
	for _, c := range []struct{ kind, failing, exception, want string }{
		{"Pod", neverPods, edited(forWeb, "match:", expired), "expired on 2030-01-31T00:00:00Z"},
		{"Pod", neverPods, edited(forWeb, "match:", expired, "[web]", "[api]"), ""},
		{"Deployment", neverPods, edited(forWeb, "[Pod]", "[Pod, Deployment]"), `does not name the rule "autogen-never": ruleNames has [never]`},
		{"Deployment", neverPods, edited(forWeb, "[web]", "[web-*]"),
			`does not name the rule "autogen-never", and is for another kind: ruleNames has [never]; kinds wants [Pod], got apps/v1/Deployment`},
		{"Pod", neverPods, edited(forWeb, "no-pods", "no-pod"), `misspells the policy's name: it names ClusterPolicy "no-pod"`},
		{"Pod", neverPods, edited(forWeb, "no-pods", "no-pots"), ""},
		{"Pod", neverPods, edited(forWeb, "no-pods", "require-labels"), ""},
		{"Pod", neverPods, edited(forWeb, "[web]", "[api]"), "is for another name: names wants [api], got web"},
		{"Pod", neverPods, edited(forWeb, "[shop]", "[staging]"), "is for another namespace: namespaces wants [staging], got shop"},
		{"Pod", neverPods, edited(forWeb, "[shop]", "[staging]", "[web]", "[api]"), ""},
		{"Pod", neverPods, edited(forWeb, "[shop]", "[kube-system]", "names: [web], ", ""), ""},
		{"Pod", neverPods, edited(forWeb, "names: [web]", "selector: {matchLabels: {app: www}}"), "selects other labels or annotations: selector wants [app=www], got [app=web]"},
		{"Pod", neverPods, edited(forWeb, "match:", "conditions: [{key: a, operator: Equals, value: b}], match:"), "has a condition that does not hold"},
		{"Pod", neverPods, edited(forWeb, "match:", "podSecurity: [{controlName: Sysctls}], match:"), "waives only some Pod Security controls, which do not cover this failure"},
		{"Pod", neverPods, edited(forWeb, "match:", "typo: 1, match:"), "is invalid: spec.typo: Forbidden: unknown field"},
		{"Pod", neverPods, forWeb, "applies now, so it was probably written after the request"},
		{"Pod", celPolicy, forWeb, `is of the wrong API group; this policy needs a PolicyException of policies.kyverno.io: it names ClusterPolicy "no-pods"`},
		{"Pod", celPolicy, edited(forWeb, "no-pods", "no-pod"), ""},
		{"Pod", neverPods, edited(forWeb, "name: e,", "name: e, annotations: {"+exempt.WorkloadAnnotation+": Pod shop/we},", "[web]", "[we]"), ""},
		{"Pod", celPolicy, edited(celForWeb, "policyRefs", "expiresAt: '2030-01-31T00:00:00Z', policyRefs"), "expired on 2030-01-31T00:00:00Z"},
		{"Pod", celPolicy, edited(celForWeb, "'web'", "'api'"), `has a condition that does not hold: condition "web" is false`},
		{"Pod", celPolicy, edited(celForWeb, "'shop'", "'staging'"), "is for another namespace: matchConditions want the namespaces [staging], got shop"},
		{"Pod", celPolicy, edited(celForWeb, "'shop'", "'staging'", "'web'", "'api'"), ""},
		{"Pod", celPolicy, edited(celForWeb, "kind: ValidatingPolicy", "kind: MutatingPolicy"), `must name the policy's kind as ValidatingPolicy: it names MutatingPolicy "no-pods"`},
	} {
		if got := strings.TrimPrefix(strings.Join(nearMisses(t, c.kind, c.failing, c.exception), "\n"), "exceptions/e "); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.exception, got, c.want)
		}
	}
}

func TestOtherTenantsExceptionsAreNoNearMisses(t *testing.T) {
	var exceptions []string
	for i := range 1000 {
		namespace := fmt.Sprint("shop", i)
		exceptions = append(exceptions, edited(forWeb, "name: e,", "name: "+namespace+",", "[shop]", "["+namespace+"]"))
	}
	exceptions = append(exceptions, edited(forWeb, "namespace: exceptions", "namespace: shop"))
	want := []string{"shop/e is in a namespace whose exceptions are not honoured"}
	if got := nearMisses(t, "Pod", neverPods, exceptions...); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAtMostThreeNearMissesComeLikeliestFirst(t *testing.T) {
	var exceptions []string
	for _, name := range []string{"a", "b", "c"} {
		exceptions = append(exceptions, edited(forWeb, "name: e,", "name: "+name+",", "[Pod]", "[Job]"))
	}
	got := nearMisses(t, "Pod", neverPods, append(exceptions, edited(forWeb, "[never]", "[nevr]"))...)
	if len(got) != 3 || !strings.HasPrefix(got[0], "exceptions/e does not name the rule") {
		t.Errorf("got %q", got)
	}
}
