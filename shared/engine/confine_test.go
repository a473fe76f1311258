package engine_test

import (
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
)

// Each attempt takes the foreign name from the request, so that only the check made after
// substitution can stop it.
func TestANamespacedPolicyCannotLeaveItsNamespaceThroughAnySource(t *testing.T) {
	const other = "{{ request.object.spec.other }}"
	legacy := func(fields string) string {
		return `{apiVersion: kyverno.io/v1, kind: Policy, metadata: {name: p, namespace: shop}, spec: {validationFailureAction: Enforce,
			rules: [{name: r, match: {resources: {kinds: [Pod]}}, ` + fields + `}]}}`
	}
	entry := func(source string) string {
		return legacy(`context: [{name: v, ` + source + `}], validate: {deny: {conditions: [{key: "{{ v }}", operator: Equals, value: a}]}}`)
	}
	call := func(path string) string { return entry(`apiCall: {urlPath: "` + path + `", default: a}`) }
	cel := func(expression string) string {
		return `{apiVersion: policies.kyverno.io/v1, kind: NamespacedValidatingPolicy, metadata: {name: p, namespace: shop}, spec: {
			matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]},
			validations: [{expression: "` + expression + ` == null"}]}}`
	}
	const global = `{apiVersion: kyverno.io/v2, kind: GlobalContextEntry, metadata: {name: g}, spec: {kubernetesResource: {version: v1, resource: configmaps}}}`
	for name, document := range map[string]string{
		"a ConfigMap":             entry(`configMap: {name: secret, namespace: "` + other + `"}`),
		"a ConfigMap's name":      entry(`configMap: {name: "../../` + other + `/configmaps/secret"}`),
		"a get":                   call("/api/v1/namespaces/" + other + "/configmaps/secret"),
		"a list of all":           call("/api/v1/configmaps"),
		"a list with a parameter": call("/api/v1/namespaces/" + other + "/configmaps?limit=1"),
		"a Namespace":             call("/api/v1/namespaces/" + other),
		"a cluster-scoped object": call("/api/v1/nodes"),
		"a path with no resource": call("/metrics"),
		"a proxy":                 call("/api/v1/namespaces/shop/services/a/proxy/admin"),
		"dots":                    entry(`apiCall: {urlPath: "/api/v1/namespaces/shop/{{ request.object.spec.dots }}/` + other + `/configmaps"}`),
		"a POST":                  entry(`apiCall: {method: POST, urlPath: "/api/v1/namespaces/` + other + `/configmaps"}`),
		"a token request":         entry(`apiCall: {method: POST, urlPath: /api/v1/namespaces/shop/serviceaccounts/a/token}`),
		"a service":               entry(`apiCall: {service: {url: "https://store.` + other + `"}}`),
		"a GlobalContextEntry":    entry(`globalReference: {name: g}`),
		"CEL params": legacy(`validate: {cel: {paramKind: {apiVersion: v1, kind: ConfigMap},
			paramRef: {name: secret, namespace: bank, parameterNotFoundAction: Deny}, expressions: [{expression: "params == null"}]}}`),
		"resource.Get":      cel("resource.Get('v1', 'configmaps', object.spec.other, 'secret')"),
		"resource.List":     cel("resource.List('v1', 'configmaps', object.spec.other)"),
		"resource.Get path": cel("resource.Get('v1', 'configmaps', '../../' + object.spec.other + '/configmaps/secret')"),
		"resource.Post":     cel("resource.Post('v1', '../' + object.spec.other + '/configmaps', object)"),
		"globalContext.Get": cel("globalContext.Get('g')"),
		"http.Get":          cel("http.Get('https://store.' + object.spec.other)"),
	} {
		compiled, err := engine.Builtin().Compile(enginetest.JSON(t, document))
		if err != nil {
			// The namespaced CEL kinds have no way to write these.
			if !strings.Contains(document, "NamespacedValidatingPolicy") {
				t.Errorf("%s: %v", name, err)
			}
			continue
		}
		for _, read := range compiled.Info().Reads {
			if read.Namespace != "shop" && read.Name != "shop" {
				t.Errorf("%s: it asks to cache %+v", name, read)
			}
		}
		cluster := enginetest.NewCluster(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: secret, namespace: bank}}`)
		set := engine.NewSet([]*engine.Policy{compiled, enginetest.Compile(t, global)})
		results := set.Validate(t.Context(), enginetest.Create(t, enginetest.Pod(`other: bank, dots: "%2e%2e"`)), cluster.Env())
		if enginetest.Outcomes(results) != "error" || len(cluster.Queries)+len(cluster.Calls) > 0 {
			t.Errorf("%s: got %q after %v %v", name, enginetest.Verdicts(results), cluster.Queries, cluster.Calls)
		}
	}
}

func TestAPolicyReadsAndJudgesItsOwnNamespace(t *testing.T) {
	set := enginetest.Set(t, `{apiVersion: kyverno.io/v1, kind: Policy, metadata: {name: p, namespace: shop}, spec: {rules: [{
		name: r, match: {resources: {kinds: ["*"]}}, context: [{name: c, configMap: {name: limits}}], validate: {message: "{{ c.data.max }}", deny: {}}}]}}`)
	cluster := enginetest.NewCluster(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: limits, namespace: shop}, data: {max: "3"}}`)
	for object, want := range map[string]string{
		enginetest.Pod(""): "fail: 3",
		`{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: bank}}`:          "",
		`{apiVersion: v1, kind: Namespace, metadata: {name: shop, namespace: shop}}`: "",
		`{apiVersion: v1, kind: Node, metadata: {name: shop}}`:                       "",
	} {
		if got := enginetest.Verdicts(set.Validate(t.Context(), enginetest.Create(t, object), cluster.Env())); got != want {
			t.Errorf("%s: got %q, want %q", object, got, want)
		}
	}
}
