package generate

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// attempt is one try at a job. It holds what a worker, a generation and a mutation all need, and nothing else.
type attempt struct {
	api   *apiClient
	rules *ruleSet
	rule  *rule
	job   *job
	// isInForce is false once the rule's policy has been edited or deleted.
	isInForce func() bool
	results   results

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
	return &evaluation{api: a.api, apis: a.rules.snapshot.APIs, base: a.rules.snapshot.Env, mayWrite: a.mayWrite}
}

func (a *attempt) describe() string {
	if a.trigger == nil {
		return ""
	}
	return describe(a.trigger)
}

// write sends every creation and update. It tells the rules at once, without waiting for the watch to show it.
func (a *attempt) write(ctx context.Context, action string, ref kube.Ref, before *unstructured.Unstructured, send func(into any) error) error {
	if err := cmp.Or(ctx.Err(), a.mayWrite()); err != nil {
		return err
	}
	var after unstructured.Unstructured
	if err := send(&after.Object); err != nil {
		return err
	}
	a.rule.progress.acted = true
	var was *objectwatch.ObjectVersion
	if before != nil {
		was = objectwatch.VersionOf(before)
		if before.GetResourceVersion() == after.GetResourceVersion() {
			return nil
		}
	}
	a.api.writes.WithLabelValues(action).Inc()
	a.api.log.Info("wrote an object", "action", action, "object", describe(&after), "rule", a.rule.String(), "trigger", a.describe())
	ref.Name = after.GetName()
	a.api.own.note(string(after.GetUID()), was)
	a.api.wrote(ref, was, objectwatch.VersionOf(&after))
	return nil
}
