package clusterpolicy_test

import (
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
)

func exception(name, spec string) string {
	return `{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: ` + name + `, namespace: trusted}, spec: {` + spec + `}}`
}

const (
	forRule = `exceptions: [{policyName: p, ruleNames: ["r*"]}], `
	forPods = forRule + `match: {any: [{resources: {kinds: [Pod]}}]}, `
)

func TestExceptions(t *testing.T) {
	named := func(name, namespace string) string {
		return forRule + `match: {any: [{resources: {kinds: [Pod], names: [` + name + `], namespaces: [` + namespace + `]}}]}`
	}
	for _, c := range []struct {
		name  string
		specs []string
		want  string
	}{
		{"it matches", []string{named("web", "shop")}, "skip: rule is skipped due to policy exception trusted/a"},
		{"both match", []string{forPods, forPods}, "skip: rule is skipped due to policy exception trusted/a, trusted/b"},
		{"two half matches are none", []string{named("web", "bank"), named("db", "shop")}, "fail: no"},
		{"another rule", []string{`exceptions: [{policyName: p, ruleNames: [s]}, {policyName: q, ruleNames: [r]}], match: {resources: {kinds: [Pod]}}`}, "fail: no"},
		{"a Policy of the same name", []string{`exceptions: [{policyName: shop/p, ruleNames: [r]}], match: {resources: {kinds: [Pod]}}`}, "fail: no"},
		{"another user", []string{forRule + `match: {all: [{resources: {kinds: [Pod]}}, {subjects: [{kind: User, name: bob}]}]}`}, "fail: no"},
		{"its conditions hold", []string{forPods + `conditions: {all: [{key: "{{ request.name }}", operator: Equals, value: web}]}`}, "skip: rule is skipped due to policy exception trusted/a"},
		{"its conditions give an error", []string{forPods + `conditions: {all: [{key: "{{ request.lost }}", operator: NotEquals, value: a}]}`}, "fail: no"},
		{"it waives only controls", []string{forPods + `podSecurity: [{controlName: Sysctls}]`}, "fail: no"},
	} {
		documents := []string{enginetest.PodRule(`validate: {message: "no", deny: {}}`)}
		for i, spec := range c.specs {
			documents = append(documents, exception(string(rune('a'+i)), spec))
		}
		expect(t, c.name, enginetest.Verdicts(enginetest.Set(t, documents...).Validate(t.Context(), enginetest.Create(t, enginetest.Pod("")), enginetest.NewCluster(t).Env())), c.want)
	}
}
