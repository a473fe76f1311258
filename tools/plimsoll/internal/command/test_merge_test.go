package command_test

import (
	"strings"
	"testing"
)

func TestATestThatRecordsKyvernosMergePassesWithANote(t *testing.T) {
	const (
		note  = "note: the test expects Kyverno's merge"
		steps = `initContainers: [{name: a}, {name: b}, {name: c}]`
		tty   = `initContainers: [{name: c, tty: true}]`
		gate  = `schedulingGates: [{name: own}]`
	)
	podWith := func(spec string) string {
		return "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {" + spec + "}}"
	}
	for name, c := range map[string]struct {
		before, patch, result, after string
		code                         int
		isNoted                      bool
	}{
		"the right order":   {steps, tty, "pass", `initContainers: [{name: a}, {name: b}, {name: c, tty: true}]`, 0, false},
		"Kyverno's order":   {steps, tty, "pass", `initContainers: [{name: c, tty: true}, {name: a}, {name: b}]`, 0, true},
		"another order":     {steps, tty, "pass", `initContainers: [{name: c, tty: true}, {name: b}, {name: a}]`, 1, false},
		"a wrong value too": {steps, tty, "pass", `initContainers: [{name: c, tty: false}, {name: a}, {name: b}]`, 1, false},
		"only a move":       {steps, `initContainers: [{name: b}]`, "pass", `initContainers: [{name: b}, {name: a}, {name: c}]`, 0, true},
		"a replaced list":   {gate, `schedulingGates: [{name: new}]`, "pass", `schedulingGates: [{name: new}]`, 0, true},
		"a skipped {}":      {gate, `securityContext: {}`, "skip", gate, 0, true},
		"a dropped {}":      {gate, `volumes: [{name: v, emptyDir: {}}]`, "pass", gate + `, volumes: [{name: v}]`, 0, true},
		"a kept {}":         {gate, `volumes: [{name: v, emptyDir: {}}]`, "pass", gate + `, volumes: [{name: v, emptyDir: {}}]`, 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			suiteOf(clusterPolicy("p", "mutate: {patchStrategicMerge: {spec: {"+c.patch+"}}}"), podWith(c.before),
				"results: [{policy: p, rule: rule, result: "+c.result+", patchedResources: patched.yaml}]").with(files{"patched.yaml": podWith(c.after)}).enter(t)
			if got := run("test . --strict"); got.Code != c.code || strings.Contains(got.Stdout, note) != c.isNoted {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestAChangeThatEachPodWouldGetAgainStaysOutOfTheTemplate(t *testing.T) {
	deployment := func(image string) string {
		return `{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web", "namespace": "default"},
			"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "` + image + `"}]}}}}`
	}
	prefixes := clusterPolicy("p", `mutate: {patchStrategicMerge: {spec: {containers: [{(name): "*", image: "mirror/{{ @ }}"}]}}}`)
	suiteOf(prefixes, deployment("app"), "results: [{policy: p, rule: rule, result: pass, patchedResources: patched.yaml}]").with(files{
		"patched.yaml": deployment("mirror/app"), "prefixes.yaml": prefixes,
		"review.json": `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "7", "operation": "CREATE",
			"kind": {"group": "apps", "version": "v1", "kind": "Deployment"}, "resource": {"group": "apps", "version": "v1", "resource": "deployments"},
			"name": "web", "namespace": "default", "object": ` + deployment("app") + `}}`,
	}).enter(t)
	if got := run("apply prefixes.yaml -r review.json -o review"); got.Code != 0 || !strings.Contains(got.Stdout, "allowed") || strings.Contains(got.Stdout, "patch") {
		t.Errorf("got %+v", got)
	}
	run("test . --strict").has(t, 0, "note: the test expects a change to the template")
}
