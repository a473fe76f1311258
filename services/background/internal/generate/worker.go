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

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/services/background/internal/inbox"
	"github.com/plimsoll-io/plimsoll/services/background/internal/ledger"
	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/forwarded"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// evaluationTime bounds a rule's lookups for one trigger, since its job takes up room that others wait for.
const evaluationTime = 30 * time.Second

// errLater has a job tried again without counting as a problem.
var errLater = errors.New("not yet")

// errUndecided is for a request that may never be stored, and so must hold up no other.
var errUndecided = fmt.Errorf("%w stored", errLater)

// worker finds a job's trigger and the requests that it stands for, and hands them to a generation or a mutation.
type worker struct {
	*attempt

	tracking tracking
	inbox    *inbox.Inbox
	excluded []string
}

func (w *worker) run(ctx context.Context) (err error) {
	defer func() {
		// A restart would meet the same job, so one policy could stop all the others for good.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
			w.api.log.Error("a job has panicked", "rule", w.rule.String(), "error", err, "stack", string(debug.Stack()))
		}
	}()
	if w.job.request != nil {
		return w.runRequest(ctx)
	}
	if err := w.findTrigger(ctx); err != nil {
		return err
	}
	if w.trigger == nil {
		w.rule.forget(w.job.uid)
		if w.at.Name != "" {
			w.tracking.memory.forget(w.rule.key, w.job.uid)
		}
		return w.newGeneration().prune(ctx, nil, func(*generatedObject) bool { return true })
	}
	w.rule.progress.saw(lastWritten(w.trigger, false))
	requests := w.requestsFromState()
	if len(requests) == 0 {
		return nil
	}
	if ignored, err := w.ignores(ctx, requests[0]); ignored || err != nil {
		return err
	}
	return w.carryOut(ctx, requests)
}

func (w *worker) carryOut(ctx context.Context, requests []*policy.Request) error {
	if w.rule.Type == policy.MutateExisting {
		m := &mutation{attempt: w.attempt, ledgerUID: w.tracking.ledger.Metadata().GetUID()}
		return m.reported(m.outcome(m.run(ctx, requests)))
	}
	g := w.newGeneration()
	return g.reported(g.outcome(g.run(ctx, requests)))
}

// findTrigger treats a trigger that is being deleted as gone, since nothing can bring it back.
func (w *worker) findTrigger(ctx context.Context) (err error) {
	if t := w.job.trigger; t.watch != nil {
		w.at = kube.Ref{Resource: t.watch.Resource, Namespace: t.Namespace, Name: t.Name}
	} else {
		w.at, err = w.newGeneration().recordedTrigger(ctx)
		if err != nil || w.at.Name == "" {
			return err
		}
	}
	object := w.listedTrigger()
	w.reads.areSecondHand = object != nil
	if object == nil {
		object, err = w.api.get(ctx, w.at)
	}
	if !w.isShown(object) {
		// It is newer than the job's cause, and so may be newer than what other jobs have read.
		w.reads.since = w.rule.queue.tick()
	}
	if object != nil && string(object.GetUID()) == w.job.uid && object.GetDeletionTimestamp() == nil {
		w.trigger = object
	}
	return err
}

