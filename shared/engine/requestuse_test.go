package engine_test

import (
	"fmt"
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
	for document, want := range map[string]policy.RequestUse{
		classic("request.name"):                        policy.UsesNothing,
		classic("request.userInfo.username"):           policy.UsesUsername,
		classic("serviceAccountName"):                  policy.UsesUsername,
		classic("request.userInfo"):                    policy.UsesAnything,
		classic("request.userInfo.groups[0]"):          policy.UsesAnything,
		classic("request.clusterRoles"):                policy.UsesAnything,
		classic("request.oldObject.kind"):              policy.UsesAnything,
		cel("request.name"):                            policy.UsesNothing,
		cel("request.userInfo.username"):               policy.UsesUsername,
		cel("request.userInfo.username + request.uid"): policy.UsesAnything,
		cel("request.userInfo.groups[0]"):              policy.UsesAnything,
	} {
		if effect := enginetest.Compile(t, document).Info().Rules[0].Effect; effect.Uses != want || !effect.NeedsRequest {
			t.Errorf("got %d, want %d for %s", effect.Uses, want, document)
		}
	}
}
