package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/services/background/internal/inbox"
	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/forwarded"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	maxOwnWrites = 2048

	// effectTime is how long after admission a request may still be stored. The API server gives up before that.
	effectTime = 40 * time.Second
	// requestLife is how long a rule that fails is tried on one request, while there is room for it.
	requestLife = 24 * time.Hour
	// policyTime is how far the store may have brought admission ahead of us.
	policyTime = 5 * time.Second
)

// These end the job for a request at once.
var (
	errNoEffect  = errors.New("the request has not taken effect")
	errContested = errors.New("requests by different users claim the same change, so it is not known who made it")
	errUnproven  = errors.New("neither service could read the object when the request arrived, and the API server no longer has that version")
)

// request is a forwarded request, which the jobs of all its rules share.
type request struct {
	*inbox.Request

	jobs int
}

// requests is the session's part in the forwarded requests.
type requests struct {
	// early holds up the inbox, at most until earlyUntil, until its rules have arrived.
	early      *inbox.Request
	earlyUntil time.Time
	// own and olderOwn hold the versions that our recent writes replaced.
	own, olderOwn map[version]bool
}

// version has no revision for an object that did not exist.
type version struct {
	uid      string
	revision uint64
}

func (q *requests) noteOwn(uid string, before *objectwatch.Stamp) {
	if q.own == nil || len(q.own) == maxOwnWrites {
		q.own, q.olderOwn = map[version]bool{}, q.own
	}
	replaced := version{uid: uid}
	if before != nil {
		replaced.revision = before.Revision
	}
	q.own[replaced] = true
}

func keyOfNamed(named *backgroundv1.Rule) string {
	return keyOf(named.GetPolicyKind(), named.GetPolicyNamespace(), named.GetPolicyName(), named.GetName())
}

// receive turns forwarded requests into jobs.
func (s *session) receive() {
	for s.Inbox.IsCrowded() {
		if !s.shed() {
			break
		}
	}
	q := &s.requests
	for {
		if q.early == nil {
			// A backlog for a rule that was deleted waits once, and not once for each request.
			if q.early = s.Inbox.Take(); q.early == nil {
				q.earlyUntil = time.Time{}
				return
			}
			q.earlyUntil = cmp.Or(q.earlyUntil, time.Now().Add(policyTime))
		}
		var rules []*rule
		for _, named := range q.early.Rules {
			if r := s.rules[keyOfNamed(named)]; r != nil {
				rules = append(rules, r)
			}
		}
		if len(rules) < len(q.early.Rules) && time.Now().Before(q.earlyUntil) {
			return
		}
		if accepted := s.accept(q.early, rules); accepted.jobs == 0 {
			s.Inbox.Finish(q.early)
		}
		q.early = nil
	}
}

// shed gives up the oldest request on which a rule has failed, or one such rule would hold up all the others.
func (s *session) shed() bool {
	var (
		oldest *job
		from   *rule
	)
	for _, r := range s.rules {
		for _, j := range slices.Concat(r.queue.refused, r.queue.delayed) {
			if j.request != nil && j.problem != nil && (oldest == nil || j.request.Received.Before(oldest.request.Received)) && s.Inbox.IsOverShare(j.request.Request) {
				oldest, from = j, r
			}
		}
	}
	if oldest == nil {
		return false
	}
	s.finishRequest(from, oldest, oldest.problem)
	from.queue.drop(oldest)
	return true
}

func (s *session) accept(received *inbox.Request, rules []*rule) *request {
	accepted, decoded := &request{Request: received}, received.Decode()
	if len(rules) == 0 {
		s.metrics.requests.WithLabelValues("unusable").Inc()
	}
	if slices.Contains(s.Excluded, decoded.Namespace) {
		return accepted
	}
	q := &s.requests
	replaced := version{string((&unstructured.Unstructured{Object: decoded.Subject()}).GetUID()), received.From}
	t := trigger{uid: replaced.uid, request: string(received.Key)}
	for _, r := range rules {
		if (q.own[replaced] || q.olderOwn[replaced]) && !r.Effect.SeesOwnWrites || r.queue.jobs[t] != nil {
			continue
		}
		r.queue.add(t, updated).request = accepted
		accepted.jobs++
	}
	return accepted
}

