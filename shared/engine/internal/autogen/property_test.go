package autogen_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/autogen"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/mergeschema"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/proptest"
)

const onPods = `matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}]}`

func celPolicy(kind, spec string) string {
	return `{apiVersion: policies.kyverno.io/v1, kind: ` + kind + `, metadata: {name: p}, spec: {` + onPods + `, ` + spec + `}}`
}

func jsonPatch(operations string) string {
	return fmt.Sprintf(`mutations: [{patchType: JSONPatch, jsonPatch: {expression: %q}}]`, operations)
}

// controller has a label of its own and a name in its template, which its Pods do not get.
func controller(apiVersion, kind, name, metadata, spec string) string {
	inner := `template: {metadata: {name: ignored, ` + metadata + `}, spec: {` + spec + `}}`
	if kind == "CronJob" {
		inner = `jobTemplate: {spec: {` + inner + `}}`
	}
	return fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: shop, labels: {team: own}}, spec: {%s}}`, apiVersion, kind, name, inner)
}

func admit(t *testing.T, set *engine.Set, request *policy.Request, env *policy.Env) (map[string]any, string) {
	after, results := set.Mutate(t.Context(), request, env)
	return after, enginetest.Outcomes(append(results, set.Validate(t.Context(), request, env)...))
}

func pick(t *rapid.T, label string, choices ...string) string {
	return rapid.SampledFrom(choices).Draw(t, label)
}

// drawCEL returns a test of one field of the Pod, in one of many spellings.
func drawCEL(t *rapid.T) string {
	root := pick(t, "root", "object", "request.object", "variables.pod", "[object][0]", "dyn(request)['object']", "oldObject")
	selected := func(name string) string {
		return root + fmt.Sprintf(pick(t, "selection", ".%s", ".?%s", "['%s']", "[?'%s']"), name)
	}
	return pick(t, "test",
		selected("spec")+".?priorityClassName.hasValue()",
		selected("metadata")+".?labels.?team.orValue('') == 'red'",
		selected("metadata")+".?name.orValue('').startsWith('tmp-')",
		selected("spec")+".?containers.orValue([]).exists(c, c.image == 'bad')",
		selected("metadata")+".?namespace.orValue('') == 'shop'")
}

func drawJMESPath(t *rapid.T) string {
	root := pick(t, "root", "request.object", `request."object"`, `"request".object`, "pod", "(request | object)", "request.oldObject")
	return fmt.Sprintf(`{key: '{{ %s || "" }}', operator: AnyIn, value: [high, red, "tmp-*", bad, shop]}`, strings.ReplaceAll(pick(t, "path",
		root+".spec.priorityClassName", root+`."spec".containers[0].image`, root+".metadata.labels.team", root+".metadata.name", root+".metadata.namespace",
		"images.containers.app.name"), "'", "''"))
}

func drawPolicy(t *rapid.T) string {
	const variables = `variables: [{name: pod, expression: object}]`
	test := drawCEL(t)
	condition := fmt.Sprintf(`%s, matchConditions: [{name: c, expression: %q}], `, variables, test)
	switch pick(t, "kind", "validating", "mutating", "validate.cel", "classic", "classic") {
	case "validating":
		return celPolicy("ValidatingPolicy", condition+fmt.Sprintf(`validations: [{expression: %q}]`, drawCEL(t)))
	case "mutating":
		return celPolicy("MutatingPolicy", condition+pick(t, "mutation",
			jsonPatch(`[JSONPatch{op: 'add', path: '/spec/priorityClassName', value: 'low'}]`),
			jsonPatch(`[JSONPatch{op: 'add', path: '/metadata/labels', value: {'first': variables.pod.spec.containers[0].image}}]`),
			`mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{metadata: Object.metadata{labels: {'team': object['metadata'].name}}}"}}]`))
	case "validate.cel":
		return enginetest.PodRule(fmt.Sprintf(`validate: {cel: {%s, expressions: [{expression: %q}]}}`, variables, test))
	}
	return enginetest.PodRule(`context: [{name: pod, variable: {jmesPath: request.object}}], ` + strings.ReplaceAll(pick(t, "body",
		`validate: {allowExistingViolations: false, deny: {conditions: [%]}}`,
		`preconditions: [%], validate: {pattern: {metadata: {name: "!tmp-*", namespace: shop}, spec: {containers: [{image: "!bad"}]}}}`,
		`validate: {foreach: [{list: 'pod.spec.containers', preconditions: {all: [%]}, pattern: {image: good}}]}`,
		`preconditions: [%], mutate: {patchStrategicMerge: {metadata: {labels: {+(team): "{{ pod.metadata.name }}"}}}}`,
		`mutate: {patchStrategicMerge: {metadata: {<(name): "tmp-*"}, spec: {priorityClassName: low}}}`,
		`mutate: {foreach: [{list: 'request."object".spec.containers', order: Ascending, patchStrategicMerge: {spec: {hostname: "{{ element.name }}"}}}]}`,
	), "%", strings.Replace(drawJMESPath(t), `|| ""`, "|| `0`", 1)))
}

func TestAControllerGetsTheResultOfItsPod(t *testing.T) {
	env, seen := &policy.Env{Schemas: &mergeschema.BuiltIn{}}, map[string]bool{}
	proptest.Check(t, func(r *rapid.T) {
		for range 5 {
			document := drawPolicy(r)
			set := enginetest.Set(t, document)
			name := pick(r, "name", "web", "tmp-a")
			metadata := pick(r, "metadata", "", "labels: {team: red}", "labels: {team: blue}")
			spec := pick(r, "priority", "", "priorityClassName: high, ") +
				"containers: [{name: app, image: " + pick(r, "image", "good", "bad") + "}, {name: log, image: good}]"
			pod := fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: shop, %s}, spec: {%s}}`, name, metadata, spec)
			wantPod, want := admit(t, set, enginetest.Update(t, pod, pod), env)
			seen[want] = true

			c := rapid.SampledFrom(autogen.Controllers()).Filter(func(c autogen.Controller) bool { return c.Group != "" }).Draw(r, "controller")
			text := controller(c.Group+"/v1", c.Kind, name, metadata, spec)
			request := enginetest.Update(t, text, text)
			got, outcome := admit(t, set, request, env)
			wantMetadata := map[string]any{"name": "ignored"}
			if labels := jsonvalue.Get(wantPod, "metadata", "labels"); labels != nil {
				wantMetadata["labels"] = labels
			}
			wantController := jsonvalue.With(request.Object, c.Template, map[string]any{"metadata": wantMetadata, "spec": wantPod["spec"]})
			if diff := cmp.Diff(wantController, any(got)); outcome != want || diff != "" {
				r.Fatalf("%s\non %s\ngives %q, and its Pod %q\n%s", document, text, outcome, want, diff)
			}

			text = controller("example.test/v1", c.Kind, name, metadata, spec)
			request = enginetest.Update(t, text, text)
			if got, outcome := admit(t, set, request, env); outcome != "" || !cmp.Equal(got, request.Object) {
				r.Fatalf("%s\ngives %q for %s", document, outcome, text)
			}
		}
	})
	if !seen["pass"] || !seen["fail"] || !seen["skip"] {
		t.Errorf("the Pods got only %v", seen)
	}
}
