package cleanupplan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"k8s.io/utils/lru"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	// Lists come by namespace, so a few answers cover a policy's lookups for a long stretch of candidates.
	rememberedAnswers = 16
	// An answer is reused for a second, or for longer if that would be spent on fetching it again.
	shortestReuse = time.Second
	longestReuse  = 10 * time.Second
	reusePerFetch = 4
)

// lookups stands between a policy and its sources. It spares them a request for each candidate, and
// notes a failure even if the policy hides it, so that the run can be tried again.
type lookups struct {
	sources policy.Env
	answers *lru.Cache
	failure error
}

type answer[T any] struct {
	value   T
	err     error
	expires time.Time
}

// RememberLookups makes env reuse its recent answers. From then on it belongs to one goroutine.
func RememberLookups(env *policy.Env) { watchLookups(env) }

func watchLookups(env *policy.Env) *lookups {
	l := &lookups{sources: *env, answers: lru.New(rememberedAnswers)}
	if env.Objects != nil {
		env.Objects = l
	}
	if env.API != nil {
		env.API = l
	}
	if env.HTTP != nil {
		env.HTTP = l
	}
	if env.Images != nil {
		env.Images = l
	}
	return l
}

func recall[T any](l *lookups, fetch func() (T, error), question ...any) (T, error) {
	key, err := json.Marshal(question)
	if err != nil {
		return fetch()
	}
	known, _ := l.answers.Get(string(key))
	a, found := known.(answer[T])
	if began := time.Now(); !found || began.After(a.expires) {
		a.value, a.err = fetch()
		a.expires = time.Now().Add(min(max(reusePerFetch*time.Since(began), shortestReuse), longestReuse))
		l.answers.Add(string(key), a)
	}
	return a.value, a.err
}

// note passes over the answer that one named thing does not exist, which asking again would not change.
func (l *lookups) note(err error, named bool) {
	if err != nil && (!named || !errors.Is(err, policy.ErrNotFound)) {
		l.failure = err
	}
}

func (l *lookups) Read(ctx context.Context, query policy.Query) (map[string]any, error) {
	object, err := recall(l, func() (map[string]any, error) { return l.sources.Objects.Read(ctx, query) }, query)
	l.note(err, query.Name != "")
	return object, err
}

func (l *lookups) Call(ctx context.Context, method, path string, body any) (any, error) {
	value, err := recall(l, func() (any, error) { return l.sources.API.Call(ctx, method, path, body) }, method, path, body)
	l.note(err, false)
	return value, err
}

func (l *lookups) Send(ctx context.Context, call policy.HTTPCall) (policy.HTTPAnswer, error) {
	reply, err := recall(l, func() (policy.HTTPAnswer, error) { return l.sources.HTTP.Send(ctx, call) }, call)
	l.note(err, false)
	if reply.Status >= http.StatusInternalServerError {
		l.failure = fmt.Errorf("a service answered with HTTP %d", reply.Status)
	}
	return reply, err
}

func (l *lookups) Image(ctx context.Context, reference string) (map[string]any, error) {
	image, err := recall(l, func() (map[string]any, error) { return l.sources.Images.Image(ctx, reference) }, reference)
	l.note(err, true)
	return image, err
}
