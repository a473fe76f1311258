package pattern_test

import (
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/pattern"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

func verdict(t *testing.T, written, value string) string {
	t.Helper()
	v, err := pattern.Match(budget.New(t.Context()), enginetest.Value(t, written), enginetest.Value(t, value))
	if err != nil {
		return err.Error()
	}
	return map[pattern.Outcome]string{pattern.Matched: "ok", pattern.Failed: "fail ", pattern.Skipped: "skip "}[v.Outcome] + v.Path
}

func TestScalars(t *testing.T) {
	for _, c := range []struct{ pattern, accepted, refused string }{
		{`true`, `[true]`, `[false, "true", null]`},
		{`"false"`, `[false, "false"]`, `[true, null]`},
		{`5`, `[5, "5", [5, 5]]`, `[6, "five", null, [5, 6]]`},
		{`null`, `[null, 0, "", false]`, `[1, a, {}]`},
		{`"?*"`, `[a, 0, true]`, `["", null, {}]`},
		{`"a* | b"`, `[abc, b]`, `[bc, null]`},
		{`"!*:latest & !*:dev"`, `["app:1"]`, `["app:latest", "app:dev", null]`},
		{`"<=1Gi"`, `[1024Mi, 500m, 5, null]`, `[1025Mi, lots, true, "1e999999999"]`},
		{`">1h"`, `[61m, 2h]`, `[60m, 30s]`},
		{`"1-10"`, `[1, "10", 2.5]`, `[0, 11, a]`},
		{`"1!-10"`, `[0, 11]`, `[1, 10, a]`},
		{`"!1-10"`, `[0, 11, a]`, `[1, 5, "1-10"]`},
		{`"!a &\n!b"`, `[c]`, `[a, b]`},
		{`"<5"`, `[4]`, `["-", "."]`},
		{`"!0"`, `[1, a]`, `[0, "0", null]`},
	} {
		for list, want := range map[string]pattern.Outcome{c.accepted: pattern.Matched, c.refused: pattern.Failed} {
			for _, value := range jsonvalue.List(enginetest.Value(t, list)) {
				if got, err := pattern.Match(budget.New(t.Context()), enginetest.Value(t, c.pattern), value); err != nil || got.Outcome != want {
					t.Errorf("%s on %#v: got %v, %v", c.pattern, value, got, err)
				}
			}
		}
	}
}

func TestStructureAndAnchors(t *testing.T) {
	const latest = `{c: [{(image): "*:latest", pull: Always}]}`
	const profiles = `{metadata: {=(annotations): {=(profile/*): default}}}`
	for _, c := range []struct{ pattern, value, want string }{
		{`{a: {b: 1}}`, `{a: {b: 1, c: 2}}`, "ok"},
		{`{a: {b: 1}}`, `{}`, "fail /a/"},
		{`{a: {b: "*"}}`, `{a: {}}`, "fail /a/"},
		{`{a: [{b: 1}]}`, `{a: [{b: 1}, {b: 2}]}`, "fail /a/1/b/"},
		{`{a: [{b: 1}]}`, `{a: []}`, "ok"},
		{`{a: []}`, `{a: []}`, "fail /a/"},
		{`{a: [[1], [2]]}`, `{a: [[1], [1]]}`, "fail /a/1/"},
		{`{=(a): 1}`, `{}`, "ok"},
		{`{=(a): 1}`, `{a: 2}`, "fail /a/"},
		{`{X(a): "null"}`, `{a: null}`, "fail /a/"},
		{`{X(a): "null"}`, `{b: 1}`, "ok"},
		{`{^(a): [{b: 1}, {b: 2}]}`, `{a: [{b: 2}, {b: 3}, {b: 1}]}`, "ok"},
		{`{^(a): [{b: 1}, {b: 2}]}`, `{a: [{b: 2}]}`, "fail /a/"},
		{`{^(a): 1}`, `{}`, "the value of an existence anchor, ^(), must be a list of objects"},
		{latest, `{c: [{image: "a:1"}]}`, "skip /c/0/image/"},
		{latest, `{c: [{image: "a:1"}, {image: "a:latest", pull: Always}]}`, "ok"},
		{latest, `{c: [{image: "a:1"}, {image: "a:latest"}]}`, "fail /c/1/pull/"},
		{`{(a): 1, X(b): "null"}`, `{a: 2, b: 1}`, "skip /a/"},
		{`{=(a): {(b): 1}, =(c): 1}`, `{a: {b: 2}, c: 2}`, "fail /c/"},
		{`{=(a): {<(b): 1}, =(c): 1}`, `{a: {b: 2}, c: 2}`, "skip /a/b/"},
		{`{a: 1, z: [{<(b): 1}]}`, `{a: 2, z: [{b: 2}]}`, "skip /z/0/b/"},
		{`{a: 1, z: [{<(b): 1}]}`, `{a: 2, z: [{b: 2}, {b: 1}]}`, "fail /a/"},
		{profiles, `{metadata: {annotations: {other: x}}}`, "ok"},
		{profiles, `{metadata: {annotations: {profile/a: default, profile/b: none, profile/c: default}}}`, "fail /metadata/annotations/profile/b/"},
		{`{metadata: {labels: {"team*": "?*"}}}`, `{metadata: {labels: {app: a}}}`, "fail /metadata/labels/team*/"},
		{`{data: {"a*": 1}}`, `{data: {ab: 1}}`, "fail /data/a*/"},
	} {
		if got := verdict(t, c.pattern, c.value); got != c.want {
			t.Errorf("%s on %s: got %q, want %q", c.pattern, c.value, got, c.want)
		}
	}
}

func TestNoPartOfAPatternIsIgnored(t *testing.T) {
	const (
		byName    = `[{(name): a, image: "a/*"}, {(name): b, image: "b/*"}]`
		twoFields = `[{name: "*", image: "a/*"}, {name: "?*", safe: true}]`
		twoNames  = `[{name: a, port: 1}, {name: b, port: 2}]`
		ifThen    = `[{(image): "*:latest", pull: Always}]`
	)
	for _, c := range []struct{ pattern, value, want string }{
		{byName, `[{name: a, image: a/1}, {name: b, image: c/1}]`, "fail /1/image/"},
		{byName, `[{name: b, image: b/1}]`, "ok"},
		{byName, `[{name: c}]`, "skip /0/name/"},
		{twoFields, `[{name: a, image: a/1}]`, "fail /0/safe/"},
		{twoFields, `[{name: a, image: b/1, safe: true}]`, "fail /0/image/"},
		{twoNames, twoNames, "ok"},
		{twoNames, `[{name: a, port: 2}]`, "fail /0/port/"},
		{`[{a: 1}, {<(b): 1}]`, `[{a: 2, b: 2}]`, "skip /0/b/"},
		{`[get, get, list]`, `[list, get]`, "ok"},
		{`[get, list]`, `[get, delete]`, "fail /"},
		{`["!a", "!b"]`, `[b]`, "fail /"},
		{`["a*", "b*", "!bad"]`, `[a1, b1]`, "ok"},
		{`["a*", "b*", "!bad"]`, `[bad]`, "fail /"},
		{`[[a]]`, `[[a], [b]]`, "fail /1/"},
		{`{^(a): [{b: 1}]}`, `{}`, "fail /a/"},
		{`{limits: {memory: "<=1Gi"}}`, `{limits: {cpu: 1}}`, "fail /limits/memory/"},
		{`{limits: {=(memory): "<=1Gi", gpu: "<2"}}`, `{limits: {}}`, "ok"},
		{`{c: ` + ifThen + `, host: false}`, `{c: [{image: "a:1"}], host: true}`, "fail /host/"},
		{`{c: ` + ifThen + `, host: false}`, `{c: [{image: "a:1"}], host: false}`, "skip /c/0/image/"},
		{`{=(i): ` + ifThen + `, c: ` + ifThen + `}`, `{i: [{image: "a:1"}], c: [{image: "a:latest"}]}`, "fail /c/0/pull/"},
		{`{c: [{(image): "corp/*", name: "*"}], secret: a}`, `{c: [{name: a, image: a}]}`, "skip /c/0/image/"},
	} {
		if got := verdict(t, c.pattern, c.value); got != c.want {
			t.Errorf("%s on %s: got %q, want %q", c.pattern, c.value, got, c.want)
		}
	}
	written, value := enginetest.Value(t, byName), enginetest.Value(t, `[{name: b, image: c/1}]`)
	v, _ := pattern.Match(budget.New(t.Context()), written, value)
	if wanted, found := v.WantedAndFound(written, value); wanted != "b/*" || found != "c/1" {
		t.Errorf("the explanation wants %v and finds %v", wanted, found)
	}
}

func TestEntriesAreAlternativesOnlyIfTheyCannotOverlap(t *testing.T) {
	for _, c := range []struct{ pattern, accepted, refused string }{
		{`[{i: "corp/*"}, {i: "*:*"}]`, `[[{i: "corp/a:1"}]]`, `[[{i: "evil/x:1"}], [{i: corp/a}], [{i: "corp/a:1"}, {i: "evil/x:1"}]]`},
		{`["corp/*", "*:* & !*:latest"]`, `[["corp/a:1"]]`, `[["corp/a:1", "evil/x:1"], ["corp/a:latest"]]`},
		{`[ALL, NET_RAW]`, `[[ALL], [NET_RAW, ALL]]`, `[[NET_RAW], [ALL, NET_RAW, KILL]]`},
		{`[a, b, c]`, `[[c, a, b]]`, `[[a, b], [b, c]]`},
		{`[{name: a}, {name: b}]`, `[[{name: a}], [{name: b}, {name: a}]]`, `[[{name: b}]]`},
		{`["a/*", "b/*", "*:*"]`, `[["a/x:1"], ["a/x:1", "b/x:1"]]`, `[["a/x:1", "c/x:1"], ["a/x:1", b/x]]`},
		{`["a/*", "b/*", "b/x*"]`, `[[a/1], [a/1, b/x]]`, `[[a/1, b/x, b/y]]`},
		{`["!c", a, b]`, `[[b]]`, `[[c], [d]]`},
		{`["*.a", "*.b | ?"]`, `[[x.a], [x.a, x.b, z]]`, `[[x.b]]`},
		{`["a*", "!a*"]`, `[[a1], [a1, b1]]`, `[[b1]]`},
		{`[1-10, 20-30, 40]`, `[[5], [5, 25, 40]]`, `[[25], [5, 15, 25, 40]]`},
		{`[1-10, 5-30]`, `[[7]]`, `[[2], [7, 25]]`},
		{`[{=(p): a}, {=(p): b}]`, `[[{p: a}], [{p: a}, {p: b}, {}]]`, `[[{p: b}], [{p: c}]]`},
		{`[{=(p): a, safe: true}, {=(p): b}]`, `[[{safe: true}]]`, `[[{safe: true}, {safe: false}]]`},
		{`[{X(p): null}, {p: a}]`, `[[{}], [{}, {p: a}]]`, `[[{}, {p: b}]]`},
		{`[{r: [a, b]}, {r: [b, c]}]`, `[[{r: [a, b]}, {r: [b, c]}]]`, `[[{r: [b, c]}]]`},
	} {
		for lists, want := range map[string]pattern.Outcome{c.accepted: pattern.Matched, c.refused: pattern.Failed} {
			for _, value := range jsonvalue.List(enginetest.Value(t, lists)) {
				if got, err := pattern.Match(budget.New(t.Context()), enginetest.Value(t, c.pattern), value); err != nil || got.Outcome != want {
					t.Errorf("%s on %v: got %v, %v", c.pattern, value, got, err)
				}
			}
		}
	}
}

func FuzzAValueIsJudgedTheSameTwice(f *testing.F) {
	f.Add(`{"a":[{"(b)":"1-5 | >1Gi","X(c)":null,"^(d)":[{"<(e)":"*?"}]}]}`, `{"a":[{"b":3,"d":[{"e":"x"}]}]}`)
	f.Add(`{"metadata":{"labels":{"=(a*)":"!b"}}}`, `{"metadata":{"labels":{"a1":"b","a2":"b"}}}`)
	f.Fuzz(func(t *testing.T, written, text string) {
		p, errPattern := jsonops.Decode([]byte(written))
		value, errValue := jsonops.Decode([]byte(text))
		if errPattern != nil || errValue != nil {
			return
		}
		first, _ := pattern.Match(budget.New(t.Context()), p, value)
		if second, _ := pattern.Match(budget.New(t.Context()), p, value); first.Outcome != second.Outcome || first.Path != second.Path {
			t.Fatalf("got %v, then %v", first, second)
		}
	})
}
