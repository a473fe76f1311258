package generate

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll-io/plimsoll/services/background/internal/ledger"
	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/kube/history"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// evaluationTime bounds a rule's lookups for one trigger, since all other rules wait for them.
const evaluationTime = 30 * time.Second

// errLater has a job tried again without counting as a problem.
var errLater = errors.New("not yet")

// attempt is one try at a job.
type attempt struct {
	*session
	rule *rule
	job  *job
	// trigger is nil if it is gone. at is where it is, and has no name if nothing depends on its being there.
	trigger *unstructured.Unstructured
	at      kube.Ref
	// blind is set where the rule needs a request, and there is none.
	blind bool
	// otherVersion is set if the trigger's version is no longer served, so that the rule may fail to know it.
	otherVersion bool
	world        *world
	// steady says whether a mutation gives the same at another time. It is nil until that has been asked.
	steady *bool
}

// mayWrite also stops a long job once its policy is edited or deleted.
func (a *attempt) mayWrite() error {
	if current := a.Policies.Current(); current != a.snapshot && !slices.Contains(current.Entries, a.rule.entry) {
		return errPaused
	}
	return a.session.mayWrite()
}

func (s *session) work(ctx context.Context, r *rule, j *job) {
	a := &attempt{session: s, rule: r, job: j}
	j.again = 0
	err := a.run(ctx)
	j.observed = j.observed && (j.again != 0 || len(j.done) == 0)
	if a.trigger != nil && a.at.Name != "" && r.synchronizes() {
		r.expect(a.at, j.uid)
	}
	switch {
	case err == nil && j.again == 0 || j.request != nil && s.givesUp(j, err):
		s.finishRequest(r, j, err)
		r.queue.finish(j)
	case err == nil:
		// The job's own write has given it another cause.
		j.cause, j.problem, j.done = j.again, nil, nil
		j.retry.Fail(firstRetry, longestRefusal)
		r.queue.delay(j)
	case ctx.Err() != nil || errors.Is(err, errPaused):
		r.queue.ready = append(r.queue.ready, j)
	case errors.Is(err, errLater):
		if j.retry.IsDue() {
			j.retry.Fail(firstRetry, time.Second)
		}
		r.queue.delay(j)
	default:
		s.metrics.failures.Inc()
		s.Log.Debug("a rule failed", "rule", r.String(), "trigger", j.String(), "error", err)
		r.queue.fail(j, problemOf(err).about(a.describe()))
	}
}

func (a *attempt) describe() string {
	if a.trigger == nil {
		return ""
	}
	return describe(a.trigger)
}

func (a *attempt) run(ctx context.Context) (err error) {
	defer func() {
		// A restart would meet the same job, so one policy could stop all the others for good.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
			a.Log.Error("a job has panicked", "rule", a.rule.String(), "error", err, "stack", string(debug.Stack()))
		}
	}()
	if a.job.request != nil {
		return a.runRequest(ctx)
	}
	if err := a.findTrigger(ctx); err != nil {
		return err
	}
	if a.trigger == nil {
		delete(a.rule.reads, a.job.trigger)
		if a.at.Name != "" {
			a.forgetTrigger(a.rule, a.job.uid)
		}
		return a.prune(ctx, nil, func(*generatedObject) bool { return true })
	}
	a.rule.progress.saw(touched(a.trigger, false))
	requests := a.requestsFromState()
	if len(requests) == 0 {
		return nil
	}
	if ignored, err := a.ignores(ctx, requests[0]); ignored || err != nil {
		return err
	}
	return a.carryOut(ctx, requests)
}

func (a *attempt) carryOut(ctx context.Context, requests []*policy.Request) error {
	if a.rule.Type == policy.MutateExisting {
		return a.mutate(ctx, requests)
	}
	return a.generate(ctx, requests)
}

// findTrigger takes a trigger that is being deleted for gone, since nothing can bring it back.
func (a *attempt) findTrigger(ctx context.Context) (err error) {
	if t := a.job.trigger; t.feed != nil {
		a.at = kube.Ref{Resource: t.feed.Resource, Namespace: t.Namespace, Name: t.Name}
	} else if a.at, err = a.recordedTrigger(ctx); err != nil || a.at.Name == "" {
		return err
	}
	object, err := a.get(ctx, a.at)
	if object != nil && string(object.GetUID()) == a.job.uid && object.GetDeletionTimestamp() == nil {
		a.trigger = object
	}
	return err
}

