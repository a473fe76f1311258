package clusterpolicy_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const shop = `{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: prod}}}`

func denying(selection string) string {
	return enginetest.ClusterPolicy(`validationFailureAction: Enforce, rules: [{name: r, ` + selection + `, validate: {allowExistingViolations: false, deny: {}}}]`)
}

func TestMatchAndExclude(t *testing.T) {
	cluster := enginetest.NewCluster(t, shop)
	cluster.Bound, cluster.ClusterBound = []string{"shop:editor"}, []string{"view"}
	request := enginetest.Create(t, `{apiVersion: v1, kind: Pod, metadata: {generateName: web-, namespace: shop, labels: {app: web}, annotations: {a.example/b: c}}}`)
	for filter, selected := range map[string]bool{
		`resources: {kinds: [v1/Pod]}`:                                                             true,
		`resources: {kinds: [/v1/Pod]}`:                                                            true,
		`resources: {kinds: [Pod]}, clusterRoles: ["v*"]`:                                          false,
		`resources: {kinds: ["*"]}`:                                                                true,
		`resources: {kinds: ["P*"]}`:                                                               true,
		`resources: {kinds: [apps/v1/Pod]}`:                                                        false,
		`resources: {kinds: [Pod/exec]}`:                                                           false,
		`resources: {kinds: [Pod], operations: [UPDATE]}`:                                          false,
		`resources: {kinds: [Pod], names: ["web*"], namespaces: ["sh?p"]}`:                         true,
		`resources: {kinds: [Pod], name: db}`:                                                      false,
		`resources: {kinds: [Pod], annotations: {"*.example/*": "?"}}`:                             true,
		`resources: {kinds: [Pod], selector: {matchLabels: {"a*": "w*"}}}`:                         true,
		`resources: {kinds: [Pod], selector: {matchLabels: {app: db}}}`:                            false,
		`resources: {kinds: [Pod], namespaceSelector: {matchLabels: {tier: prod}}}`:                true,
		`resources: {kinds: [Pod], namespaceSelector: {matchLabels: {tier: dev}}}`:                 false,
		`resources: {kinds: [Pod]}, subjects: [{kind: Group, name: "dev*"}]`:                       true,
		`resources: {kinds: [Pod]}, subjects: [{kind: User, name: bob}]`:                           false,
		`resources: {kinds: [Pod]}, subjects: [{kind: Group, name: alice}]`:                        false,
		`resources: {kinds: [Pod]}, roles: ["shop:editor"], clusterRoles: [view]`:                  true,
		`resources: {kinds: [Pod]}, roles: ["shop:editor"], clusterRoles: [admin]`:                 false,
		`resources: {kinds: [Pod]}, subjects: [{kind: ServiceAccount, namespace: "*", name: "*"}]`: false,
	} {
		for selection, applies := range map[string]bool{
			`match: {` + filter + `}`: selected,
			`match: {any: [{resources: {kinds: [Secret]}}, {` + filter + `}]}`:       selected,
			`match: {all: [{resources: {kinds: [Pod]}}, {` + filter + `}]}`:          selected,
			`match: {resources: {kinds: [Pod]}}, exclude: {any: [{` + filter + `}]}`: !selected,
		} {
			results := enginetest.Set(t, denying(selection)).Validate(t.Context(), request, cluster.Env())
			expect(t, selection, enginetest.Outcomes(results), map[bool]string{true: "fail"}[applies])
		}
	}
}

func TestSubresources(t *testing.T) {
	for _, c := range []struct{ kind, subresource, want string }{
		{"Pod", "ephemeralcontainers", "fail"},
		{"Pod", "status", ""},
		{"*", "status", ""},
		{"Pod/status", "status", "fail"},
		{"v1/Pod.status", "status", "fail"},
		{"Pod/*", "status", "fail"},
		{"*/status", "status", "fail"},
		{"*/*", "status", "fail"},
		{"Node/status", "status", ""},
	} {
		for _, parent := range []string{"Pod", ""} {
			request := enginetest.Update(t, enginetest.Pod(""), enginetest.Pod(""))
			request.Subresource, request.ParentKind = c.subresource, parent
			expect(t, c.kind+" on "+c.subresource, enginetest.Outcomes(validate(t, denying(`match: {resources: {kinds: ["`+c.kind+`"]}}`), request)), c.want)
		}
	}
}

// The API server only updates this subresource, but a test file creates it unless it says otherwise.
func TestEphemeralContainersInATestFile(t *testing.T) {
	request := enginetest.Create(t, enginetest.Pod(""))
	request.Subresource, request.ParentKind = "ephemeralcontainers", "Pod"
	for _, kind := range []string{"Pod", "Pod/ephemeralcontainers"} {
		expect(t, kind, enginetest.Outcomes(validate(t, denying(`match: {resources: {kinds: [`+kind+`]}}`), request)), "fail")
	}
}

func TestUnreadableDataIsAnErrorWhereItWouldDecide(t *testing.T) {
	const byLabel = `{resources: {kinds: [Pod], namespaceSelector: {matchLabels: {tier: prod}}}}`
	cluster := enginetest.NewCluster(t, shop)
	cluster.Err = errors.New("timeout")
	for selection, want := range map[string]string{
		`match: ` + byLabel: `error: failed to match the request: reading Namespace "shop": timeout`,
		`match: {resources: {kinds: [Pod]}}, exclude: ` + byLabel:              `error: failed to match the request: reading Namespace "shop": timeout`,
		`match: {resources: {kinds: [Pod]}, clusterRoles: [view]}`:             "error: failed to match the request: finding the user's roles: timeout",
		`match: {any: [` + byLabel + `, {resources: {kinds: [Pod]}}]}`:         "fail: validation error: rule r failed",
		`match: ` + byLabel + `, exclude: {resources: {namespaces: ["sho*"]}}`: "",
	} {
		results := enginetest.Set(t, denying(selection)).Validate(t.Context(), enginetest.Create(t, enginetest.Pod("")), cluster.Env())
		expect(t, selection, enginetest.Verdicts(results), want)
		if want != "" && !results[0].Blocks() {
			t.Errorf("%s: the request is allowed", selection)
		}
	}
}

