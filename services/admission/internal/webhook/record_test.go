package webhook

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/decision"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/proptest"
)

// lookupFunc is every source of a policy.
type lookupFunc func(policy.Lookup) (policy.Answer, error)

func (f lookupFunc) env() policy.Env {
	var unused struct {
		policy.Objects
		policy.API
		policy.Roles
		policy.HTTP
	}
	return policy.Env{Objects: unused, API: unused, Roles: unused, HTTP: unused}.Intercept(
		func(_ context.Context, lookup policy.Lookup, _ policy.Next) (policy.Answer, error) { return f(lookup) })
}

func newRecordingRig(t testing.TB, sources lookupFunc, policies ...string) *rig {
	r := newRig(t)
	r.config.Decisions = decision.NewLog(1 << 20)
	r.replace(sources, policies...)
	return r
}

func (r *rig) replace(sources lookupFunc, policies ...string) {
	input := r.current.Input
	input.Entries, input.Env = catalogtest.Entries(r.t, policies...), decision.Watch(sources.env())
	r.current = snapshot.New(input, nil)
}

func (r *rig) lastCase() (*decision.Record, *decision.Case) {
	records := r.config.Decisions.After(time.Time{})
	if len(records) == 0 {
		r.t.Fatal("nothing was recorded")
	}
	opened, err := records[len(records)-1].Open(r.current)
	if err != nil {
		r.t.Fatal(err)
	}
	return records[len(records)-1], opened
}

func ruleOn(name, kind, rule string) string {
	return fmt.Sprintf(`{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: %s}, spec: {background: false, validationFailureAction: Enforce,
		rules: [{name: r, match: {any: [{resources: {kinds: [%s]}}]}, %s}]}}`, name, kind, rule)
}

func celOnPods(name, spec string) string {
	return `{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: ` + name + `}, spec: {
		matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}, ` + spec + `}}`
}

const byAlice = `"userInfo":{"username":"alice"}`

func TestADenialSaysHowToAskWhy(t *testing.T) {
	refuses := ruleOn("p", "Pod", "validate: {message: never, deny: {}}")
	review := reviewOf("CREATE", "Pod", plainPod, byAlice)
	plain := newRig(t, refuses).ask("/validate", review)

	var logged bytes.Buffer
	r := newRecordingRig(t, nil, refuses)
	r.denials = newDenialLog(slog.New(slog.NewTextHandler(&logged, nil)))
	got := r.ask("/validate", review)
	record, _ := r.lastCase()
	if got.Allowed || got.Status.Message != plain.Status.Message || !slices.Equal(got.Warnings, []string{"plimsoll why " + record.ID}) || got.AuditAnnotations["decision"] != record.ID {
		t.Errorf("got %+v for %s", got, record.ID)
	}
	if want := "msg=denied id=" + record.ID + ` user=alice operation=CREATE object="Pod shop/web" subresource="" policies=[p]`; !strings.Contains(logged.String(), want) {
		t.Errorf("the log lacks %s: %s", want, &logged)
	}
	for range 10 * lineBurst {
		r.ask("/validate", review)
	}
	if lines := strings.Count(logged.String(), "\n"); lines > 5*lineBurst {
		t.Errorf("%d lines were logged", lines)
	}
}

type knowsNobody struct{}

func (knowsNobody) Knows(context.Context, string) bool { return false }

func TestAStrangerCannotMakeUpADecision(t *testing.T) {
	r := newRecordingRig(t, nil, ruleOn("p", "Pod", "validate: {deny: {}}"))
	r.config.Callers = knowsNobody{}
	if got := r.ask("/validate", reviewOf("CREATE", "Pod", plainPod, byAlice)); got.Allowed || got.Warnings != nil || len(r.config.Decisions.After(time.Time{})) > 0 {
		t.Errorf("got %+v", got)
	}
}

