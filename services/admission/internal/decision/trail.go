package decision

import (
	"context"
	"errors"
	"sync"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

// unmeasuredSteps are as many lookups as most reviews make. Their answers are held without the cost of measuring them.
const unmeasuredSteps = 4

// leastObjectBytes is less than an object with its metadata takes. It rules out a long list without a look at each item.
const leastObjectBytes = 40

// Trail gathers the lookups of one review. It only points to their answers, which are encoded if the review is recorded.
// The zero value is ready.
type Trail struct {
	mu    sync.Mutex // guards the rest, since a rule asks about its images side by side
	steps []*step
	// global is the GlobalContextEntry that is being loaded.
	global *step
	// measured is the size of the answers that are held after the unmeasuredSteps.
	measured int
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
		if len(t.steps) >= unmeasuredSteps {
			t.measure(s)
		}
		t.steps = append(t.steps, s)
	}
}

// measure lets go of an answer that no record has room for. Otherwise a loop over large lists would hold all of them at once.
func (t *Trail) measure(s *step) {
	room := maxAnswerBytes - t.measured
	left := roomAfter(s.answer.Image.Metadata, roomAfter(s.answer.Value, room))
	for _, statement := range s.answer.Image.Statements {
		left -= len(statement)
	}
	if left < 0 {
		// Halving bounds the time that is spent on such answers, and leaves room for small ones.
		s.answer, s.err, left = policy.Answer{}, errNotRecorded, room/2
	}
	t.measured = maxAnswerBytes - left
}

// roomAfter takes from room a little less than a JSON value's encoding would, and stops once that is negative.
func roomAfter(value any, room int) int {
	switch value := value.(type) {
	case string:
		room -= len(value)
	case []any:
		if len(value)*leastObjectBytes > room && len(value) > 0 && jsonvalue.Get(value[0], "metadata") != nil {
			return -1
		}
		for i := 0; i < len(value) && room >= 0; i++ {
			room = roomAfter(value[i], room-1)
		}
	case map[string]any:
		for key, item := range value {
			if room = roomAfter(item, room-len(key)-len(`"":`)); room < 0 {
				break
			}
		}
	}
	return room
}

// close lets the steps be read without the mutex.
func (t *Trail) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.isClosed = true
}
