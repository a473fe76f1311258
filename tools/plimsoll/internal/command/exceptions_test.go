package command_test

import (
	"strings"
	"testing"
)

func TestLintWarnsOfAMisspeltNameInAnException(t *testing.T) {
	files{
		"policy.yaml": needsTeam(), "right.yaml": exception,
		"policy-name.yaml": strings.Replace(exception, "needs-team", "need-team", 1),
		"rule-name.yaml":   strings.Replace(exception, "[rule]", "[rules]", 1),
	}.enter(t)
	run("lint policy.yaml policy-name.yaml").has(t, 0, `no ClusterPolicy is named "need-team"; did you mean "needs-team"?`)
	run("lint policy.yaml rule-name.yaml").has(t, 0, `ClusterPolicy "needs-team" has no rule "rules"; did you mean "rule"?`)
	for _, line := range []string{"lint policy.yaml right.yaml", "lint policy-name.yaml"} {
		if got := run(line); got.Code != 0 || strings.Contains(got.Stdout, "ClusterPolicy is named") || strings.Contains(got.Stdout, "has no rule") {
			t.Errorf("%s: got %+v", line, got)
		}
	}
}
