package status

import (
	"context"
	"maps"
	"time"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/authorcheck"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	// recheckInterval is how soon a right that was taken away shows. One that is missing is asked about sooner at first.
	recheckInterval = time.Minute
	reviewTimeout   = 2 * time.Second
	// maxReviewsPerPass keeps a policy that names thousands of kinds from delaying the status of others.
	maxReviewsPerPass = 200
)

type right struct {
	user authorcheck.User
	verb string
	ref  kube.Ref
}

type answer struct {
	allowed bool
	// since is when the API server first gave this answer, and asked when it last did.
	since, asked time.Time
}

func (a answer) isCurrent() bool {
	if a.allowed {
		return time.Since(a.asked) < recheckInterval
	}
	return time.Since(a.asked) < min(max(a.asked.Sub(a.since)/2, pollInterval/2), recheckInterval)
}

// rights remembers access reviews, which most policies have in common.
type rights struct {
	authorizer authorcheck.Authorizer
	answers    map[right]answer
	passStart  time.Time
	// left is how many more reviews this pass may make.
	left int
}

func newRights(authorizer authorcheck.Authorizer) *rights {
	return &rights{authorizer: authorizer, answers: map[right]answer{}}
}

func (r *rights) startPass() {
	r.passStart, r.left = time.Now(), maxReviewsPerPass
	maps.DeleteFunc(r.answers, func(_ right, a answer) bool { return time.Since(a.asked) > 10*recheckInterval })
}

// may uses no answer from before a time, so that a new policy is judged by the roles that came with it.
// A right that cannot be checked is not reported as missing.
func (r *rights) may(ctx context.Context, wanted right, notBefore time.Time) bool {
	// One answer for the whole cluster usually serves every namespace and name.
	wide := wanted
	wide.ref.Namespace, wide.ref.Name = "", ""
	return r.ask(ctx, wide, notBefore) || wide != wanted && r.ask(ctx, wanted, notBefore)
}

func (r *rights) ask(ctx context.Context, wanted right, notBefore time.Time) bool {
	was, known := r.answers[wanted]
	if r.left == 0 || known && was.isCurrent() && !was.asked.Before(notBefore) {
		return was.allowed || !known
	}
	r.left--
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	allowed, err := r.authorizer.May(ctx, wanted.user, wanted.verb, wanted.ref)
	if err != nil {
		r.left = 0
		return was.allowed || !known
	}
	now := answer{allowed: allowed, since: time.Now(), asked: time.Now()}
	if known && was.allowed == allowed && !was.asked.Before(notBefore) {
		now.since = was.since
	}
	r.answers[wanted] = now
	return allowed
}
