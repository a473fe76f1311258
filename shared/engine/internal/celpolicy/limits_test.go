package celpolicy_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"unicode"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"
	"pgregory.net/rapid"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/proptest"
)

// allocated counts all that f allocates, garbage included.
func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// maxAllocated allows for the garbage of a budget's worth of steps.
const maxAllocated = 1 << 30

func TestRunawayExpressionsEndInAnError(t *testing.T) {
	// text is a megabyte, tree has 2^40 leaves, and many is a list of 5,000.
	variables := `variables:
- {name: text, expression: "'x'` + strings.Repeat(".replace('x', 'xxxxxxxxxx')", 6) + `"}
- {name: tree, expression: "[dyn(variables.text.substring(999000))]` + strings.Repeat(".map(x, dyn([x, x]))", 40) + `"}
- {name: many, expression: "lists.range(5000)"}
`
	for name, expression := range map[string]string{
		"nested loops":        "variables.many.all(a, variables.many.all(b, variables.many.all(c, true)))",
		"absorbed by or":      "variables.many.exists(a, variables.many.exists(b, false)) || true",
		"string doubling":     "[variables.text]" + strings.Repeat(".map(s, s + s)", 30),
		"list doubling":       "[variables.many]" + strings.Repeat(".map(l, l + l)", 30),
		"many small maps":     "variables.many.map(a, variables.many.map(b, {a: b}))",
		"replace":             "variables.text.replace('x', variables.text)",
		"join":                "variables.many.map(a, '').join(variables.text)",
		"search":              "variables.text.indexOf(variables.text.substring(500000) + 'y')",
		"range":               "variables.many.map(a, lists.range(999999))",
		"distinct":            "lists.range(100000).distinct()",
		"sets":                "sets.intersects(lists.range(100000), lists.range(100000).map(a, -1))",
		"tree of numbers":     "json.marshal([dyn(1)]" + strings.Repeat(".map(x, dyn([x, x]))", 40) + ")",
		"equal trees":         "variables.tree == variables.tree",
		"tree in a list":      "variables.tree in [variables.tree]",
		"tree as a key":       "{'a': 1}[dyn(variables.tree)]",
		"tree as an optional": "[?dyn(variables.tree)]",
		"formatted tree":      "'%s'.format([variables.tree])",
		"flattened tree":      "variables.tree.flatten(99)",
		"marshalled tree":     "json.marshal(variables.tree)",
		"long keys":           "variables.many.all(a, {'a': 1}[?variables.text].orValue(true))",
		"large pattern":       "'a'.matches(variables.text.replace('x', 'a{1000}'))",
		"long match":          "variables.text.matches('(x|y){1000}z')",
		"many matches":        "regex.replace(variables.text, 'x', variables.text)",
		"gzip":                "cel.bind(z, gzip.compress(variables.text), variables.many.map(a, gzip.decompress(z)))",
		"yaml aliases":        "yaml.parse('[&a ' + variables.text + ',*a'" + strings.Repeat(".replace(',*a', ',*a,*a,*a,*a')", 4) + " + ']')",
		"random":              "random('((a+)+)+b{1000}(((a+)+)+)+')",
		"lookups":             "variables.many.all(a, has(resource.Get('v1', 'configmaps', 'shop', 'limits').data))",
	} {
		t.Run(name, func(t *testing.T) {
			p := compile(t, "ValidatingPolicy", "p", variables+checking("dyn("+expression+") != 1"))
			next := compile(t, "ValidatingPolicy", "next", checking("true"))
			var results []policy.Result
			bytes := allocated(func() { results = validate(creating(t, pod), newCluster(t).env(), p, next) })
			if !results[0].Blocks() || !strings.Contains(results[0].Message, "evaluation budget exceeded") || results[1].Outcome != policy.Pass {
				t.Errorf("got %.300s", summary(results))
			}
			if bytes > maxAllocated {
				t.Errorf("allocated %d MiB", bytes>>20)
			}
		})
	}
}

