package engine_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func TestAVariableInATextFieldIsText(t *testing.T) {
	const (
		number = `"{{ request.object.spec.priority }}"`
		pod    = `priority: 7, hostPID: true, hostname: "1.10", subdomain: '{"a":1}', containers: [{name: a}]`
	)
	generating := func(kind, data string) string {
		return enginetest.PodRule("generate: {" + kind + ", namespace: shop, name: a, data: " + data + "}")
	}
	patching := func(path, value string) string {
		return enginetest.PodRule(fmt.Sprintf(`mutate: {patchesJson6902: "- op: add\n  path: %s\n  value: %s"}`, path, value))
	}
	for document, want := range map[string]string{
		generating("apiVersion: v1, kind: ConfigMap", `{data: {c: `+number+`, b: "{{ request.object.spec.hostPID }}"}}`):                                                                          `"data":{"b":"true","c":"7"}`,
		generating("apiVersion: policy/v1, kind: PodDisruptionBudget", `{spec: {minAvailable: `+number+`, selector: {matchLabels: {a: `+number+`}}}}`):                                            `"minAvailable":7,"selector":{"matchLabels":{"a":"7"}}`,
		generating("apiVersion: example.com/v1, kind: Widget", `{spec: {size: `+number+`, template: {metadata: {labels: {a: `+number+`}}}}}`):                                                     `"size":7,"template":{"metadata":{"labels":{"a":"7"}}}`,
		generatingPolicy(`generate: [{template: {interpolate: cel, value: "{apiVersion: v1, kind: ConfigMap, metadata: {name: (( 7 )), namespace: (( 8 ))}}"}}]`):                                 `"name":"7","namespace":"8"`,
		enginetest.PodRule(`mutate: {patchStrategicMerge: {metadata: {annotations: {+(a): ` + number + `}}}}`):                                                                                    `"annotations":{"a":"7"}`,
		enginetest.PodRule(`mutate: {foreach: [{list: request.object.spec.containers, patchStrategicMerge: {spec: {containers: [{name: a, env: [{name: AT, value: "{{ elementIndex }}"}]}]}}}]}`): `"value":"0"`,
		patching("/metadata/labels/a~1b", "{{ request.object.spec.hostname }}"):                                                                                                                   `"a/b":"1.10"`,
		patching("/metadata/annotations/a", "{{ request.object.spec.subdomain }}"):                                                                                                                `"a":"{\"a\":1}"`,
		patching("/spec/activeDeadlineSeconds", "{{ to_string(request.object.spec.priority) }}"):                                                                                                  `"activeDeadlineSeconds":7`,
	} {
		set, request, env := enginetest.Set(t, document), enginetest.Create(t, enginetest.Pod(pod)), enginetest.NewCluster(t).Env()
		results := set.Effects(t.Context(), request, env)
		if len(results) == 0 {
			_, results = set.Mutate(t.Context(), request, env)
		}
		if len(results) != 1 || results[0].Outcome != policy.Pass {
			t.Errorf("got %s for %s", enginetest.Verdicts(results), document)
			continue
		}
		got, err := json.Marshal([]any{results[0].Detail.After, results[0].Detail.Generated})
		if err != nil || !strings.Contains(string(got), want) {
			t.Errorf("got %s, %v, want %s", got, err, want)
		}
	}
}
