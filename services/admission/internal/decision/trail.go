package decision

import (
	"context"
	"errors"
	"sync"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

// Trail gathers the lookups of one review. It only points to their answers, which are encoded if the review is recorded.
// The zero value is ready.
type Trail struct {
	mu    sync.Mutex // guards the rest, since a rule asks about its images side by side
	steps []*step
	// global is the GlobalContextEntry that is being loaded.
	global *step
	// isClosed keeps out the rules that are judged after the answer.
	isClosed bool
}

// TrailKey is the key under which a review's context has its *Trail.
type TrailKey struct{}

// step is a lookup, or a use of a GlobalContextEntry.
type step struct {
	// by is nil for a lookup by the settings.
	by       *policy.Info
	question question
	// behind are the lookups that a GlobalContextEntry stands for.
	behind []policy.Lookup
	answer policy.Answer
	err    error
}

// needs returns the lookups that someone would have to make to get the answer.
func (s *step) needs() []policy.Lookup {
	if s.question.Global != "" {
		return s.behind
	}
	return []policy.Lookup{s.question.Lookup}
}

// question is what a policy asked. It has a Lookup or a Global.
type question struct {
	Lookup             policy.Lookup
	Global, Projection string
}

func trailOf(ctx context.Context) *Trail {
	trail, _ := ctx.Value(TrailKey{}).(*Trail)
	return trail
}

// Watch returns a copy of env that adds each lookup to the Trail of its context, if that has one.
func Watch(env policy.Env) policy.Env {
	env = env.Intercept(func(ctx context.Context, lookup policy.Lookup, next policy.Next) (policy.Answer, error) {
		answer, err := next(ctx, lookup)
		if trail := trailOf(ctx); trail != nil {
			trail.add(&step{by: waiting.PolicyOf(ctx), question: question{Lookup: lookup}, answer: answer, err: err})
		}
		return answer, err
	})
	env.Permit = func(ctx context.Context, method, target string) error {
		if trail := trailOf(ctx); trail != nil {
			trail.add(&step{by: waiting.PolicyOf(ctx), question: question{Lookup: policy.CallTo(method, target)}, err: errNotRecorded})
		}
		return nil
	}
	env.AroundGlobal = func(ctx context.Context, name, projection string, load func() (any, error)) (any, error) {
		trail := trailOf(ctx)
		if trail == nil {
			return load()
		}
		s := &step{by: waiting.PolicyOf(ctx), question: question{Global: name, Projection: projection}, err: errNotRecorded}
		trail.setGlobal(s)
		defer trail.add(s)
		defer trail.setGlobal(nil)
		s.answer.Value, s.err = load()
		return s.answer.Value, s.err
	}
	return env
}

func (t *Trail) setGlobal(s *step) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.isClosed {
		t.global = s
	}
}

func (t *Trail) add(s *step) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.isClosed, errors.Is(s.err, waiting.ErrPostponed):
	case t.global != nil:
		// What the policy sees is the projection, which is often far smaller than the list behind it.
		t.global.behind = append(t.global.behind, s.needs()...)
	default:
		t.steps = append(t.steps, s)
	}
}

// close lets the steps be read without the mutex.
func (t *Trail) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.isClosed = true
}
