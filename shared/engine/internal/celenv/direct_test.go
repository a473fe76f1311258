package celenv

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/celvalue"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/jsontree"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// grammar has the alternatives for a bool (B), a list (L), an object (O), a string (S), a number (N) and anything (A).
// Those of each that need no other come first.
func grammar() map[string][]string {
	return map[string][]string{
		"B": {
			"has(object.o.b)", "x.?b.orValue(false)", "§B && §B", "§B || §B", "!§B", "§A == §A", "§A != §A", "§A == null", "§S in §L", "§A in §A", "§N > §N", "has(§O.b)", "has(§O.?o.s)",
			"has(§A.s)", "§O.?s.hasValue()", "§O.b", "§L.all(x, §B)", "§L.exists(x, §B)", "§L.exists_one(x, §B)", "§A.all(x, §B)", "§O.exists(k, k == §S)",
			"§S.startsWith(§S)", "§S.matches('^a')", "isQuantity(§S)", "quantity('1').isLessThan(quantity(§S))", "(§B ? §B : §B)", "§L.all(y, §O.?s.orValue('') == §S)",
		},
		"L": {"object.l", "['a', 'b']", "§O.l", "§O.?l.orValue([])", "(§L + §L)", "§L.map(x, §A)", "§L.filter(x, §B)", "§L.map(x, §B, §O)", "[§A, §A]", "variables.l", "§S.split('a')"},
		"O": {"object", "x", "§O.o", "§O.?o.orValue({})", "§O['o']", "§L[§N]", "§L[0]", "§L[?1].orValue(§O)", "(§B ? §O : §O)", "variables.o", "request.object", "oldObject", "dyn(§O)"},
		"S": {"'a'", "object.s", "§O.s", "§O.?o.s.orValue('b')", "§O[?'s'].orValue(§S)", "(§S + §S)", "'o'", "request.operation", "§S.lowerAscii()", "§O.s.orValue('c')"},
		"N": {"1", "0", "§O.n", "§O.?n.orValue(0)", "size(§L)", "§A.size()", "(§N + §N)", "(§N + 1)", "9223372036854775807", "dyn(1.0)", "dyn(1u)"},
		"A": {"dyn(null)", "x", "dyn(§B)", "dyn(§L)", "dyn(§O)", "dyn(§S)", "dyn(§N)", "§O[§S]", "§O[?§S].orValue(§A)", "§A.?o.orValue(§A)"},
	}
}

var symbol = regexp.MustCompile(`§.`)

func expand(random *rand.Rand, rules map[string][]string, text string, depth int) string {
	return symbol.ReplaceAllStringFunc(text, func(name string) string {
		choices := rules[strings.TrimPrefix(name, "§")]
		if depth == 0 {
			choices = choices[:2]
		}
		return expand(random, rules, choices[random.IntN(len(choices))], depth-1)
	})
}

// randomObject mostly has in each field what the grammar expects.
func randomObject(random *rand.Rand, depth int) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	fields := map[string]string{"b": pick("true", "false"), "s": pick(`"a"`, `"b"`, `"o"`, `"2"`, `"`+strings.Repeat("a", 300)+`"`), "n": pick("0", "1", "1.0")}
	if depth > 0 {
		inner := func() string { return randomObject(random, depth-1) }
		fields["o"], fields["l"] = inner(), "["+pick("", `"a",1`, inner(), inner()+","+inner(), "["+inner()+"]")+"]"
	}
	members := []string{`"unread":{"s":"a"}`}
	for _, name := range []string{"b", "s", "n", "o", "l"} {
		if value := fields[name]; value != "" && random.IntN(8) > 0 {
			if random.IntN(12) == 0 {
				value = pick("null", `"a"`, "[]", `{"s":"a"}`, "2")
			}
			members = append(members, `"`+name+`":`+value)
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}

// outcome describes what an evaluation gave and spent.
func outcome(variables *Variables, object map[string]any, evaluate func(*Scope) ref.Val) string {
	ctx := context.Background()
	run := &eval.Run{Context: ctx, Env: &policy.Env{}, Budget: budget.New(ctx), Request: &policy.Request{Operation: policy.Update}}
	value := evaluate(NewScope(run, variables, Inputs{Object: object, OldObject: object["o"]}))
	if value == nil || types.IsError(value) {
		return fmt.Sprint(value, *run.Budget)
	}
	plain, err := celvalue.JSON(budget.New(ctx), value)
	return fmt.Sprint(value.Type(), plain, err, *run.Budget)
}

func TestDirectEvaluationAgreesWithCELGo(t *testing.T) {
	const rounds = 400
	random, rules := rand.New(rand.NewPCG(1, 1)), grammar()
	unbound, direct, pruned := regexp.MustCompile(`\bx\b([^,]|$)`), 0, 0
	for range rounds {
		c, path := NewCompiler(Kubernetes, nil), field.NewPath("expression")
		bound := func(text string) string { return "object.l.map(x, " + text + ")" }
		list := strings.NewReplacer("variables.", "object.").Replace(expand(random, rules, "§L", 1))
		object := strings.NewReplacer("variables.", "object.").Replace(expand(random, rules, "§O", 1))
		c.Variable(path, "l", unbound.ReplaceAllString(list, "object$1"))
		c.Variable(path, "o", unbound.ReplaceAllString(object, "object$1"))
		source := bound(expand(random, rules, []string{"§B", "§B", "§A"}[random.IntN(3)], 1+random.IntN(3)))
		expression := c.Compile(path, source, Anything)
		variables, _, problems := c.Finish()
		if len(problems) > 0 {
			continue
		}
		// oldObject is object.o here.
		var selection jsontree.Selection
		expression.Select(&selection)
		if strings.Contains(list+object+source, "oldObject") {
			expression.Select(selection.Key("o"))
		}
		for range 8 {
			text := []byte(randomObject(random, 3))
			whole, part := jsontree.NewReader(text).Object(), jsontree.NewReader(text).SelectedObject(&selection)
			want := outcome(variables, whole, func(s *Scope) ref.Val {
				s.values = make([]ref.Val, len(variables.expressions))
				return expression.interpreted(s)
			})
			for name, input := range map[string]map[string]any{"whole": whole, "selected": part} {
				if got := outcome(variables, input, expression.value); got != want {
					t.Fatalf("%s\nwith l = %s and o = %s\non the %s %s\n got %s\nwant %s", source, list, object, name, text, got, want)
				}
			}
			if !strings.HasPrefix(outcome(variables, whole, func(s *Scope) ref.Val { return expression.program.EvalDirectly(&s.direct) }), "<nil>") {
				direct++
			}
			if len(part) < len(whole) {
				pruned++
			}
		}
	}
	if direct < 500 || pruned < 500 {
		t.Errorf("only %d evaluations were direct, and %d had a part of the object", direct, pruned)
	}
}
