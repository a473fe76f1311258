package clusterpolicy_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"pgregory.net/rapid"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/proptest"
)

const (
	note = "{{ request.object.spec.note }}"
	// teams is a lookup that the requester may not read, and copied holds the requester's text.
	privateContext = `context: [{name: teams, configMap: {name: teams, namespace: bank}}, {name: copied, variable: {jmesPath: request.object.spec.note}}`
)

func withTeams(t *testing.T) *enginetest.Cluster {
	return enginetest.NewCluster(t, shop, `{apiVersion: v1, kind: ConfigMap, metadata: {name: teams, namespace: bank},
		data: {private: hidden, my-team: ours, echo: "{{ teams.data.private }}", allowed: "a* | b*"}}`)
}

func noting(t *testing.T, text string) *policy.Request {
	request := enginetest.Create(t, enginetest.Pod("owner: alice"))
	jsonvalue.Object(request.Object["spec"])["note"] = text
	return request
}

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func TestAValueIsNeverSearchedForVariables(t *testing.T) {
	for _, text := range []string{"{{ teams.data.private }}", `\{{ teams.data.private }}`, "$(./../name)", "{{", "{{ ! }}"} {
		request, want := noting(t, text), "<"+text+">"
		for fields, verdict := range map[string]string{
			`validate: {message: "<` + note + `>", deny: {}}`:                                                   "fail: " + want,
			`validate: {message: "<{{ copied }}>", deny: {}}`:                                                   "fail: " + want,
			`validate: {message: "<{{ to_string('` + note + `') }}>", deny: {}}`:                                "fail: " + want,
			`validate: {message: "<{{ element }}>", foreach: [{list: "[request.object.spec.note]", deny: {}}]}`: "fail: validation failure: " + want,
			`validate: {message: "<{{ teams.data.echo }}>", deny: {}}`:                                          "fail: <{{ teams.data.private }}>",
			`validate: {deny: {conditions: [{key: "<` + note + `>", operator: Equals, value: "<hidden>"}]}}`:    "pass: validation rule 'r' passed.",
			`validate: {deny: {conditions: [{key: a, operator: Equals, value: a, message: "<` + note + `>"}]}}`: "fail: " + want,
			`validate: {pattern: {spec: {note: "` + note + `{{ '' }}"}}}`:                                       "pass: validation rule 'r' passed.",
		} {
			results := enginetest.Set(t, enginetest.PodRule(privateContext+"], "+fields)).Validate(t.Context(), request, withTeams(t).Env())
			expect(t, text+" in "+fields, enginetest.Verdicts(results), verdict)
		}
		for _, fields := range []string{
			`patchStrategicMerge: {spec: {out: "<` + note + `>"}}`,
			`patchesJson6902: '[{op: add, path: /spec/out, value: "<` + note + `>"}]'`,
		} {
			object, _ := enginetest.Set(t, enginetest.PodRule(privateContext+"], mutate: {"+fields+"}")).Mutate(t.Context(), request, withTeams(t).Env())
			expect(t, text+" in "+fields, jsonvalue.String(object, "spec", "out"), want)
		}
	}
}

