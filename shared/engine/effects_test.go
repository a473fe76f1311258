package engine_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func generatingPolicy(fields string) string {
	return `{apiVersion: policies.kyverno.io/v1, kind: GeneratingPolicy, metadata: {name: p}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: ["*"]}]}, ` + fields + `}}`
}

func TestWhatAPolicyCanWriteIsNeverUnderstated(t *testing.T) {
	const (
		configMap = `{'apiVersion': dyn('v1'), 'kind': dyn('ConfigMap')}`
		secrets   = `resource.List('v1', 'secrets', 'vault')`
	)
	for objects, want := range map[string]string{
		`[` + configMap + `]`:                             "[ConfigMap]",
		`[variables.one]`:                                 "[ConfigMap]",
		`[` + secrets + `]`:                               "[secrets]",
		secrets + `.items.filter(s, true)`:                "[secrets]",
		`['a'].map(n, ` + configMap + `)`:                 "[ConfigMap]",
		`cel.bind(x, variables.one, [x])`:                 "[ConfigMap]",
		`true ? [dyn(variables.one)] : [` + secrets + `]`: "[ConfigMap secrets]",
		`[object]`: "[any kind]",
		`[{'apiVersion': 'v1', 'kind': object.kind}]`:                        "[any kind]",
		`[{'apiVersion': 'v1', 'kind': 'ConfigMap', object.kind: 'Secret'}]`: "[any kind]",
		`[{'apiVersion': dyn('v1'), 'kind': dyn('List'), 'items': dyn([])}]`: "[any kind]",
		`[variables.one['data']]`:                                            "[any kind]",
		`resource.Get('v1', 'configmaps', 'a', 'b').items`:                   "[any kind]",
		`[object].map(variables, variables.one)`:                             "[any kind]",
	} {
		document := generatingPolicy(fmt.Sprintf(`variables: [{name: one, expression: %q}], generate: [{expression: %q}]`, configMap, "generator.Apply(object.metadata.name, "+objects+")"))
		if got := fmt.Sprint(enginetest.Compile(t, document).Info().Rules[0].Effect.Writes); got != want {
			t.Errorf("%s: got %s, want %s", objects, got, want)
		}
	}
}

func TestWhatAPolicyCanReadIsNeverUnderstated(t *testing.T) {
	classic := func(path string) string {
		return enginetest.ClusterPolicy(fmt.Sprintf(`rules: [{name: r, match: {resources: {kinds: [Pod]}}, context: [{name: c, apiCall: {urlPath: %q}}],
  generate: {apiVersion: v1, kind: ConfigMap, name: a}}]`, path))
	}
	for document, want := range map[string]string{
		classic("/version"): "[]",
		classic("/api/v1/namespaces/{{request.name}}/secrets/a"):                                  `[secrets "a"]`,
		classic("/api/v1/namespaces/vault/secrets?limit=5"):                                       `[secrets in namespace "vault"]`,
		classic("/api/v1/namespaces/shop/pods/a/log"):                                             `[pods/log "a" in namespace "shop"]`,
		classic("/api/v1/namespaces/{{request.name}}/pods?limit=5"):                               "[any kind]",
		classic("{{request.name}}"):                                                               "[any kind]",
		generatingPolicy(`generate: [{expression: "resource.Get('v1', object.kind, 'a', 'b')"}]`): "[any kind]",
	} {
		if got := fmt.Sprint(enginetest.Compile(t, document).Info().Rules[0].Effect.Reads); got != want {
			t.Errorf("got %s, want %s for %s", got, want, document)
		}
	}
}

func TestAFailureIsNeverTakenForADecision(t *testing.T) {
	for condition, want := range map[string]string{
		"false":          "skip true",
		"object.missing": "error true",
		"[globalContext.Get('gone')][0] == 1 && object.kind == ''": "skip false",
	} {
		compiled := enginetest.Compile(t, generatingPolicy(fmt.Sprintf(`failurePolicy: Ignore, evaluation: {synchronize: {enabled: true}},
  matchConditions: [{name: c, expression: "[%s][0] == true"}], generate: [{expression: "true"}]`, condition)))
		var outcome policy.Outcome
		complete := engine.NewSet([]*engine.Policy{compiled}).Effect(t.Context(), &compiled.Info().Rules[0], enginetest.Create(t, enginetest.Pod("")), enginetest.NewCluster(t).Env(),
			func(result policy.Result) { outcome = result.Outcome })
		if got := fmt.Sprint(outcome, " ", complete); got != want {
			t.Errorf("%s: got %s, want %s", condition, got, want)
		}
	}
}

