package engine

import (
	"context"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Judge evaluates a rule in a language that the engine does not know. It is called concurrently,
// for requests that fit the rule's targets, and must not modify them.
type Judge func(ctx context.Context, rule *policy.Rule, request *policy.Request, env *policy.Env) (Judgement, error)

// Judgement is a Judge's answer.
type Judgement struct {
	// Denials are the reasons to refuse the request.
	Denials []string
	// Patch holds JSON patch operations. It counts only for a mutation rule that denies nothing.
	Patch []any
}

// External returns a policy whose rules are all evaluated by judge.
func External(info policy.Info, judge Judge) *Policy {
	program := &eval.Program{Info: info}
	for range info.Rules {
		program.Evaluators = append(program.Evaluators, external(judge))
	}
	program.Lookups = eval.ReachesOf(program.Reads)
	program.Reads = cacheableReads(program)
	return &Policy{program: program}
}

type external Judge

func (judge external) Evaluate(run *eval.Run) {
	report := func(outcome policy.Outcome, message string, detail *policy.Detail) {
		run.Report(policy.Result{Outcome: outcome, Message: message, Actions: policy.Deny, Detail: detail})
	}
	switch judgement, err := judge(run.Asking(), run.Rule, run.Request, run.Env); {
	case err != nil:
		report(policy.Error, err.Error(), nil)
	case len(judgement.Denials) > 0:
		for _, denial := range judgement.Denials {
			report(policy.Fail, denial, nil)
		}
	case run.Rule.Type != policy.Mutate:
		report(policy.Pass, "", nil)
	case len(judgement.Patch) == 0:
		report(policy.Skip, "no patches", nil)
	default:
		before := run.Request.Object
		after, err := patch.ApplyOperations(run.Budget, before, judgement.Patch, false)
		if err != nil {
			// The object violates the policy, so this is a Fail. An Error would be allowed under failurePolicy: Ignore.
			report(policy.Fail, "cannot apply the patches: "+err.Error(), nil)
			return
		}
		run.SetObject(after)
		report(policy.Pass, "applied patches", &policy.Detail{Before: before, After: after})
	}
}
