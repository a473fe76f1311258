package clusterpolicy_test

import (
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func validate(t *testing.T, document string, request *policy.Request) []policy.Result {
	t.Helper()
	return enginetest.Set(t, document).Validate(t.Context(), request, enginetest.NewCluster(t).Env())
}

func expect(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %q\nwant %q", what, got, want)
	}
}

func TestOperators(t *testing.T) {
	for _, c := range []struct {
		key, operator, value string
		holds                bool
	}{
		{`web-1`, "Equals", `"web-*"`, true},
		{`"web-*"`, "Equals", `web-1`, false},
		{`1h`, "Equals", `3600`, true},
		{`1Gi`, "Equals", `1024Mi`, true},
		{`5`, "Equals", `"5"`, true},
		{`"5"`, "Equals", `5`, true},
		{`true`, "Equals", `"true"`, true},
		{`[a, {b: 1}]`, "Equals", `[a, {b: 1.0}]`, true},
		{`a`, "NotEquals", `[a]`, true},
		{`null`, "NotEquals", `a`, true},
		{`[a, b]`, "AnyIn", `[c, "b*"]`, true},
		{`"b*"`, "AnyIn", `[bc]`, true},
		{`[a, b, c, d, "e*", 6]`, "AllIn", `[a, "?", ef]`, true},
		{`[a, b, c, d, "e*", 6]`, "AllIn", `[a, b, c, d, ef]`, false},
		{`[` + strings.Repeat("a,", 5000) + `]`, "AnyIn", `[` + strings.Repeat("b,", 5000) + `]`, false},
		{`b`, "AnyIn", `'["a", "b"]'`, true},
		{`[80, 9000]`, "AnyIn", `1-1024`, true},
		{`[80, 9000]`, "AllIn", `1-1024`, false},
		{`[]`, "AllIn", `[a]`, true},
		{`[80, 9000]`, "AnyNotIn", `1-1024`, true},
		{`[a]`, "AnyNotIn", `1-1024`, true},
		{`[true, false]`, "AnyNotIn", `true`, true},
		{`[]`, "AnyNotIn", `[a]`, false},
		{`a`, "AnyNotIn", `null`, false},
		{`[a, b]`, "AllNotIn", `[b]`, false},
		{`[a, b]`, "AllNotIn", `[c]`, true},
		{`a`, "In", `["a*"]`, true},
		{`[a, b]`, "In", `["*"]`, false},
		{`[a, b]`, "NotIn", `[a]`, true},
		{`a`, "NotIn", `b`, true},
		{`2Gi`, "GreaterThan", `1500Mi`, true},
		{`90s`, "GreaterThan", `60`, true},
		{`"10"`, "GreaterThan", `9`, true},
		{`1.10.0`, "GreaterThan", `1.9.0`, true},
		{`9007199254740993`, "GreaterThan", `9007199254740992`, true},
		{`5`, "LessThanOrEquals", `"5"`, true},
		{`a`, "LessThan", `b`, false},
		{`1e30`, "DurationGreaterThan", `1h`, true},
		{`30m`, "DurationLessThanOrEquals", `1800`, true},
	} {
		document := enginetest.PodRule(`validate: {deny: {conditions: [{key: "{{ request.object.spec.key }}", operator: ` + c.operator + `, value: ` + c.value + `}]}}`)
		want := map[bool]string{true: "fail", false: "pass"}[c.holds]
		expect(t, c.key+" "+c.operator+" "+c.value, enginetest.Outcomes(validate(t, document, enginetest.Create(t, enginetest.Pod("key: "+c.key)))), want)
	}
}

