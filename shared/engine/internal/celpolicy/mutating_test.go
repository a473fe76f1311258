package celpolicy_test

import (
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// mutating returns mutations. An expression that starts with Object is an apply configuration.
func mutating(expressions ...string) string {
	spec := "mutations:\n"
	for _, expression := range expressions {
		if strings.HasPrefix(expression, "Object") {
			spec += "- {patchType: ApplyConfiguration, applyConfiguration: {expression: " + encode(expression) + "}}\n"
		} else {
			spec += "- {patchType: JSONPatch, jsonPatch: {expression: " + encode(expression) + "}}\n"
		}
	}
	return spec
}

// mutate returns the changes as lines of operation, path and value.
func mutate(t *testing.T, request *policy.Request, policies ...*engine.Policy) (string, []policy.Result) {
	t.Helper()
	original := encode(request.Object)
	after, results := engine.NewSet(policies).Mutate(t.Context(), request, newCluster(t).env())
	if encode(request.Object) != original {
		t.Error("the request was modified")
	}
	var lines []string
	for _, operation := range patch.Diff(request.Object, after) {
		lines = append(lines, operation.Op+" "+operation.Path+" "+encode(operation.Value))
	}
	return strings.Join(lines, "\n"), results
}

func TestMutations(t *testing.T) {
	const (
		passed     = "pass: success"
		addLabel   = `[JSONPatch{op: 'add', path: '/metadata/labels/' + jsonpatch.escapeKey('a/b'), value: 'c'}]`
		pullAlways = `Object{spec: Object.spec{containers: object.spec.containers.map(c, Object.spec.containers{name: c.name, imagePullPolicy: 'Always'})}}`
		tolerate   = `Object{spec: Object.spec{tolerations: [Object.spec.tolerations{key: 'spot'}]}}`
	)
	for name, tc := range map[string]struct{ spec, request, changes, want string }{
		"merge by key": {mutating(pullAlways), pod,
			`add /spec/containers/0/imagePullPolicy "Always"` + "\n" + `add /spec/containers/1/imagePullPolicy "Always"`, passed},
		"numbers and optionals": {mutating(`Object{spec: Object.spec{priority: 2.0, ?hostname: object.?nope}}`), pod, "add /spec/priority 2", passed},
		"unchanged":             {mutating(`Object{metadata: Object.metadata{labels: {'app': 'web'}}}`, "[]"), pod, "", passed},
		"atomic list": {mutating(tolerate), pod, "",
			"error: spec.mutations[0].applyConfiguration.expression: spec.tolerations is atomic, so an Object would replace all of it; use a JSONPatch"},
		"atomic list on request": {mutating(tolerate) + "evaluation: {useServerSideApply: true}", pod, `add /spec/tolerations [{"key":"spot"}]`, passed},
		"unknown field": {mutating(`Object{spec: Object.spec{bogus: 1}}`), pod, "",
			"error: spec.mutations[0].applyConfiguration.expression: the Object does not fit the schema: .spec.bogus: field not declared in schema"},
		"patch":                 {mutating(addLabel), pod, `add /metadata/labels/a~1b "c"`, passed},
		"replace a missing key": {mutating(`[JSONPatch{op: 'replace', path: '/spec/hostname', value: 'h'}]`), pod, `add /spec/hostname "h"`, passed},
		"failed test":           {mutating(`[JSONPatch{op: 'test', path: '/kind', value: 'x'}] + ` + addLabel), pod, "", passed},
		"each sees the last": {
			mutating(`[JSONPatch{op: 'add', path: '/spec/priority', value: variables.labels}] + `+addLabel, `Object{spec: Object.spec{hostname: string(variables.labels)}}`) +
				"variables: [{name: labels, expression: object.metadata.labels.size()}]",
			pod, `add /metadata/labels/a~1b "c"` + "\n" + `add /spec/hostname "3"` + "\nadd /spec/priority 2", passed},
		"a shared variable follows the object": {
			mutating(`variables.labels.size() == 2 ? `+addLabel+` : []`, `Object{spec: Object.spec{priority: variables.labels.size()}}`) +
				"variables: [{name: labels, expression: object.metadata.labels}]",
			pod, `add /metadata/labels/a~1b "c"` + "\nadd /spec/priority 3", passed},
		"all or none": {mutating(addLabel, "object.nope"), pod, "", "error: spec.mutations[1].jsonPatch.expression: no such key: nope"},
		"condition":   {mutating(addLabel) + "matchConditions: [{name: c, expression: 'false'}]", pod, "", `skip: condition "c" is false`},
		"merge into a template": {mutating(pullAlways), cronJob,
			`add /spec/jobTemplate/spec/template/spec/containers/0/imagePullPolicy "Always"`, passed},
		"patch a controller": {mutating(addLabel), deployment, `add /spec/template/metadata/labels/a~1b "c"`, passed},
		"patch written for the controller": {mutating(`[JSONPatch{op: 'add', path: '/spec/template/spec/hostname', value: object.spec.template.spec.containers[0].name}]`), deployment,
			`add /spec/template/spec/hostname "app"`, passed},
		"patch that needs a real Pod": {mutating(`[JSONPatch{op: 'add', path: '/spec/hostname', value: object.spec.volumes[0].name}]`), cronJob, "",
			"skip: left for the controller's Pods: spec.mutations[0].jsonPatch.expression: no such key: volumes"},
		"template without metadata": {mutating(`Object{metadata: Object.metadata{labels: {'a': 'b'}}}`), cronJob,
			`add /spec/jobTemplate/spec/template/metadata {"labels":{"a":"b"}}`, passed},
		"variables see the Pod": {
			mutating(`Object{spec: Object.spec{hostname: [object.metadata.name, object.metadata.labels.owner, variables.owner].join('-')}}`) +
				"variables: [{name: owner, expression: object.metadata.labels.owner}]\n" +
				`matchConditions: [{name: c, expression: "object.metadata.name == 'web' && has(object.spec.containers)"}]`,
			deployment, `add /spec/template/spec/hostname "web-template-template"`, passed},
		"variable that needs a real Pod": {
			mutating(`Object{spec: Object.spec{priority: variables.count}}`) + "variables: [{name: count, expression: object.spec.volumes.size()}]", deployment, "",
			"skip: left for the controller's Pods: spec.mutations[0].applyConfiguration.expression: no such key: volumes"},
		"error in a template": {mutating(`Object{spec: Object.spec{hostname: object.spec.nope}}`), deployment, "",
			"error: spec.mutations[0].applyConfiguration.expression: no such key: nope"},
	} {
		t.Run(name, func(t *testing.T) {
			changes, results := mutate(t, creating(t, tc.request), compile(t, "MutatingPolicy", "p", onPods+tc.spec))
			expect(t, results, tc.want)
			if changes != tc.changes {
				t.Errorf("got\n%s\nwant\n%s", changes, tc.changes)
			}
			if detail := results[0].Detail; (detail != nil && detail.After != nil) != (changes != "") {
				t.Errorf("the detail %+v disagrees with the changes", detail)
			}
		})
	}
}

func TestReinvocation(t *testing.T) {
	count := onPods + mutating(`Object{spec: Object.spec{priority: object.spec.containers.size()}}`)
	inject := compile(t, "MutatingPolicy", "inject", onPods+mutating(`Object{spec: Object.spec{containers: [Object.spec.containers{name: 'logs'}]}}`))
	never, ifNeeded := compile(t, "MutatingPolicy", "a", count), compile(t, "MutatingPolicy", "a", count+"reinvocationPolicy: IfNeeded")
	for _, tc := range []struct {
		policies []*engine.Policy
		priority string
		results  int
	}{
		{[]*engine.Policy{never, inject}, "2", 2},
		{[]*engine.Policy{ifNeeded, inject}, "3", 3},
		{[]*engine.Policy{inject, ifNeeded}, "3", 2},
	} {
		changes, results := mutate(t, creating(t, pod), tc.policies...)
		if !strings.HasSuffix(changes, "add /spec/priority "+tc.priority) || len(results) != tc.results {
			t.Errorf("want priority %s and %d results, got\n%s\n%s", tc.priority, tc.results, changes, summary(results))
		}
	}
}
