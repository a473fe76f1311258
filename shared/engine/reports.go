package engine

import (
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func isUnreported(written jsontext.Value) bool {
	var labels map[string]any
	if len(written) == 0 || json.Unmarshal(written, &labels) != nil {
		return false
	}
	value, found := labels[policy.NoReportsLabel]
	return found && value != "false" && value != false
}

// Matching returns the wanted rules of a type that may match a request, whoever sends it if it names no user.
// It runs none of their bodies. Only Policy and Rule are set in each result.
func (s *Set) Matching(ctx context.Context, phase policy.RuleType, request *policy.Request, env *policy.Env, wanted func(*policy.Info, *policy.Rule) bool) []policy.Result {
	var (
		run   *eval.Run
		found []policy.Result
	)
	for _, step := range s.planFor(phase, request).stepsIn(request.Namespace) {
		program := step.member.program
		for _, i := range step.rules {
			if !wanted(&program.Info, &program.Rules[i]) {
				continue
			}
			if run == nil {
				run = s.newRun(ctx, request, env)
			}
			run.Policy, run.Rule = program, &program.Rules[i]
			run.Budget.Reset(ctx)
			if mayMatch(run, run.Evaluator(i)) {
				found = append(found, policy.Result{Policy: &program.Info, Rule: run.Rule})
			}
		}
	}
	return found
}

func mayMatch(run *eval.Run, evaluator eval.Evaluator) (may bool) {
	// A defect must not stop the process.
	defer func() { may = recover() != nil || may }()
	matcher, ok := evaluator.(eval.Matcher)
	return !ok || matcher.MayMatch(run)
}