// replayable depends on every kind of input: lookups that change and fail, a GlobalContextEntry's cache, the clock and exceptions.
func replayable() []string {
	const limit = `context: [{name: limit, configMap: {name: limit, namespace: shop}}], `
	denies := func(key, value string) string {
		return `validate: {message: "got {{ ` + key + ` }}", deny: {conditions: {all: [{key: "{{ ` + key + ` }}", operator: Equals, value: "` + value + `"}]}}}`
	}
	return []string{
		ruleOn("image", "Pod", `validate: {pattern: {spec: {containers: [{image: "!b"}]}}}`),
		ruleOn("data", "Pod", limit+denies("limit.data.value", "b")),
		ruleOn("again", "Pod", limit+denies("limit.data.value", "c")),
		ruleOn("optional", "Pod", `context: [{name: found, apiCall: {urlPath: /api/v1/namespaces/shop/configmaps/x, jmesPath: data.value, default: a}}], `+denies("found", "a")),
		ruleOn("roles", "Pod", denies("request.clusterRoles[0]", "b")),
		ruleOn("global", "Pod", `context: [{name: kept, globalReference: {name: shared.value}}], `+denies("kept", "b")),
		`{apiVersion: kyverno.io/v2, kind: GlobalContextEntry, metadata: {name: shared}, spec: {apiCall: {urlPath: /apis/example.com/v1/things/x/status},
			projections: [{name: value, jmesPath: data.value}]}}`,
		ruleOn("clock", "Pod", `validate: {deny: {conditions: {all: [{key: "{{ time_before(time_now_utc(), '2000-01-01T00:30:00Z') }}", operator: Equals, value: true}]}}}`),
		ruleOn("label", "Pod", limit+`mutate: {patchStrategicMerge: {metadata: {labels: {from: "{{ limit.data.value }}"}}}}`),
		celOnPods("score", `validationActions: [Deny], validations: [{expression: "http.Get('https://scores.example/').score * 2.0 < 3.0"}]`),
		celOnPods("team", `validationActions: [Warn], validations: [{expression: "namespaceObject.data.value != 'a'"}]`),
		`{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e, namespace: trusted}, spec: {exceptions: [{policyName: image, ruleNames: [r]}],
			match: {any: [{resources: {kinds: [Pod], namespaces: [shop], names: [a]}}]}}}`,
	}
}

