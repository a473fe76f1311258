package engine_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func TestWhatARuleUsesOfTheRequestIsNeverUnderstated(t *testing.T) {
	classic := func(variable string) string {
		return enginetest.ClusterPolicy(fmt.Sprintf(`rules: [{name: r, match: {any: [{resources: {kinds: [Pod]}, subjects: [{kind: Group, name: dev}]}]},
  generate: {apiVersion: v1, kind: ConfigMap, name: a, data: {data: {a: "{{ %s }}"}}}}]`, variable))
	}
	cel := func(expression string) string {
		return generatingPolicy(fmt.Sprintf(`matchConditions: [{name: c, expression: "'dev' in request.userInfo.groups"}], generate: [{expression: "%s == ''"}]`, expression))
	}
	inContext := func(jmesPath string) string {
		return strings.Replace(classic("v"), "generate:", fmt.Sprintf("context: [{name: v, variable: {jmesPath: %q}}], generate:", jmesPath), 1)
	}
	for document, want := range map[string]policy.RequestUse{
		classic("request.name"):                                policy.UsesNothing,
		classic("request.userInfo.username"):                   policy.UsesUsername,
		classic("serviceAccountName"):                          policy.UsesUsername,
		classic("request.userInfo"):                            policy.UsesAnything,
		classic("request.userInfo.groups[0]"):                  policy.UsesAnything,
		classic("request.clusterRoles"):                        policy.UsesAnything,
		classic("request.oldObject.kind"):                      policy.UsesAnything,
		classic("request.options.{{ request.name }}"):          policy.UsesAnything,
		classic("request.{{ request.name }}"):                  policy.UsesAnything,
		classic("request.object.data.{{ request.name }}"):      policy.UsesNothing,
		inContext("request.userInfo.extra.{{ request.name }}"): policy.UsesAnything,
		inContext("request.options.{{ request.name }}"):        policy.UsesAnything,
		inContext("request.object.data.{{ request.name }}"):    policy.UsesNothing,
		cel("request.?name.orValue('')"):                       policy.UsesNothing,
		cel("request.?uid.orValue('')"):                        policy.UsesAnything,
		cel("string(request.?options.hasValue())"):             policy.UsesAnything,
		cel("dyn(request)['options']"):                         policy.UsesAnything,
		cel("dyn(request)['userInfo'].username"):               policy.UsesAnything,
		cel("[request][0].uid"):                                policy.UsesAnything,
		cel("request.name"):                                    policy.UsesNothing,
		cel("request.userInfo.username"):                       policy.UsesUsername,
		cel("request.userInfo.username + request.uid"):         policy.UsesAnything,
		cel("request.userInfo.groups[0]"):                      policy.UsesAnything,
	} {
		if effect := enginetest.Compile(t, document).Info().Rules[0].Effect; effect.Uses != want || !effect.NeedsRequest {
			t.Errorf("got %d, want %d for %s", effect.Uses, want, document)
		}
	}
}