func TestAValueCannotAddToTheExpressionAroundIt(t *testing.T) {
	const notText = "only the policy's own text can do that"
	for _, c := range []struct{ entries, expression, text, want string }{
		{"", "teams.data." + note, "my-team", "=ours"},
		{"", "request.object.spec." + note, "owner", "=alice"},
		{"", "request.object.spec." + note + " || 'none'", "x || teams.data.private", "=none"},
		{"", "request.object.spec.{{ copied }} || 'none'", "x || teams.data.private", "=none"},
		{"", "request.object.spec.own" + note, "er", "=alice"},
		{"", "request.object.spec.own" + note, "x || teams.data.private", notText},
		{"", "['a', 'b'][" + note + "]", "1", "=b"},
		{"", "['a', 'b'][" + note + "]", "5] || [teams.data.private][0", notText},
		{"", "to_string(" + note + ")", "teams", notText},
		{"", note, "teams.data.private", notText},
		{"", "length(`[\"" + note + "\"]`)", `a","b`, "=1"},
		{"", "length(`[" + note + "]`)", `1,2`, notText},
		{"", "`" + note + "`", `{"a":"` + "`" + `"}`, `={"a":"` + "`" + `"}`},
		{"", "[`" + note + "`, `2`]", `"\\` + "`, teams.data.private, `1", notText},
		{`{name: p, variable: {value: "spec.` + note + `"}}`, "request.object.{{ p }} || 'none'", "x || teams.data.private", "=none"},
		{`{name: p, variable: {jmesPath: "` + note + `"}}`, "p", "teams", notText},
		{`{name: p, variable: {value: {small: 1}, jmesPath: "` + note + `"}}`, "p", "small", "=1"},
		{"", "request.object.{{ '" + note + "' }} || 'none'", "x || teams.data.private", "=none"},
		{"", "request.object.{{ teams.data.echo }} || 'none'", "", "=none"},

		// What the author wrote may be any expression, even if the request chooses it.
		{`{name: p, variable: {value: spec.owner}}`, "request.object.{{ p }}", "", "=alice"},
		{`{name: a, variable: {value: owner}}, {name: p, variable: {value: "request.object.spec.{{ a }}"}}`, "to_upper({{ p }})", "", "=ALICE"},
		{"", "request.object.{{ request.name == 'web' && 'spec.owner' || 'kind' }}", "", "=alice"},
		{`{name: p, variable: {value: {web: spec.owner}}}`, `request.object.{{ p."{{ request.name }}" }}`, "", "=alice"},
	} {
		entries := strings.TrimSuffix(privateContext+", "+c.entries, ", ") + "]"
		value := quote("={{ " + c.expression + " }}")
		document := enginetest.PodRule(entries + `, preconditions: [{key: ` + value + `, operator: Equals, value: "*"}], validate: {message: ` + value + `, deny: {}}`)
		got := enginetest.Verdicts(enginetest.Set(t, document).Validate(t.Context(), noting(t, c.text), withTeams(t).Env()))
		if !strings.HasSuffix(got, ": "+c.want) || strings.Contains(got, "hidden") {
			t.Errorf("%s with %q: got %q, want %q", c.expression, c.text, got, c.want)
		}
	}
}

func TestALoopOverTheAuthorsPathsFollowsThem(t *testing.T) {
	const each = `validate: {message: "{{ request.object.{{ element }} || 'none' }}", foreach: [{list: "%s", foreach: [{list: "[element]", deny: {}}]}]}`
	for list, want := range map[string]string{"['spec.owner']": "alice", "[request.object.spec.note]": "none"} {
		got := enginetest.Verdicts(validate(t, enginetest.PodRule(fmt.Sprintf(each, list)), noting(t, "spec.owner")))
		expect(t, list, got, "fail: validation failure: validation failure: "+want)
	}
}

