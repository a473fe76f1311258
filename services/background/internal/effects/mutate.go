package effects

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/internal/ttl"
	"github.com/plimsoll-io/plimsoll/services/background/internal/feed"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// mutate writes each target as the engine hands it over. One that fails does not stop the others.
func (a *attempt) mutate(ctx context.Context, requests []*policy.Request) (failure error) {
	for _, request := range requests {
		matched := false
		a.world = a.newWorld()
		a.set.Effect(ctx, a.rule.Rule, request, a.world.env(), func(result policy.Result) {
			var change *policy.Change
			if result.Detail != nil {
				change = result.Detail.Target
			}
			matched = matched || change != nil || result.Outcome != policy.Skip
			if err := a.world.errorOf(request, result); err != nil && !a.blind {
				failure = cmp.Or(failure, err)
			} else if change != nil && change.After != nil {
				failure = cmp.Or(failure, a.change(ctx, change))
			}
		})
		if matched {
			break
		}
	}
	return cmp.Or(a.mayWrite(), failure)
}

// change updates a target on condition that it is still the version that the rule saw.
func (a *attempt) change(ctx context.Context, change *policy.Change) error {
	before := &unstructured.Unstructured{Object: change.Before}
	uid := string(before.GetUID())
	// A write to the ledger would lose the record of this very sweep, and so start it again.
	if a.job.done[uid] || before.GetUID() == a.ledger.Metadata().GetUID() {
		return nil
	}
	next := (&unstructured.Unstructured{Object: change.After}).DeepCopy()
	// Admission asks whether the writer of a TTL may delete, and the writer is this service, not the author.
	if value, set := next.GetLabels()[ttl.Label]; set && value != before.GetLabels()[ttl.Label] && !a.rule.Effect.NamesTTL {
		return &problem{reasonFailed, fmt.Sprintf("%s is not changed: only a policy that spells out %s may set that label", describe(before), ttl.Label)}
	}
	next.SetResourceVersion(before.GetResourceVersion())
	ref := kube.Ref{Resource: change.Resource, Namespace: before.GetNamespace(), Name: before.GetName(), Subresource: change.Subresource}
	switch err := a.write(ctx, "mutate", ref, before, func(into any) error { return a.Cluster.Update(ctx, ref, next.Object, into) }); {
	case apierrors.IsConflict(err):
		a.world.conflict = true
	case apierrors.IsNotFound(err):
	case err != nil:
		return err
	default:
		if a.job.done == nil {
			a.job.done = map[string]bool{}
		}
		a.job.done[uid] = true
	}
	return nil
}

// write makes every creation and update, so that each is checked, counted and known for our own.
func (a *attempt) write(ctx context.Context, action string, ref kube.Ref, before *unstructured.Unstructured, send func(into any) error) error {
	if err := cmp.Or(ctx.Err(), a.mayWrite()); err != nil {
		return err
	}
	var after unstructured.Unstructured
	if err := send(&after.Object); err != nil {
		return err
	}
	a.rule.progress.acted = true
	var was *feed.Stamp
	if before != nil {
		if was = feed.StampOf(before); before.GetResourceVersion() == after.GetResourceVersion() {
			return nil
		}
	}
	a.metrics.writes.WithLabelValues(action).Inc()
	a.Log.Info("wrote an object", "action", action, "object", describe(&after), "rule", a.rule.String(), "trigger", a.describe())
	ref.Name = after.GetName()
	a.wrote(ref, was, feed.StampOf(&after))
	return nil
}
