package engine_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/manifest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const busyPod = `{apiVersion: v1, kind: Pod,
metadata: {name: web, namespace: shop, labels: {app: web}, annotations: {a: b}, finalizers: [f], managedFields: [{manager: kubectl}]},
spec: {hostPID: false, nodeSelector: {zone: a}, securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},
  volumes: [{name: a, emptyDir: {}}, {name: b, hostPath: {path: /etc}}], initContainers: [{name: i, image: "i:1"}],
  containers: [
    {name: a, image: "a:1", args: ["*"], ports: [{containerPort: 80, hostPort: 0}], env: [{name: A, value: b}], resources: {limits: {memory: 1Gi}},
      securityContext: {privileged: false, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}},
    {name: b, image: "b:latest", securityContext: {runAsUser: 1, capabilities: {drop: [ALL], add: [CHOWN]}}}]},
status: {phase: Pending}}`

func denyIf(key, operator, value string) string {
	return `deny: {conditions: {any: [{key: "` + key + `", operator: ` + operator + `, value: ` + value + `, message: "{{ request.object.spec.hostPID }}"}]}}`
}

func celPolicy(spec string) string {
	return strings.Replace(validatingPolicy(spec), "[CREATE]", "[CREATE, UPDATE, DELETE]", 1)
}

// selectivePolicies are sets that read only a part of a Pod, each in another way.
func selectivePolicies() [][]string {
	const eachContainer = `validate: {foreach: [{list: "request.object.spec.[initContainers, containers][]", `
	rule := func(fields string) []string { return []string{enginetest.PodRule(fields)} }
	cel := func(spec string) []string { return []string{celPolicy(spec)} }
	latest := `validate: {message: "on {{ request.object.spec.nodeSelector }}", pattern: {spec: {containers: [{image: "!*:latest"}]}}}`
	return [][]string{
		hardening(),
		rule(latest),
		rule(`validate: {anyPattern: [{spec: {volumes: [{X(hostPath): "null"}]}}, {spec: {^(containers): [{resources: "*", (name): a}]}}]}`),
		rule(`validate: {pattern: {metadata: {managedFields: [{manager: kubectl}], labels: {"a*": web}}}}`),
		rule(`reportProperties: {p: "{{ request.object.status }}"}, validate: {` + denyIf("{{ length(request.object.spec.nodeSelector) }}", "Equals", "1") + `}`),
		rule(`validate: {` + denyIf("{{ request.oldObject.spec.containers[?ports].name || 'none' }}", "AnyIn", "[a]") + `}`),
		rule(`preconditions: [{key: "{{ request.object.spec.volumes[].keys(@)[] }}", operator: AnyIn, value: [hostPath]}], ` + latest),
		rule(eachContainer + `pattern: {securityContext: {capabilities: {drop: [ALL]}}}}]}`),
		rule(eachContainer + `foreach: [{list: element.ports, ` + denyIf("{{ element0.image }}{{ element.hostPort }}", "Equals", `"a:10"`) + `}]}]}`),
		rule(eachContainer + denyIf("b", "Equals", `"{{ element.absent || '*' }}"`) + `}]}`),
		rule(`validate: {podSecurity: {level: restricted}}`),
		rule(`validate: {cel: {expressions: [{expression: "object.spec.containers.all(c, has(c.resources))", messageExpression: "object.spec.containers[0].image"}]}}`),
		{enginetest.PodRule(latest), `{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e, namespace: shop}, spec: {
			exceptions: [{policyName: p, ruleNames: ["*"]}], match: {any: [{resources: {kinds: [Pod, Deployment], selector: {matchLabels: {app: web}}}}]},
			conditions: {all: [{key: "{{ request.object.status.phase || '' }}", operator: Equals, value: Pending}]}}}`},
		cel(`variables: [{name: all, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}],
			matchConditions: [{name: m, expression: "object.spec.nodeSelector.exists(k, k == 'zone')"}],
			validations: [{expression: "variables.all.all(c, c.?securityContext.?capabilities.?add.orValue([]).size() == 0)"}],
			auditAnnotations: [{key: k, valueExpression: "request.object.spec.volumes[1].name"}]`),
		{celPolicy(`validations: [{expression: "oldObject == null || oldObject.spec.volumes == object.spec.volumes"}, {expression: "object.spec.hostPID"}]`),
			`{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: e, namespace: shop}, spec: {
			policyRefs: [{name: v, kind: ValidatingPolicy}], matchConditions: [{name: m, expression: "has(object.status.phase)"}]}}`},
	}
}