func TestRunawayMutationsEndInAnError(t *testing.T) {
	for _, expression := range []string{
		`lists.range(60).map(i, JSONPatch{op: 'copy', from: '/spec', path: '/spec/k' + string(i)})`,
		`Object{spec: [dyn('` + strings.Repeat("x", 1000) + `')]` + strings.Repeat(".map(x, dyn([x, x]))", 40) + `}`,
	} {
		changes, results := mutate(t, creating(t, pod), compile(t, "MutatingPolicy", "p", onPods+mutating(expression)))
		if changes != "" || !strings.Contains(summary(results), "evaluation budget exceeded") {
			t.Errorf("%s: got %.300s", expression, summary(results))
		}
	}
}

func TestTypesDoNotDouble(t *testing.T) {
	compile(t, "ValidatingPolicy", "p", checking("[1]"+strings.Repeat(".map(x, {x: x})", 40)+".size() == 1"))
}

func TestEvaluationEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(errors.New("the client left"))
	set := engine.NewSet([]*engine.Policy{compile(t, "ValidatingPolicy", "p", checking("lists.range(5000).all(a, true)"))})
	expect(t, set.Validate(ctx, creating(t, pod), &policy.Env{}), "error: spec.validations[0].expression: evaluation budget exceeded: the client left")
}

// Real policies loop over every object of a kind, and must not run out.
func TestLargeHonestWorkFits(t *testing.T) {
	items := make([]any, 50_000)
	for i := range items {
		items[i] = map[string]any{"metadata": map[string]any{"namespace": "shop", "name": fmt.Sprint("n", i)}}
	}
	p := compile(t, "ValidatingPolicy", "p", checking(`resource.List('v1', 'services', '').items
		.filter(s, s.metadata.name.matches('^' + 'n')).map(s, s.metadata.namespace + '/' + s.metadata.name).exists_one(key, key == 'shop/n49999')`))
	expect(t, validate(creating(t, pod), &policy.Env{Objects: fixedList{"items": items}}, p), "pass: success")
}

func languageLeaves() []string {
	return []string{
		"object.spec.containers", "object.metadata.labels", "object.kind", "object.nope", "object.?nope", "object.?kind", "x", "1", "2.0", "1u",
		"'app'", "'a+'", "b'a'", "null", "true", "false", "[]", "[1, 2]", "['app']", "{}", "{'app': 1}", "duration('1s')", "timestamp(0)",
	}
}

// Maps are walked only where their order, which cel-go leaves to chance, does not show.
func languageTemplates() []string {
	return []string{
		"$ == $", "$ != $", "$ + $", "$ in $", "$ < $", "$ || $", "$ && $", "!$", "$ ? $ : $", "$.size()", "$[$]", "$[?$]", "has($.app)", "$.or($)",
		"[$, $]", "[?$]", "{'app': $}", "{?'app': $}", "$.all(x, $)", "$.exists(k, x, $)", "$.filter(x, $).size()", "[$, $].map(x, $)",
		"$.transformMap(k, x, $)", "$.matches(x + $)", "$.startsWith($)", "$.split($)", "$.distinct()", "string(x + $)",
	}
}

