package engine_test

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func validatingPolicy(spec string) string {
	return `{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: v}, spec: {
		matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}, ` + spec + `}}`
}

func TestDecide(t *testing.T) {
	const lost = `validate: {pattern: {a: "{{ request.lost }}"}}`
	relaxed := func(spec, fields string) string {
		return strings.Replace(enginetest.PodRule(fields), "validationFailureAction: Enforce", spec, 1)
	}
	for _, c := range []struct {
		document string
		want     engine.Decision
	}{
		{enginetest.PodRule(`validate: {message: "a: b", deny: {}}`), engine.Decision{Message: "\n\nresource Pod/shop/web was blocked due to the following policies \n\np:\n  r: 'a: b'\n"}},
		{relaxed("emitWarning: true", `validate: {message: m, deny: {}}`), engine.Decision{Allowed: true, Warnings: []string{"policy p.r: m"}}},
		{relaxed("validationFailureAction: Audit", lost), engine.Decision{Allowed: true}},
		{relaxed("validationFailureAction: Enforce, failurePolicy: Ignore", lost), engine.Decision{Allowed: true}},
		{validatingPolicy(`validations: [{expression: "false", message: m, reason: Forbidden}]`), engine.Decision{Message: "Policy v failed: m", Reason: "Forbidden"}},
		{validatingPolicy(`validationActions: [Warn], validations: [{expression: "false", message: m}]`), engine.Decision{Allowed: true, Warnings: []string{"Policy v failed: m"}}},
	} {
		request := enginetest.Create(t, enginetest.Pod(""))
		if got := engine.Decide(request, enginetest.Set(t, c.document).Validate(t.Context(), request, &policy.Env{})); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s:\n got %#v\nwant %#v", c.document, got, c.want)
		}
	}
}

func TestExplainSaysWhyNotAndShowsValues(t *testing.T) {
	set := enginetest.Set(t, enginetest.ClusterPolicy(`rules: [
		{name: a, match: {resources: {kinds: [v1/Secret], operations: [DELETE]}}, validate: {deny: {}}},
		{name: b, match: {any: [{resources: {kinds: [Pod], names: [db]}}, {resources: {kinds: [Job]}}]}, validate: {deny: {}}},
		{name: c, match: {resources: {kinds: [Pod]}}, exclude: {subjects: [{kind: User, name: alice}]}, validate: {deny: {}}},
		{name: d, match: {resources: {kinds: [Pod]}}, validate: {pattern: {kind: "{{ request.name }}"}}}]`))
	results := set.Validate(t.Context(), enginetest.Create(t, enginetest.Pod("")), &policy.Env{Explain: true})
	want := `no match: the rule is for v1/Secret (DELETE)
no match: not selected by match: any[0] names wants [db], got web; any[1] kinds wants [Job], got v1/Pod
no match: selected by exclude: subjects users [alice]
fail: validation error: rule d failed at path /kind/`
	if got := enginetest.Verdicts(results); got != want {
		t.Fatalf("got:\n%s", got)
	}
	if got := fmt.Sprint(results[3].Detail.Path, results[3].Detail.Values); got != "/kind/[{request.name web} {wanted at /kind/ web} {found at /kind/ Pod}]" {
		t.Errorf("got detail %s", got)
	}
}

// hardening is shaped like the Pod Security policies: mostly patterns, and a loop with conditions.
func hardening() []string {
	documents := []string{enginetest.PodRule(`
		preconditions: {all: [{key: "{{ request.operation || 'BACKGROUND' }}", operator: NotEquals, value: DELETE}]},
		validate: {foreach: [{list: "request.object.spec.[initContainers, containers][]",
			deny: {conditions: {all: [{key: ALL, operator: AnyNotIn, value: "{{ element.securityContext.capabilities.drop }}"}]}}}]}`)}
	for range 10 {
		documents = append(documents, enginetest.PodRule(`validate: {pattern: {spec: {=(hostPID): "false", containers: [{image: "!*:latest", =(securityContext): {=(runAsUser): ">0"}}]}}}`))
	}
	return documents
}

const hardened = `containers: [{image: "a:1", securityContext: {runAsUser: 1, capabilities: {drop: [ALL]}}}, {image: "b:1", securityContext: {capabilities: {drop: [ALL]}}}]`

func TestAReviewAllocatesLittleWhateverElseIsInTheSet(t *testing.T) {
	const ceiling = 45
	request, env := enginetest.Create(t, enginetest.Pod(hardened)), &policy.Env{}
	allocations := func(documents []string) float64 {
		set := enginetest.Set(t, documents...)
		if got := enginetest.Outcomes(set.Validate(t.Context(), request, env)); got != strings.Repeat("pass ", 10)+"pass" {
			t.Fatalf("got %s", got)
		}
		return testing.AllocsPerRun(20, func() { set.Validate(t.Context(), request, env) })
	}
	crowded := hardening()
	for i := range 200 {
		crowded = append(crowded, enginetest.ClusterPolicy(fmt.Sprintf(`rules: [{name: r, match: {resources: {kinds: [Kind%d]}}, validate: {deny: {}}}]`, i)))
	}
	if alone, amongOthers := allocations(hardening()), allocations(crowded); alone > ceiling || amongOthers > alone+1 {
		t.Errorf("%v allocations alone and %v among policies for other kinds; the ceiling is %d", alone, amongOthers, ceiling)
	}
}

func TestASetIsSafeForConcurrentUse(t *testing.T) {
	set := enginetest.Set(t, hardening()...)
	request := enginetest.Create(t, `{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: shop}, spec: {template: {spec: {`+hardened+`}}}}`)
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			if got := enginetest.Outcomes(set.Validate(t.Context(), request, &policy.Env{})); got != strings.Repeat("pass ", 10)+"pass" {
				t.Errorf("got %s", got)
			}
		})
	}
	all.Wait()
}

func BenchmarkValidate(b *testing.B) {
	set, request, env := enginetest.Set(b, hardening()...), enginetest.Create(b, enginetest.Pod(hardened)), &policy.Env{}
	b.ReportAllocs()
	for b.Loop() {
		set.Validate(b.Context(), request, env)
	}
}