func TestValidationMessages(t *testing.T) {
	const (
		yes  = `{key: 1, operator: Equals, value: 1, message: held}`
		no   = `{key: 1, operator: Equals, value: 2, message: missed}`
		lost = `{key: "{{ request.object.lost }}", operator: Equals, value: 1}`
		each = `list: request.object.spec.containers`
	)
	pod := enginetest.Pod(`note: "{{ request.name }}", quote: "it's", containers: [{name: a, image: "a:1", port: 1}, null, {name: b, image: "example.com/team/b"}]`)
	for fields, want := range map[string]string{
		`validate: {deny: {}}`:                      "fail: validation error: rule r failed",
		`validate: {deny: {conditions: {any: []}}}`: "pass: validation rule 'r' passed.",
		`validate: {message: m, deny: {conditions: {any: [` + no + `,` + yes + `], all: [` + yes + `]}}}`: "fail: m; held; held",
		`validate: {deny: {conditions: [` + lost + `]}}`:                                                  `error: failed to check deny conditions: in a condition's key: failed to resolve request.object.lost: Unknown key "lost" in path`,
		`preconditions: [` + no + `,` + lost + `], validate: {deny: {}}`:                                  "skip: preconditions not met; missed",
		`validate: {pattern: {spec: {a: 1}}}`:                                                             "fail: validation error: rule r failed at path /spec/a/",
		`validate: {message: "No {{ request.name }}.", pattern: {spec: {a: 1}}}`:                          "fail: validation error: No web. rule r failed at path /spec/a/",
		`validate: {pattern: {metadata: {labels: {app: "{{ request.name }}"}}}}`:                          "pass: validation rule 'r' passed.",
		`validate: {pattern: {metadata: {name: "w*", labels: {app: "$(./../../name)"}}}}`:                 "pass: validation rule 'r' passed.",
		`validate: {pattern: {(kind): Job, a: 1}}`:                                                        "skip: conditional anchor mismatch at path /kind/",
		`validate: {message: m, anyPattern: [{a: 1}, {(kind): Job}, {b: 1}]}`:                             "fail: validation error: m. rule r[0] failed at path /a/ rule r[2] failed at path /b/",
		`validate: {anyPattern: [{a: 1}, {kind: Pod}]}`:                                                   "pass: validation rule 'r' anyPattern[1] passed.",

		`validate: {message: '{{ request.object.spec.note }}, {{- request.object.spec.note }}, \{{ a }}', deny: {}}`: "fail: {{ request.name }}, {{ request.name }}, {{ a }}",
		`validate: {message: '{{ request.name }} {{ request.lost }} $(HOME)', deny: {}}`:                             "fail: web {{ request.lost }} $(HOME)",
		`validate: {message: "is {{ request.object.metadata.{{ to_lower('LABELS') }} }}", deny: {}}`:                 `fail: is {"app":"web"}`,
		`validate: {message: "{{ to_upper('{{ request.object.spec.quote }}') }}", deny: {}}`:                         "fail: IT'S",
		`validate: {message: "{{ images.containers.*.[registry, path, name, tag] }}", deny: {}}`:                     `fail: [["docker.io","a","a","1"],["example.com","team/b","b","latest"]]`,

		`validate: {foreach: [{` + each + `, pattern: {name: "?"}}]}`:                                                                       "pass: rule passed",
		`validate: {message: "{{ elementIndex }}", foreach: [{` + each + `, pattern: {name: a}}]}`:                                          "fail: validation failure: validation error: 2. rule r failed at path /name/",
		`validate: {foreach: [{` + each + `, elementScope: false, pattern: {kind: Pod}}]}`:                                                  "pass: rule passed",
		`validate: {foreach: [{list: request.object.lost, deny: {}}]}`:                                                                      "",
		`validate: {foreach: [{` + each + `, preconditions: [` + lost + `], deny: {}}]}`:                                                    "",
		`validate: {message: "{{ element0.name }}{{ element }}", foreach: [{` + each + `, foreach: [{list: "[element.port]", deny: {}}]}]}`: "fail: validation failure: validation failure: a1",
		`validate: {foreach: [{list: "['a']", elementScope: true, deny: {}}]}`:                                                              "error: validation failure: failed to process foreach: elementScope is true, but an element is not an object",
	} {
		expect(t, fields, enginetest.Verdicts(validate(t, enginetest.PodRule(fields), enginetest.Create(t, pod))), want)
	}
}

func TestOnlyAMissingListIsPassedOver(t *testing.T) {
	const words = `validate: {foreach: [{list: "split(request.object.spec.note, ',')", deny: {}}]}`
	pod := enginetest.Pod("note: 1")
	expect(t, "creation", enginetest.Outcomes(validate(t, enginetest.PodRule(words), enginetest.Create(t, pod))), "error")
	expect(t, "deletion", enginetest.Outcomes(validate(t, enginetest.PodRule(words), enginetest.Delete(t, pod))), "")
}

func TestAClusterScopedObjectHasAnEmptyNamespace(t *testing.T) {
	document := enginetest.ClusterPolicy(`rules: [{name: r, match: {resources: {kinds: [Node]}}, validate: {message: "[{{ request.namespace }}]", deny: {}}}]`)
	expect(t, "message", enginetest.Verdicts(validate(t, document, enginetest.Create(t, `{apiVersion: v1, kind: Node, metadata: {name: a}}`))), "fail: []")
}

func TestDeletion(t *testing.T) {
	request := enginetest.Delete(t, enginetest.Pod("containers: [{name: a}]"))
	for fields, want := range map[string]string{
		`validate: {pattern: {a: 1}}`:                                                       "",
		`validate: {podSecurity: {level: restricted}}`:                                      "",
		`validate: {foreach: [{list: request.object.spec.containers, deny: {}}]}`:           "",
		`validate: {foreach: [{list: request.oldObject.spec.containers, pattern: {a: 1}}]}`: "fail: validation failure: validation error: rule r failed at path /a/",
		`validate: {message: "keep {{ request.object.metadata.name }}", deny: {}}`:          "fail: keep web",
	} {
		expect(t, fields, enginetest.Verdicts(validate(t, enginetest.PodRule(fields), request)), want)
	}
}