func TestOnlyWhatStateCannotTellIsForwarded(t *testing.T) {
	classic := func(match, name string) string {
		return enginetest.ClusterPolicy(fmt.Sprintf(`rules: [{name: r, match: %s, generate: {apiVersion: v1, kind: ConfigMap, name: %q}}]`, match, name))
	}
	const pods = "{resources: {kinds: [Pod]}}"
	for document, want := range map[string]string{
		classic(pods, "{{request.object.metadata.name}}-{{request.operation}}"):                        "",
		classic(pods, "{{request.userInfo.username}}"):                                                 "CREATE UPDATE",
		classic(pods, "{{serviceAccountName}}"):                                                        "CREATE UPDATE",
		classic("{resources: {kinds: [Pod], operations: [CREATE, DELETE]}}", "a"):                      "DELETE",
		classic("{resources: {kinds: ['*']}}", "a"):                                                    "CREATE UPDATE",
		classic("{resources: {kinds: [Pod]}, subjects: [{kind: User, name: bob}]}", "a"):               "",
		generatingPolicy(`generate: [{expression: "generator.Apply(request.namespace, [])"}]`):         "",
		generatingPolicy(`generate: [{expression: "generator.Apply(request.userInfo.username, [])"}]`): "CREATE UPDATE",
		generatingPolicy(`generate: [{expression: "generator.Apply(dyn(request).userInfo.uid, [])"}]`): "CREATE UPDATE",
		generatingPolicy(`generate: [{expression: "generator.Apply(oldObject.kind, [])"}]`):            "CREATE UPDATE",
	} {
		set, pod, env := enginetest.Set(t, document), enginetest.Pod(""), enginetest.NewCluster(t).Env()
		var got []string
		for _, request := range []*policy.Request{enginetest.Create(t, pod), enginetest.Update(t, pod, pod), enginetest.Delete(t, pod)} {
			if len(set.Forwards(t.Context(), request, env)) > 0 {
				got = append(got, string(request.Operation))
			}
			request.DryRun = true
			if len(set.Forwards(t.Context(), request, env)) > 0 {
				t.Errorf("a dry run is forwarded for %s", document)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %v, want %q for %s", got, want, document)
		}
	}
}

func TestForwardingCostsOtherKindsNoAllocation(t *testing.T) {
	set := enginetest.Set(t, enginetest.ClusterPolicy(`rules: [{name: r, match: {resources: {kinds: [Secret], operations: [DELETE]}}, generate: {apiVersion: v1, kind: ConfigMap, name: a}}]`))
	request, env := enginetest.Create(t, enginetest.Pod("")), enginetest.NewCluster(t).Env()
	if allocations := testing.AllocsPerRun(10, func() { set.Forwards(t.Context(), request, env) }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestADeletionFailsNoPolicyThatReadsObject(t *testing.T) {
	const isPod = "object.kind == 'Pod'"
	for _, c := range []struct {
		operations, condition string
		synchronize           bool
		want                  policy.Outcome
	}{
		{"DELETE", isPod, false, policy.Pass},
		{"DELETE", isPod, true, policy.Pass},
		{"CREATE, DELETE", isPod, false, policy.Pass},
		{"CREATE, DELETE", isPod, true, policy.Skip},
		{"CREATE, DELETE", "request.operation == 'DELETE' && " + isPod, true, policy.Pass},
		{"CREATE, DELETE", "true", true, policy.Pass},
		// These are prepared for null, and get it.
		{"CREATE, DELETE", "object == null || !(" + isPod + ")", true, policy.Pass},
		{"CREATE, DELETE", "request.object == null || !(" + isPod + ")", true, policy.Pass},
		{"DELETE", "object.?kind.hasValue()", false, policy.Skip},
	} {
		compiled := enginetest.Compile(t, strings.Replace(generatingPolicy(fmt.Sprintf(`evaluation: {synchronize: {enabled: %t}},
  matchConditions: [{name: c, expression: %q}], generate: [{expression: "true"}]`, c.synchronize, c.condition)), `"*"`, c.operations, 1))
		var got policy.Result
		engine.NewSet([]*engine.Policy{compiled}).Effect(t.Context(), &compiled.Info().Rules[0], enginetest.Delete(t, enginetest.Pod("")), enginetest.NewCluster(t).Env(),
			func(result policy.Result) { got = result })
		if got.Outcome != c.want {
			t.Errorf("%+v: got %s %s", c, got.Outcome, got.Message)
		}
	}
}
