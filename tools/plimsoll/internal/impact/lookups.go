package impact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

// A lookup runs here with the user's rights and network, and not with admission's. So if it fails, that says nothing about
// what admission would answer: the rule is undecided.

var errPostWithheld = errors.New("a POST to a service is sent only for a policy with the annotation " + policy.ReadOnlyPostsAnnotation)

const secretWithheld = "the text is left out, because a policy reads a Secret"

// lookups watches those of one request.
type lookups struct {
	env policy.Env
	// mu guards failed and the runner's secretReaders, since one rule verifies its images in parallel.
	mu sync.Mutex
	// failed has the nil rule for a lookup that no one rule has made.
	failed map[*policy.Rule]error
}

func (r *runner) watchLookups() *lookups {
	l := &lookups{failed: map[*policy.Rule]error{}}
	l.env = r.Env.Intercept(func(ctx context.Context, lookup policy.Lookup, next policy.Next) (answer policy.Answer, err error) {
		rule := waiting.RuleOf(ctx)
		info := r.change.policyOf[rule]
		mayPost := info != nil && info.Annotations[policy.ReadOnlyPostsAnnotation] == "true"
		if lookup.Source == policy.FromHTTP && lookup.Method != http.MethodGet && !mayPost {
			err = errPostWithheld
		} else {
			answer, err = next(ctx, lookup)
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		switch status := answer.Status; {
		case err != nil && !errors.Is(err, policy.ErrNotFound):
			l.failed[rule] = err
		case status == http.StatusUnauthorized, status == http.StatusForbidden, status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
			l.failed[rule] = fmt.Errorf("a service answered with HTTP %d", status)
		case err == nil && lookup.IsSensitive():
			r.secretReaders[rule] = true
		}
		return answer, err
	})
	return l
}

// mayHaveCopiedSecret reports whether an object can hold what a mutation has read from a Secret.
func (r *runner) mayHaveCopiedSecret() bool {
	for rule := range r.secretReaders {
		if rule == nil || rule.Type == policy.Mutate {
			return true
		}
	}
	return false
}

func (l *lookups) noteTimeout(ctx context.Context) {
	if err := ctx.Err(); err != nil {
		l.failed[nil] = err
	}
}

// undecided is one rule whose lookups have failed.
type undecided struct {
	example string
	// matters is false for a stored rule that gives the same answer before and after, whatever that is.
	matters bool
}

func (r *runner) noteUndecided(request *policy.Request, l *lookups) {
	for rule, err := range l.failed {
		var key ruleKey
		matters := true
		if info := r.change.policyOf[rule]; info != nil {
			key = keyOf(policy.Result{Policy: info, Rule: rule})
			matters = r.change.mutates || rule.Type == policy.Mutate || slices.Contains(r.change.affected, info)
		}
		if r.undecided[key] == nil {
			cause := policy.Result{Message: err.Error()}.ErrorText(request)
			if r.secretReaders[rule] {
				cause = secretWithheld
			}
			r.undecided[key] = &undecided{fmt.Sprintf("%s: %s", refOf(request), cause), matters}
		}
	}
}

func (r *runner) reportUndecided() {
	var unchanged []string
	for _, key := range slices.SortedFunc(maps.Keys(r.undecided), compareKeys) {
		if u := r.undecided[key]; u.matters {
			r.gap(fmt.Errorf("%s could not be judged, as for %s", cmp.Or(key.String(), "a request"), u.example))
		} else {
			unchanged = append(unchanged, key.String())
		}
	}
	r.noteNames("these stored rules, which the files do not change, are left out where their lookups failed", unchanged)
}