// requestsFromState returns the requests that the trigger may stand for. The first that the rule acts on counts.
func (w *worker) requestsFromState() (requests []*policy.Request) {
	create, update := w.operations()
	base := policy.Request{
		Kind: w.trigger.GroupVersionKind(), Resource: w.at.Resource, Namespace: w.at.Namespace, Name: w.at.Name, Object: w.trigger.Object,
	}
	if base.IsNamespace() {
		base.Namespace = base.Name
	}
	if w.rule.Effect.NeedsRequest {
		if requests := w.requestsFromMemory(base); requests != nil {
			return requests
		}
		w.lacksRequest = true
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
func (w *worker) operations() (create, update bool) {
	r, why, version := w.rule, w.job.cause, objectwatch.VersionOf(w.trigger)
	isOwn := w.isGenerated(version)
	switch {
	case r.synchronizes() && (why&(drifted|sourceChanged) != 0 || len(w.tracking.watches.ownedBy(r, version.UID)) > 0):
		// The rule has acted on it before, whatever labels it has been given since.
		return true, true
	case isOwn && version.Owner.RuleID == r.id && why&created == 0:
		// The rule generated this object. If it were a trigger, each recheck would generate one more from it.
		return false, false
	case why&(existing|resynced) != 0, r.synchronizes() && r.Effect.Existing:
		return true, true
	}
	changed := lastWritten(w.trigger, !r.Effect.SeesOwnWrites)
	wasUpdated := changed > version.Created || w.trigger.GetGeneration() > 1
	create, update = why&created != 0, why&updated != 0 || why&created != 0 && wasUpdated
	if since := r.record.Done; r.entry.Runs() && !r.Effect.NeedsRequest && (r.synchronizes() || why&missed != 0) {
		if r.synchronizes() {
			since = r.record.Start
		}
		create = create || markOf(version).After(since) && (!isOwn || r.Effect.SeesOwnWrites)
		update = update || wasUpdated && ledger.Mark{Second: changed, Revision: version.Revision}.After(since)
	}
	if why&missed != 0 {
		// Store the answer in the job, so that a retry does not depend on the ledger, which may move on.
		w.resolveMissed(create, update)
	}
	return create, update
}

func (w *worker) resolveMissed(create, update bool) {
	w.job.cause &^= missed
	if create {
		w.job.cause |= created
	}
	if update {
		w.job.cause |= updated
	}
}

// isGenerated reports whether an object's labels name a rule that generates.
func (w *worker) isGenerated(version *objectwatch.ObjectVersion) bool {
	return version.Owner != nil && slices.ContainsFunc(w.rules.byID[version.Owner.RuleID], func(r *rule) bool { return r.Type == policy.Generate })
}

// ignores reports whether the settings keep such a request from admission. What it has generated is then left alone.
func (w *worker) ignores(ctx context.Context, request *policy.Request) (bool, error) {
	settings := w.rules.snapshot.Settings
	if slices.Contains(w.excluded, request.Namespace) || settings.Ignores(ctx, request, nil) || !selects(settings.Selectors.Object, w.trigger) {
		return true, nil
	}
	if settings.Selectors.Namespace == nil || request.Namespace == "" {
		return false, nil
	}
	if request.IsNamespace() {
		return !selects(settings.Selectors.Namespace, w.trigger), nil
	}
	namespace, err := w.api.get(ctx, kube.Ref{Resource: namespaces(), Name: request.Namespace})
	return namespace == nil || !selects(settings.Selectors.Namespace, namespace), err
}

func selects(written *metav1.LabelSelector, object metav1.Object) bool {
	return selectorOf(written).Matches(labels.Set(object.GetLabels()))
}

// requestsFromMemory completes base, which stands for the trigger as it is now. It returns nothing if no request is
// known, or the policy has come to read a part that is not.
func (w *worker) requestsFromMemory(base policy.Request) []*policy.Request {
	known := w.tracking.memory.recall(w.rule, w.job.uid)
	if known == nil {
		return nil
	}
	samePolicy := known.Policy == w.rule.policyVersion()
	if known.Inferred != nil && !samePolicy && w.rule.Effect.Uses > *known.Inferred {
		return nil
	}
	base.Operation, base.UID, base.User, base.Options, base.OldObject = known.Operation, known.UID, known.User, known.Options, known.OldObject
	if base.Operation == policy.Update && base.OldObject == nil {
		base.OldObject = base.Object
	}
	matched := base
	matched.UserMatched = true
	switch {
	case known.Inferred != nil:
		return []*policy.Request{&matched}
	case samePolicy && !w.rule.isCEL():
		// The user may since have lost the role that the rule matched on.
		return []*policy.Request{&base, &matched}
	}
	return []*policy.Request{&base}
}

// verifyRequest returns nil once the rule may act on the job's request.
func (w *worker) verifyRequest(ctx context.Context) error {
	received := w.job.request.Request
	var (
		verdict inbox.Verdict
		err     error
	)
	w.api.turn.without(func() { verdict, err = w.inbox.Judge(ctx, received) })
	switch {
	case err != nil:
		return err
	case verdict == inbox.Undecided && time.Since(received.Received) < effectTime:
		return errUndecided
	case verdict == inbox.Undecided, verdict == inbox.NoEffect:
		return errNoEffect
	case verdict == inbox.Unproven:
		return errUnproven
	case verdict == inbox.Contested && w.rule.Effect.NeedsRequest:
		return errContested
	case slices.ContainsFunc(w.inbox.Covered(received), func(named *backgroundv1.Rule) bool { return keyOfNamed(named) == w.rule.key }):
		return errNoEffect
	}
	return nil
}

func (w *worker) runRequest(ctx context.Context) error {
	if err := w.verifyRequest(ctx); err != nil {
		return err
	}
	request := w.job.request.Decode()
	switch resource := w.rules.snapshot.APIs.Find(request.Resource); {
	case resource == nil:
	case request.Subresource != "":
		request.ParentKind = resource.Kind
	case request.Kind != request.Resource.GroupVersion().WithKind(resource.Kind):
		// The stored object is of another kind than the review says, so it cannot confirm the review.
		return errNoEffect
	}
	if request.Operation == policy.Connect && request.IsNamespaced() {
		// The options of an exec have no metadata, and rules read the namespace there.
		request.Object = jsonvalue.Object(jsonvalue.With(request.Object, []string{"metadata", "namespace"}, request.Namespace))
	}
	w.trigger = &unstructured.Unstructured{Object: request.Subject()}
	if w.rule.synchronizes() && request.Subresource == "" && request.Object != nil {
		witness, _ := forwarded.Witness(request)
		live, err := w.api.get(ctx, witness)
		if live == nil || string(live.GetUID()) != w.job.uid || live.GetDeletionTimestamp() != nil {
			return err
		}
		if known := w.tracking.memory.recall(w.rule, w.job.uid); known != nil && known.From > w.job.request.From {
			// It has waited in the backlog, and a later request has been carried out since.
			return nil
		}
		w.trigger, w.at, request.Object = live, witness, live.Object
	}
	return w.carryOut(ctx, []*policy.Request{request})
}

func (w *worker) newGeneration() *generation {
	return &generation{attempt: w.attempt, tracking: w.tracking}
}
