package command_test

import "testing"

func TestValuesCombineAsInKyverno(t *testing.T) {
	const (
		configMap = "context: [{name: cm, configMap: {name: a, namespace: b}}]"
		forRule   = "policies: [{name: p, rules: [{name: rule, "
	)
	each := func(expression string) string {
		return clusterPolicy("p", `validate: {foreach: [{list: "[{name: 'a'}, {name: 'b'}]", context: [{name: data, imageRegistry: {reference: a}}],`,
			`  deny: {conditions: [{key: "{{ `+expression+` }}", operator: NotEquals, value: first}]}}]}`)
	}
	for name, c := range map[string]struct{ policy, values string }{
		"objects merge": {
			passesIf("[cm.data.a, cm.data.b, cm.data.c]", "[global, rule, dotted]", configMap),
			"globalValues: {cm: {data: {a: global, b: global}}, cm.data.c: dotted}\n" + forRule + "values: {cm: {data: {b: rule}}}}]}]",
		},
		"the request keeps its other fields":  {passesIf("[request.name, request.uid]", "[web, u]"), "globalValues: {request: {uid: u}}"},
		"a nested request changes the object": {clusterPolicy("p", "validate: {pattern: {spec: {a: b}}}"), "globalValues: {request: {object: {spec: {a: b}}}}"},
		"an empty operation":                  {passesIf("request.operation || 'BACKGROUND'", "BACKGROUND"), "globalValues: {request.operation: ''}"},
		"the object's images win":             {passesIf("images.containers.app.tag", "latest"), "globalValues: {images.containers.app.tag: v1}"},
		"every element gets the first":        {each("data.user"), forRule + "foreachValues: {data.user: [first, second]}}]}]"},
		"a rule's values change the element":  {each("element.name"), forRule + "values: {element.name: first}}]}]"},
	} {
		t.Run(name, func(t *testing.T) {
			files{"policy.yaml": c.policy, "pod.yaml": pod("name: web"), "values.yaml": cliFile("Values", c.values)}.enter(t)
			run("apply policy.yaml -r pod.yaml -f values.yaml -o json").has(t, 0, `"pass"`)
		})
	}
}

func TestValuesSetTheOldObject(t *testing.T) {
	files{
		"policy.yaml": clusterPolicy("p", `validate: {failureAction: Enforce, deny: {conditions: [`,
			`  {key: "{{ request.oldObject.spec.a || 'none' }}", operator: NotEquals, value: "{{ request.object.spec.a }}"}]}}`),
		"pod.yaml":    pod("name: web"),
		"values.yaml": cliFile("Values", "globalValues: {request.operation: UPDATE, request.object.spec.a: after, request.oldObject.spec.a: before}"),
	}.enter(t)
	run("apply policy.yaml -r pod.yaml -f values.yaml -o json").has(t, 1, "the update adds a violation")
}
