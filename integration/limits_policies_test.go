package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

const limitMatch = `"match":{"any":[{"resources":{"kinds":["Pod"]}}]}`

func limitPolicyOf(controllers, spec string) string {
	return fmt.Sprintf(`{"apiVersion":"kyverno.io/v1","kind":"ClusterPolicy",
		"metadata":{"name":"tried","annotations":{"pod-policies.kyverno.io/autogen-controllers":%q}},"spec":%s}`, controllers, spec)
}

func limitSpec(rules string) string {
	return `{"background":false,"validationFailureAction":"Enforce","rules":[` + rules + `]}`
}

// limitRule has further fields of a rule, and of its validate.
func limitRule(fields, validate string) string {
	return fmt.Sprintf(`{"name":"r",%s,"validate":{"message":%q,%s}}`, fields, judged, validate)
}

func limitPolicy(fields, validate string) string {
	return limitPolicyOf("none", limitSpec(limitRule(fields, validate)))
}

func limitDenyIf(expression string) string {
	return fmt.Sprintf(`"deny":{"conditions":{"all":[{"key":%q,"operator":"Equals","value":true}]}}`, "{{"+expression+"}}")
}

// limitCEL denies with judged if all the expressions are true.
func limitCEL(expressions ...string) string {
	var validations []string
	for _, expression := range expressions {
		validations = append(validations, fmt.Sprintf(`{"expression":%q,"message":"wrongly false"}`, expression))
	}
	return limitCELOf(strings.Join(append(validations, fmt.Sprintf(`{"expression":"false","message":%q}`, judged)), ","))
}

func limitCELOf(validations string) string {
	return `{"apiVersion":"policies.kyverno.io/v1","kind":"ValidatingPolicy","metadata":{"name":"tried"},"spec":{
		"autogen":{"podControllers":{"controllers":[]}},"validations":[` + validations + `],
		"matchConstraints":{"resourceRules":[{"apiGroups":[""],"apiVersions":["v1"],"operations":["CREATE"],"resources":["pods"]}]}}}`
}

// limitParts is a spec whose parts, joined by its glue, take n bytes.
func limitParts(n int) string {
	const glue = 64 << 10
	return fmt.Sprintf(`{"glue":%q,"parts":[%s]}`, strings.Repeat("x", glue), numbered(n/glue, `"%d"`, ","))
}

// limitGrid is a spec with about n pairs of a row and a column.
func limitGrid(n int) string {
	return fmt.Sprintf(`{"rows":[%s],"columns":[%s]}`, numbered(n/1000, "%d", ","), numbered(1000, "%d", ","))
}

func compiling(policy func(n int) string) func(*testing.T, int) error {
	return func(t *testing.T, n int) error { return tryPolicy(t, policy(n), `{"ok":true}`) }
}

func evaluating(policy string, podSpec func(n int) string) func(*testing.T, int) error {
	return func(t *testing.T, n int) error { return tryPolicy(t, policy, podSpec(n)) }
}

const limitLookedUp = "\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: known, namespace: shop}, data: {a: b}}"

func limitNames(n int) string { return `{"names":[` + strings.Repeat(`"known",`, n-1) + `"known"]}` }

