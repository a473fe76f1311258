package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/services/background/internal/inbox"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const (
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

	subject storeclient.Key
	// storesObject is false for a deletion or a subresource.
	storesObject bool
	jobs         int
}

// heldRequest may be the review of one of these writes of ours.
type heldRequest struct {
	*inbox.Request

	writes []*write
}

// requests turns forwarded requests into jobs, and tells the inbox what came of them.
type requests struct {
	inbox    *inbox.Inbox
	own      *ownWrites
	inFlight *writesInFlight
	excluded []string
	record   func(kube.Event)
	log      *slog.Logger
	outcomes *prometheus.CounterVec

	// early is a request that names rules which have not arrived yet. It holds up the inbox until earlyUntil at most.
	early      *inbox.Request
	earlyUntil time.Time
	held       []heldRequest
}

func keyOfNamed(named *backgroundv1.Rule) string {
	return keyOf(named.GetPolicyKind(), named.GetPolicyNamespace(), named.GetPolicyName(), named.GetName())
}

// receive takes all that the inbox has.
func (q *requests) receive(byKey map[string]*rule) {
	for q.inbox.IsCrowded() {
		dropped := q.dropOldestFailing(byKey)
		if !dropped {
			break
		}
	}
	q.held = slices.DeleteFunc(q.held, func(h heldRequest) bool {
		if !haveEnded(h.writes) {
			return false
		}
		q.accept(h.Request, h.Decode(), rulesOf(h.Request, byKey))
		return true
	})
	for {
		if q.early == nil {
			// A backlog for a rule that was deleted waits once, and not once for each request.
			q.early = q.inbox.Take()
			if q.early == nil {
				q.earlyUntil = time.Time{}
				return
			}
			q.earlyUntil = cmp.Or(q.earlyUntil, time.Now().Add(policyTime))
		}
		rules := rulesOf(q.early, byKey)
		if len(rules) < len(q.early.Rules) && time.Now().Before(q.earlyUntil) {
			return
		}
		decoded := q.early.Decode()
		if writes := q.inFlight.to(subjectOf(decoded)); len(writes) > 0 {
			q.held = append(q.held, heldRequest{q.early, writes})
		} else {
			q.accept(q.early, decoded, rules)
		}
		q.early = nil
	}
}

func rulesOf(received *inbox.Request, byKey map[string]*rule) (rules []*rule) {
	for _, named := range received.Rules {
		if r := byKey[keyOfNamed(named)]; r != nil {
			rules = append(rules, r)
		}
	}
	return rules
}

func subjectOf(request *policy.Request) source {
	subject := source{request.Resource.GroupResource(), storeclient.Key{Name: request.Name}}
	if request.IsNamespaced() {
		subject.Namespace = request.Namespace
	}
	return subject
}

// dropOldestFailing gives up the oldest request on which a rule has failed, so that one failing rule cannot fill the inbox.
func (q *requests) dropOldestFailing(byKey map[string]*rule) bool {
	var (
		oldest *job
		from   *rule
	)
	for _, r := range byKey {
		for _, j := range slices.Concat(r.queue.refused, r.queue.delayed) {
			if j.request != nil && j.problem != nil && (oldest == nil || j.request.Received.Before(oldest.request.Received)) && q.inbox.IsOverShare(j.request.Request) {
				oldest, from = j, r
			}
		}
	}
	if oldest == nil {
		return false
	}
	q.finish(from, oldest, oldest.problem)
	from.queue.drop(oldest)
	return true
}

func (q *requests) accept(received *inbox.Request, decoded *policy.Request, rules []*rule) {
	if len(rules) == 0 {
		q.outcomes.WithLabelValues("unusable").Inc()
	}
	if slices.Contains(q.excluded, decoded.Namespace) {
		rules = nil
	}
	accepted := &request{Request: received, subject: subjectOf(decoded).Key, storesObject: decoded.Subresource == "" && decoded.Object != nil}
	replaced := replacedVersion{jsonvalue.String(decoded.Subject(), "metadata", "uid"), received.From}
	t := trigger{uid: replaced.uid, request: string(received.Key)}
	for _, r := range rules {
		if q.own.has(replaced) && !r.Effect.SeesOwnWrites || r.queue.jobs[t.id()] != nil {
			continue
		}
		j := r.queue.add(t, updated)
		j.request = accepted
		if r.needsOrder(j) {
			r.queue.reserveAheadOf(j)
		}
		accepted.jobs++
	}
	if accepted.jobs == 0 {
		q.inbox.Finish(received)
	}
}

// needsOrder reports whether a job must not be passed by a later one of its trigger. The others read their trigger as it
// is by then, and a synchronized rule passes over a request that is older than its last.
func (r *rule) needsOrder(j *job) bool {
	return j.request != nil && (!r.synchronizes() || !j.request.storesObject)
}

// givesUp reports whether an error is the end of a request.
func (q *requests) givesUp(j *job, err error) bool {
	switch {
	case errors.Is(err, errNoEffect), errors.Is(err, errContested), errors.Is(err, errUnproven):
		return true
	case err == nil, errors.Is(err, errPaused), errors.Is(err, context.Canceled):
		return false
	}
	return time.Since(j.request.Received) > requestLife || j.problem != nil && q.inbox.IsCrowding(j.request.Request)
}

// finish counts what came of a job, and reports a request that the rule has missed.
func (q *requests) finish(r *rule, j *job, err error) {
	if j.request == nil {
		return
	}
	switch {
	case err == nil:
		q.outcomes.WithLabelValues("applied").Inc()
	case errors.Is(err, errNoEffect):
		q.outcomes.WithLabelValues("no_effect").Inc()
	case errors.Is(err, errContested), errors.Is(err, errUnproven):
		q.reportMissed(r, j, "unproven", err)
	default:
		q.reportMissed(r, j, "failed", err)
	}
	q.release(j)
}

func (q *requests) release(j *job) {
	j.request.jobs--
	if j.request.jobs == 0 {
		q.inbox.Finish(j.request.Request)
	}
}

func (q *requests) reportMissed(r *rule, j *job, outcome string, err error) {
	request := j.request.Decode()
	message := fmt.Sprintf("%s has not acted on the %s of %s: %s", r, request.Operation, describe(&unstructured.Unstructured{Object: request.Subject()}), problemOf(err))
	q.outcomes.WithLabelValues(outcome).Inc()
	q.log.Warn("a rule has given up on a request", "cause", message)
	q.record(kube.Event{Object: r.entry.Object, Warning: true, Reason: "PolicyError", Message: message})
}

// forget drops the requests of a rule that is gone.
func (q *requests) forget(r *rule) {
	for _, j := range r.queue.jobs {
		if j.request != nil {
			q.outcomes.WithLabelValues("unusable").Inc()
			q.release(j)
		}
	}
}