// believe returns nil once the rule may act on the job's request.
func (a *attempt) believe(ctx context.Context) error {
	received := a.job.request.Request
	switch verdict, err := a.Inbox.Judge(ctx, received); {
	case err != nil:
		return err
	case verdict == inbox.Undecided && time.Since(received.Received) < effectTime:
		return errLater
	case verdict == inbox.Undecided, verdict == inbox.NoEffect:
		return errNoEffect
	case verdict == inbox.Unproven:
		return errUnproven
	case verdict == inbox.Contested && a.rule.Effect.NeedsRequest:
		return errContested
	case slices.ContainsFunc(a.Inbox.Covered(received), func(named *backgroundv1.Rule) bool { return keyOfNamed(named) == a.rule.key }):
		return errNoEffect
	}
	return nil
}

func (a *attempt) runRequest(ctx context.Context) error {
	if err := a.believe(ctx); err != nil {
		return err
	}
	request := a.job.request.Decode()
	switch resource := a.snapshot.APIs.Find(request.Resource); {
	case resource == nil:
	case request.Subresource != "":
		request.ParentKind = resource.Kind
	case request.Kind != request.Resource.GroupVersion().WithKind(resource.Kind):
		// The object of one resource is no proof for a review about another kind.
		return errNoEffect
	}
	a.trigger = &unstructured.Unstructured{Object: request.Subject()}
	if a.rule.synchronizes() && request.Subresource == "" && request.Object != nil {
		witness, _ := forwarded.Witness(request)
		live, err := a.get(ctx, witness)
		if live == nil || string(live.GetUID()) != a.job.uid || live.GetDeletionTimestamp() != nil {
			return err
		}
		if known := a.memory.recall(a.rule, a.job.uid); known != nil && known.From > a.job.request.From {
			// It has waited in the backlog, and a later request has been carried out since.
			return nil
		}
		a.trigger, a.at, request.Object = live, witness, live.Object
	}
	return a.carryOut(ctx, []*policy.Request{request})
}

// givesUp reports whether an error is the end of a request.
func (s *session) givesUp(j *job, err error) bool {
	switch {
	case errors.Is(err, errNoEffect), errors.Is(err, errContested), errors.Is(err, errUnproven):
		return true
	case err == nil, errors.Is(err, errPaused), errors.Is(err, context.Canceled):
		return false
	}
	return time.Since(j.request.Received) > requestLife || j.problem != nil && s.Inbox.IsCrowding(j.request.Request)
}

// finishRequest counts what came of a job, and reports a request that the rule has missed.
func (s *session) finishRequest(r *rule, j *job, err error) {
	if j.request == nil {
		return
	}
	switch {
	case err == nil:
		s.metrics.requests.WithLabelValues("applied").Inc()
	case errors.Is(err, errNoEffect):
		s.metrics.requests.WithLabelValues("no_effect").Inc()
	case errors.Is(err, errContested), errors.Is(err, errUnproven):
		s.reportMissed(r, j, "unproven", err)
	default:
		s.reportMissed(r, j, "failed", err)
	}
	s.releaseRequest(j)
}

func (s *session) releaseRequest(j *job) {
	j.request.jobs--
	if j.request.jobs == 0 {
		s.Inbox.Finish(j.request.Request)
	}
}

func (s *session) reportMissed(r *rule, j *job, outcome string, err error) {
	request := j.request.Decode()
	message := fmt.Sprintf("%s has not acted on the %s of %s: %s", r, request.Operation, describe(&unstructured.Unstructured{Object: request.Subject()}), problemOf(err))
	s.metrics.requests.WithLabelValues(outcome).Inc()
	s.Log.Warn("a rule has given up on a request", "cause", message)
	s.Record(kube.Event{Object: r.entry.Object, Warning: true, Reason: "PolicyError", Message: message})
}

// forget drops the requests of a rule that is gone.
func (s *session) forget(r *rule) {
	for _, j := range r.queue.jobs {
		if j.request != nil {
			s.metrics.requests.WithLabelValues("unusable").Inc()
			s.releaseRequest(j)
		}
	}
}