func TestExistingViolations(t *testing.T) {
	const tooMany = `context: [{name: count, variable: {jmesPath: request.object.spec.count}}], validate: {deny: {conditions: [{key: "{{ count }}", operator: GreaterThan, value: 3}]}`
	selecting := func(filter string) string {
		return enginetest.ClusterPolicy(`validationFailureAction: Enforce, rules: [{name: r, match: ` + filter + `, validate: {deny: {}}}]`)
	}
	for _, c := range []struct{ name, document, old, want string }{
		{"it failed before", enginetest.PodRule(tooMany + "}"), "count: 4", "skip"},
		{"variables are worked out again for the old object", enginetest.PodRule(tooMany + "}"), "count: 2", "fail"},
		{"the old object gives an error", enginetest.PodRule(tooMany + "}"), "", "fail"},
		{"turned off", enginetest.PodRule(tooMany + ", allowExistingViolations: false}"), "count: 4", "fail"},
		{"audit reports it anyway", enginetest.PodRule(tooMany + ", failureAction: Audit}"), "count: 4", "fail"},
		{"the rule has preconditions", enginetest.PodRule("preconditions: [{key: a, operator: Equals, value: a}], " + tooMany + "}"), "count: 4", "fail"},
		{"the rule excludes some user", enginetest.PodRule("exclude: {subjects: [{kind: User, name: bob}]}, " + tooMany + "}"), "count: 4", "fail"},
		{"the rule excludes the nodes", enginetest.PodRule("exclude: {subjects: [{kind: Group, name: 'system:nodes'}]}, " + tooMany + "}"), "count: 4", "skip"},
		{"the rule is about updates", selecting(`{resources: {kinds: [Pod], operations: [UPDATE]}}`), "", "fail"},
		{"the rule is about a user", selecting(`{resources: {kinds: [Pod]}, subjects: [{kind: User, name: alice}]}`), "", "fail"},
	} {
		expect(t, c.name, enginetest.Outcomes(validate(t, c.document, enginetest.Update(t, enginetest.Pod(c.old), enginetest.Pod("count: 5")))), c.want)
	}
}

func TestFailureActionIsTheFirstFound(t *testing.T) {
	const enforceShop, auditProd = `[{action: Enforce, namespaces: ["sh*"]}]`, `[{action: Audit, namespaceSelector: {matchLabels: {tier: prod}}}]`
	cluster := enginetest.NewCluster(t, `{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: prod}}}`)
	for _, c := range []struct {
		spec, rule string
		want       policy.Actions
	}{
		{``, ``, policy.Audit},
		{`emitWarning: true,`, ``, policy.Audit | policy.Warn},
		{`validationFailureAction: enforce,`, ``, policy.Deny},
		{`validationFailureAction: Enforce, validationFailureActionOverrides: ` + auditProd + `,`, ``, policy.Audit},
		{`validationFailureActionOverrides: ` + enforceShop + `,`, `failureAction: Audit,`, policy.Audit},
		{``, `failureAction: Audit, failureActionOverrides: ` + enforceShop + `,`, policy.Deny},
		{``, `failureActionOverrides: [{action: Enforce, namespaces: [shop], namespaceSelector: {matchLabels: {tier: dev}}}],`, policy.Audit},
	} {
		set := enginetest.Set(t, enginetest.ClusterPolicy(c.spec+`rules: [{name: r, match: {resources: {kinds: [Pod]}}, validate: {`+c.rule+`deny: {}}}]`))
		if got := set.Validate(t.Context(), enginetest.Create(t, enginetest.Pod("")), cluster.Env())[0].Actions; got != c.want {
			t.Errorf("%s %s: got actions %b, want %b", c.spec, c.rule, got, c.want)
		}
	}
}

func TestApplyRulesOneStopsAtTheFirstRuleThatApplies(t *testing.T) {
	const match = `match: {resources: {kinds: [Pod]}}`
	document := enginetest.ClusterPolicy(`applyRules: One, rules: [
		{name: a, ` + match + `, validate: {pattern: {(kind): Job}}},
		{name: b, ` + match + `, validate: {pattern: {kind: Pod}}},
		{name: c, ` + match + `, validate: {deny: {}}}]`)
	expect(t, "outcomes", enginetest.Outcomes(validate(t, document, enginetest.Create(t, enginetest.Pod("")))), "skip pass")
}
