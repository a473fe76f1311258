package engine

import (
	"context"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Part is what one of several mutating webhooks does with a policy.
type Part uint8

// The parts.
const (
	// Omit leaves the policy to another webhook.
	Omit Part = iota
	// Apply runs the policy.
	Apply
	// TopUp is for an object that the policy may have been applied to already. It keeps a change only if
	// running the rule again, and the rules after it, would leave that change as it is. So a container
	// that another webhook has added is mutated, but nothing is appended twice, and no later rule is undone.
	TopUp
)

// MutateParts is Mutate for one of several webhooks.
func (s *Set) MutateParts(ctx context.Context, request *policy.Request, env *policy.Env, partOf func(*policy.Info) Part) (map[string]any, []policy.Result) {
	run := &eval.Run{Context: ctx, Env: env, Request: request, Budget: budget.New(ctx), Globals: s.globals}
	steps := s.index.planFor(shapeOf(policy.Mutate, request), s.members).stepsIn(request.Namespace)
	deadlines := map[policy.Allowance]time.Time{}
	for i, step := range steps {
		info := &step.member.program.Info
		part := partOf(info)
		if part == Omit {
			continue
		}
		var cancel context.CancelFunc
		run.Context, cancel = withinAllowance(ctx, info, deadlines)
		if part == Apply {
			runSteps(run, steps[i:i+1])
		} else {
			topUp(run, steps[i:])
		}
		cancel()
	}
	run.Context = ctx
	s.reinvoke(run)
	return run.Request.Object, run.Results
}

// withinAllowance keeps a slow policy from using the time of others that share its webhook.
func withinAllowance(ctx context.Context, info *policy.Info, deadlines map[policy.Allowance]time.Time) (context.Context, context.CancelFunc) {
	key := info.Allowance()
	if deadlines[key].IsZero() {
		deadlines[key] = time.Now().Add(key.Timeout - key.Timeout/10)
	}
	if whole, limited := ctx.Deadline(); limited && !whole.After(deadlines[key]) {
		return ctx, func() {}
	}
	return context.WithDeadline(ctx, deadlines[key])
}

// topUp runs the policy of the first step. Only the changes that it keeps give results: the rest were reported the first time.
func topUp(run *eval.Run, steps []step) {
	own := steps[0]
	for i := range own.rules {
		before, reported := run.Request.Object, len(run.Results)
		runPolicy(run, own.member, own.rules[i:i+1])
		if !slices.ContainsFunc(run.Results[reported:], changed) {
			run.Results = run.Results[:reported]
			continue
		}
		again := step{member: own.member, rules: own.rules[i : i+1]}
		later := slices.Concat([]step{{member: own.member, rules: own.rules[i+1:]}}, steps[1:])
		if !lasts(run, before, []step{again}) || !lasts(run, before, later) {
			run.SetObject(before)
			run.Results = run.Results[:reported]
		}
	}
}

// lasts tries steps in a dry run, and reports whether they keep the change from before to the run's object.
func lasts(run *eval.Run, before map[string]any, steps []step) bool {
	request := *run.Request
	request.DryRun = true
	ctx := withoutSpans(run.Context)
	trial := &eval.Run{Context: ctx, Env: run.Env, Request: &request, Budget: budget.New(ctx), Globals: run.Globals}
	runSteps(trial, steps)
	// A trial that was cut short shows nothing.
	return ctx.Err() == nil && keeps(before, run.Request.Object, trial.Request.Object)
}

// keeps reports whether final agrees with after wherever that differs from before.
func keeps(before, after, final any) bool {
	if patch.Equal(before, after) || patch.Equal(after, final) {
		return true
	}
	switch after := after.(type) {
	case map[string]any:
		was, is := jsonvalue.Object(before), jsonvalue.Object(final)
		for _, fields := range []map[string]any{was, after} {
			for key := range fields {
				if !keeps(was[key], after[key], is[key]) {
					return false
				}
			}
		}
		return true
	case []any:
		was, is := jsonvalue.List(before), jsonvalue.List(final)
		if len(was) != len(after) {
			return false
		}
		for i, item := range after {
			if !keeps(counterpart(was, i, item), item, counterpart(is, i, item)) {
				return false
			}
		}
		return true
	}
	return false
}

// counterpart finds in another version of a list the item that was at index i. A merge can move named items.
func counterpart(list []any, i int, item any) any {
	name := jsonvalue.String(item, "name")
	sameName := func(other any) bool { return jsonvalue.String(other, "name") == name }
	if i < len(list) && sameName(list[i]) {
		return list[i]
	}
	if at := slices.IndexFunc(list, sameName); name != "" && at >= 0 {
		return list[at]
	}
	return nil
}
