package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Set is a group of policies, indexed by the kind and operation that their rules match.
// It runs every policy that it is given: the caller leaves out those that are not meant for
// admission, and exceptions from namespaces that it does not trust.
type Set struct {
	members []member
	// clusterWide and namespaced divide the members.
	clusterWide []*member
	namespaced  map[string][]*member

	globals   map[string]*eval.Program
	plans     sync.Map // shape to *plan
	planCount atomic.Int64
	// reinvoked holds the members that may run twice.
	reinvoked   map[*policy.Info]*member
	authorizers []step
	// forwards is set if some rule needs admission to forward requests.
	forwards bool
}

type member struct {
	// order is its place in the Set.
	order   int
	program *eval.Program
	// attachments is nil if it has none.
	attachments *attachments
}

// NewSet gathers policies. They run in the order given, which matters for mutation.
func NewSet(policies []*Policy) *Set {
	set := &Set{
		members: make([]member, 0, len(policies)), namespaced: map[string][]*member{},
		globals: map[string]*eval.Program{}, reinvoked: map[*policy.Info]*member{},
	}
	attached := map[eval.Ref][]*eval.Program{}
	for _, p := range policies {
		if p.program.Global != nil {
			set.globals[p.program.Name] = p.program
		}
		for _, ref := range p.program.AttachesTo {
			attached[ref] = append(attached[ref], p.program)
		}
	}
	attacher := attacher{attached: attached}
	for _, p := range policies {
		if len(p.program.Rules) > 0 {
			set.members = append(set.members, member{len(set.members), p.program, attacher.attachmentsOf(p.program)})
		}
	}
	for i := range set.members {
		m := &set.members[i]
		if namespace := m.program.Namespace; namespace == "" {
			set.clusterWide = append(set.clusterWide, m)
		} else {
			set.namespaced[namespace] = append(set.namespaced[namespace], m)
		}
		set.forwards = set.forwards || slices.ContainsFunc(m.program.Rules, func(r policy.Rule) bool { return len(r.Forwarded()) > 0 })
		if m.program.Reinvocation == policy.ReinvokeIfNeeded {
			set.reinvoked[&m.program.Info] = m
		}
	}
	set.authorizers = stepsOf(set.clusterWide, func(rule *policy.Rule) bool { return rule.Type == policy.Authorize })
	return set
}

// Validate runs the validation rules that match the request. It completes a partial request if they need that.
func (s *Set) Validate(ctx context.Context, request *policy.Request, env *policy.Env) []policy.Result {
	if results, isEnough := s.validatePartly(ctx, request, env); isEnough {
		return results
	}
	results := s.run(ctx, policy.Validate, request, env).Results
	s.MeetRequired(ctx, request, env, results)
	s.releaseFinalizers(ctx, request, env, results)
	return results
}

// Mutate runs the mutation rules that match the request, each on the outcome of the one before,
// and returns the final object. The request is not modified.
func (s *Set) Mutate(ctx context.Context, request *policy.Request, env *policy.Env) (map[string]any, []policy.Result) {
	run := s.run(ctx, policy.Mutate, request, env)
	s.reinvoke(run)
	return run.Request.Object, run.Results
}

// Select runs the cleanup rules on a stored object, given as a request to create it. A Pass means that
// the policy deletes it, and a Fail that its conditions do not hold. Any other outcome, or none, keeps it too.
func (s *Set) Select(ctx context.Context, request *policy.Request, env *policy.Env) []policy.Result {
	// A cleanup run is one trace, and a span for each of its thousands of objects would swamp it.
	return s.run(withoutSpans(ctx), policy.Cleanup, request, env).Results
}

// Patch returns the smallest JSON patch from before to after, or nil if they are equal.
func Patch(before, after map[string]any) ([]byte, error) {
	operations := patch.Diff(before, after)
	if len(operations) == 0 {
		return nil, nil
	}
	return json.Marshal(operations)
}

func (s *Set) newRun(ctx context.Context, request *policy.Request, env *policy.Env) *eval.Run {
	return &eval.Run{Context: ctx, Env: env, Request: request, Budget: budget.New(ctx), Globals: s.globals}
}

func (s *Set) run(ctx context.Context, phase policy.RuleType, request *policy.Request, env *policy.Env) *eval.Run {
	run := s.newRun(ctx, request, env)
	if env.Explain {
		s.explain(run, shape{phase, eval.ShapeOf(request)})
		return run
	}
	plan := s.planFor(phase, request)
	run.Results = make([]policy.Result, 0, plan.rules)
	runSteps(run, plan.stepsIn(request.Namespace))
	return run
}

func runPolicy(run *eval.Run, m *member, rules []int) {
	run.Policy, run.Attachments = m.program, m.attachments.For(run.Request)
	run.Budget.Reset(run.Context)
	for _, i := range rules {
		before := len(run.Results)
		runRule(run, i)
		if m.program.ApplyOne && slices.ContainsFunc(run.Results[before:], applied) {
			return
		}
	}
}

// applied counts a rule that was left for the Pods, since they will get no later one.
func applied(result policy.Result) bool {
	return result.Outcome == policy.Pass || result.Outcome == policy.Fail || result.IsLeftForPods()
}

func runRule(run *eval.Run, i int) {
	before, reported := run.Request.Object, len(run.Results)
	evaluate(run, i)
	if run.Rule.Autogen && len(run.Results) > reported {
		spareController(run, i, before, &run.Results[reported])
	}
}

func evaluate(run *eval.Run, i int) {
	run.Rule = &run.Policy.Rules[i]
	defer func() {
		// A defect must neither stop the process nor let the request through unjudged.
		if cause := recover(); cause != nil {
			run.Report(policy.Result{Outcome: policy.Error, Message: fmt.Sprintf("internal error: %v", cause), Actions: policy.Deny})
		}
	}()
	run.Evaluator(i).Evaluate(run)
}
