package decision

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

// ErrNoInput is the error for a record that cannot be judged again.
var ErrNoInput = errors.New("the request's content was not recorded")

// Case is a record, unpacked to be judged again. No lookup leaves it.
type Case struct {
	*Details
	// Request is nil if not even its outline was recorded.
	Request *policy.Request
	Answers []Answer

	current  *snapshot.Snapshot
	policies []*engine.Policy
}

// Open takes from current what a record does not have: the API's kinds and schemas, and the compiler.
func (r *Record) Open(current *snapshot.Snapshot) (*Case, error) {
	details, detailsErr := r.Details()
	answers, answersErr := r.Answers()
	body, bodyErr := r.Body()
	if err := errors.Join(detailsErr, answersErr, bodyErr); err != nil {
		return nil, err
	}
	c := &Case{Details: details, Answers: answers, current: current}
	if body == nil {
		return c, nil
	}
	request, err := policy.DecodeReview(body)
	if err != nil {
		return nil, err
	}
	request.Arrived, request.ParentKind, request.OnlyByName = c.Circumstances.Arrived, c.Circumstances.ParentKind, c.Circumstances.OnlyByName
	c.Request = request
	for _, s := range r.sources {
		if p := s.policy(current.Compiler); p != nil {
			c.policies = append(c.policies, p)
		}
	}
	return c, nil
}

// Replay varies how a Case is judged.
type Replay struct {
	// Only, if set, picks the policies.
	Only    func(*policy.Info) bool
	Explain bool
	// Check, if set, is asked before each answer is given. Its first error ends the replay.
	Check func(need policy.Lookup) error
}

// Replayed is a Case's verdict.
type Replayed struct {
	engine.Verdict
	// Unanswered are the rules that made a lookup which was not recorded. Their results mean nothing.
	Unanswered []*policy.Rule
}

// Judge gives the verdict that was recorded, unless that depended on something that was left out, on chance or on a timeout.
func (c *Case) Judge(ctx context.Context, how Replay) (Replayed, error) {
	if c.IsOutline {
		return Replayed{}, ErrNoInput
	}
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	set := engine.NewSet(slices.DeleteFunc(slices.Clone(c.policies), func(p *engine.Policy) bool {
		return how.Only != nil && len(p.Info().Rules) > 0 && !how.Only(p.Info())
	}))
	p := &player{Case: c, check: how.Check, refuse: refuse, isUsed: make([]bool, len(c.Answers))}
	plain := p.env()
	explaining := plain
	explaining.Explain = how.Explain

	phases := engine.Phases{Validate: func(request *policy.Request) []policy.Result { return set.Validate(ctx, request, &explaining) }}
	if c.Phase == policy.Mutate {
		phases = engine.Phases{Mutate: func(request *policy.Request) (map[string]any, []policy.Result) {
			return set.MutateParts(ctx, request, &plain, webhookplan.PartsAt(c.Circumstances.Path))
		}}
		if wanted := webhookplan.PinsAt(c.Circumstances.Path); wanted != nil {
			phases.PinImages = func(request *policy.Request) (map[string]any, []policy.Result) {
				return set.PinImages(ctx, request, &explaining, wanted)
			}
		}
	}
	verdict := engine.Admit(c.Request, phases)
	p.mu.Lock()
	defer p.mu.Unlock()
	return Replayed{verdict, p.unanswered}, context.Cause(ctx)
}

// player answers lookups from a Case.
type player struct {
	*Case
	check  func(policy.Lookup) error
	refuse context.CancelCauseFunc

	mu         sync.Mutex // guards the rest
	isUsed     []bool
	unanswered []*policy.Rule
}

func (p *player) env() policy.Env {
	env := p.current.Env.Intercept(func(ctx context.Context, lookup policy.Lookup, _ policy.Next) (policy.Answer, error) {
		return p.answer(ctx, question{Lookup: lookup})
	})
	env.AroundGlobal = func(ctx context.Context, name, projection string, _ func() (any, error)) (any, error) {
		answer, err := p.answer(ctx, question{Global: name, Projection: projection})
		return answer.Value, err
	}
	env.Permit = func(ctx context.Context, _, _ string) error { return p.miss(ctx) }
	env.DefaultRegistry, env.KeepImageNames = p.Circumstances.DefaultRegistry, p.Circumstances.KeepImageNames
	return env
}

func (p *player) answer(ctx context.Context, q question) (policy.Answer, error) {
	found := p.take(idOf(waiting.PolicyOf(ctx)), q.digest())
	if found == nil {
		return policy.Answer{}, p.miss(ctx)
	}
	for _, need := range found.Needs {
		if p.check == nil {
			break
		}
		if err := p.check(p.Needs[need]); err != nil {
			p.refuse(err)
			return policy.Answer{}, err
		}
	}
	return found.restore(q.Lookup.Source)
}

// take gives a policy its own answers in turn, since data can change between two reads. Without one it gives another
// policy's, since all of them share the user's roles and the Namespace.
func (p *player) take(asker string, question []byte) (found *Answer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range p.Answers {
		next := &p.Answers[i]
		switch {
		case !bytes.Equal(next.Question, question):
		case next.Policy == asker && !p.isUsed[i]:
			p.isUsed[i] = true
			return next
		case next.Policy == asker || found == nil:
			found = next
		}
	}
	return found
}

func (p *player) miss(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unanswered = append(p.unanswered, waiting.RuleOf(ctx))
	return errNotRecorded
}
