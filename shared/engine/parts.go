package engine

import (
	"context"
	"slices"
	"time"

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
	// ApplyOnce runs the policy, and keeps a TopUp that follows from changing the result.
	ApplyOnce
	// TopUp is for an object that the policy may have been applied to already. It keeps a change only if
	// running the rule again, and the rules after it, would leave that change as it is. So a container
	// that another webhook has added is mutated, but nothing is appended twice, and no later rule is undone.
	TopUp
)

// ApplyAll is the partOf function for a caller that runs every policy itself.
func ApplyAll(*policy.Info) Part { return Apply }

// MutateParts is Mutate for a live cluster, where it may be one of several webhooks.
func (s *Set) MutateParts(ctx context.Context, request *policy.Request, env *policy.Env, partOf func(*policy.Info) Part) (map[string]any, []policy.Result) {
	if env.Explain {
		return s.Mutate(ctx, request, env)
	}
	run := s.newRun(ctx, request, env)
	steps := s.planFor(policy.Mutate, request).stepsIn(request.Namespace)
	deadlines := map[policy.Allowance]time.Time{}
	var once []int
	for i, step := range steps {
		info := &step.member.program.Info
		part := partOf(info)
		if part == Omit || part == TopUp && slices.Contains(onceEntries(request.Object), onceEntry(info)) {
			continue
		}
		var cancel context.CancelFunc
		run.Context, cancel = withinAllowance(ctx, info, deadlines)
		if part == TopUp {
			topUp(run, steps[i:])
		} else {
			runSteps(run, steps[i:i+1])
		}
		cancel()
		if part == ApplyOnce && info.Reinvocation != policy.ReinvokeNever {
			once = append(once, i)
		}
	}
	run.Context = ctx
	s.reinvoke(run)
	updateOnceAnnotation(run, steps, once)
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
