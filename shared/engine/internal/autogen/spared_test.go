package autogen_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/mergeschema"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const ifPod = `preconditions: [{key: "{{ request.object.kind }}", operator: Equals, value: Pod}], `

// workload returns a controller named web whose Pods have the label app: web, with more fields beside its template.
func workload(apiVersion, kind, fields string) string {
	return strings.Replace(controller(apiVersion, kind, "web", "labels: {app: web}", containers), "template:", fields+" template:", 1)
}

func TestChangesThatAreLeftForThePods(t *testing.T) {
	merges := func(overlay string) string {
		return enginetest.PodRule(`mutate: {patchStrategicMerge: ` + overlay + `}`)
	}
	adds := func(path, value string) string {
		return celPolicy("MutatingPolicy", jsonPatch(`[JSONPatch{op: 'add', path: '`+path+`', value: `+value+`}]`))
	}
	var (
		deployment = workload("apps/v1", "Deployment", "selector: {matchLabels: {app: web}},")
		job        = workload("batch/v1", "Job", "")
		deadline   = adds("/spec/activeDeadlineSeconds", "60")
		relabels   = merges(`{metadata: {labels: {app: other}}}`)
		stamp      = `{'at': string(time.now())}`
	)
	const again, differs, selector = "change each Pod again", "another value each time", "match the selector"
	// A case without a reason changes the template.
	for name, c := range map[string]struct{ policy, object, reason string }{
		"a Deployment's deadline":    {deadline, deployment, "spec.activeDeadlineSeconds"},
		"a Job's deadline":           {deadline, job, ""},
		"a Deployment that ends":     {merges(`{spec: {restartPolicy: Never}}`), deployment, "spec.restartPolicy"},
		"a Job that ends":            {merges(`{spec: {restartPolicy: Never}}`), job, ""},
		"a CronJob that never ends":  {merges(`{spec: {restartPolicy: Always}}`), workload("batch/v1", "CronJob", ""), "spec.restartPolicy"},
		"a Job that counts failures": {merges(`{spec: {restartPolicy: OnFailure}}`), workload("batch/v1", "Job", "podFailurePolicy: {},"), "spec.restartPolicy"},
		"a custom controller":        {annotated(merges(`{spec: {restartPolicy: Never}}`), "Rollout"), workload("example.test/v1", "Rollout", ""), "spec.restartPolicy"},
		"an ephemeral container":     {merges(`{spec: {ephemeralContainers: [{name: a}]}}`), job, "spec.ephemeralContainers"},

		"all labels":              {adds("/metadata/labels", `{'team': 'a'}`), deployment, selector},
		"another label":           {adds("/metadata/labels/team", `'a'`), deployment, ""},
		"a plain selector":        {relabels, workload("v1", "ReplicationController", "selector: {app: web},"), selector},
		"a selector's expression": {relabels, workload("apps/v1", "DaemonSet", "selector: {matchExpressions: [{key: app, operator: In, values: [web]}]},"), selector},
		"no selector":             {relabels, job, ""},

		"the time in a patch":     {adds("/metadata/annotations", stamp), deployment, differs},
		"the time in a merge":     {merges(`{metadata: {annotations: {at: "{{ time_now_utc() }}"}}}`), deployment, differs},
		"the request's UID":       {merges(`{metadata: {annotations: {by: "a{{ request.uid || '' }}"}}}`), deployment, differs},
		"a time that is set once": {merges(`{metadata: {annotations: {+(at): "{{ time_now_utc() }}"}}}`), deployment, ""},
		"a rollout on purpose":    {adds("/spec/template/metadata/annotations", stamp), deployment, ""},
		"the time in a configuration": {
			celPolicy("MutatingPolicy", `mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{metadata: Object.metadata{annotations: `+stamp+`}}"}}]`),
			deployment, differs,
		},

		"an appended container": {adds("/spec/containers/-", `{'name': 'sidecar'}`), deployment, again},
		"a prefix":              {merges(`{spec: {containers: [{(name): "*", image: "mirror/{{ @ }}"}]}}`), deployment, again},
		"a test of the kind":    {enginetest.PodRule(ifPod + `mutate: {patchStrategicMerge: {spec: {hostname: a}}}`), deployment, "tests the kind"},
		"the first of two rules": {
			enginetest.ClusterPolicy(`applyRules: One, rules: [
				{name: a, match: {resources: {kinds: [Pod]}}, mutate: {patchStrategicMerge: {spec: {restartPolicy: Never}}}},
				{name: b, match: {resources: {kinds: [Pod]}}, mutate: {patchStrategicMerge: {spec: {hostname: b}}}}]`), deployment, "spec.restartPolicy",
		},
	} {
		t.Run(name, func(t *testing.T) {
			set, request := enginetest.Set(t, c.policy), enginetest.Create(t, c.object)
			env := policy.Env{Schemas: &mergeschema.BuiltIn{}, Now: func() time.Time { return time.Unix(1e9, 0) }}
			got, results := set.MutateParts(t.Context(), request, &env, engine.ApplyAll)
			isLeft := c.reason != ""
			if len(results) != 1 || results[0].IsLeftForPods() != isLeft || !strings.Contains(results[0].Message, c.reason) || cmp.Equal(got, request.Object) != isLeft {
				t.Fatalf("gave %s, and %v", enginetest.Verdicts(results), got)
			}
			for _, env.Explain = range []bool{true, false} {
				if offline, _ := set.Mutate(t.Context(), request, &env); !cmp.Equal(got, offline) {
					t.Errorf("with Explain %v, Mutate gave %v", env.Explain, offline)
				}
			}
			// A policy with applyRules: One gets no top-up.
			if !isLeft || strings.Contains(c.policy, "applyRules") {
				return
			}
			if toppedUp, _ := set.MutateParts(t.Context(), request, &env, func(*policy.Info) engine.Part { return engine.TopUp }); !cmp.Equal(got, toppedUp) {
				t.Errorf("a top-up gave %v", toppedUp)
			}
		})
	}
}

