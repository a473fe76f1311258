package generate

import (
	"cmp"
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// attempt is one try at a job. It holds what a worker, a generation and a mutation all need, and nothing else.
type attempt struct {
	api   *apiClient
	rules *ruleSet
	rule  *rule
	job   *job
	// isInForce is false once the rule's policy has been edited or deleted.
	isInForce func() bool
	// interrupt ends the attempt's context. Watches outlast it, and the outcome of a write has to be known, so those have term.
	interrupt context.CancelFunc
	term      context.Context
	// wasInterrupted is set if the engine may have been cut short, so that its result means nothing.
	wasInterrupted bool
	hasWritten     bool
	shared         *sharedReads
	reads          attemptReads
	results        results

	// trigger is nil if it is gone. at is where it is, and has no name if nothing depends on its being there.
	trigger *unstructured.Unstructured
	at      kube.Ref
	// lacksRequest is set where the rule needs a request, and there is none.
	lacksRequest bool
	// otherVersion is set if the trigger's version is no longer served, so that the rule may fail to know it.
	otherVersion bool
}

// mayWrite also stops a long job once its policy is edited or deleted.
func (a *attempt) mayWrite() error {
	if !a.isInForce() {
		return errPaused
	}
	return a.api.mayWrite()
}

func (a *attempt) newEvaluation() *evaluation {
	return &evaluation{attempt: a, apis: a.rules.snapshot.APIs, base: a.rules.snapshot.Env}
}

// effect runs the rule without the turn, and reports whether every lookup was answered.
func (a *attempt) effect(ctx context.Context, request *policy.Request, env *policy.Env, each func(policy.Result)) (complete bool) {
	set := a.rules.set
	a.api.turn.without(func() { complete = set.Effect(ctx, a.rule.Rule, request, env, each) })
	a.wasInterrupted = a.wasInterrupted || errors.Is(ctx.Err(), context.Canceled)
	return complete
}

// outcome takes the error of a generation or a mutation.
func (a *attempt) outcome(err error) error {
	if a.wasInterrupted {
		return errPaused
	}
	return err
}

func (a *attempt) describe() string {
	if a.trigger == nil {
		return ""
	}
	return describe(a.trigger)
}

// write sends every creation and update, and returns what was stored. before is nil for a creation.
func (a *attempt) write(
	ctx context.Context, action string, ref kube.Ref, before *objectwatch.ObjectVersion, send func(ctx context.Context, into any) error,
) (*unstructured.Unstructured, error) {
	if err := cmp.Or(ctx.Err(), a.mayWrite(), a.checkReadsFor(ref)); err != nil {
		return nil, err
	}
	w, stored := a.api.inFlight.begin(ref, a, before), &unstructured.Unstructured{}
	defer a.api.ended(w)
	if err := send(a.term, &stored.Object); err != nil {
		return nil, err
	}
	a.rule.progress.acted = true
	after := objectwatch.VersionOf(stored)
	if before != nil && before.Revision == after.Revision && after.Revision != 0 {
		return stored, nil
	}
	a.api.writes.WithLabelValues(action).Inc()
	a.api.log.Info("wrote an object", "action", action, "object", describe(stored), "rule", a.rule.String(), "trigger", a.describe())
	w.ref.Name, w.after, a.hasWritten = stored.GetName(), after, true
	a.api.own.note(after.UID, before)
	return stored, nil
}
