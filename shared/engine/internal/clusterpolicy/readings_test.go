package clusterpolicy_test

import (
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

func when(key, operator, value string) string {
	return `[{key: ` + key + `, operator: ` + operator + `, value: ` + value + `}]`
}

func denyIf(key, operator, value string) string {
	return `validate: {deny: {conditions: ` + when(key, operator, value) + `}}`
}

func TestConditionsDoNotMisread(t *testing.T) {
	const (
		x       = `"{{ request.object.spec.note }}"`
		lost    = `"{{ request.object.spec.lost[0] || request.object.spec.lost }}"`
		noList  = `"{{ request.object.spec.lost[].name }}"`
		allowed = `"{{ split(teams.data.allowed, ' | ') }}"`
	)
	for _, c := range []struct{ note, key, operator, value, want string }{
		{`500m`, x, "GreaterThan", `2`, "pass"},
		{`500m`, x, "LessThan", `1`, "fail"},
		{`1Gi`, x, "GreaterThan", `1000000`, "fail"},
		{`500m`, x, "Equals", `0.5`, "fail"},
		{`90m`, x, "GreaterThan", `1h`, "fail"},
		{`1h`, x, "GreaterThan", `"0"`, "fail"},
		{`1.5`, x, "GreaterThan", `1s`, "fail"},
		{`"7200"`, x, "DurationGreaterThan", `1h`, "fail"},
		{`60%`, x, "GreaterThan", `50%`, "fail"},
		{`v3.1`, x, "GreaterThan", `2.0.0`, "fail"},
		{`30d`, x, "GreaterThan", `8h`, "error"},
		{`NaN`, x, "GreaterThan", `5`, "error"},
		{`60%`, x, "GreaterThan", `5`, "pass"},
		{`""`, x, "GreaterThan", `5`, "pass"},
		{`""`, `"{{ request.object.spec.note || 'none' }}"`, "GreaterThan", `5`, "pass"},
		{`"123"`, x, "Equals", `"?*"`, "fail"},
		{`"true"`, x, "Equals", `true`, "fail"},

		{`{port: http}`, `"{{ request.object.spec.note.port }}"`, "LessThan", `1024`, "pass"},
		{`{targetPort: http}`, `"{{ copied.targetPort }}"`, "LessThan", `1024`, "pass"},
		{`{port: "no name"}`, `"{{ copied.port }}"`, "LessThan", `1024`, "error"},
		{`http`, x, "LessThan", `1024`, "error"},

		{`90m`, x, "GreaterThan", `3600`, "fail"},
		{`30m`, x, "GreaterThan", `3600`, "pass"},
		{`60m`, x, "Equals", `3600`, "fail"},
		{`{timeout: 5m}`, `"{{ copied.timeout }}"`, "GreaterThan", `30`, "fail"},
		{`{timeout: 5m}`, `"{{ copied.timeout }}"`, "LessThan", `30`, "pass"},
		{`{cpu: 500m}`, `"{{ copied.cpu }}"`, "GreaterThan", `64`, "pass"},

		{`b`, x, "AnyIn", `"['a','b']"`, "fail"},
		{`"no"`, x, "AnyNotIn", `"[*.a, no ]"`, "pass"},
		{`"a,b"`, x, "AnyIn", `"['a,b', c]"`, "fail"},
		{`b`, x, "AnyIn", `"['a','b'"`, "error"},
		{`b`, x, "AnyIn", `"[draft]*"`, "pass"},
		{`["[::1]", a]`, x, "AnyIn", `"[::1]"`, "fail"},

		{`1`, x, "AnyNotIn", `"0"`, "fail"},
		{`0`, x, "AnyNotIn", `"0"`, "pass"},
		{`[0]`, x, "AllIn", `0`, "fail"},
		{`false`, x, "AllNotIn", `"true"`, "fail"},
		{`true`, x, "In", `[true]`, "fail"},
		{`22`, x, "AnyNotIn", `"[80, 443]"`, "fail"},
		{`ab`, x, "AnyIn", `'["a*"]'`, "fail"},

		{`a`, lost, "AnyNotIn", `[a]`, "fail"},
		{`a`, lost, "AnyNotIn", `[a, ""]`, "pass"},
		{`a`, lost, "NotEquals", `true`, "fail"},
		{`a`, lost, "NotEquals", `""`, "pass"},
		{`a`, lost, "Equals", `""`, "fail"},
		{`a`, lost, "Equals", `"*"`, "pass"},
		{`a`, noList, "AnyNotIn", `[a]`, "pass"},
		{`a`, noList, "AllNotIn", `[a]`, "pass"},
		{`a`, `'{{ request.object.spec.lost[].path || "" }}'`, "AllNotIn", `[a]`, "pass"},
		{`a`, `ALL`, "AnyNotIn", noList, "fail"},
		{`a`, x, "AnyNotIn", lost, "pass"},
		{`a`, `"{{ request.oldObject.spec.note }}"`, "NotEquals", x, "pass"},

		{`["*"]`, x, "AnyNotIn", `[get, list]`, "fail"},
		{`[get, get, get, get, "g?t"]`, x, "AnyNotIn", `[get]`, "fail"},
		{`"*"`, `"{{ copied }}"`, "NotIn", `[get]`, "fail"},
		{`["*"]`, x, "AnyIn", `[delete]`, "fail"},
		{`["*"]`, `delete`, "AnyIn", x, "fail"},
		{`["*"]`, `ALL`, "AnyNotIn", x, "fail"},
		{`'["\u002a"]'`, `ALL`, "AnyNotIn", x, "fail"},
		{`"*"`, `ours`, "NotEquals", x, "fail"},
		{`"*"`, `"*"`, "NotEquals", x, "pass"},
		{`["*"]`, x, "NotEquals", `["*"]`, "pass"},
		{`["*.a"]`, x, "AnyNotIn", `["*.a"]`, "pass"},
		{`["*"]`, `"{{ request.object.spec.note[?contains(@, '*')] }}"`, "AnyNotIn", `[get]`, "fail"},
		{`"*"`, `"{{ request.object.spec.note || teams.data.private }}"`, "AnyNotIn", `[get]`, "fail"},
		{`[a1, b1]`, x, "AnyNotIn", allowed, "pass"},
		{`[A=1]`, `"A=*"`, "AnyNotIn", x, "pass"},
		{`w`, `web`, "NotEquals", `"{{ copied }}*"`, "pass"},
		{`"?"`, `web`, "NotEquals", `"{{ copied }}*"`, "fail"},
		{`w`, `web`, "NotEquals", `"{{ join('', [copied, '*']) }}"`, "pass"},
		{`allowed`, `a1`, "AnyNotIn", `"{{ split(lookup(teams.data, copied), ' | ') }}"`, "pass"},
	} {
		set := enginetest.Set(t, enginetest.PodRule(privateContext+"], "+denyIf(c.key, c.operator, c.value)))
		got := enginetest.Outcomes(set.Validate(t.Context(), enginetest.Create(t, enginetest.Pod("note: "+c.note)), withTeams(t).Env()))
		expect(t, c.key+" "+c.operator+" "+c.value+" with "+c.note, got, c.want)
	}
}

func TestARequestersWildcardEarnsNothing(t *testing.T) {
	isTrusted := when(`"`+note+`"`, "AnyIn", `[trusted]`)
	mutation := enginetest.Set(t, enginetest.PodRule(`preconditions: `+isTrusted+`, mutate: {patchStrategicMerge: {spec: {out: set}}}`))
	exception := enginetest.Set(t, enginetest.PodRule(`validate: {deny: {}}`), `{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e, namespace: shop},
		spec: {exceptions: [{policyName: p, ruleNames: [r]}], match: {any: [{resources: {kinds: [Pod]}}]}, conditions: {all: `+isTrusted+`}}}`)
	cleanup := enginetest.Set(t, `{apiVersion: kyverno.io/v2, kind: ClusterCleanupPolicy, metadata: {name: c}, spec: {schedule: "0 0 * * *",
		match: {any: [{resources: {kinds: [Pod]}}]}, conditions: {all: `+when(`"{{ target.spec.note }}"`, "AnyIn", `[trusted]`)+`}}}`)
	for text, want := range map[string]string{"trusted": "set skip pass", "*": " fail fail"} {
		request, env := noting(t, text), withTeams(t).Env()
		object, _ := mutation.Mutate(t.Context(), request, env)
		expect(t, text, jsonvalue.String(object, "spec", "out")+" "+enginetest.Outcomes(exception.Validate(t.Context(), request, env))+
			" "+enginetest.Outcomes(cleanup.Select(t.Context(), request, env)), want)
	}
}

func TestAConditionInDoubtReleasesNothing(t *testing.T) {
	const deleted, kept = "pass", "fail"
	for _, c := range []struct{ field, holds, operator, value, want string }{
		{"x", `90m`, "LessThan", `3600`, kept},
		{"x", `90m`, "LessThan", `"3600"`, kept},
		{"x", `90m`, "GreaterThan", `3600`, kept},
		{"x", `30m`, "LessThan", `3600`, deleted},
		{"x", `60m`, "NotEquals", `3600`, kept},
		{"ttl", `90m`, "LessThan", `3600`, kept},
		{"ttl", `90m`, "GreaterThan", `3600`, deleted},
		{"cpu", `500m`, "LessThan", `1`, deleted},
		{"x", `1M`, "GreaterThan", `3600`, kept},
		{"x", `1Gi`, "GreaterThan", `3600`, deleted},
		{"x", `v2`, "LessThan", `10`, kept},
		{"x", `"7"`, "LessThan", `10.0.0`, kept},
		{"x", `9.1.0`, "LessThan", `10.0.0`, deleted},
		{"x", `"7"`, "LessThan", `10`, deleted},

		{"x", `"1.10"`, "Equals", `1.1`, kept},
		{"x", `"5"`, "Equals", `5`, deleted},
		{"x", `a`, "NotEquals", `[a]`, kept},
		{"x", `a`, "NotEquals", `"[a]"`, kept},
		{"x", `[a]`, "NotEquals", `a`, kept},
		{"x", `a`, "NotEquals", `3`, kept},
		{"x", `true`, "NotEquals", `"True"`, kept},
		{"x", `a`, "NotEquals", `'{{ target.spec.lost || "" }}'`, kept},
		{"x", `""`, "NotEquals", `true`, deleted},
		{"x", `"false"`, "NotEquals", `true`, deleted},
		{"x", `a`, "NotEquals", `b`, deleted},
		{"x", `[a]`, "NotEquals", `[b]`, deleted},

		{"x", `a`, "AllNotIn", `'{"a":1}'`, kept},
		{"x", `a`, "AllNotIn", `"null"`, kept},
		{"x", `a`, "AnyNotIn", `"0"`, kept},
		{"x", `"5"`, "AnyNotIn", `"0"`, deleted},
		{"x", `[a, b]`, "AnyNotIn", `1-10`, kept},
		{"x", `a`, "AllNotIn", `1-10`, kept},
		{"x", `[5, 50]`, "AnyNotIn", `1-10`, deleted},
		{"x", `a`, "AnyNotIn", `"['a','b']"`, kept},
		{"x", `a`, "AllNotIn", `"[a, b]"`, kept},
		{"x", `c`, "AllNotIn", `"[a, b]"`, deleted},
		{"x", `a`, "AllNotIn", `"[a, b"`, "error"},
		{"x", `a`, "AnyNotIn", `"a,b"`, kept},
		{"x", `a`, "AnyNotIn", `[[a]]`, kept},
		{"x", `a`, "AnyNotIn", `[{name: a}]`, kept},
		{"x", `"1.10"`, "AnyNotIn", `[1.10]`, kept},
		{"x", `a`, "AnyNotIn", `[]`, deleted},
		{"x", `[a, c]`, "AnyNotIn", `[a, b]`, deleted},
	} {
		conditions := func(root string) string {
			return `match: {any: [{resources: {kinds: [Pod]}}]}, conditions: {all: ` +
				strings.ReplaceAll(when(`"{{ target.spec.`+c.field+` }}"`, c.operator, c.value), "target", root) + `}}}`
		}
		cleanup := enginetest.Set(t, `{apiVersion: kyverno.io/v2, kind: ClusterCleanupPolicy, metadata: {name: c}, spec: {schedule: "0 0 * * *", `+conditions("target"))
		exception := enginetest.Set(t, enginetest.PodRule(`validate: {deny: {}}`), `{apiVersion: kyverno.io/v2, kind: PolicyException,
			metadata: {name: e, namespace: shop}, spec: {exceptions: [{policyName: p, ruleNames: [r]}], `+conditions("request.object"))
		request, env := enginetest.Create(t, enginetest.Pod(c.field+": "+c.holds)), enginetest.NewCluster(t).Env()
		what := c.field + ": " + c.holds + " " + c.operator + " " + c.value
		expect(t, what, enginetest.Outcomes(cleanup.Select(t.Context(), request, env)), c.want)
		if got := enginetest.Outcomes(exception.Validate(t.Context(), request, env)); (got == "skip") != (c.want == deleted) {
			t.Errorf("%s: with an exception, got %s", what, got)
		}
	}
}

func TestAnImagesOwnTextIsNoWildcard(t *testing.T) {
	cluster := enginetest.NewCluster(t)
	cluster.Answer = map[string]any{"base": "*"}
	set := enginetest.Set(t, enginetest.PodRule(`context: [{name: built, imageRegistry: {reference: a}}], `+denyIf(`"{{ built.base }}"`, "AnyNotIn", `[b]`)))
	expect(t, "outcome", enginetest.Outcomes(set.Validate(t.Context(), noting(t, ""), cluster.Env())), "fail")
}

func TestNothingIsPassedOverUnread(t *testing.T) {
	for fields, want := range map[string]string{
		`validate: {foreach: [{list: "['next']", preconditions: ` + when(`"{{ semver_compare(element, '<2.0.0') }}"`, "Equals", "true") + `, deny: {}}]}`: "error",
		`imageExtractors: {Pod: [{path: /spec/steps/*, value: image, key: name}]}, ` + denyIf(`"{{ images.custom.*.name }}"`, "AnyIn", "[bad]"):           "fail",
	} {
		pod := enginetest.Pod(`steps: [{name: a, image: bad}, {name: a, image: good}]`)
		expect(t, fields, enginetest.Outcomes(validate(t, enginetest.PodRule(fields), enginetest.Create(t, pod))), want)
	}
}

func TestThreeBracesInAListAreASyntaxError(t *testing.T) {
	_, err := engine.Builtin().Compile(enginetest.JSON(t, enginetest.PodRule(`validate: {foreach: [{list: "{{{request}}", deny: {}}]}`)))
	if err == nil || !strings.Contains(err.Error(), "SyntaxError") {
		t.Errorf("got %v", err)
	}
}

func TestALongBareValueInAPatchIsWithinTheBudget(t *testing.T) {
	text := strings.Repeat("a", 2<<20+1)
	set := enginetest.Set(t, enginetest.PodRule(`mutate: {patchesJson6902: '[{op: add, path: /spec/out, value: `+note+`}]'}`))
	if object, results := set.Mutate(t.Context(), noting(t, text), withTeams(t).Env()); jsonvalue.String(object, "spec", "out") != text {
		t.Errorf("got %.300s", enginetest.Verdicts(results))
	}
}

func celChecking(expression string) string {
	return `{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: p}, spec: {validations: [{expression: "` + expression + `"}],
		matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}}}`
}

func TestCELCanAskWhetherAGlobalEntryExists(t *testing.T) {
	for expression, want := range map[string]string{"globalContext.Get('gone', 'count') == null": "pass", "!('a' in globalContext.Get('gone'))": "error"} {
		expect(t, expression, enginetest.Outcomes(validate(t, celChecking(expression), noting(t, ""))), want)
	}
}

func TestAnInvalidGlobalEntryIsNotAnAbsentOne(t *testing.T) {
	document := enginetest.JSON(t, `{apiVersion: kyverno.io/v2, kind: GlobalContextEntry, metadata: {name: banned}, spec: {}}`)
	_, cause := engine.Builtin().Compile(document)
	standIn := engine.Builtin().StandIn(document, cause)
	set := engine.NewSet([]*engine.Policy{standIn, enginetest.Compile(t, celChecking("globalContext.Get('banned') == null"))})
	got := enginetest.Verdicts(set.Validate(t.Context(), noting(t, ""), enginetest.NewCluster(t).Env()))
	if !strings.HasPrefix(got, "error") || !strings.Contains(got, `GlobalContextEntry "banned" is invalid`) {
		t.Errorf("got %s", got)
	}
	if !standIn.Info().Background {
		t.Error("scans would leave the entry out")
	}
}

func TestReadingsThatDifferFromKyvernosAreNoted(t *testing.T) {
	const condition = "spec.rules[0].validate.deny.conditions[0]"
	rule := enginetest.PodRule
	for document, want := range map[string]string{
		rule(`validate: {pattern: {spec: {a: [b, c]}}}`):                                  "spec.rules[0].validate.pattern.spec.a: every entry",
		rule(`validate: {pattern: {^(a): [{b: c}]}}`):                                     "spec.rules[0].validate.pattern.a: ^()",
		rule(denyIf(`"{{ request.object.rules[].verbs[] }}"`, "AnyNotIn", "[get]")):       condition + ": a * or ?",
		rule(denyIf(`"{{ request.object.spec.resources.limits.cpu }}"`, "LessThan", "2")): condition + ": beside a number",
		rule(denyIf(`"{{ request.object.owners[0].kind }}"`, "NotEquals", "Job")):         condition + ": null",
		rule(denyIf(`"{{ request.name }}"`, "AnyNotIn", `"0"`)):                           condition + ": a single number",
		rule(denyIf(`"{{ semver_compare(request.name, '>1.0.0') }}"`, "Equals", "true")):  condition + ".key: semver_compare",
		celChecking("image('a').tag() != 'b'"):                                            "spec.validations[0].expression: tag()",

		rule(`validate: {pattern: {spec: {containers: [{image: "!*:latest"}]}}, allowExistingViolations: false}`):                            "",
		rule(`preconditions: [{key: "{{ request.operation || 'BACKGROUND' }}", operator: AnyNotIn, value: [DELETE]}], validate: {deny: {}}`): "",
		rule(denyIf(`"{{ request.object.spec.replicas }}"`, "GreaterThan", "2")):                                                             "",
	} {
		got := strings.Join(enginetest.Compile(t, document).Info().Differences, "\n")
		if !strings.HasPrefix(got, want) || (got == "") != (want == "") {
			t.Errorf("%s:\n got %q\nwant %q", document, got, want)
		}
	}
}