// varied returns a copy of a value in which about one part in rarity is missing or different.
func varied(random *rand.Rand, value any, rarity int) any {
	if random.IntN(rarity) == 0 {
		others := []any{nil, true, int64(0), "*", "a:latest", []any{}, map[string]any{"name": "a"}, []any{value}}
		return others[random.IntN(len(others))]
	}
	switch v := value.(type) {
	case map[string]any:
		fields := map[string]any{}
		for _, name := range slices.Sorted(maps.Keys(v)) {
			if random.IntN(rarity) > 0 {
				fields[name] = varied(random, v[name], rarity)
			}
		}
		return fields
	case []any:
		items := []any{}
		for _, item := range v {
			items = append(items, varied(random, item, rarity))
		}
		return items
	}
	return value
}

// variedReviews returns the reviews of a creation, an update, the removal of finalizers and a deletion.
func variedReviews(t *testing.T, random *rand.Rand, original *policy.Request, rarity int) (bodies [][]byte) {
	vary := func() map[string]any {
		if object := jsonvalue.Object(varied(random, original.Object, rarity)); object != nil {
			return object
		}
		return original.Object
	}
	object := vary()
	released := jsonvalue.Object(jsonvalue.With(object, []string{"metadata", "finalizers"}, []any{}))
	for _, change := range []policy.Request{
		{Operation: policy.Create, Object: object},
		{Operation: policy.Update, Object: object, OldObject: vary()},
		{Operation: policy.Update, Object: released, OldObject: object},
		{Operation: policy.Update, Object: jsonvalue.Object(jsonvalue.With(released, []string{"unread"}, true)), OldObject: object},
		{Operation: policy.Delete, OldObject: object},
	} {
		request := *original
		request.UID, request.Operation, request.Object, request.OldObject = "u", change.Operation, change.Object, change.OldObject
		body, err := policy.EncodeReview(&request)
		if err != nil {
			t.Fatal(err)
		}
		bodies = append(bodies, body)
	}
	return bodies
}

func described(results []policy.Result) string {
	var text strings.Builder
	for _, r := range results {
		if r.Outcome == policy.NoMatch {
			continue
		}
		var detail policy.Detail
		if r.Detail != nil {
			detail = *r.Detail
		}
		fmt.Fprintln(&text, r.Policy.Name, r.Rule.Name, r.Outcome, r.Actions, r.Message, detail.Path, detail.Reason, detail.Exceptions, detail.Properties, detail.Tolerated != nil)
	}
	return text.String()
}

// comparePartialWithWhole reports whether the request stayed partial. An explanation takes none of the engine's short cuts.
func comparePartialWithWhole(t *testing.T, set *engine.Set, body []byte) bool {
	t.Helper()
	env := enginetest.NewCluster(t).Env()
	env.Now = func() time.Time { return time.Unix(2e9, 0) }
	partial, err := policy.DecodeReviewPartly(body, set.Selection)
	if err != nil {
		t.Fatal(err)
	}
	whole, _ := policy.DecodeReview(body)
	got := described(set.Validate(t.Context(), partial, env))
	env.Explain = true
	if want := described(set.Validate(t.Context(), whole, env)); got != want {
		t.Errorf("%s\n got %s\nwant %s", body, got, want)
	}
	return partial.Partial != nil
}

func podAndControllers(t *testing.T) []*policy.Request {
	pod := enginetest.Create(t, busyPod)
	template, _ := json.Marshal(map[string]any{"metadata": map[string]any{"labels": map[string]any{"app": "other"}}, "spec": pod.Object["spec"]})
	const rest = `metadata: {name: web, namespace: shop, labels: {app: web}, finalizers: [f]}, status: {phase: Pending}, spec: `
	return []*policy.Request{
		pod,
		enginetest.Create(t, `{apiVersion: apps/v1, kind: Deployment, `+rest+`{replicas: 1, template: `+string(template)+`}}`),
		enginetest.Create(t, `{apiVersion: batch/v1, kind: CronJob, `+rest+`{jobTemplate: {spec: {template: `+string(template)+`}}}}`),
	}
}

