package clusterpolicy_test

import (
	"fmt"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func TestADefaultDoesNotStandInForAMissingImage(t *testing.T) {
	cluster := stocked(t)
	cluster.Err = fmt.Errorf("image app: %w", policy.ErrNotFound)
	document := showing(`{name: data, imageRegistry: {reference: app}}, {name: v, variable: {jmesPath: data.configData.config.User, default: app}}`)
	results := enginetest.Set(t, document).Validate(t.Context(), enginetest.Create(t, enginetest.Pod("")), cluster.Env())
	expect(t, "the outcome", enginetest.Outcomes(results), "error")
}

func TestAForeachDoesNotPassOverAMissingImage(t *testing.T) {
	const data = `context: [{name: data, imageRegistry: {reference: app}}], `
	const isRoot = `[{key: "{{ data.configData.config.User || 'app' }}", operator: Equals, value: root}]`
	for _, rule := range []string{
		data + `validate: {foreach: [{list: data.manifest.layers, deny: {}}]}`,
		data + `validate: {foreach: [{list: "data.manifest.layers || request.object.spec.none", deny: {}}]}`,
		`validate: {foreach: [{list: "[request.name]", ` + data + `preconditions: {all: ` + isRoot + `}, deny: {}}]}`,
		`validate: {foreach: [{list: "[request.name]", ` + data + `deny: {conditions: {all: ` + isRoot + `}}}]}`,
		data + `mutate: {foreach: [{list: data.manifest.layers, patchStrategicMerge: {metadata: {labels: {a: b}}}}]}`,
		`mutate: {foreach: [{list: "[request.name]", ` + data + `preconditions: {all: ` + isRoot + `}, patchStrategicMerge: {metadata: {labels: {a: b}}}}]}`,
	} {
		cluster := stocked(t)
		cluster.Err = fmt.Errorf("image app: %w", policy.ErrNotFound)
		set, request := enginetest.Set(t, enginetest.PodRule(rule)), enginetest.Create(t, enginetest.Pod(""))
		_, results := set.Mutate(t.Context(), request, cluster.Env())
		expect(t, rule, enginetest.Outcomes(append(results, set.Validate(t.Context(), request, cluster.Env())...)), "error")
	}
}
