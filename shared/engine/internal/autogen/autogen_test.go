package autogen_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const containers = `containers: [{name: app, image: app}]`

func denyIf(key, value string) string {
	return enginetest.PodRule(`validate: {deny: {conditions: [{key: '{{ ` + key + ` }}', operator: Equals, value: ` + value + `}]}}`)
}

func annotated(document, controllers string) string {
	return strings.Replace(document, "name: p", `name: p, annotations: {pod-policies.kyverno.io/autogen-controllers: "`+controllers+`"}`, 1)
}

func TestControllers(t *testing.T) {
	deployment, daemonSet := controller("apps/v1", "Deployment", "web", "", containers), controller("apps/v1", "DaemonSet", "web", "", containers)
	denyAll := enginetest.PodRule(`validate: {deny: {}}`)
	butDaemonSets := enginetest.PodRule(`exclude: {resources: {kinds: [DaemonSet]}}, validate: {deny: {}}`)
	for name, c := range map[string]struct{ policy, object, want string }{
		"a kind with a version":      {strings.Replace(denyAll, "[Pod]", "[v1/Pod]", 1), deployment, "fail"},
		"an excluded controller":     {butDaemonSets, daemonSet, ""},
		"another controller":         {butDaemonSets, deployment, "fail"},
		"a listed built-in kind":     {annotated(denyAll, "Job"), controller("example.test/v1", "Job", "web", "", containers), ""},
		"a listed custom kind":       {annotated(denyAll, "example.test/v1/Job"), controller("example.test/v1", "Job", "web", "", containers), "fail"},
		"the owner's kind":           {denyIf("request.object.metadata.ownerReferences[0].kind", "ReplicaSet"), deployment, "fail"},
		"the owner's unknown name":   {denyIf("request.object.metadata.ownerReferences[0].name", "web"), deployment, "skip"},
		"the request's kind":         {denyIf("request.kind.kind", "Deployment"), deployment, "fail"},
		"the controller's own label": {denyIf(`request."object".metadata.labels.team`, "own"), deployment, "fail"},
		"a webhook's condition": {
			strings.Replace(denyAll, "rules:", `webhookConfiguration: {matchConditions: [{name: c, expression: "has(object.spec.containers)"}]}, rules:`, 1), deployment, "fail",
		},
		"a controller without a template": {
			annotated(enginetest.PodRule(`mutate: {patchStrategicMerge: {spec: {hostname: a}}}`), "Rollout"),
			`{apiVersion: example.test/v1, kind: Rollout, metadata: {name: web, namespace: shop}, spec: {workloadRef: {name: web}}}`, "skip",
		},
	} {
		if _, got := admit(t, enginetest.Set(t, c.policy), enginetest.Create(t, c.object), &policy.Env{}); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAPatchThatCannotBeRepeatedIsLeftForThePods(t *testing.T) {
	for operation, want := range map[string]string{
		`op: 'add', path: '/spec/containers/-', value: {'name': 'sidecar'}`: "skip",
		`op: 'remove', path: object.spec.hostPID ? '/spec/hostPID' : ''`:    "skip",
		`op: 'add', path: '/spec/hostPID', value: false`:                    "pass",
	} {
		request := enginetest.Create(t, controller("apps/v1", "Deployment", "web", "", "hostPID: true, "+containers))
		set := enginetest.Set(t, celPolicy("MutatingPolicy", jsonPatch("[JSONPatch{"+operation+"}]")))
		got, results := set.MutateParts(t.Context(), request, &policy.Env{}, engine.ApplyAll)
		if outcome := enginetest.Outcomes(results); outcome != want || cmp.Equal(got, request.Object) != (want == "skip") {
			t.Errorf("%s: gave %s, and %v", operation, outcome, got)
		}
	}
}

func TestMigrationNotes(t *testing.T) {
	validating := func(expression string) string {
		return celPolicy("ValidatingPolicy", `validations: [{expression: "`+expression+`", messageExpression: object.metadata.name}]`)
	}
	for document, want := range map[string]string{
		validating("oldObject == null || has(object.metadata.labels) && object.spec.hostname != 'object'"): "",
		validating("object.?spec.?hostPID.hasValue()"):                                                     "spec.validations[0].expression",
		validating("object.metadata.name != ''"):                                                           "spec.validations[0].expression",
		celPolicy("MutatingPolicy", jsonPatch("[JSONPatch{op: 'remove', path: '/spec/hostPID'}]")):         "spec.mutations[0].jsonPatch",

		denyIf("request.object.spec.hostname", "a"):                                             "",
		denyIf(`request."object".spec.hostname`, "a"):                                           "spec.rules[0].validate.deny.conditions[0].key",
		annotated(denyIf(`request."object".spec.hostname`, "a"), "none"):                        "",
		strings.Replace(denyIf("request.name", "a"), "[Pod]", "[v1/Pod]", 1):                    "spec.rules[0].match",
		enginetest.PodRule(`exclude: {resources: {kinds: [Job]}}, validate: {deny: {}}`):        "spec.rules[0].exclude",
		enginetest.PodRule(`validate: {pattern: {metadata: {name: web, labels: {app: "?*"}}}}`): "spec.rules[0].validate.pattern",
	} {
		var paths []string
		for _, note := range enginetest.Compile(t, document).Info().Differences {
			if path, text, _ := strings.Cut(note, ": "); strings.Contains(text, "Pod controller") {
				paths = append(paths, path)
			}
		}
		if got := strings.Join(paths, " "); got != want {
			t.Errorf("%s\ngot %q, want %q", document, got, want)
		}
	}
}

func TestStatus(t *testing.T) {
	const (
		job      = `name: autogen-r, match: {resources: {kinds: [batch/v1/Job]}}`
		jobMatch = `matchConstraints: {resourceRules: [{apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE]}]}`
		jobsOnly = `autogen: {podControllers: {controllers: [jobs]}}`
		targets  = `targets: [{group: batch, version: v1, resource: jobs, kind: Job}]`
	)
	for document, want := range map[string]string{
		annotated(enginetest.PodRule(`exclude: {any: [{resources: {kinds: [Pod], namespaces: [a]}}]},
			validate: {message: "{{ request.object.metadata.name }}", pattern: {spec: {hostname: "{{ request.object.metadata.labels.a }}"}}}`), "Job"): `{rules: [{` + job + `,
			exclude: {resources: {}, any: [{resources: {kinds: [batch/v1/Job], namespaces: [a]}}]}, skipBackgroundRequests: true,
			validate: {allowExistingViolations: true, message: "{{ request.object.metadata.name }}",
				pattern: {spec: {template: {spec: {hostname: "{{ request.object.spec.template.metadata.labels.a }}"}}}}}}]}`,
		annotated(denyIf("request.object.kind", "Pod"), "Job"): `{rules: [{` + job + `}]}`,

		celPolicy("ValidatingPolicy", jobsOnly+`, validations: [{expression: "object.spec.hostname != 'object.spec'"}]`): `{configs: {defaults: {` + targets + `,
			spec: {` + jobsOnly + `, ` + jobMatch + `, validations: [{expression: "object.spec.template.spec.hostname != 'object.spec'"}]}}}}`,
		celPolicy("ValidatingPolicy", jobsOnly+`, validations: [{expression: "size(object) > 0"}]`): `{configs: {defaults: {` + targets + `, spec: {` + jobMatch + `}}}}`,
	} {
		encoded, err := json.Marshal(engine.DescribeAutogen(enginetest.Compile(t, document).Info(), enginetest.JSON(t, document)))
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(jsonvalue.Object(enginetest.Value(t, want)), jsonvalue.Object(enginetest.Value(t, string(encoded)))); diff != "" {
			t.Errorf("%s\n%s", document, diff)
		}
	}
}