func TestFailuresThatAreLeftForThePods(t *testing.T) {
	requires := func(expression string) string {
		return celPolicy("ValidatingPolicy", fmt.Sprintf(`validations: [{expression: %q}]`, expression))
	}
	const eitherSpec = `(request.kind.kind == 'Pod' ? object.spec : object['spec'].template.spec).containers.size() > 0`
	for document, want := range map[string]struct{ controller, pod string }{
		enginetest.PodRule(ifPod + `validate: {deny: {}}`):                    {"skip", "fail"},
		requires(`object.kind != 'Pod' || has(object.spec.hostname)`):         {"skip", "fail"},
		requires(`[object][0]['kind'] != 'Pod' || has(object.spec.hostname)`): {"skip", "fail"},
		requires(`object.kind != 'Pod' || object.spec.hostname != ''`):        {"skip", "error"},
		requires(eitherSpec): {"skip", "pass"},
		enginetest.PodRule(`validate: {cel: {expressions: [{expression: "` + eitherSpec + `"}]}}`): {"skip", "pass"},
		requires(`request.kind.kind == 'Pod' || object.spec.?template.hasValue()`):                 {"skip", "pass"},
		requires(`object.kind == 'Pod'`):                           {"pass", "pass"},
		requires(`object.kind != '' && has(object.spec.hostname)`): {"fail", "fail"},
		requires(`object.spec.hostname != ''`):                     {"error", "error"},

		requires(`object.metadata.name.startsWith('web-')`):                    {"skip", "pass"},
		requires(`object.metadata.name.split('-')[1] != ''`):                   {"skip", "pass"},
		enginetest.PodRule(`validate: {pattern: {metadata: {name: "web-*"}}}`): {"skip", "pass"},
		requires(`object.metadata.generateName == 'web-'`):                     {"pass", "pass"},
		requires(`object.metadata.name.startsWith('db-')`):                     {"fail", "fail"},
	} {
		set := enginetest.Set(t, document)
		_, onController := admit(t, set, enginetest.Create(t, workload("apps/v1", "Deployment", "")), &policy.Env{})
		pod := strings.Replace(enginetest.Pod(containers), "name: web", "name: web-4k2pq, generateName: web-", 1)
		_, onPod := admit(t, set, enginetest.Create(t, pod), &policy.Env{})
		if onController != want.controller || onPod != want.pod {
			t.Errorf("%s\ngives %q, and its Pod %q; want %v", document, onController, onPod, want)
		}
	}
}

func TestExcludingAKindSparesWhatItMakes(t *testing.T) {
	for _, c := range []struct{ excluded, apiVersion, kind, want string }{
		{"Deployment", "apps/v1", "ReplicaSet", ""},
		{"batch/v1/CronJob", "batch/v1", "Job", ""},
		{"Deployment", "batch/v1", "Job", "fail"},
		{"ReplicaSet", "apps/v1", "Deployment", "fail"},
		{"example.test/v1/Deployment", "apps/v1", "ReplicaSet", "fail"},
	} {
		set := enginetest.Set(t, enginetest.PodRule(`exclude: {resources: {kinds: [`+c.excluded+`]}}, validate: {deny: {}}`))
		if _, got := admit(t, set, enginetest.Create(t, workload(c.apiVersion, c.kind, "")), &policy.Env{}); got != c.want {
			t.Errorf("%v: got %q", c, got)
		}
	}
}
