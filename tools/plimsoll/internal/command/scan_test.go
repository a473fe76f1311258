package command_test

import "testing"

func TestScanRefusesBeforeItConnects(t *testing.T) {
	const head = "apiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata: {name: p}\nspec:\n  rules: [{name: r, match: {resources: {kinds: [Pod]}}, "
	files{
		"good.yaml":   head + "validate: {deny: {}}}]\n",
		"other.yaml":  head + "validate: {message: other, deny: {}}}]\n",
		"off.yaml":    head + "validate: {deny: {}}}]\n  background: false\n",
		"mutate.yaml": head + "mutate: {patchStrategicMerge: {spec: {hostname: a}}}}]\n",
		"empty":       "",
	}.enter(t)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for args, parts := range map[string][]string{
		"good.yaml":                   {"error: no kubeconfig names a cluster; give one with --kubeconfig"},
		"good.yaml --context staging": {"error: reading the kubeconfig", "staging"},
		"good.yaml --save scan.txt":   {"error: --save scan.txt: the name must end in .json, .sarif or .html"},
		"good.yaml --save out/a.html": {"error: --save out/a.html: there is no folder out"},
		"good.yaml -n kube-*":         {`error: --namespace: "kube-*" is not a namespace name`},
		"off.yaml":                    {"note: these have background turned off, and see each object as created by an ordinary user: p", "error: no kubeconfig"},
		"good.yaml other.yaml":        {"error: ClusterPolicy p is at both good.yaml:1 and other.yaml:1, and they differ; leave one out"},
		"mutate.yaml":                 {"error: no policy in mutate.yaml validates objects"},
	} {
		run("scan --kubeconfig empty "+args).has(t, 2, parts...)
	}
}
