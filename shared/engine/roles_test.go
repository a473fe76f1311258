package engine_test

import (
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
)

func TestARoleBindingInAnotherNamespaceGainsNothing(t *testing.T) {
	const (
		kinds  = `resources: {kinds: [Pod, Node, Namespace]}`
		admins = kinds + `, clusterRoles: [admin]`
		deny   = `validate: {deny: {}}`
	)
	enforce := func(spec string) string {
		return enginetest.ClusterPolicy(`validationFailureAction: Enforce, background: false, ` + spec)
	}
	rule := func(fields string) string { return enforce(`rules: [{name: r, ` + fields + `}]`) }
	for name, test := range map[string]struct {
		documents      []string
		own, elsewhere string
	}{
		"exclude": {[]string{rule(`match: {` + kinds + `}, exclude: {clusterRoles: [admin]}, ` + deny)}, "", "fail"},
		"an exception": {[]string{
			rule(`match: {` + kinds + `}, ` + deny),
			`{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e, namespace: x},
				spec: {background: false, match: {any: [{` + admins + `}]}, exceptions: [{policyName: p, ruleNames: [r]}]}}`,
		}, "skip", "fail"},
		"request.clusterRoles": {[]string{rule(`match: {` + kinds + `},
			validate: {deny: {conditions: [{key: admin, operator: AnyNotIn, value: "{{ request.clusterRoles }}"}]}}`)}, "pass", "fail"},
		"a match that stops later rules": {[]string{enforce(`applyRules: One, rules: [
			{name: lenient, match: {` + admins + `}, validate: {pattern: {kind: "*"}}}, {name: strict, match: {` + kinds + `}, ` + deny + `}]`)}, "pass", "fail"},
		"a match that mutates":     {[]string{rule(`match: {` + admins + `}, mutate: {patchStrategicMerge: {metadata: {labels: {trusted: "yes"}}}}`)}, "pass", ""},
		"a match that only denies": {[]string{rule(`match: {` + admins + `}, ` + deny)}, "fail", "fail"},
	} {
		cluster := enginetest.NewCluster(t)
		cluster.ClusterBound, cluster.BoundIn = []string{"view"}, map[string][]string{"shop": {"admin"}}
		set := enginetest.Set(t, test.documents...)
		for object, want := range map[string]string{
			`{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: shop}}`: test.own,
			`{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: bank}}`: test.elsewhere,
			`{apiVersion: v1, kind: Namespace, metadata: {name: shop}}`:         test.own,
			`{apiVersion: v1, kind: Namespace, metadata: {name: bank}}`:         test.elsewhere,
			`{apiVersion: v1, kind: Node, metadata: {name: shop}}`:              test.elsewhere,
		} {
			request := enginetest.Create(t, object)
			if request.IsNamespace() {
				request.Namespace = request.Name
			}
			_, mutations := set.Mutate(t.Context(), request, cluster.Env())
			if got := enginetest.Outcomes(append(mutations, set.Validate(t.Context(), request, cluster.Env())...)); got != want {
				t.Errorf("%s, for %s: got %q, want %q", name, object, got, want)
			}
		}
	}
}