func TestReplayingARecordGivesTheRecordedVerdict(t *testing.T) {
	verdicts := map[decision.Verdict]int{}
	proptest.Check(t, func(rt *rapid.T) {
		letter := rapid.SampledFrom([]string{"a", "b", "c"})
		answers := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c", "d", "absent", "down"}), 1, 20).Draw(rt, "answers")
		policies := slices.DeleteFunc(replayable(), func(string) bool { return rapid.IntRange(0, 2).Draw(rt, "left out") == 0 })
		pod := fmt.Sprintf(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":%q},"spec":{"containers":[{"name":"a","image":%q}]}}`, letter.Draw(rt, "name"), letter.Draw(rt, "image"))
		path := rapid.SampledFrom([]string{"/validate", "/validate", "/mutate"}).Draw(rt, "path")
		var mismatch string
		synctest.Test(t, func(t *testing.T) {
			asked := 0
			r := newRecordingRig(t, func(policy.Lookup) (policy.Answer, error) {
				asked++
				next := answers[asked%len(answers)]
				value := map[string]any{"data": map[string]any{"value": next}, "score": float64(asked % 3)}
				return policy.Answer{Value: value, Status: 200, Roles: policy.BoundRoles{ClusterRoles: []string{next}}},
					map[string]error{"absent": policy.ErrNotFound, "down": errors.New("down")}[next]
			}, policies...)
			// The first request fills the GlobalContextEntry, so that the second makes no call for it.
			r.ask(path, reviewOf("CREATE", "Pod", pod, `"userInfo":{"username":"bob"}`))
			got := r.ask(path, reviewOf("CREATE", "Pod", pod, byAlice))
			if path == "/mutate" && got.Allowed && got.Patch == nil {
				return
			}
			r.replace(func(lookup policy.Lookup) (policy.Answer, error) {
				t.Errorf("a replay looked up %+v", lookup)
				return policy.Answer{}, nil
			})
			time.Sleep(time.Hour)
			runtime.GC()
			record, opened := r.lastCase()
			replayed, err := opened.Judge(t.Context(), decision.Replay{Explain: asked%2 == 0})
			again := answerOf(replayed.Decision)
			again.Patch, _ = engine.Patch(opened.Request.Object, replayed.Object)
			if !got.Allowed {
				got.Warnings = got.Warnings[1:]
			}
			summary := func(a answer) string { return fmt.Sprintf("%t %v %q %s", a.Allowed, a.Status, a.Warnings, a.Patch) }
			if verdicts[record.Verdict]++; err != nil || summary(again) != summary(got) || len(replayed.Unanswered) > 0 || record.Username != "alice" {
				mismatch = fmt.Sprintf("recorded %s\nreplayed %s\n%v, with %d unanswered", summary(got), summary(again), err, len(replayed.Unanswered))
			}
		})
		if mismatch != "" {
			rt.Fatal(mismatch)
		}
	})
	if verdicts[decision.Allowed] == 0 || verdicts[decision.Denied] == 0 {
		t.Errorf("the verdicts were %v", verdicts)
	}
}

func TestNoSecretIsInARecord(t *testing.T) {
	const canary = "canary-7f3a"
	encoded := base64.StdEncoding.EncodeToString([]byte(canary))
	secret := fmt.Sprintf(`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"web","annotations":{"kubectl.kubernetes.io/last-applied-configuration":%q}},
		"data":{%[1]q:%q},"stringData":{"a":%[1]q}}`, canary, encoded)
	quotes := func(what string) string { return `validate: {message: "{{ to_string(` + what + `) }}", deny: {}}` }
	const reads = `context: [{name: s, apiCall: {urlPath: /api/v1/namespaces/shop/secrets/key}}`
	pod, injected := reviewOf("CREATE", "Pod", plainPod), reviewOf("CREATE", "Pod", strings.Replace(plainPod, `"image":"a"`, `"image":"a","args":["`+canary+`"]`, 1))
	copies := ruleOn("copy", "Pod", reads+`], mutate: {patchStrategicMerge: {metadata: {annotations: {a: "{{ s.stringData.a }}"}}}}`)
	labelled := reviewOf("CREATE", "Pod", strings.Replace(plainPod, `"uid":"1"`, `"labels":{"a":"`+canary+`"}`, 1))
	status := strings.Replace(injected, `"operation":"CREATE"`, `"operation":"UPDATE","subResource":"status"`, 1)
	const global = `{apiVersion: kyverno.io/v2, kind: GlobalContextEntry, metadata: {name: g}, spec: {apiCall: {urlPath: /api/v1/namespaces/shop/secrets/key}}}`
	const readsGlobal = `context: [{name: s, globalReference: {name: g}}`
	for name, c := range map[string]struct {
		path, review string
		policies     []string
	}{
		"a Secret":             {"/validate", reviewOf("UPDATE", "Secret", secret, `"oldObject":`+secret), []string{ruleOn("p", "Secret", strings.Replace(quotes("request.object"), "{", "{allowExistingViolations: false, ", 1))}},
		"a Secret's key":       {"/validate", reviewOf("CREATE", "Secret", secret), []string{ruleOn("p", "Secret", `validate: {foreach: [{list: "keys(request.object.data)", deny: {}}], message: "{{ element }}"}`)}},
		"an inline key":        {"/validate", reviewOf("CREATE", "EncryptedResource", `{"metadata":{"name":"web"},"spec":{"key":"`+canary+`"}}`), []string{ruleOn("p", `"*"`, quotes("request.object"))}},
		"a token":              {"/validate", reviewOf("CREATE", "TokenReview", `{"metadata":{},"spec":{"token":"`+canary+`"}}`), []string{ruleOn("p", "TokenReview", quotes("request.object"))}},
		"a lookup":             {"/validate", pod, []string{ruleOn("p", "Pod", reads+"], "+quotes("s"))}},
		"a list":               {"/validate", pod, []string{ruleOn("p", "Pod", `context: [{name: s, apiCall: {urlPath: "/api/v1/secrets?limit=5"}}], `+quotes("s"))}},
		"a lookup in CEL":      {"/validate", pod, []string{celOnPods("p", `validationActions: [Warn], validations: [{expression: "false", messageExpression: "resource.Get('v1', 'secrets', 'shop', 'key').stringData.a"}]`)}},
		"a call that uses it":  {"/validate", pod, []string{ruleOn("p", "Pod", reads+`, {name: echo, apiCall: {urlPath: "/apis/example.com/v1/things/{{ s.stringData.a }}/status"}}], `+quotes("echo"))}},
		"a GlobalContextEntry": {"/validate", pod, []string{global, ruleOn("p", "Pod", readsGlobal+"], "+quotes("s"))}},
		"a mutation":           {"/mutate", pod, []string{copies}},
		"the mutated object":   {"/validate", injected, []string{copies, ruleOn("p", "Pod", quotes("request.object"))}},
		"a mutated label":      {"/validate", labelled, []string{copies, ruleOn("p", "Pod", quotes("request.object"))}},
		"its subresource":      {"/validate", status, []string{copies, ruleOn("p", "Pod/status", strings.Replace(quotes("request.object"), "{", "{allowExistingViolations: false, ", 1))}},
		"a copy of a global":   {"/validate", injected, []string{global, strings.Replace(copies, reads, readsGlobal, 1), ruleOn("p", "Pod", quotes("request.object"))}},
	} {
		t.Run(name, func(t *testing.T) {
			var logged bytes.Buffer
			r := newRecordingRig(t, func(policy.Lookup) (a policy.Answer, err error) { return a, json.Unmarshal([]byte(secret), &a.Value) }, c.policies...)
			r.denials = newDenialLog(slog.New(slog.NewTextHandler(&logged, nil)))
			defer func() {
				r.config.Shadow, r.config.Log = true, r.denials.logger
				if r.ask(c.path, c.review); strings.Contains(logged.String(), canary) || strings.Contains(logged.String(), encoded) {
					t.Errorf("in shadow mode, the canary is in %s", &logged)
				}
			}()
			// A second request finds a GlobalContextEntry filled.
			for range 2 {
				got := r.ask(c.path, c.review)
				if told := fmt.Sprint(got.Status, got.Warnings, string(got.Patch)); !strings.Contains(told, canary) {
					t.Fatalf("the canary did not reach the answer: %s", told)
				}
				record, opened := r.lastCase()
				body, err := record.Body()
				held := fmt.Sprintf("%+v %+v %s %v %s", *record, *opened.Details, body, err, &logged)
				for _, answer := range opened.Answers {
					held += answer.JSON()
				}
				if strings.Contains(held, canary) || strings.Contains(held, encoded) {
					t.Errorf("the canary is in %s", held)
				}
			}
		})
	}
}

func TestAPolicyThatReadsASecretHidesNoOthersMessage(t *testing.T) {
	r := newRecordingRig(t, func(policy.Lookup) (policy.Answer, error) { return policy.Answer{Value: map[string]any{}}, nil },
		ruleOn("reader", "Pod", `context: [{name: s, apiCall: {urlPath: /api/v1/namespaces/shop/secrets/key}}], validate: {message: "{{ to_string(s) }}", deny: {}}`),
		ruleOn("other", "Pod", "validate: {message: never, deny: {}}"))
	r.ask("/validate", reviewOf("CREATE", "Pod", plainPod))
	_, opened := r.lastCase()
	messages := map[string]string{}
	for _, finding := range opened.Findings {
		messages[finding.Name] = finding.Message
	}
	if len(messages) != 2 || messages["reader"] != "" || messages["other"] != "never" || opened.IsOutline || len(opened.Omissions) != 1 {
		t.Errorf("got %+v", opened.Details)
	}
}

func TestALookupThatPoliciesShareIsRecordedWhoeverMadeIt(t *testing.T) {
	const quotesRoles = `validate: {message: "{{ request.clusterRoles[0] }} %s", deny: {}}`
	r := newRecordingRig(t, func(policy.Lookup) (policy.Answer, error) {
		return policy.Answer{Value: map[string]any{}, Roles: policy.BoundRoles{ClusterRoles: []string{"auditor"}}}, nil
	}, ruleOn("a-reader", "Pod", `context: [{name: s, apiCall: {urlPath: /api/v1/namespaces/shop/secrets/key}}], `+fmt.Sprintf(quotesRoles, "{{ to_string(s) }}")),
		ruleOn("other", "Pod", fmt.Sprintf(quotesRoles, "")))
	r.ask("/validate", reviewOf("CREATE", "Pod", plainPod, byAlice))
	// Without the need, the other policy's message would be shown to someone who may not read the user's roles.
	if _, opened := r.lastCase(); len(opened.Needs) != 1 || opened.Needs[0].Source != policy.FromRoles || !strings.Contains(opened.Findings[1].Message, "auditor") {
		t.Errorf("got %+v", opened.Details)
	}
}
