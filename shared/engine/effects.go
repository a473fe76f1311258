package engine

import (
	"context"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// forwarding is the phase under which plans list the rules whose requests admission forwards to the background service.
const forwarding policy.RuleType = "forwarding"

// Effects runs every rule that generates, or mutates existing objects, for a request that has taken
// effect. Nothing is written: the results say what should be.
func (s *Set) Effects(ctx context.Context, request *policy.Request, env *policy.Env) []policy.Result {
	return slices.Concat(s.run(ctx, policy.MutateExisting, request, env).Results, s.run(ctx, policy.Generate, request, env).Results)
}

// Effect runs one such rule, and hands over each result as soon as it is known, so that a rule
// with many targets holds one at a time. There is none if the rule does not match.
// It reports whether every lookup was answered, since a rule can go on without one.
func (s *Set) Effect(ctx context.Context, rule *policy.Rule, request *policy.Request, env *policy.Env, each func(policy.Result)) (complete bool) {
	complete = true
	for _, step := range s.planFor(rule.Type, request).stepsIn(request.Namespace) {
		program := step.member.program
		at := slices.IndexFunc(step.rules, func(i int) bool { return &program.Rules[i] == rule })
		if at < 0 {
			continue
		}
		run := s.newRun(ctx, request, env)
		if program.ApplyOne {
			runPolicy(run, step.member, step.rules[:at])
			if slices.ContainsFunc(run.Results, applied) {
				return run.Missing == nil
			}
		}
		run.Sink = each
		runPolicy(run, step.member, step.rules[at:at+1])
		complete = complete && run.Missing == nil
	}
	return complete
}

// MayDependOnUser reports whether a rule with Effect.NeedsRequest covers the request's kind, operation and namespace.
// If so, the rule may match the same request when another user sends it.
func (s *Set) MayDependOnUser(request *policy.Request) bool {
	if !s.forwards || request.DryRun {
		return false
	}
	for _, step := range s.planFor(forwarding, request).stepsIn(request.Namespace) {
		if slices.ContainsFunc(step.rules, func(i int) bool { return step.member.program.Rules[i].Effect.NeedsRequest }) {
			return true
		}
	}
	return false
}

// Forwards returns the rules that may act on the request and cannot learn of it from the cluster's
// state. Only Policy and Rule are set in each result. It costs nothing in a Set without such rules.
func (s *Set) Forwards(ctx context.Context, request *policy.Request, env *policy.Env) []policy.Result {
	if !s.forwards || request.DryRun {
		return nil
	}
	steps := s.planFor(forwarding, request).stepsIn(request.Namespace)
	if len(steps) == 0 {
		return nil
	}
	run := s.newRun(ctx, request, env)
	for _, step := range steps {
		run.Policy = step.member.program
		run.Budget.Reset(ctx)
		for _, i := range step.rules {
			run.Rule = &run.Policy.Rules[i]
			if triggered, ok := run.Evaluator(i).(eval.Triggered); ok && mayApply(triggered, run) {
				run.Report(policy.Result{})
			}
		}
	}
	return run.Results
}

func mayApply(rule eval.Triggered, run *eval.Run) (may bool) {
	defer func() {
		// After a defect the request is forwarded, and the background service judges it.
		if recover() != nil {
			may = true
		}
	}()
	return rule.MayApply(run)
}
