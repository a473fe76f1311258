package engine_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func authorizationPolicy(t *testing.T, spec string) []byte {
	t.Helper()
	document, err := yaml.YAMLToJSON([]byte(`{apiVersion: plimsoll.io/v1, kind: AuthorizationPolicy, metadata: {name: p}, spec: {` + spec + `}}`))
	if err != nil {
		t.Fatal(err)
	}
	return document
}

// accessOf reads "verb /url" or "verb group resource[/subresource] namespace", with - for what is empty.
func accessOf(text string) *authorizationv1.SubjectAccessReviewSpec {
	words := strings.Split(strings.ReplaceAll(text, " -", " "), " ")
	access := &authorizationv1.SubjectAccessReviewSpec{User: "ann", Groups: []string{"dev"}, Extra: map[string]authorizationv1.ExtraValue{"scopes": {"read"}}}
	if len(words) == 2 {
		access.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: words[0], Path: words[1]}
		return access
	}
	resource, subresource, _ := strings.Cut(words[2], "/")
	access.ResourceAttributes = &authorizationv1.ResourceAttributes{Verb: words[0], Group: words[1], Resource: resource, Subresource: subresource, Namespace: words[3]}
	return access
}

func authorized(t *testing.T, p *engine.Policy, access *authorizationv1.SubjectAccessReviewSpec) string {
	var lines []string
	for _, result := range engine.NewSet([]*engine.Policy{p}).Authorize(t.Context(), access, &policy.Env{}) {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s blocks=%t %s", result.Outcome, result.Blocks(), result.Message)))
	}
	return strings.Join(lines, "; ")
}

func TestAuthorizationMatch(t *testing.T) {
	for match, cases := range map[string]map[string]bool{
		`resources: [pods/exec], namespaces: [kube-*]`: {
			"create - pods/exec kube-system": true, "get - pods/exec kube-system": true,
			"create - pods kube-system": false, "create - pods/exec shop": false, "get /pods/exec": false,
		},
		`resources: [secrets], verbs: [get, list], apiGroups: [""], namespaces: [prod]`: {
			"get - secrets prod": true, "list - secrets -": true, "get - secrets -": false,
			"delete - secrets prod": false, "get vault.example secrets prod": false, "get - secrets/status prod": false,
		},
		`resources: ["*"]`:                          {"get apps deployments/scale shop": true, "get - nodes -": true, "get /metrics": false},
		`nonResourceURLs: [/debug/*], verbs: [get]`: {"get /debug/pprof/heap": true, "put /debug/flags": false, "get /metrics": false, "get - pods a": false},
	} {
		p, err := engine.Builtin().Compile(authorizationPolicy(t, `rules: [{name: r, deny: "true", match: {`+match+`}}]`))
		if err != nil {
			t.Fatal(err)
		}
		for asked, want := range cases {
			if got := authorized(t, p, accessOf(asked)); (got != "") != want {
				t.Errorf("%s, %s: got %q", match, asked, got)
			}
		}
	}
}

func TestAuthorizationResults(t *testing.T) {
	const rule = `rules: [{name: r, match: {resources: [pods]}, `
	access := accessOf("list - pods shop")
	access.ResourceAttributes.LabelSelector = &authorizationv1.LabelSelectorAttributes{
		Requirements: []metav1.LabelSelectorRequirement{{Key: "team", Operator: "In", Values: []string{"a"}}},
	}
	for spec, want := range map[string]string{
		rule + `deny: "'ops' in request.groups"}]`:                                                                    "pass blocks=false",
		rule + `deny: "request.resourceAttributes.name == '' && 'read' in request.extra.scopes"}]`:                    "fail blocks=true the request is denied",
		rule + `deny: "has(request.nonResourceAttributes)"}]`:                                                         "pass blocks=false",
		rule + `deny: "size(request.resourceAttributes.fieldSelector.requirements) > 0"}]`:                            "pass blocks=false",
		rule + `deny: "request.resourceAttributes.labelSelector.requirements[0].values != ['a']"}]`:                   "pass blocks=false",
		rule + `deny: "true", message: never}], mode: Audit`:                                                          "fail blocks=false never",
		rule + `deny: "true", message: plain, messageExpression: "request.extra.none[0]"}]`:                           "fail blocks=true plain",
		rule + `deny: "true", messageExpression: variables.who}], variables: [{name: who, expression: request.user}]`: "fail blocks=true ann",
		rule + `deny: "request.extra.none == []"}]`:                                                                   "error blocks=true spec.rules[0].deny: no such key: none",
		rule + `deny: "request.extra.none == []"}], failurePolicy: Ignore`:                                            "error blocks=false spec.rules[0].deny: no such key: none",
	} {
		p, err := engine.Builtin().Compile(authorizationPolicy(t, spec))
		if err != nil {
			t.Fatalf("%s: %v", spec, err)
		}
		if got := authorized(t, p, access); got != want {
			t.Errorf("%s:\n got %s\nwant %s", spec, got, want)
		}
	}
}