func TestWithoutAUserMatchHoldsAndExcludeDoesNot(t *testing.T) {
	request := enginetest.Create(t, enginetest.Pod(""))
	request.User = policy.User{}
	const admins = `{resources: {kinds: [Pod]}, clusterRoles: [admin]}`
	expect(t, "outcome", enginetest.Outcomes(validate(t, denying(`match: `+admins+`, exclude: `+admins), request)), "fail")
}

func TestAutogen(t *testing.T) {
	const (
		template   = `{metadata: {labels: {from: template}}, spec: {hostPID: true, containers: [{name: a, image: a}]}}`
		metadata   = `metadata: {name: web, namespace: shop, labels: {from: controller}}`
		deployment = `{apiVersion: apps/v1, kind: Deployment, ` + metadata + `, spec: {template: ` + template + `}}`
		cronJob    = `{apiVersion: batch/v1, kind: CronJob, ` + metadata + `, spec: {jobTemplate: {spec: {template: ` + template + `}}}}`
	)
	for _, c := range []struct{ fields, object, want string }{
		{`pattern: {spec: {hostPID: false}}`, deployment, "fail: validation error: rule autogen-r failed at path /spec/template/spec/hostPID/"},
		{`pattern: {spec: {hostPID: false}}`, cronJob, "fail: validation error: rule autogen-cronjob-r failed at path /spec/jobTemplate/spec/template/spec/hostPID/"},
		{`foreach: [{list: request.object.spec.containers, pattern: {name: a}}]`, cronJob, "pass: rule passed"},
		{`message: pid, cel: {expressions: [{expression: "!object.spec.hostPID"}]}`, deployment, "fail: pid"},
		{`message: '{{ [request.object.metadata.labels.from, request."object".metadata.labels.from, request.object.metadata.namespace] }}', deny: {}`, deployment, `fail: ["template","template","shop"]`},
	} {
		expect(t, c.fields, enginetest.Verdicts(validate(t, enginetest.PodRule("validate: {"+c.fields+"}"), enginetest.Create(t, c.object))), c.want)
	}
}

func TestWhichRulesGetAutogenRules(t *testing.T) {
	const plain = `{name: r, match: {resources: {kinds: [Pod]}}, validate: {deny: {}}}`
	long := strings.Repeat("x", 60)
	for _, c := range []struct{ controllers, rules, want string }{
		{"", plain, "r autogen-r autogen-cronjob-r"},
		{"none", plain, "r"},
		{" ", plain, "r"},
		{"", `{name: r, match: {resources: {kinds: [v1/Pod]}}, validate: {deny: {}}}`, "r autogen-r autogen-cronjob-r"},
		{"Job", plain + `, {name: s, match: {resources: {kinds: [v1/Pod]}}, validate: {deny: {}}}`, "r s autogen-r autogen-s"},
		{"Job", plain + `, {name: s, match: {resources: {kinds: [Pod]}}, exclude: {resources: {kinds: [Job]}}, validate: {deny: {}}}`, "r s autogen-r autogen-s"},
		{"", plain + `, {name: s, match: {resources: {kinds: [Pod/exec, Pod/attach]}}, validate: {deny: {}}}`, "r s"},
		{"Deployment,Job", plain, "r autogen-r"},
		{"CronJob", strings.Replace(plain, "name: r", "name: "+long, 1), long + " " + ("autogen-cronjob-" + long)[:63]},
		{"", `{name: r, match: {resources: {kinds: [Pod, Service]}}, validate: {deny: {}}}`, "r"},
		{"", `{name: r, match: {resources: {kinds: [Pod/exec]}}, validate: {deny: {}}}`, "r"},
		{"", plain + `, {name: s, match: {resources: {kinds: [Secret], names: [a]}}, validate: {deny: {}}}`, "r s"},
		{"", plain + `, {name: s, match: {resources: {kinds: [Pod]}}, mutate: {patchesJson6902: "[{op: remove, path: /a}]"}}`, "r s"},
	} {
		document := enginetest.ClusterPolicy("rules: [" + c.rules + "]")
		if c.controllers != "" {
			document = strings.Replace(document, "name: p", `name: p, annotations: {pod-policies.kyverno.io/autogen-controllers: "`+c.controllers+`"}`, 1)
		}
		var names []string
		for _, rule := range enginetest.Compile(t, document).Info().Rules {
			names = append(names, rule.Name)
		}
		expect(t, c.controllers+" "+c.rules, strings.Join(names, " "), c.want)
	}
}

func TestMatchConditionsGateThePolicy(t *testing.T) {
	for user, want := range map[string]string{"alice": "fail", "bob": ""} {
		document := enginetest.ClusterPolicy(`webhookConfiguration: {matchConditions: [{name: user, expression: "request.userInfo.username == '` + user + `'"}]},
			rules: [{name: r, match: {resources: {kinds: [Pod]}}, validate: {deny: {}}}]`)
		expect(t, user, enginetest.Outcomes(validate(t, document, enginetest.Create(t, enginetest.Pod("")))), want)
	}
}
