package status

import (
	"context"
	"maps"
	"time"

	"golang.org/x/time/rate"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/authorcheck"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	// recheckInterval is how soon a right that was taken away shows.
	recheckInterval = 5 * time.Minute
	// grantInterval is how soon a missing right shows as granted. It is asked about sooner at first.
	grantInterval = time.Minute
	reviewTimeout = 2 * time.Second
	// These hold for all policies together.
	reviewsPerSecond = 5
	reviewBurst      = 200
	// maxRightsPerPolicy keeps a policy that names thousands of resources from using up that rate. The rest are not checked.
	maxRightsPerPolicy = 100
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
	return time.Since(a.asked) < min(max(a.asked.Sub(a.since)/2, pollInterval/2), grantInterval)
}

// rights remembers access reviews, which most policies have in common.
type rights struct {
	authorizer authorcheck.Authorizer
	limiter    *rate.Limiter
	answers    map[right]answer
	passStart  time.Time
	// halted is set once this pass may make no more reviews.
	halted bool
}

func newRights(authorizer authorcheck.Authorizer) *rights {
	return &rights{authorizer: authorizer, limiter: rate.NewLimiter(reviewsPerSecond, reviewBurst), answers: map[right]answer{}}
}

func (r *rights) startPass() {
	r.passStart, r.halted = time.Now(), false
	maps.DeleteFunc(r.answers, func(_ right, a answer) bool { return time.Since(a.asked) > 2*recheckInterval })
}

// inquiry is one look at one policy's rights.
type inquiry struct {
	rights *rights
	// No answer from before notBefore is used, so that a new policy is judged by the roles that came with it.
	notBefore time.Time
	allowed   map[right]bool
	// reviewed is set once a review has been sent, and incomplete once one that was due has been put off or has failed.
	reviewed, incomplete bool
}

func (r *rights) inquire(notBefore time.Time) *inquiry {
	return &inquiry{rights: r, notBefore: notBefore, allowed: map[right]bool{}}
}

// may does not report a right that cannot be checked as missing.
func (q *inquiry) may(ctx context.Context, wanted right) bool {
	if allowed, seen := q.allowed[wanted]; seen || len(q.allowed) == maxRightsPerPolicy {
		return allowed || !seen
	}
	// One answer for the whole cluster usually serves every namespace and name.
	wide := wanted
	wide.ref.Namespace, wide.ref.Name = "", ""
	q.allowed[wanted] = q.ask(ctx, wide) || wide != wanted && q.ask(ctx, wanted)
	return q.allowed[wanted]
}

func (q *inquiry) ask(ctx context.Context, wanted right) bool {
	r := q.rights
	was, known := r.answers[wanted]
	isRecent := known && !was.asked.Before(q.notBefore)
	if isRecent && was.isCurrent() {
		return was.allowed
	}
	if r.halted || !r.limiter.Allow() {
		r.halted, q.incomplete = true, true
		return was.allowed || !known
	}
	q.reviewed = true
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	allowed, err := r.authorizer.May(ctx, wanted.user, wanted.verb, wanted.ref)
	if err != nil {
		r.halted, q.incomplete = true, true
		return was.allowed || !known
	}
	now := answer{allowed: allowed, since: time.Now(), asked: time.Now()}
	if isRecent && was.allowed == allowed {
		now.since = was.since
	}
	r.answers[wanted] = now
	return allowed
}
