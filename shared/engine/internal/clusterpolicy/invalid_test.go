package clusterpolicy_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
)

func TestInvalidPoliciesAreRefusedByField(t *testing.T) {
	const rule = "spec.rules[0]"
	const deny = `validate: {deny: {}}`
	for _, c := range []struct{ document, want string }{
		{enginetest.PodRule(`validate: {patern: {}}`), rule + ".validate.patern: Forbidden: unknown field"},
		{denying(`match: {resources: {kinds: Pod}}`), rule + ".match.resources.kinds: Invalid value: expected a list"},
		{denying(`match: {resources: {kinds: [apps/Deployment]}}`), rule + `.match.resources.kinds[0]: Invalid value: "apps/Deployment": a group must be followed by a version, or by *`},
		{denying(`match: {}`), rule + ".match: Required value: a rule must match something"},
		{denying(`match: {any: [{resources: {kinds: [Pod]}}], resources: {names: [a]}}`), rule + ".match.any: Forbidden: cannot be used together with resources beside it"},
		{denying(`match: {resources: {kinds: [Pod], names: ["{{ request.name }}"]}}`), rule + ".match.resources: Forbidden: names and namespaces take no variables"},
		{enginetest.PodRule(`preconditions: [{key: a, operator: AnyIn, values: [a]}], ` + deny), rule + ".preconditions[0].values: Forbidden: unknown field"},
		{exception("a", forRule+`match: {any: [{resources: {kinds: [Pod]}}], clusterRoles: [admin]}`), "spec.match: Forbidden: subjects, roles and clusterRoles belong inside an entry of any"},
		{enginetest.PodRule(`validate: {message: m}`), rule + ".validate: Required value: one of pattern, anyPattern, deny, foreach, cel, podSecurity"},
		{enginetest.PodRule(`validate: {pattern: {}, deny: {}}`), rule + ".validate.deny: Forbidden: cannot be used together with pattern"},
		{enginetest.PodRule(`validate: {failureAction: Deny, deny: {}}`), rule + `.validate.failureAction: Unsupported value: "Deny": supported values: "Audit", "Enforce"`},
		{enginetest.PodRule(`validate: {pattern: {a: [{b: "{{ a[ }}"}]}}`), rule + `.validate.pattern.a[0].b: Invalid value: invalid expression "a["`},
		{enginetest.PodRule(`validate: {pattern: {a: "{{ reqest.name }}"}}`), rule + `.validate.pattern: Invalid value: the variable "reqest" is not defined`},
		{enginetest.PodRule(`validate: {pattern: {a: "$(./../b)"}}`), rule + ".validate.pattern.a: Invalid value: the reference $(./../b) does not lead to"},
		{enginetest.PodRule(`preconditions: {all: [{key: a, operator: Is, value: b}]}, ` + deny), rule + `.preconditions.all[0].operator: Unsupported value: "Is"`},
		{enginetest.PodRule(`preconditions: {al: []}, ` + deny), rule + ".preconditions.al: Forbidden: unknown field"},
		{enginetest.PodRule(`validate: {foreach: [{list: a, foreach: [{list: b, denny: {}}]}]}`), rule + ".validate.foreach[0].foreach[0].denny: Forbidden: unknown field"},
		{enginetest.PodRule(`validate: {podSecurity: {level: baseline, exclude: [{controlName: Capabilities}]}}`), rule + ".validate.podSecurity.exclude[0].images: Required value"},
		{enginetest.PodRule(`validate: {cel: {expressions: [{expression: "1 +"}]}}`), rule + ".validate.cel.expressions[0].expression: Invalid value"},
		{enginetest.PodRule(`mutate: {patchesJson6902: "op: add"}`), rule + ".mutate.patchesJson6902: Invalid value: expected a list of operations, each with op and path"},
		{enginetest.PodRule(`context: [{name: a, apiCall: {urlPath: "/api/v1/pods?watch=1"}}], ` + deny), rule + ".context[0].apiCall.urlPath: Invalid value"},
		{enginetest.PodRule(`generate: {kind: Secret}`), rule + ".generate.apiVersion: Required value"},
		{enginetest.PodRule(`verifyImages: [{}]`), rule + ".verifyImages[0].imageReferences: Required value"},
		{enginetest.PodRule(`validate: {manifests: {}}`), rule + ".validate.manifests: Forbidden: manifest verification is not supported"},
		{enginetest.PodRule(`mutate: {targets: [{}]}`), rule + ".mutate.targets[0].kind: Required value"},
		{
			strings.Replace(enginetest.PodRule(deny), "name: p", `name: p, annotations: {pod-policies.kyverno.io/autogen-controllers: "`+strings.Repeat("A,", 64)+`A"}`, 1),
			"metadata.annotations[pod-policies.kyverno.io/autogen-controllers]: Too many: 65",
		},
		{enginetest.ClusterPolicy(`webhookTimeoutSeconds: 31`), "spec.webhookTimeoutSeconds: Invalid value: 31: must be from 1 to 30"},
		{exception("a", forRule), "spec.match: Required value: an exception must match something"},
	} {
		_, err := engine.Builtin().Compile(enginetest.JSON(t, c.document))
		if _, ok := errors.AsType[*engine.InvalidError](err); !ok || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%s:\n got %v\nwant %s", c.document, err, c.want)
		}
	}
}

