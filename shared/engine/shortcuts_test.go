package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/proptest"
)

const allContainers = `object.spec.containers + object.spec.?initContainers.orValue([])`

func gatheringPolicy(variable, expression string) string {
	return strings.Replace(validatingPolicy(fmt.Sprintf(`variables: [{name: first, expression: "object.metadata.name"}, {name: all, expression: %q}],
		validations: [{expression: %q, messageExpression: "string(size(variables.all))"}]`, variable, expression)), "[CREATE]", "[CREATE, UPDATE, DELETE]", 1)
}

// neighbours could confuse a short cut: they have variables that are alike, or read parts of request.
func neighbours() []string {
	denyIf := func(fields, key, value string) string {
		return enginetest.PodRule(fmt.Sprintf(`%s validate: {message: "{{ request.operation }} {{ request.oldObject.kind || '-' }}",
			deny: {conditions: {any: [{key: "{{ %s }}", operator: Equals, value: %s}]}}}`, fields, key, value))
	}
	const latest = `variables.all.all(c, !c.image.endsWith(':latest'))`
	return append(hardening()[:2],
		denyIf("", "request.object.spec.hostPID || `false`", "true"),
		denyIf("", "request.oldObject.spec.containers[0].image", "'a:1'"),
		denyIf("", "request.operation", "UPDATE"),
		denyIf("", "request.object.spec.containers[1].securityContext", "none"),
		denyIf(`context: [{name: op, variable: {jmesPath: "request.object.kind || 'gone'"}}],`, "op", "gone"),
		enginetest.PodRule(`validate: {anyPattern: [{spec: {hostPID: true}}, {spec: {containers: [{image: "{{ request.object.spec.containers[0].image }}"}]}}]}`),
		gatheringPolicy(allContainers, latest),
		gatheringPolicy(allContainers+"\n", `variables.all.all(c, c.?securityContext.?runAsUser.orValue(1) > 0)`),
		gatheringPolicy(`object.spec.containers`, latest),
		gatheringPolicy(`object.spec.initContainers`, latest),
		gatheringPolicy(`oldObject.spec.containers`, latest),
		gatheringPolicy(`has(object.spec.initContainers) ? object.spec.initContainers : []`, latest),
		gatheringPolicy(`[object.spec.containers[0], {'image': variables.first}]`, latest),
	)
}

func drawWorkload(t *rapid.T, kind string) string {
	one := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, label) }
	containers := func() string {
		items := make([]string, rapid.IntRange(0, 3).Draw(t, "containers"))
		for i := range items {
			items[i] = "{" + one("image", `image: "a:1",`, `image: "b:latest",`, "") + one("context", "", "securityContext: null",
				"securityContext: {runAsUser: 0}", "securityContext: {runAsUser: 7, capabilities: {drop: [ALL]}}") + "}"
		}
		return "[" + strings.Join(items, ", ") + "]"
	}
	spec := "{" + one("hostPID", "", "hostPID: true,", "hostPID: false,") + one("init", "", "initContainers: "+containers()+",") + " containers: " + containers() + "}"
	if kind == "Pod" {
		return `{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop}, spec: ` + spec + "}"
	}
	return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop}, spec: {template: {spec: ` + spec + "}}}"
}

// A Set indexes rules, reuses memory and skips building request.
// An explanation of one policy alone does none of that.
func TestShortCutsChangeNoVerdict(t *testing.T) {
	var (
		policies []*engine.Policy
		outcomes []policy.Outcome
	)
	for _, document := range neighbours() {
		policies = append(policies, enginetest.Compile(t, document))
	}
	proptest.Check(t, func(draw *rapid.T) {
		kind := rapid.SampledFrom([]string{"Pod", "Deployment"}).Draw(draw, "kind")
		object, old := drawWorkload(draw, kind), drawWorkload(draw, kind)
		request := []*policy.Request{enginetest.Create(t, object), enginetest.Update(t, old, object), enginetest.Delete(t, old)}[rapid.IntRange(0, 2).Draw(draw, "operation")]
		order := rapid.Permutation(policies).Draw(draw, "order")

		given := rapid.SampledFrom([]map[string]any{nil, nil, {"request.operation": "UPDATE"}}).Draw(draw, "given")
		values := func(*policy.Info, string) policy.Values { return policy.Values{Variables: given} }

		var plain []policy.Result
		for _, p := range order {
			plain = append(plain, engine.NewSet([]*engine.Policy{p}).Validate(t.Context(), request, &policy.Env{Explain: true, Values: values})...)
		}
		plain = slices.DeleteFunc(plain, func(r policy.Result) bool { return r.Outcome == policy.NoMatch })
		if got, want := enginetest.Verdicts(engine.NewSet(order).Validate(t.Context(), request, &policy.Env{Values: values})), enginetest.Verdicts(plain); got != want {
			draw.Fatalf("got:\n%s\nwant:\n%s", got, want)
		}
		for _, result := range plain {
			outcomes = append(outcomes, result.Outcome)
		}
	})
	slices.Sort(outcomes)
	if len(slices.Compact(outcomes)) != 4 {
		t.Error("the objects did not lead to every outcome")
	}
}

func TestASharedVariableCostsWhatItWouldAlone(t *testing.T) {
	request := enginetest.Create(t, enginetest.Pod("hostname: "+strings.Repeat("x", 30<<10)))
	// Each variable builds 60 KiB, and a policy may build 32 MiB.
	for count, want := range map[int]policy.Outcome{500: policy.Pass, 600: policy.Error} {
		var variables, uses []string
		for i := range count {
			variables = append(variables, fmt.Sprintf("{name: v%d, expression: object.spec.hostname + object.spec.hostname}", i))
			uses = append(uses, fmt.Sprint("variables.v", i))
		}
		set := enginetest.Set(t, validatingPolicy(fmt.Sprintf(`variables: [%s], validations: [{expression: "[%s].size() > 0"}]`, strings.Join(variables, ","), strings.Join(uses, ","))))
		if results := set.Validate(t.Context(), request, &policy.Env{}); results[0].Outcome != want {
			t.Errorf("%d variables: %s", count, enginetest.Verdicts(results))
		}
	}
}

func TestADenialIsWrittenAsKubernetesWritesYAML(t *testing.T) {
	request := enginetest.Create(t, enginetest.Pod(""))
	words := rapid.SampledFrom([]string{"validation error: ", "rule r failed at path /spec/0/ ", "\n", "'", `"`, "<é>", "#", "true", "1.0", "- ", "\t", "\xff ", "{{"})
	proptest.Check(t, func(t *rapid.T) {
		info, byRule := &policy.Info{Name: "p"}, map[string]string{}
		info.Traits.NamedRules = true
		var results []policy.Result
		for _, name := range rapid.SliceOfNDistinct(rapid.StringMatching(`[a-c0-9]{1,3}`), 1, 3, rapid.ID).Draw(t, "rules") {
			byRule[name] = strings.Join(rapid.SliceOf(words).Draw(t, "message"), "")
			results = append(results, policy.Result{Policy: info, Rule: &policy.Rule{Name: name}, Outcome: policy.Fail, Actions: policy.Deny, Message: byRule[name]})
		}
		want, err := yaml.Marshal(map[string]map[string]string{"p": byRule})
		if got := engine.Decide(request, results).Message; err != nil || !strings.HasSuffix(got, "\n\n"+string(want)) {
			t.Fatalf("got %q, want %q (%v)", got, want, err)
		}
	})
}
