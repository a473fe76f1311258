package cleanupplan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/utils/lru"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	// Candidates are listed in order of namespace, so many in a row make the same few lookups.
	rememberedAnswers = 16
	// An answer is reused for reusePerFetch times as long as it took to fetch, within these bounds.
	shortestReuse = time.Second
	longestReuse  = 10 * time.Second
	reusePerFetch = 4
)

// lookups caches a policy's recent lookups, so that it does not make a request for each candidate. It also
// notes a failure even if the policy hides it, so that the run can be tried again.
type lookups struct {
	answers *lru.Cache
	// noting orders the writes to err, since one rule verifies its images in parallel.
	noting sync.Mutex
	err    error
}

type remembered struct {
	answer  policy.Answer
	err     error
	expires time.Time
}

// RememberLookups makes env reuse its recent answers. From then on it serves one evaluation at a time.
func RememberLookups(env *policy.Env) { watchLookups(env) }

func watchLookups(env *policy.Env) *lookups {
	l := &lookups{answers: lru.New(rememberedAnswers)}
	*env = env.Intercept(l.intercept)
	return l
}

func (l *lookups) intercept(ctx context.Context, lookup policy.Lookup, next policy.Next) (policy.Answer, error) {
	if lookup.Source == policy.FromRoles || lookup.Source == policy.FromDNS {
		return next(ctx, lookup)
	}
	answer, err := l.recall(ctx, lookup, next)
	// Asking again would not change the answer that one named thing does not exist.
	isMissing := errors.Is(err, policy.ErrNotFound) && (lookup.Query.Name != "" || lookup.Source == policy.FromImages)
	l.noting.Lock()
	defer l.noting.Unlock()
	switch {
	case answer.Status >= http.StatusInternalServerError:
		l.err = fmt.Errorf("a service answered with HTTP %d", answer.Status)
	case err != nil && !isMissing:
		l.err = err
	}
	return answer, err
}

func (l *lookups) recall(ctx context.Context, lookup policy.Lookup, next policy.Next) (policy.Answer, error) {
	key, err := json.Marshal(lookup)
	if err != nil {
		return next(ctx, lookup)
	}
	known, _ := l.answers.Get(string(key))
	r, found := known.(remembered)
	if began := time.Now(); !found || began.After(r.expires) {
		r.answer, r.err = next(ctx, lookup)
		r.expires = time.Now().Add(min(max(reusePerFetch*time.Since(began), shortestReuse), longestReuse))
		l.answers.Add(string(key), r)
	}
	return r.answer, r.err
}
