package command_test

import "testing"

func TestPoliciesDoNotSeeNullFields(t *testing.T) {
	const rendered = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\n  labels:\nspec:\n  volumes:\n  containers:\n  - name: app\n    readinessProbe:\n"
	suiteOf(requires("!has(object.spec.volumes) && !has(object.spec.containers[0].readinessProbe) && !has(object.metadata.labels)"), rendered,
		"results: [{policy: p, result: pass}]").enter(t)
	run("test . --strict").has(t, 0, "1 tests passed")
	run("apply policy.yaml -r pods.yaml -o json").has(t, 0, `"pass"`)
}