func limitsOfPolicies() []limit {
	return []limit{
		{
			// Each lookup is charged a thousandth of the steps.
			name: "lookups", value: 1000, slack: 5, refusal: "more than 10000000 steps",
			try: evaluating(limitPolicyOf("none", limitSpec(`{"name":"reads",`+limitMatch+`,"validate":{"foreach":[{"list":"request.object.spec.names","elementScope":false,
				"context":[{"name":"found","configMap":{"namespace":"shop","name":"{{element}}"}}],`+limitDenyIf("found.data.a != 'b'")+`}]}},`+
				`{"name":"r",`+limitMatch+`,"validate":{"message":"`+judged+`","deny":{}}}`))+limitLookedUp, limitNames),
		},
		{
			name: "steps", value: 10_000_000, slack: 50, refusal: "more than 10000000 steps",
			try: evaluating(limitPolicy(limitMatch, limitDenyIf("["+strings.Repeat("contains(request.object.spec.rows,`-1`),", 999)+"`true`][-1]")),
				limitGrid),
		},
		{
			name: "values built", value: 32 << 20, slack: 2, refusal: "more than 32 MiB of values",
			try: evaluating(limitPolicy(limitMatch, limitDenyIf("starts_with(join(request.object.spec.glue, request.object.spec.parts), '0x')")), limitParts),
		},
		{
			name: "spec", value: 3 << 20, slack: 1, refusal: "may not be more than 3145728 bytes",
			try: compiling(func(n int) string {
				const rule = `{"name":"r%06d",` + limitMatch + `,"validate":{"message":"Each of very many rules has a message.","pattern":{"spec":{"ok":true}}}}`
				return limitPolicyOf("none", limitSpec(numbered(n/(len(rule)+3), rule, ",")+","+limitRule(limitMatch, `"deny":{}`)))
			}),
		},
		{
			name: "kinds times namespaces", value: 500_000, refusal: "too many combinations of kinds, namespaces and selectors",
			try: compiling(func(n int) string {
				const kinds = 100 // Pod counts twice, with its ephemeral containers.
				return limitPolicy(fmt.Sprintf(`"match":{"any":[{"resources":{"kinds":["Pod",%s],"namespaces":["shop",%s]}}]}`,
					numbered(kinds-2, `"Kind%d"`, ","), numbered((n+kinds-1)/kinds-12, `"n%d"`, ",")), `"deny":{}`)
			}),
		},
		{
			name: "JMESPath length", value: 2 << 20, refusal: "longer than the limit of 2 MiB",
			try: compiling(func(n int) string { return limitPolicy(limitMatch, limitDenyIf(filled(n, "'…' != ''", "x"))) }),
		},
		{
			name: "JMESPath operators", value: 8192, refusal: "limit of 8192 operators",
			try: compiling(func(n int) string {
				return limitPolicy(limitMatch, limitDenyIf("!(request"+strings.Repeat(".a", n-2)+")"))
			}),
		},
		{
			name: "JMESPath brackets", value: 128, refusal: "deeper than the limit of 128",
			try: compiling(func(n int) string {
				return limitPolicy(limitMatch, limitDenyIf(nested(n, "(", "request.object.spec.ok", ")")))
			}),
		},
		{
			name: "nested foreach", value: 16, refusal: "foreach is nested more than 16 deep",
			try: compiling(func(n int) string {
				return limitPolicy(limitMatch, nested(n, `"foreach":[{"list":"[request.object]",`, `"deny":{}`, "}]"))
			}),
		},
		{
			name: "nested variables", value: 16, refusal: "variables are nested more than 16 deep",
			try: compiling(func(n int) string {
				return limitPolicy(limitMatch, limitDenyIf(nested(n-1, "request.object.spec.{{", "'ok'", "}} && 'ok'")+" && `true`"))
			}),
		},
		{
			name: "context entries", value: 1000, refusal: "must have at most 1000 items",
			try: compiling(func(n int) string {
				return limitPolicy(limitMatch+`,"context":[`+numbered(n, `{"name":"v%d","variable":{"value":true}}`, ",")+"]", limitDenyIf(fmt.Sprint("v", n-1)))
			}),
		},
		{
			name: "autogen controllers", value: 64, refusal: "must have at most 64 items",
			try: compiling(func(n int) string {
				return limitPolicyOf(numbered(n, "Kind%d", ","), limitSpec(limitRule(limitMatch, `"deny":{}`)))
			}),
		},
		{
			name: "pattern depth", value: 200, refusal: "nested more than 200 deep",
			try: compiling(func(n int) string { return limitPolicy(limitMatch, `"pattern":`+nested(n-1, `{"a":`, "1", "}")) }),
		},
		{
			name: "patch path", value: 200, refusal: "at most 200 parts",
			try: func(t *testing.T, n int) error {
				patch := fmt.Sprintf(`[{"op":"add","path":%q,"value":1}]`, strings.Repeat("/a", n))
				policy := limitPolicyOf("none", limitSpec(fmt.Sprintf(`{"name":"m",%s,"mutate":{"patchesJson6902":%q}}`, limitMatch, patch)))
				r := startLimitRig(t, nil, map[string]string{"policy.yaml": policy})
				if got := r.ask(t, "/mutate", limitReview("Pod", "{}")); strings.Count(string(got.Patch), `"a"`) != n-1 {
					return errors.Join(errors.New(got.Status.Message), complaint(t, r.Service))
				}
				return nil
			},
		},
	}
}

