package engine_test

import (
	"fmt"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
)

func TestAPolicySaysWhereItCalls(t *testing.T) {
	entry := func(source string) string {
		return enginetest.PodRule(`context: [{name: v, ` + source + `}], validate: {deny: {}}`)
	}
	cel := func(expression string) string {
		return `{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: p}, spec: {validations: [{expression: "` + expression + ` == 1"}],
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}}}`
	}
	for document, want := range map[string]string{
		entry(`apiCall: {service: {url: "https://check.example:8443/{{ request.name }}"}}`): "[{false https://check.example:8443}]",
		entry(`apiCall: {service: {url: "https://check.example"}}`):                         "[{false https://check.example}]",
		entry(`imageRegistry: {reference: "registry.example/app:{{ request.name }}"}`):      "[{true https://registry.example}]",
		entry(`imageRegistry: {reference: "{{ request.name }}"}`):                           "[{true }]",
		entry(`apiCall: {urlPath: /api/v1/pods}`):                                           "[]",
		cel(`http.Get('https://check.example/' + object.metadata.name)`):                    "[{false https://check.example}]",
		cel(`http.Get('https://check' + object.metadata.name)`):                             "[{false }]",
		cel(`http.Client('ca').Post('http://check.example', {})`):                           "[{false http://check.example}]",
		cel(`image.GetMetadata(object.data.image)`):                                         "[{true }]",
	} {
		if got := fmt.Sprint(enginetest.Compile(t, document).Info().Calls); got != want {
			t.Errorf("%s: got %s, want %s", document, got, want)
		}
	}
}