// get returns nil only if the API server says that this very object does not exist.
func (s *session) get(ctx context.Context, ref kube.Ref) (*unstructured.Unstructured, error) {
	object, err := history.Current(ctx, s.Cluster, ref)
	if object == nil {
		return nil, err
	}
	return &unstructured.Unstructured{Object: object}, nil
}

// requestsFromState returns the requests that the trigger may stand for. The first that the rule acts on counts.
func (a *attempt) requestsFromState() (requests []*policy.Request) {
	create, update := a.operations()
	base := policy.Request{
		Kind: a.trigger.GroupVersionKind(), Resource: a.at.Resource, Namespace: a.at.Namespace, Name: a.at.Name, Object: a.trigger.Object,
	}
	if base.IsNamespace() {
		base.Namespace = base.Name
	}
	if a.rule.Effect.NeedsRequest {
		if requests := a.requestsFromMemory(base); requests != nil {
			return requests
		}
		a.blind = true
	}
	if request := base; create {
		request.Operation = policy.Create
		requests = append(requests, &request)
	}
	if request := base; update {
		request.Operation, request.OldObject = policy.Update, request.Object
		requests = append(requests, &request)
	}
	return requests
}

// operations says what has happened to the trigger, as far as the rule is concerned.
func (a *attempt) operations() (create, update bool) {
	r, why, stamp := a.rule, a.job.cause, objectwatch.StampOf(a.trigger)
	isOwn := a.isGenerated(stamp)
	switch {
	case r.synchronizes() && (why&(drifted|resourced) != 0 || len(a.ownedBy(r, stamp.UID)) > 0):
		// The rule has acted on it before, whatever labels it has been given since.
		return true, true
	case isOwn && stamp.Owner.Maker == r.maker && why&created == 0:
		// Or each sweep would add a generation.
		return false, false
	case why&(existing|resynced) != 0, r.synchronizes() && r.Effect.Existing:
		return true, true
	}
	changed := touched(a.trigger, !r.Effect.SeesOwnWrites)
	wasUpdated := changed > stamp.Created || a.trigger.GetGeneration() > 1
	create, update = why&created != 0, why&updated != 0 || why&created != 0 && wasUpdated
	if since := r.record.Done; r.entry.Runs() && !r.Effect.NeedsRequest && (r.synchronizes() || why&missed != 0) {
		if r.synchronizes() {
			since = r.record.Start
		}
		create = create || markOf(stamp).After(since) && (!isOwn || r.Effect.SeesOwnWrites)
		update = update || wasUpdated && ledger.Mark{Second: changed, Revision: stamp.Revision}.After(since)
	}
	if why&missed != 0 {
		// From now on the job stands without the record.
		a.settleMissed(create, update)
	}
	return create, update
}

func (a *attempt) settleMissed(create, update bool) {
	a.job.cause &^= missed
	if create {
		a.job.cause |= created
	}
	if update {
		a.job.cause |= updated
	}
}

// isGenerated reports whether an object's labels name a rule that generates.
func (a *attempt) isGenerated(stamp *objectwatch.Stamp) bool {
	return stamp.Owner != nil && slices.ContainsFunc(a.byMaker[stamp.Owner.Maker], func(r *rule) bool { return r.Type == policy.Generate })
}

// ignores reports whether the settings keep such a request from admission. What it has generated is then left alone.
func (a *attempt) ignores(ctx context.Context, request *policy.Request) (bool, error) {
	settings := a.snapshot.Settings
	if slices.Contains(a.Excluded, request.Namespace) || settings.Ignores(ctx, request, nil) || !selects(settings.Selectors.Object, a.trigger) {
		return true, nil
	}
	if settings.Selectors.Namespace == nil || request.Namespace == "" {
		return false, nil
	}
	namespace, err := a.get(ctx, kube.Ref{Resource: namespaces(), Name: request.Namespace})
	return namespace == nil || !selects(settings.Selectors.Namespace, namespace), err
}

func selects(written *metav1.LabelSelector, object metav1.Object) bool {
	return selectorOf(written).Matches(labels.Set(object.GetLabels()))
}