func TestTheDefaultsAndEmptyBlocksOfKyvernosCRDsAreAccepted(t *testing.T) {
	info := enginetest.Compile(t, enginetest.ClusterPolicy(`admission: true, background: true, emitWarning: false, validationFailureAction: Audit, rules: [{
		name: r, match: {any: [{resources: {kinds: [Secret]}}], resources: {}}, exclude: {resources: {}}, skipBackgroundRequests: true,
		generate: {clone: {}, cloneList: {}}, mutate: {}, validate: {allowExistingViolations: true, deny: {}}}]`)).Info()
	expect(t, "rules and warnings", fmt.Sprint(len(info.Rules), info.Warnings), "1 []")
}

func TestSlipsThatKyvernoAcceptsRunWithAWarning(t *testing.T) {
	const holds = `{key: a, operator: Equals, value: a`
	for _, c := range []struct{ document, outcome, warning string }{
		{enginetest.PodRule(`validate: {deny: {conditions: [` + holds + `, name: n}]}}`), "fail", "validate.deny.conditions[0].name: ignored: unknown field"},
		{enginetest.PodRule(`validate: {deny: {conditions: {all: [` + holds + `}], message: m}}}`), "fail", "validate.deny.conditions.message: ignored: unknown field"},
		{enginetest.PodRule(`validate: {deny: {conditions: {All: [{Key: a, Operator: Equals, Value: b}]}}}`), "pass", ""},
		{
			enginetest.PodRule(`validate: {deny: {conditions: {any: [` + holds + `}, {key: "{{ imageData.user }}", operator: Equals, value: a}]}}}`),
			"fail", `validate.deny.conditions.any[1].key: the variable "imageData" is not defined`,
		},
		{
			enginetest.PodRule(`validate: {foreach: [{list: "[request.object][?kind == '{{ request.kind.kind }}']", deny: {}}]}`),
			"", "validate.foreach[0].list: variables are not substituted in a list; use a context variable",
		},
		{
			denying(`match: {any: [{resources: {kinds: [Pod]}}], subjects: [{kind: User, name: bob}]}`),
			"fail", "match: ignored: subjects, roles and clusterRoles belong inside an entry of any",
		},
		{denying(`match: {resources: {kinds: [Pod]}}, exclude: {clusterRoles: ["*"]}`), "fail", "exclude: roles and clusterRoles take no wildcards"},
		{denying(`match: {resources: {kinds: [Pod]}, roles: [editor]}`), "", "match.roles: a role matches only if it is written namespace:name"},
	} {
		warnings := strings.Join(enginetest.Compile(t, c.document).Info().Warnings, "; ")
		expect(t, c.document, strings.TrimPrefix(warnings, "spec.rules[0]."), c.warning)
		expect(t, c.document, enginetest.Outcomes(validate(t, c.document, enginetest.Create(t, enginetest.Pod("")))), c.outcome)
	}
}

