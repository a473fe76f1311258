package engine_test

import (
	"errors"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

func TestWhichEditsOnlyLoosen(t *testing.T) {
	object := func(fields string) map[string]any { return jsonvalue.Object(enginetest.Value(t, "{"+fields+"}")) }
	rule := func(fields string) string { return "spec: {rules: [{name: r, " + fields + "}]}" }
	annotated := func(annotation string) string { return "metadata: {annotations: {" + annotation + "}}" }
	const audit, enforce = "{action: Audit, namespaces: [a]}", "{action: Enforce, namespaces: ['*']}"
	overrides := func(list string) string { return "spec: {validationFailureActionOverrides: [" + list + "]}" }

	// Each pair is a strict version and a looser one, so the way back must not count as loosening.
	for _, pair := range [][2]string{
		{"spec: {validationFailureAction: Enforce}", "spec: {validationFailureAction: Audit}"},
		{"spec: {validationFailureAction: Enforce}", "spec: {}"},
		{"spec: {}", "spec: {failurePolicy: Ignore}"},
		{"spec: {}", "spec: {webhookConfiguration: {failurePolicy: Ignore}}"},
		{"spec: {}", "spec: {admission: false, background: false}"},
		{"spec: {rules: [{name: a}, {name: b}, {name: c}]}", "spec: {rules: [{name: a}, {name: c}]}"},
		{rule("validate: {deny: {}}"), rule("validate: {deny: {}, failureAction: Audit}")},
		{rule("verifyImages: [{imageReferences: [a, b]}]"), rule("verifyImages: [{imageReferences: [b], skipImageReferences: [c], verifyDigest: false}]")},
		{rule("verifyImages: [{key: a}, {key: b}]"), rule("verifyImages: [{key: b, failureAction: Audit}]")},
		{rule("match: {any: [{resources: {kinds: [Pod, Job]}}]}"), rule("match: {any: [{resources: {kinds: [Job], namespaces: [a]}}]}")},
		{rule("match: {}"), rule("match: {}, exclude: {any: [{resources: {namespaces: [a]}}]}")},
		{rule("exclude: {any: [{resources: {namespaces: [a]}}]}"), rule("exclude: {any: [{resources: {namespaces: [a, b]}}]}")},
		{rule("generate: {synchronize: true}"), rule("generate: {synchronize: true, orphanDownstreamOnPolicyDelete: true}")},
		{overrides(enforce), overrides(audit + ", " + enforce)},
		{overrides(enforce + ", " + audit), overrides(audit)},
		{overrides(audit), overrides("{action: Audit, namespaces: [a, b]}")},
		{"spec: {}", "spec: {validationActions: [Audit, Warn]}"},
		{"spec: {}", "spec: {evaluation: {admission: {enabled: false}}}"},
		{"spec: {validations: [{expression: a}, {expression: b}]}", "spec: {validations: [{expression: b}]}"},
		{"spec: {matchConstraints: {}}", "spec: {matchConstraints: {excludeResourceRules: [{resources: [pods]}]}}"},
		{"spec: {}", "spec: {mode: Audit}"},
		{"", annotated("plimsoll.io/dry-run: 'true'")},
		{annotated("plimsoll.io/max-deletions: '5'"), annotated("plimsoll.io/max-deletions: '4'")},
		{"", annotated("plimsoll.io/held: why")},
	} {
		if strict, loose := object(pair[0]), object(pair[1]); !engine.OnlyLoosens(strict, loose) || engine.OnlyLoosens(loose, strict) {
			t.Errorf("%s should be stricter than %s, and not the reverse", pair[0], pair[1])
		}
	}

	for _, pair := range [][2]string{
		{rule("generate: {name: a}"), "spec: {admission: false, rules: [{name: r, generate: {name: b}}]}"},
		{rule("generate: {data: {mode: Enforce}}"), rule("generate: {data: {mode: Audit}}")},
		{rule("validate: {}"), rule("validate: {deny: {}}")},
		{rule("match: {resources: {kinds: [Pod]}}"), rule("match: {resources: {kinds: []}}")},
		{rule("match: {all: [{subjects: [a]}, {roles: [b]}]}"), rule("match: {all: [{roles: [b]}]}")},
		{rule("exclude: {subjects: [a]}"), rule("exclude: {subjects: [a], any: [{resources: {names: [b]}}]}")},
		{rule("context: [{name: a}]"), rule("context: []")},
		{"spec: {}", "spec: {rules.validate.failureAction: Audit}"},
		{"spec: {validationActions: [Audit]}", "spec: {validationActions: []}"},
		{overrides(audit + ", " + enforce), overrides(enforce + ", " + audit)},
	} {
		if engine.OnlyLoosens(object(pair[0]), object(pair[1])) {
			t.Errorf("%s should not count as looser than %s", pair[1], pair[0])
		}
	}
}

func TestABrokenPolicyDoesNotRefuseItsOwnRepair(t *testing.T) {
	document := enginetest.ClusterPolicy("validationFailureAction: Enforce, rules: [{name: r, match: {resources: {kinds: [ClusterPolicy]}}, validate: {assert: {a: b}}}]")
	set := engine.NewSet([]*engine.Policy{engine.Builtin().StandIn(enginetest.JSON(t, document), errors.New("typo"))})
	request := enginetest.Update(t, document, document)
	if got := enginetest.Outcomes(set.Validate(t.Context(), request, enginetest.NewCluster(t).Env())); got != "skip" {
		t.Errorf("for itself: got %q", got)
	}
	request.Name = "other"
	const want = "error: the policy is invalid: typo. An administrator can fix it, set its failurePolicy to Ignore, " +
		"or turn it off with: kubectl label clusterpolicies.kyverno.io/p plimsoll.io/ignore=true"
	if got := enginetest.Verdicts(set.Validate(t.Context(), request, enginetest.NewCluster(t).Env())); got != want {
		t.Errorf("for another: got %q", got)
	}
}