func TestInvalidAuthorizationPolicies(t *testing.T) {
	const good = `{name: r, deny: "true", match: {resources: [pods]}}`
	with := func(old, next string) string { return "rules: [" + strings.Replace(good, old, next, 1) + "]" }
	for spec, want := range map[string]string{
		`rules: []`:                                    "spec.rules: Required value",
		"rules: [" + good + "," + good + "]":           `spec.rules[1].name: Duplicate value: "r"`,
		with("", "") + ", mode: audit":                 `spec.mode: Unsupported value: "audit"`,
		with("", "") + ", failurePolicy: Open":         `spec.failurePolicy: Unsupported value: "Open"`,
		with("deny", "allow"):                          "spec.rules[0].allow: Forbidden: unknown field",
		with(`"true"`, "request.usr == ''"):            "spec.rules[0].deny: Invalid value: undefined field 'usr'",
		with(`"true"`, "object == null"):               "undeclared reference to 'object'",
		with(`"true"`, "request.user"):                 "must give a bool, not string",
		with("resources: [pods]", ""):                  "spec.rules[0].match.resources: Required value",
		with("pods", "Pod"):                            `spec.rules[0].match.resources[0]: Invalid value: "Pod": must be a lower-case name`,
		with("[pods]", "[pods], apiGroups: [apps/v1]"): "must have no version",
		with("[pods]", "[a], nonResourceURLs: [/a]"):   "use a second rule",
	} {
		if _, err := engine.Builtin().Compile(authorizationPolicy(t, spec)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s:\n got %v\nwant %s", spec, err, want)
		}
	}
}

func TestInvalidAuthorizationPolicyDeniesOnlyWhatItMatches(t *testing.T) {
	const rules = `rules: [{name: r, deny: "(", match: {resources: [secrets]}}, {name: s, deny: "true", mach: {resources: [pods]}}]`
	const refused = "error blocks=true the policy is invalid: cause. An administrator can fix it, set its failurePolicy to Ignore, " +
		"or turn it off with: kubectl label authorizationpolicies.plimsoll.io/p plimsoll.io/ignore=true"
	for spec, want := range map[string]string{rules: refused, rules + ", mode: Audit": ""} {
		standIn := engine.Builtin().StandIn(authorizationPolicy(t, spec), errors.New("cause"))
		if got := authorized(t, standIn, accessOf("get - secrets a")); got != want {
			t.Errorf("%s: got %q for a Secret", spec, got)
		}
		if got := authorized(t, standIn, accessOf("get - pods a")); got != "" {
			t.Errorf("%s: got %q for a Pod", spec, got)
		}
	}
}

func TestAuthorizationWarnsOfWaysRound(t *testing.T) {
	p, err := engine.Builtin().Compile(authorizationPolicy(t, `rules: [{name: r, deny: "true", match: {verbs: [get], resources: [secrets, pods/exec]}}]`))
	const want = "[spec.rules[0].match.verbs: pods/exec can be opened with both get and create; list both " +
		"spec.rules[0].match.verbs: list and watch return the content of secrets too]"
	if err != nil || fmt.Sprint(p.Info().Warnings) != want {
		t.Errorf("got %v, %v", p, err)
	}
}
