package celenv

import (
	"fmt"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func BenchmarkMeter(b *testing.B) {
	const source = `object.containers.all(c, !c.?securityContext.?privileged.orValue(false) && c.image.startsWith('registry.example/'))`
	var containers []any
	for i := range 5 {
		containers = append(containers, map[string]any{"image": fmt.Sprint("registry.example/app:", i), "securityContext": map[string]any{"privileged": false}})
	}
	object := map[string]any{"containers": containers}

	b.Run("ours", func(b *testing.B) {
		compiler := NewCompiler(Kubernetes, &Effort{})
		expression := compiler.Compile(field.NewPath("expression"), source, Bool)
		variables, _, problems := compiler.Finish()
		if len(problems) > 0 {
			b.Fatal(problems)
		}
		run := &eval.Run{Context: b.Context(), Env: &policy.Env{}, Budget: budget.New(b.Context())}
		b.ReportAllocs()
		for b.Loop() {
			run.Budget.Reset(b.Context())
			if passed, err := expression.Bool(NewScope(run, variables, Inputs{Object: object})); !passed {
				b.Fatal(err)
			}
		}
	})
	b.Run("library", func(b *testing.B) {
		env, err := cel.NewEnv(cel.OptionalTypes(), cel.Variable("object", cel.DynType))
		if err != nil {
			b.Fatal(err)
		}
		checked, issues := env.Compile(source)
		if issues.Err() != nil {
			b.Fatal(issues)
		}
		program, err := env.Program(checked, cel.EvalOptions(cel.OptOptimize), cel.CostLimit(1_000_000))
		if err != nil {
			b.Fatal(err)
		}
		b.ReportAllocs()
		for b.Loop() {
			if passed, _, err := program.Eval(map[string]any{"object": object}); passed != types.True {
				b.Fatal(err)
			}
		}
	})
}
