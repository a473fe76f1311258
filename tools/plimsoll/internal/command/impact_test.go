package command_test

import "testing"

func TestImpactSaysWhyItCannotRun(t *testing.T) {
	const head = "apiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata: {name: p}\nspec:\n  rules: [{name: r, match: {resources: {kinds: [Pod]}}, "
	files{
		"audit.yaml":  head + "validate: {deny: {}}}]\n",
		"other.yaml":  head + "validate: {message: other, deny: {}}}]\n",
		"broken.yaml": head + "validat: {deny: {}}}]\n",
		"empty":       "",
	}.enter(t)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for args, parts := range map[string][]string{
		"audit.yaml":                  {"error: no kubeconfig names a cluster"},
		"broken.yaml":                 {"error: broken.yaml:5"},
		"audit.yaml other.yaml":       {"error: ClusterPolicy p is at both"},
		"audit.yaml --save out.sarif": {"error: --save out.sarif: the name must end in .json, .md or .html"},
		"audit.yaml --write-exceptions e.yaml --expires-in 0s":         {"error: --expires-in must be at least 1m"},
		"audit.yaml --write-exceptions e.yaml --context a --context b": {"error: --write-exceptions takes one --context"},
		"audit.yaml --context a --context b": {
			"The impact is not known", "--enforce shows what they would refuse: p", "error: the result is incomplete: a: reading the kubeconfig", "incomplete: b: ",
		},
	} {
		run("impact --kubeconfig empty "+args).has(t, 2, parts...)
	}
}
