package jmespath

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
)

func newRuntime() *Runtime {
	return &Runtime{
		Budget: budget.New(context.Background()),
		Now:    func() time.Time { return time.Date(2030, 5, 6, 7, 8, 9, 0, time.FixedZone("", 2*60*60)) },
		ResolveHost: func(host string) ([]netip.Addr, error) {
			switch host {
			case "public.example":
				return []netip.Addr{netip.MustParseAddr("192.0.2.1")}, nil
			case "mixed.example":
				return []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("10.0.0.1")}, nil
			}
			return nil, errors.New("no such host")
		},
	}
}

func decode(t testing.TB, text string) any {
	t.Helper()
	value, err := jsonops.Decode([]byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return value
}

// show is JSON, or Go's notation for the numbers that JSON lacks.
func show(value any) string {
	encoded, err := json.Marshal(value)
	if err != nil {
		return fmt.Sprint(value)
	}
	return string(encoded)
}

func mustCompile(t testing.TB, source string) *Expression {
	t.Helper()
	e, err := Compile(source)
	if err != nil {
		t.Fatalf("%.200s: %v", source, err)
	}
	return e
}

// example is an expression, with ~ for a backtick, and its result as JSON or "error: " and a part of the message.
type example struct{ source, want string }

func checkExamples(t *testing.T, data any, examples []example) {
	t.Helper()
	for _, tt := range examples {
		got, err := mustCompile(t, strings.ReplaceAll(tt.source, "~", "`")).Eval(newRuntime(), data)
		if message, fails := strings.CutPrefix(tt.want, "error: "); fails {
			if err == nil || !strings.Contains(err.Error(), message) {
				t.Errorf("%s: got %s, %v; want an error with %q", tt.source, show(got), err, message)
			}
		} else if err != nil || show(got) != show(decode(t, tt.want)) {
			t.Errorf("%s: got %s, %v; want %s", tt.source, show(got), err, tt.want)
		}
	}
}

func TestMissingKeys(t *testing.T) {
	const unknown = `error: Unknown key "z" in path`
	checkExamples(t, decode(t, `{"a": {"b": 1}, "n": null, "l": [{"b": 1}, {}]}`), []example{
		{"z", unknown}, {"a.z.b", unknown}, {"l[1].z", unknown}, {"a && z", unknown}, {"z.[a]", unknown},
		{"n.z", "null"}, {"a.b.z", "null"}, {"l[5].z", "null"}, {"z && a", "null"}, {"z || z", "null"}, {"a | z", "null"},
		{"z || 'x'", `"x"`}, {"!z", "true"}, {"z == n", "true"}, {"type(z)", `"null"`}, {"[z]", "[null]"}, {"{k: z}", `{"k": null}`},
		{"l[*].b", "[1]"}, {"l[?b].b", "[1]"}, {"z[*]", "null"}, {"z[]", "null"},
	})
	_, err := mustCompile(t, "a").Eval(newRuntime(), map[string]any{})
	if missing, ok := errors.AsType[*UnknownKeyError](err); !ok || missing.Key != "a" {
		t.Errorf("got %#v", err)
	}
}

func TestOperators(t *testing.T) {
	data := map[string]any{
		"i": int64(2), "f": 2.0, "big": int64(1<<62 + 1), "less": int64(1 << 62),
		"o": decode(t, `{"c": 3, "a": 1, "b": 2}`), "l": decode(t, "[0, 1, 2, 3]"),
	}
	checkExamples(t, data, []example{
		{"i == f", "true"}, {"[i] == [f]", "true"}, {"i > ~1.5~", "true"}, {"big > less", "true"}, {"'b' > 'a'", "null"},
		{"o.*", "[1, 2, 3]"}, {"o.*.to_string(@)", `["1", "2", "3"]`},
		{"l[::-2]", "[3, 1]"}, {"l[1::9223372036854775807]", "[1]"}, {"l[::0]", "error: step cannot be 0"},
		{"keys(i)[?a]", "null"}, {"keys(i)[*]", "error: expected object, got number"},
	})
}

func TestCompileErrors(t *testing.T) {
	for source, want := range map[string]string{
		"a.":                     "SyntaxError",
		"":                       "SyntaxError",
		"[99999999999999999999]": "SyntaxError",
		"a || nope(b)":           "unknown function: nope",
		"length(a, b)":           "incorrect number of args: length takes 1, not 2",
		"merge()":                "incorrect number of args",
		"sort_by(a, b)":          "argument #2 of sort_by must be an &expression",
		"&a":                     "allowed only in map",
		strings.Repeat("(", 200) + "a" + strings.Repeat(")", 200): "nested deeper than the limit of 128",
		strings.Repeat("!", 1<<20) + "a":                          "limit of 8192 operators",
		"'" + strings.Repeat("x", 2<<20) + "'":                    "longer than the limit of 2 MiB",
	} {
		if _, err := Compile(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", source, err, want)
		}
	}
	mustCompile(t, `'\'`+strings.Repeat("(.", 10_000)+"'") // a literal holds no operators
}

// recordingScope has a, b, and a variable that fails to load.
type recordingScope struct {
	failure error
	loaded  []string
}

func (*recordingScope) Field(string, string) (any, bool) { return nil, false }

func (s *recordingScope) Lookup(name string) (any, bool, error) {
	s.loaded = append(s.loaded, name)
	if name == "broken" {
		return nil, false, s.failure
	}
	return name, name == "a" || name == "b", nil
}

func (s *recordingScope) All() (map[string]any, error) {
	s.loaded = append(s.loaded, "*")
	return map[string]any{"a": "a", "b": "b"}, nil
}

func TestScopeLoadsOnlyWhatIsUsed(t *testing.T) {
	for _, tt := range []struct {
		source, want string
		loaded       []string
	}{
		{"a || broken", `"a"`, []string{"a"}},
		{"@.b", `"b"`, []string{"b"}},
		{"[z, to_upper(a)]", `[null,"A"]`, []string{"z", "a"}},
		{"keys(@)", `["a","b"]`, []string{"*"}},
		{"*", `["a","b"]`, []string{"*"}},
		{"[0]", "null", nil},
	} {
		scope := &recordingScope{}
		got, err := mustCompile(t, tt.source).Eval(newRuntime(), scope)
		if err != nil || show(got) != tt.want || !slices.Equal(scope.loaded, tt.loaded) {
			t.Errorf("%s: got %s, %v, having loaded %v", tt.source, show(got), err, scope.loaded)
		}
	}
}

func TestFailuresAreNeverNull(t *testing.T) {
	// A variable that fails to load may itself have met a missing key or a bad argument.
	failures := []error{errors.New("forbidden"), &UnknownKeyError{"k"}, &callError{function: "f", err: errors.New("bad")}}
	for _, form := range []string{"%s || 'x'", "!%s", "%s == 'x'", "not_null(%s)", "%s | @", "%s[]", "%s[?a]", "%s.*", "[%s]"} {
		for _, failure := range failures {
			if _, err := mustCompile(t, fmt.Sprintf(form, "broken")).Eval(newRuntime(), &recordingScope{failure: failure}); !errors.Is(err, failure) {
				t.Errorf("%s with %v: got %v", form, failure, err)
			}
		}
		huge := fmt.Sprintf(form, "replace_all(@, 'x', @)")
		if _, err := mustCompile(t, huge).Eval(newRuntime(), strings.Repeat("x", 10_000)); !errors.Is(err, budget.ErrExceeded) {
			t.Errorf("%s: got %v", huge, err)
		}
	}
}

func TestBudgetStopsBlowUps(t *testing.T) {
	tree := "@" + strings.Repeat(" | [@, @]", 60)
	data := map[string]any{"s": strings.Repeat("x", 1<<20), "yaml": "- &s " + strings.Repeat("x", 1<<16) + strings.Repeat("\n- *s", 1000)}
	for _, source := range []string{
		tree + " | to_string(@)",
		"(" + tree + ") == (" + tree + ")",
		tree + " | contains(@, @[1])",
		tree + " | {a: @} | label_match(@, @)",
		tree + strings.Repeat("[]", 60),
		tree + strings.Repeat("[*]", 60),
		"s" + strings.Repeat(" | join('', [@, @])", 60),
		"s" + strings.Repeat(" | base64_encode(@)", 60),
		"split(s, '') | items(@, 'k', 'v')",
		"regex_replace_all('x', s, s)",
		"regex_replace_all('x+', s, '" + strings.Repeat("$0", 100) + "')",
		"regex_match('(x?){1000}y', s)",
		"regex_match(s, 'x')",
		"pattern_match(join('', ['*', s]), s)",
		"trim(s, join('', ['é', s]))",
		"random('((x+y)+z)+')",
		"parse_yaml(yaml)",
		"parse_json(replace_all(s, 'x', '{},'))",
	} {
		// A tenth of the steps is left, which keeps the test quick and still pays for reading the data.
		rt := newRuntime()
		if err := rt.Budget.Step(budget.MaxSteps / 10 * 9); err != nil {
			t.Fatal(err)
		}
		if _, err := mustCompile(t, source).Eval(rt, data); !errors.Is(err, budget.ErrExceeded) {
			t.Errorf("%.50s…%s: got %v", source, source[max(len(source)-30, 0):], err)
		}
	}
}

func TestEvalStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := mustCompile(t, "[?@]").Eval(&Runtime{Budget: budget.New(ctx)}, make([]any, 10_000))
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestPathsDoNotAllocate(t *testing.T) {
	data, rt := decode(t, `{"a": {"b": [{"c": "x"}]}}`), newRuntime()
	for _, source := range []string{"a.b[0].c", "a.z || 'default'", "a.b[-1].c == 'x' && !a.z"} {
		e := mustCompile(t, source)
		allocations := testing.AllocsPerRun(100, func() {
			if _, err := e.Eval(rt, data); err != nil {
				t.Fatal(err)
			}
		})
		if allocations > 0 {
			t.Errorf("%s allocates %v times", source, allocations)
		}
	}
}

func FuzzEval(f *testing.F) {
	for _, tt := range functionExamples {
		f.Add(strings.ReplaceAll(tt.source, "~", "`"))
	}
	f.Add("l[?a > `1`].{k: b, v: [@.*][]} | [::-1] || !o.a")
	f.Fuzz(func(t *testing.T, source string) {
		e, err := Compile(source)
		if err != nil {
			return
		}
		const original = `{"l":[{"a":2,"b":"x"},{"a":1},[3,null]],"o":{"a":1.5,"b":"1Gi"},"s":"text"}`
		data := decode(t, original)
		got, err := e.Eval(newRuntime(), data)
		if show(data) != original {
			t.Fatal("the data was modified")
		}
		if err == nil && jsonops.Charge(newRuntime().Budget, got) == nil && !strings.Contains(source, "random") {
			checkReads(t, source, e, data)
		}
	})
}