func TestPartialObjectsGiveTheSameResults(t *testing.T) {
	sets := selectivePolicies()
	examples, err := manifest.Files("../../deploy/examples/policies")
	if err != nil || len(examples) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	selective := len(sets)
	for _, file := range examples {
		documents, err := manifest.Read(file)
		if err != nil {
			t.Fatal(err)
		}
		sets = append(sets, []string{string(documents[0].JSON)})
	}
	random, originals := rand.New(rand.NewPCG(1, 1)), podAndControllers(t)
	for i, documents := range sets {
		set, partial := enginetest.Set(t, documents...), 0
		for round := range 30 {
			for _, body := range variedReviews(t, random, originals[round%len(originals)], []int{1 << 30, 60, 20, 8}[round%4]) {
				if comparePartialWithWhole(t, set, body) && round%len(originals) == 0 {
					partial++
				}
			}
		}
		if t.Failed() || i < selective && partial < 10 {
			t.Fatalf("after %d partial reviews by %s", partial, documents)
		}
	}
}

func TestOnlyWhatIsReadIsDecoded(t *testing.T) {
	set := enginetest.Set(t, enginetest.PodRule(`validate: {foreach: [{list: request.object.spec.containers, pattern: {image: "?*"}}]}`),
		celPolicy(`validations: [{expression: "object.spec.volumes.all(v, !has(v.hostPath))"}]`))
	request, err := policy.DecodeReviewPartly(variedReviews(t, rand.New(rand.NewPCG(1, 1)), enginetest.Create(t, busyPod), 1<<30)[0], set.Selection)
	if err != nil {
		t.Fatal(err)
	}
	want := enginetest.Value(t, `{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, labels: {app: web}, annotations: {a: b}, finalizers: [f]},
		spec: {volumes: [{}, {hostPath: {}}], containers: [{image: "a:1"}, {image: "b:latest"}]}}`)
	if fmt.Sprint(request.Object) != fmt.Sprint(want) {
		t.Errorf("got %v", request.Object)
	}

	// Another set reads more, and so does the same one for a body that names another kind after its object.
	other := enginetest.Set(t, enginetest.PodRule(`validate: {pattern: {spec: {X(nodeSelector): "null"}}}`))
	if got := enginetest.Outcomes(other.Validate(t.Context(), request, &policy.Env{})); got != "fail" {
		t.Errorf("a set that did not choose the fields gave %s", got)
	}
}

func TestWhatCannotBeFollowedGetsTheWholeObject(t *testing.T) {
	request := enginetest.Create(t, busyPod)
	for _, document := range []string{
		enginetest.PodRule(`context: [{name: v, variable: {jmesPath: request.object.spec}}], validate: {` + denyIf("{{ v.a }}", "Equals", "1") + `}`),
		enginetest.PodRule(`validate: {` + denyIf("{{ request.object.{{ request.name }} }}", "Equals", "1") + `}`),
		enginetest.PodRule(`validate: {` + denyIf("{{ to_string(request) }}", "Equals", "1") + `}`),
		enginetest.PodRule(`validate: {` + denyIf("{{ images.containers.a.tag }}", "Equals", "1") + `}`),
		enginetest.PodRule(`validate: {pattern: {spec: {a: "{{ request.name }}"}}}`),
		strings.Replace(enginetest.PodRule(`validate: {deny: {}}`), "kind: ClusterPolicy, metadata: {", "kind: Policy, metadata: {namespace: shop, ", 1),
		enginetest.PodRule(`validate: {` + denyIf("{{ is_external_url(request.name) }}", "Equals", "true") + `}`),
		enginetest.PodRule(`validate: {cel: {paramKind: {apiVersion: v1, kind: ConfigMap}, paramRef: {name: a}, expressions: [{expression: "true"}]}}`),
		celPolicy(`validations: [{expression: "http.Get('https://example.test').ok"}]`),
		celPolicy(`validations: [{expression: "[request].all(r, has(r.object.spec))"}]`),
	} {
		if enginetest.Set(t, document).Selection(request) != nil {
			t.Errorf("only a part is decoded for %s", document)
		}
	}
	info := *enginetest.Compile(t, enginetest.PodRule(`validate: {deny: {}}`)).Info()
	external := engine.External(info, func(context.Context, *policy.Rule, *policy.Request, *policy.Env) (engine.Judgement, error) {
		return engine.Judgement{}, nil
	})
	if engine.NewSet([]*engine.Policy{external}).Selection(request) != nil {
		t.Error("only a part is decoded for a rule in another language")
	}
}