// limitOperations is a true expression with n operations.
func limitOperations(n int) string {
	return strings.Repeat("!", 1-n%2) + "(" + strings.Repeat("object.spec.ok == true && ", (n-1)/2) + fmt.Sprintf("object.spec.ok == %t)", n%2 == 1)
}

func limitsOfCEL() []limit {
	return []limit{
		{
			name: "CEL in a policy", value: 256 << 10, refusal: "more than 256 KiB of CEL",
			try: compiling(func(n int) string {
				quarter := filled(n/4, "'…' != ''", "x")
				return limitCEL(quarter, quarter, quarter, filled(n-3*len(quarter)-len("false"), "'…' != ''", "x"))
			}),
		},
		{
			name: "CEL type checking", value: 100, slack: 4, refusal: "too many long or deeply nested expressions",
			try: compiling(func(n int) string {
				return limitCEL(strings.Split(numbered(n, "%d>=0"+strings.Repeat("&&1<2", 140), "\n"), "\n")...)
			}),
		},
		{
			name: "CEL characters", value: 100_000, refusal: "limit 100000",
			try: compiling(func(n int) string { return limitCEL(filled(n, "'…' != ''", "x")) }),
		},
		{
			name: "CEL operations", value: 2000, refusal: "more than 2000 operations",
			try: compiling(func(n int) string { return limitCEL(limitOperations(n)) }),
		},
		{
			name: "CEL steps", value: 10_000_000, slack: 50, refusal: "more than 10000000 steps",
			try: evaluating(limitCEL("object.spec.rows.all(r, !(-1 in object.spec.columns))"), limitGrid),
		},
		{
			name: "CEL values built", value: 32 << 20, slack: 2, refusal: "more than 32 MiB of values",
			try: evaluating(limitCEL("object.spec.parts.all(p, (p + object.spec.glue).startsWith(p))"), limitParts),
		},
		{
			name: "CEL lookups", value: 1000, slack: 5, refusal: "more than 10000000 steps",
			try: evaluating(limitCEL("object.spec.names.all(n, resource.Get('v1', 'configmaps', 'shop', n).data.a == 'b')")+limitLookedUp, limitNames),
		},
		{
			name: "CEL message", value: 5 << 10, refusal: "cut to 5120",
			try: func(t *testing.T, n int) error {
				r := startLimitRig(t, nil, map[string]string{"policy.yaml": limitCELOf(`{"expression":"false","messageExpression":"string(object.spec.text)"}`)})
				message, err := r.verdict(t, limitReview("Pod", `{"text":"`+strings.Repeat("~", n)+`"}`))
				if got := strings.Count(message, "~"); got != n {
					return errors.Join(err, fmt.Errorf("cut to %d", got))
				}
				return err
			},
		},
	}
}

func limitsOfRego() []limit {
	const module = `package admission
deny[{"id": sprintf("%v", [row]), "resource": {"kind": "pods", "namespace": "shop", "name": "x"}, "resolution": {"message": "` + judged + `"}}] {
	row := data.kubernetes.pods.shop.x.object.spec.rows[_]
}
`
	try := func(t *testing.T, module string, violations int) error {
		r := startLimitRig(t, nil, map[string]string{"policy.rego": module})
		if err := complaint(t, r.store, r.Service); err != nil {
			return err
		}
		got := r.ask(t, "/v1/admit?timeout=30s", limitReview("Pod", `{"rows":[`+numbered(violations, "%d", ",")+"]}"))
		if named := strings.Count(got.Status.Message, judged); got.Allowed || named != violations {
			return fmt.Errorf("allowed: %t, with %d violations", got.Allowed, named)
		}
		return nil
	}
	return []limit{
		{
			name: "Rego module", value: 1 << 20, refusal: "larger than the limit of 1 MiB",
			try: func(t *testing.T, n int) error {
				return try(t, filled(n, module+`images := {…"last"}`, `"registry.example/team/application:1.2.3",`+"\n"), 1)
			},
		},
		{
			name: "Rego violations", value: 1000, refusal: "allowed: false, with 1000 violations",
			try: func(t *testing.T, n int) error { return try(t, module, n) },
		},
	}
}