func TestOperatorsAgreeWithPlainCEL(t *testing.T) {
	plain, err := cel.NewEnv(cel.Variable("object", cel.DynType), cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true),
		ext.Bindings(), ext.Strings(), ext.Lists(), ext.TwoVarComprehensions())
	if err != nil {
		t.Fatal(err)
	}
	request := creating(t, pod)
	proptest.Check(t, func(t *rapid.T) {
		for range 4 {
			inner := expand(t, languageTemplates(), languageLeaves(), 2)
			expression := "cel.bind(x, 'app', dyn(" + inner + ") == " + rapid.SampledFrom([]string{"true", "dyn(" + inner + ")"}).Draw(t, "other") + ")"
			want := policy.Error
			checked, issues := plain.Compile(expression)
			if issues.Err() != nil {
				continue
			}
			program, err := plain.Program(checked)
			if err != nil {
				t.Fatalf("%s: %v", expression, err)
			}
			switch value, _, _ := program.Eval(map[string]any{"object": request.Object}); value {
			case types.True:
				want = policy.Pass
			case types.False:
				want = policy.Fail
			}
			if got := validate(request, &policy.Env{}, compile(t, "ValidatingPolicy", "p", checking(expression)))[0]; got.Outcome != want {
				t.Fatalf("%s\ngot %s (%s), want %s", expression, got.Outcome, got.Message, want)
			}
		}
	})
}

// survive checks that an expression, wherever it stands, gives an answer within the budget.
func survive(t tester, expression string, request *policy.Request) {
	t.Helper()
	variable := "variables: [{name: v, expression: " + encode(expression) + "}]\n"
	for kind, spec := range map[string]string{
		"ValidatingPolicy": variable + checking("dyn(variables.v) != 1"),
		"MutatingPolicy":   variable + onPods + mutating("Object{spec: Object.spec{hostname: variables.v}}", "dyn(variables.v)"),
	} {
		p, err := engine.Builtin().Compile(document(t, kind, "p", spec))
		if err != nil {
			if strings.Contains(err.Error(), "Internal error") {
				t.Fatalf("%s: %v", expression, err)
			}
			return
		}
		set, env := engine.NewSet([]*engine.Policy{p}), newCluster(t).env()
		var results []policy.Result
		bytes := allocated(func() {
			_, results = set.Mutate(context.Background(), request, env)
			results = append(results, set.Validate(context.Background(), request, env)...)
		})
		if len(results) != 1 || strings.HasPrefix(results[0].Message, "internal error") || bytes > maxAllocated {
			t.Fatalf("%s: %d bytes, %s", expression, bytes, summary(results))
		}
	}
}

func TestAnyExpressionGivesAnAnswer(t *testing.T) {
	templates := append(languageTemplates(),
		"$.replace($, $)", "$.join($)", "$.format($)", "$.findAll($)", "$.sortBy(x, $)", "$.slice($, $)", "$.flatten($)", "$.sum()", "lists.range($)",
		"regex.replace($, $, $)", "quantity($).add($)", "image($).tag()", "json.marshal($)", "yaml.parse($)", "gzip.decompress($)", "random($)",
		"listObjToMap($, $, $, $)", "resource.List($, $, $, $)", "resource.Get($, $, $)", "http.Post($, $, $)", "math.round($, $)", "$.orValue($)",
		"{$: $}", "$.transformMapEntry(k, x, $)", "[JSONPatch{op: 'add', path: '/spec/a', value: $}]", "Object{spec: $}")
	request := creating(t, pod)
	proptest.Check(t, func(t *rapid.T) {
		for range 3 {
			survive(t, "cel.bind(x, object, "+expand(t, templates, languageLeaves(), 3)+")", request)
		}
	})
}

func FuzzExpressionAndObject(f *testing.F) {
	for _, expression := range truths() {
		f.Add(expression, encode(object(f, pod)))
	}
	f.Add(`[JSONPatch{op: 'move', from: '/spec', path: '/metadata/a'}]`, `{"spec": {"containers": 1}}`)
	f.Fuzz(func(t *testing.T, expression, text string) {
		value, err := jsonops.Decode([]byte(text))
		request := creating(t, pod)
		if err == nil && jsonvalue.Object(value) != nil {
			request.Object = jsonvalue.Object(value)
		}
		// The fixtures are YAML, which has no place for most control characters.
		survive(t, strings.Map(printable, expression), request)
	})
}

func printable(r rune) rune {
	if r == '\n' || unicode.IsPrint(r) {
		return r
	}
	return -1
}
