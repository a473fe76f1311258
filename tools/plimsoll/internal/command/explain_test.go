package command_test

import (
	"strings"
	"testing"
)

func TestExplain(t *testing.T) {
	files{
		"policies.yaml": stream(
			setsLabel("tier", "tier", "web"),
			needsTeam(),
			strings.Replace(needsTeam(), "needs-team", "strict-team", 1),
			passesIf("request.object.metadata.name", "web"),
			celPolicy("ValidatingPolicy", "services", "services", "validations: [{expression: 'true'}]"),
		),
		"prod.yaml": strings.Replace(needsTeam(), "[Pod]", "[Pod], namespaces: [prod]", 1),
		"pod.yaml":  pod("name: web"), "exception.yaml": exception,
	}.enter(t)
	const explain = "explain policies.yaml -r pod.yaml -e exception.yaml"
	run(explain).is(t, 0, `
Pod/default/web (pod.yaml:1)
  PASS tier/rule
    mutated Pod/web in namespace default
    adds /metadata/labels: {"tier":"web"}
  FAIL strict-team/rule (the request is denied)
    Name a team.
    metadata.labels.team: wanted a non-empty value, found nothing
  Not shown: 1 passed, 1 skipped, 1 did not match. --all shows every rule.
`, notDefaulted)
	run(explain+" --all").is(t, 0, `
Pod/default/web (pod.yaml:1)
  PASS tier/rule
    mutated Pod/web in namespace default
    @@ -1,6 +1,8 @@
     apiVersion: v1
     kind: Pod
     metadata:
    +  labels:
    +    tier: web
       name: web
       namespace: default
     spec:
  SKIP needs-team/rule
    rule is skipped due to policy exception policies/spare
    exception: policies/spare
  FAIL strict-team/rule
    validation error: Name a team. rule rule failed at path /metadata/labels/team/
    metadata.labels.team: wanted a non-empty value, found nothing
    value: wanted at /metadata/labels/team/ = "?*"
    value: found at /metadata/labels/team/ = null
    path: /metadata/labels/team/
    effect: the request is denied
  PASS p/rule
    validation rule 'rule' passed.
    value: request.object.metadata.name = "web"
  NO MATCH services
    the rule is for services (CREATE, UPDATE, DELETE, CONNECT)
`, notDefaulted)
	run("explain prod.yaml -r pod.yaml").has(t, 0, "NO MATCH needs-team/rule\n", "namespaces")
	run(explain+" -o json").has(t, 0, `"mismatches": [
      {
        "field": "metadata.labels.team",
        "wanted": "a non-empty value",
        "found": "nothing"`, `"result": "no match"`, `"path": "/metadata/labels/team/"`, `"expression": "request.object.metadata.name",
        "value": "web"`, `"exceptions": [
      "policies/spare"`)
}

func TestExplainSaysWhyRulesDidNotMatchIfNothingFails(t *testing.T) {
	files{
		"policies.yaml": stream(
			strings.Replace(needsTeam(), "[Pod]", "[Pod], namespaces: [prod]", 1),
			passesIf("request.object.metadata.name", "web"),
			celPolicy("ValidatingPolicy", "services", "services", "validations: [{expression: 'true'}]"),
			celPolicy("ValidatingPolicy", "secrets", "secrets", "validations: [{expression: 'true'}]"),
		),
		"pod.yaml": pod("name: web"),
	}.enter(t)
	run("explain policies.yaml -r pod.yaml").is(t, 0, `
Pod/default/web (pod.yaml:1)
  NO MATCH needs-team/rule
    not selected by match: namespaces wants [prod], got default
  Not shown: 1 passed, 2 did not match. --all shows every rule.
`, notDefaulted)
}
