package clusterpolicy_test

import (
	"reflect"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
)

func TestMutation(t *testing.T) {
	const each = `list: request.object.spec.containers`
	pod := enginetest.Pod(`port: 80, note: "x\n- {op: remove, path: /metadata}", containers: [{name: a, image: a}, {name: b, image: b}]`)
	for _, c := range []struct{ mutate, outcome, patch string }{
		{`patchStrategicMerge: {metadata: {labels: {+(app): other}}}`, "skip", ""},
		{`patchStrategicMerge: {spec: {(port): 81, a: 1}}`, "skip", ""},
		{`patchStrategicMerge: {metadata: {labels: {"by-{{ request.name }}": "{{ request.userInfo.username }}"}}}`, "pass", `[{"op":"add","path":"/metadata/labels/by-web","value":"alice"}]`},
		{`patchStrategicMerge: {metadata: {name: "{{ @ }}-1"}}`, "pass", `[{"op":"replace","path":"/metadata/name","value":"web-1"}]`},
		{
			`foreach: [{` + each + `, patchStrategicMerge: {spec: {containers: [{name: "{{ element.name }}", image: "r/{{ element.image }}"}]}}}]`, "pass",
			`[{"op":"replace","path":"/spec/containers/0/image","value":"r/a"},{"op":"replace","path":"/spec/containers/1/image","value":"r/b"}]`,
		},
		{
			`foreach: [{` + each + `, order: Descending, patchesJson6902: "[{op: add, path: /seen/-, value: {{ elementIndex }} }]"},
			           {list: "request.object.seen[:1]", patchesJson6902: "[{op: add, path: /spec/first, value: {{ element }} }]"}]`, "pass",
			`[{"op":"add","path":"/seen","value":[1,0]},{"op":"add","path":"/spec/first","value":1}]`,
		},
		{
			`patchesJson6902: "- {op: add, path: /a, value: [{{ request.object.spec.port }}, '{{ request.object.spec.port }}', {{ request.object.metadata.labels }}]}"`, "pass",
			`[{"op":"add","path":"/a","value":[80,"80",{"app":"web"}]}]`,
		},
		{
			`patchesJson6902: "- op: add\n  path: /a\n  value: {{ request.object.spec.note }}"`, "pass",
			`[{"op":"add","path":"/a","value":"x\n- {op: remove, path: /metadata}"}]`,
		},
		{`patchesJson6902: "[{op: add, path: /a, value: 1}, {op: test, path: /kind, value: Job}]"`, "error", ""},
		{`foreach: [{` + each + `, patchStrategicMerge: {a: "{{ element.lost }}"}}]`, "error", ""},
	} {
		request := enginetest.Create(t, pod)
		after, results := enginetest.Set(t, enginetest.PodRule("mutate: {"+c.mutate+"}")).Mutate(t.Context(), request, enginetest.NewCluster(t).Env())
		patch, err := engine.Patch(request.Object, after)
		if err != nil {
			t.Fatal(err)
		}
		expect(t, c.mutate, enginetest.Outcomes(results)+" "+string(patch), c.outcome+" "+c.patch)
		if !reflect.DeepEqual(request, enginetest.Create(t, pod)) {
			t.Errorf("%s: the request was modified", c.mutate)
		}
	}
}

func TestMutationsAccumulateAndASecondPassChangesNothing(t *testing.T) {
	set := enginetest.Set(t,
		enginetest.PodRule(`mutate: {patchStrategicMerge: {metadata: {labels: {+(team): shop}}}}`),
		enginetest.PodRule(`mutate: {patchStrategicMerge: {spec: {containers: [{name: log, image: "log:{{ request.object.metadata.labels.team }}"}]}}}`))
	request := enginetest.Create(t, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop}, spec: {template: {spec: {containers: [{name: a}]}}}}`)
	after, results := set.Mutate(t.Context(), request, enginetest.NewCluster(t).Env())
	patch, _ := engine.Patch(request.Object, after)
	expect(t, "first pass", enginetest.Outcomes(results)+" "+string(patch), `pass pass [{"op":"add","path":"/spec/template/metadata","value":{"labels":{"team":"shop"}}},`+
		`{"op":"add","path":"/spec/template/spec/containers/0","value":{"image":"log:shop","name":"log"}}]`)

	request.Object = after
	after, results = set.Mutate(t.Context(), request, enginetest.NewCluster(t).Env())
	patch, _ = engine.Patch(request.Object, after)
	expect(t, "second pass", enginetest.Outcomes(results)+string(patch), "skip skip")
}

func TestMutatingAController(t *testing.T) {
	request := enginetest.Create(t, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop, labels: {app: own}},
		spec: {template: {metadata: {labels: {app: web}}, spec: {containers: [{name: a}, {name: b}]}}}}`)
	for mutate, want := range map[string]string{
		`patchStrategicMerge: {metadata: {labels: {app: "{{ to_upper('{{@}}') }}"}}}`: `[{"op":"replace","path":"/spec/template/metadata/labels/app","value":"WEB"}]`,

		`foreach: [{list: request.object.spec.containers, order: Ascending, patchStrategicMerge: {spec: {hostname: "{{ element.name }}"}}}]`: `[` +
			`{"op":"add","path":"/spec/template/spec/hostname","value":"b"}]`,
	} {
		after, _ := enginetest.Set(t, enginetest.PodRule("mutate: {"+mutate+"}")).Mutate(t.Context(), request, enginetest.NewCluster(t).Env())
		patch, _ := engine.Patch(request.Object, after)
		expect(t, mutate, string(patch), want)
	}
}
