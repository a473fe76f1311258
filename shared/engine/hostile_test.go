package engine_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

func TestARunawayPolicyGivesAnErrorAndTheNextStillRuns(t *testing.T) {
	doubling := func(expression string) string {
		entries := `{name: v0, variable: {value: "0123456789"}}`
		for i := range 60 {
			entries += fmt.Sprintf(`, {name: v%d, variable: {%s}}`, i+1, strings.ReplaceAll(expression, "PREVIOUS", fmt.Sprint("v", i)))
		}
		return "context: [" + entries + "], "
	}
	loops := "deny: {conditions: {any: []}}"
	for range 8 {
		loops = "foreach: [{list: request.object.spec.items, " + loops + "}]"
	}
	const tree = `jmesPath: "[PREVIOUS, PREVIOUS]"`
	pod := enginetest.Pod(`long: ` + strings.Repeat("a", 200_000) + `, items: [` + strings.Repeat("1,", 30) + `]`)
	for name, fields := range map[string]string{
		"a string that doubles":  doubling(`value: "{{ PREVIOUS }}{{ PREVIOUS }}"`) + `validate: {pattern: {a: "{{ v60 }}"}}`,
		"a tree as a pattern":    doubling(tree) + `validate: {pattern: {a: "{{ v60 }}"}}`,
		"a tree compared":        doubling(tree) + `validate: {deny: {conditions: [{key: "{{ v60 }}", operator: Equals, value: "{{ v60 }}"}]}}`,
		"a tree searched":        doubling(tree) + `validate: {deny: {conditions: [{key: "{{ v60 }}", operator: AnyIn, value: "{{ v60 }}"}]}}`,
		"a tree posted":          doubling(tree)[:len(doubling(tree))-3] + `, {name: a, apiCall: {method: POST, urlPath: /a, data: [{key: k, value: "{{ v60 }}"}]}}], validate: {pattern: {a: "{{ a }}"}}`,
		"a tree merged":          doubling(tree) + `mutate: {patchStrategicMerge: {a: "{{ v60 }}"}}`,
		"a tree patched in":      doubling(tree) + `mutate: {patchesJson6902: "[{op: add, path: /a, value: {{ v60 }} }]"}`,
		"nested loops":           "validate: {" + loops + "}",
		"a wildcard that crawls": `validate: {pattern: {spec: {long: "*{{ request.object.spec.long }}b"}}}`,
	} {
		set := enginetest.Set(t, enginetest.PodRule(fields), enginetest.PodRule(`validate: {pattern: {kind: Pod}}`))
		request, env := enginetest.Create(t, pod), enginetest.NewCluster(t).Env()
		_, results := set.Mutate(t.Context(), request, env)
		results = append(results, set.Validate(t.Context(), request, env)...)
		if enginetest.Outcomes(results) != "error pass" || !strings.Contains(results[0].Message, "budget exceeded") && !strings.Contains(results[0].Message, "nested too deeply") {
			t.Errorf("%s: got %.300s", name, enginetest.Verdicts(results))
		}
	}
}

func seedDocuments() []string {
	const conditions = `{any: [{key: "{{ element.name }}", operator: AnyIn, value: [a], message: m}]}`
	return []string{
		enginetest.PodRule(`exclude: {all: [{resources: {namespaceSelector: {matchLabels: {a: b}}}, subjects: [{kind: User, name: a}]}]},
			context: [{name: c, configMap: {name: a}}, {name: l, apiCall: {urlPath: "/api/v1/pods", jmesPath: "items[].spec", default: []}}],
			validate: {message: "{{ l }}", foreach: [{list: request.object.spec.containers, preconditions: ` + conditions + `, anyPattern: [{(name): a, ^(ports): [{a: "1-2"}]}]}]}`),
		enginetest.PodRule(`imageExtractors: {Pod: [{path: /spec/containers/*/image}]}, validate: {deny: {conditions: [{key: "{{ images }}", operator: Equals, value: 1}]}}`),
		enginetest.PodRule(`validate: {failureActionOverrides: [{action: Audit, namespaceSelector: {matchLabels: {a: b}}}],
			podSecurity: {level: restricted, exclude: [{controlName: Capabilities, images: ["*"]}, {controlName: Volume Types}, {controlName: Seccomp}]}}`),
		enginetest.PodRule(`mutate: {foreach: [{list: request.object.spec.containers, patchStrategicMerge: {spec: {containers: [{(name): "{{ element.name }}", +(a): 1}]}}},
			{list: "[0]", patchesJson6902: "[{op: add, path: '/spec/containers/{{ elementIndex }}/b', value: 1}]"}]}`),
		validatingPolicy(`variables: [{name: a, expression: object.spec.containers}], validations: [{expression: "variables.a.all(c, c.name == 'a')"}]`),
	}
}