func TestTargetsCannotMultiplyWithoutBound(t *testing.T) {
	many := func(item string, n int) string { return "[" + strings.Repeat(item+",", n) + "]" }
	for name, document := range map[string]string{
		"entries without kinds": denying(`match: {any: [{resources: {kinds: ` + many("Pod", 500) + `}}, ` + many("{resources: {names: [a]}}", 500)[1:] + `}`),
		"excluded namespaces":   denying(`match: {resources: {kinds: ` + many("Pod", 500) + `}}, exclude: {resources: {namespaces: ` + many("a", 2000) + `}}`),
		"controllers": strings.Replace(denying(`match: {any: `+many("{resources: {kinds: [Pod]}}", 1000)+`}`),
			"name: p", `name: p, annotations: {pod-policies.kyverno.io/autogen-controllers: "`+strings.Repeat("A,", 60)+`"}`, 1),
	} {
		_, cause := engine.Builtin().Compile(enginetest.JSON(t, document))
		if cause == nil || !strings.Contains(cause.Error(), "too many combinations") {
			t.Fatalf("%s: got %v", name, cause)
		}
		standIn, request := engine.Builtin().StandIn(enginetest.JSON(t, document), cause), enginetest.Create(t, enginetest.Pod(""))
		if targets := len(standIn.Info().Rules[0].Targets); targets > 2000 {
			t.Errorf("%s: the stand-in has %d targets", name, targets)
		}
		expect(t, name, enginetest.Outcomes(engine.NewSet([]*engine.Policy{standIn}).Validate(t.Context(), request, enginetest.NewCluster(t).Env())), "error")
	}
}

func TestStandIn(t *testing.T) {
	const pods, typo = `match: {resources: {kinds: [Pod]}}, `, `validate: {patern: {}}`
	rules := func(spec, rule string) string {
		return enginetest.ClusterPolicy(spec + ` rules: [{name: r, ` + rule + `}]`)
	}
	const enforce = "validationFailureAction: Enforce,"
	for _, c := range []struct {
		name, document string
		blocks         bool
	}{
		{"it enforces", rules(enforce, pods+`validate: {message: m, patern: {}}`), true},
		{"nothing of its check is understood", rules(enforce, pods+typo), true},
		{"its action is misspelt", rules("validationFailureAction: Enforced,", pods+`validate: {deny: {}}`), true},
		{"it enforces in this namespace", rules("validationFailureActionOverrides: [{action: Enforce, namespaces: [shop]}],", pods+typo), true},
		{"its match block is the fault", rules(enforce, `match: {any: {resources: {kinds: Pod}}}, validate: {deny: {}}`), true},
		{"it mutates", rules("", pods+`mutate: {patchesJson6902: "{"}`), true},
		{"its mutation is misspelt", rules("", pods+`mutate: {patchStrategic: {}}`), true},
		{"it verifies images", rules("", pods+`verifyImages: [{failureAction: Enforce}]`), true},
		{"it audits", rules("", pods+typo), false},
		{"it enforces elsewhere", rules("validationFailureActionOverrides: [{action: Enforce, namespaces: [bank]}],", pods+typo), false},
		{"it ignores errors", rules(enforce+"failurePolicy: Ignore,", pods+typo), false},
		{"it excludes this namespace", rules(enforce, pods+`exclude: {resources: {namespaces: ["sh*"]}}, `+typo), false},
		{"it is for another kind", rules(enforce, `match: {resources: {kinds: [Secret]}}, `+typo), false},
		{"it only generates", rules(enforce, pods+`generate: {kind: Secret}`), false},
	} {
		document := enginetest.JSON(t, c.document)
		_, cause := engine.Builtin().Compile(document)
		if cause == nil {
			t.Fatalf("%s: the policy compiles", c.name)
		}
		request := enginetest.Create(t, enginetest.Pod(""))
		results := engine.NewSet([]*engine.Policy{engine.Builtin().StandIn(document, cause)}).Validate(t.Context(), request, enginetest.NewCluster(t).Env())
		if decision := engine.Decide(request, results); decision.Allowed == c.blocks || c.blocks && !strings.Contains(decision.Message, "the policy is invalid") {
			t.Errorf("%s: got %+v", c.name, decision)
		}
	}
}