func TestAnyTextComesOutOfQuotesAsItWentIn(t *testing.T) {
	set := enginetest.Set(t, enginetest.PodRule(`validate: {deny: {}, message: `+quote("{{ '"+note+"' }}{{ `\""+note+"\"` }}{{ keys({\""+note+"\": @.request.name})[0] }}")+`}`))
	pieces := rapid.SampledFrom([]string{`'`, `"`, "`", `\`, "{{", "}}", "{", "}", "a", " || ", "\n", "\x01", "é", "<"})
	proptest.Check(t, func(r *rapid.T) {
		text := strings.Join(rapid.SliceOfN(pieces, 1, 8).Draw(r, "text"), "")
		if got, want := enginetest.Verdicts(set.Validate(t.Context(), noting(t, text), &policy.Env{})), "fail: "+text+text+text; got != want {
			r.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestTheRequestsTextIsNoPattern(t *testing.T) {
	for _, c := range []struct{ pattern, text, want string }{
		{`owner: "` + note + `"`, "alice", "pass"},
		{`owner: "` + note + `"`, "*", "fail"},
		{`owner: "{{ copied }}"`, "bob | alice", "fail"},
		{`owner: "` + note + `"`, "!bob", "fail"},
		{`owner: "a` + note + `*"`, "?", "fail"},
		{`owner: "a` + note + `*"`, "l", "pass"},
		{`note: "` + note + `"`, "a* | b & !c", "pass"},
		{`note: "x | ` + note + `*"`, "(a*)-?", "pass"},
		{`note: "!` + note + `"`, "a|b", "fail"},
		{`"` + note + `": "?*"`, "=(lost)", "fail"},
		{`owner: "{{ request.object.spec.lost || 'a*' }}"`, "", "pass"},
		{`owner: "{{ join('', [copied, '*']) }}"`, "al", "pass"},
		{`owner: "{{ teams.data.allowed }}"`, "", "pass"},
		{`owner: "{{ copied || teams.data.allowed }}"`, "*", "fail"},
	} {
		document := enginetest.PodRule(privateContext + `], validate: {pattern: {spec: {` + c.pattern + `}}}`)
		expect(t, c.pattern+" with "+c.text, enginetest.Outcomes(enginetest.Set(t, document).Validate(t.Context(), noting(t, c.text), withTeams(t).Env())), c.want)
	}
}

func TestAValueCannotLeadToAnotherURL(t *testing.T) {
	for _, c := range []struct{ call, text, want string }{
		{`urlPath: "/api/v1/namespaces/` + note + `/configmaps/public"`, "shop", "configmaps shop/public? []"},
		{`urlPath: "/api/v1/namespaces/` + note + `/configmaps/public"`, "bank/configmaps/teams?labelSelector=", ""},
		{`urlPath: "/api/v1/namespaces/shop/pods/` + note + `/status"`, "a%2Fexec", ""},
		{`urlPath: "/apis/` + note + `/deployments"`, "apps/v1", "deployments /? []"},
		{`urlPath: "/apis/` + note + `/deployments"`, "apps/v1/namespaces/bank", ""},
		{`urlPath: "/api/v1/pods?labelSelector=app=` + note + `"`, "web,never", ""},
		{`urlPath: "/api/v1/pods?labelSelector=` + note + `"`, "app=web,tier", "pods /?app=web,tier []"},
		{`urlPath: "/api/v1/pods?limit=` + note + `"`, "1&fieldSelector=a", "/api/v1/pods?limit=1%26fieldSelector%3Da"},
		{`service: {url: "http://checker/images/` + note + `/ok"}`, "team/a:1?x#", "http://checker/images/team/a:1%3Fx%23/ok"},
		{`service: {url: "http://checker/images/` + note + `"}`, "../admin", ""},
		{`service: {url: "http://` + note + `.checker/"}`, "other/", ""},
	} {
		cluster := withTeams(t)
		enginetest.Set(t, showing(`{name: v, apiCall: {`+c.call+`}}`)).Validate(t.Context(), noting(t, c.text), cluster.Env())
		got := describe(cluster.Queries)
		for _, call := range cluster.Calls {
			got += call.URL
		}
		expect(t, c.call+" with "+c.text, got, c.want)
	}
}

func TestAValueIsOneKeyOfAJSONPointer(t *testing.T) {
	for path, want := range map[string]string{
		"/spec/" + note: "a/b", "/spec/{{ replace_all(copied, ''/'', ''~1'') }}": "a/b", "/{{ ''spec/c'' }}": "c",
	} {
		document := enginetest.PodRule(privateContext + `], mutate: {patchesJson6902: '[{op: add, path: "` + path + `", value: set}]'}`)
		object, _ := enginetest.Set(t, document).Mutate(t.Context(), noting(t, "a/b"), withTeams(t).Env())
		expect(t, path, jsonvalue.String(object, "spec", want), "set")
	}
}

func TestAValueCannotSelectEveryTarget(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{{note, "teams", "pass"}, {note, "*", "error"}, {note + "*", "te", "pass"}} {
		compiled := enginetest.Compile(t, enginetest.PodRule(`mutate: {targets: [{apiVersion: v1, kind: ConfigMap, namespace: bank, name: "`+c.name+`"}], patchStrategicMerge: {data: {a: b}}}`))
		env := withTeams(t).Env()
		env.Existing = oneConfigMap{}
		var results []policy.Result
		engine.NewSet([]*engine.Policy{compiled}).Effect(t.Context(), &compiled.Info().Rules[0], noting(t, c.text), env, func(r policy.Result) { results = append(results, r) })
		expect(t, c.name+" with "+c.text, enginetest.Outcomes(results), c.want)
	}
}

type oneConfigMap struct{}

func (oneConfigMap) Resources(policy.Reach) ([]policy.Resource, error) {
	return []policy.Resource{{GroupVersionResource: schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}, Kind: "ConfigMap", Namespaced: true}}, nil
}

func (oneConfigMap) Each(_ context.Context, _ policy.Query, _ string, visit func(map[string]any) error) error {
	return visit(map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "teams", "namespace": "bank"}})
}