const seedSpec = `volumes: [{name: v, nfs: {}}], containers: [{name: a, image: a, ports: [{a: 1}], securityContext: {capabilities: {add: [X]}}}]`

// judge runs a document however broken it is, and fails if the engine had to recover from a panic.
func judge(t *testing.T, document []byte, object map[string]any) {
	t.Helper()
	compiled, err := engine.Builtin().Compile(document)
	if err != nil {
		if strings.Contains(err.Error(), "Internal error") {
			t.Fatalf("%v in %s", err, document)
		}
		compiled = engine.Builtin().StandIn(document, err)
		if compiled == nil {
			return
		}
	}
	set, request, env := engine.NewSet([]*engine.Policy{compiled}), enginetest.Create(t, enginetest.Pod("")), enginetest.NewCluster(t).Env()
	request.Object = object
	_, results := set.Mutate(t.Context(), request, env)
	for _, result := range append(results, set.Validate(t.Context(), request, env)...) {
		if strings.HasPrefix(result.Message, "internal error") {
			t.Fatalf("%s\nin %s\non %v", result.Message, document, object)
		}
	}
}

func TestNoDamagedPolicyOrObjectPanics(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	junk := jsonvalue.List(enginetest.Value(t, `[null, "", "*", "{{", "{{ @ }}", "a/b/c/d/e", -1, 1.5, true, [], [null], [[]], {}, {"": null}, [{}]]`))
	var damage func(value any) any
	damage = func(value any) any {
		if object, ok := value.(map[string]any); ok && len(object) > 0 && random.IntN(12) > 0 {
			key := slices.Sorted(maps.Keys(object))[random.IntN(len(object))]
			return jsonvalue.With(object, []string{key}, damage(object[key]))
		}
		if list, ok := value.([]any); ok && len(list) > 0 && random.IntN(12) > 0 {
			list = slices.Clone(list)
			i := random.IntN(len(list))
			list[i] = damage(list[i])
			return list
		}
		return junk[random.IntN(len(junk))]
	}
	pod := jsonvalue.Object(enginetest.Value(t, enginetest.Pod(seedSpec)))
	for _, seed := range seedDocuments() {
		intact := enginetest.Value(t, seed)
		for range 300 {
			document, err := json.Marshal(jsonvalue.With(intact, []string{"spec"}, damage(jsonvalue.Get(intact, "spec"))))
			if err != nil {
				t.Fatal(err)
			}
			judge(t, document, pod)
			judge(t, enginetest.JSON(t, seed), jsonvalue.Object(jsonvalue.With(pod, []string{"spec"}, damage(pod["spec"]))))
		}
	}
}

func FuzzPolicyAndObject(f *testing.F) {
	for _, seed := range seedDocuments() {
		f.Add(enginetest.JSON(f, seed), enginetest.JSON(f, enginetest.Pod(seedSpec)))
	}
	f.Fuzz(func(t *testing.T, document, object []byte) {
		if value, err := jsonops.Decode(object); err == nil && jsonvalue.Object(value) != nil {
			judge(t, document, jsonvalue.Object(value))
		}
	})
}
