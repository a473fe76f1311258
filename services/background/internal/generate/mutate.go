package generate

import (
	"cmp"
	"context"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/hold"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/ttl"
)

// mutation is one run of a rule that mutates existing objects. It writes each target as the engine hands it over.
type mutation struct {
	*attempt

	ledgerUID  types.UID
	evaluation *evaluation
	// steady says whether the rule's result is the same at another time. It is nil until isIdempotent has checked.
	steady  *bool
	request *policy.Request
	// result is the engine's last.
	result  policy.Result
	matched bool
	// probing is set while the rule is shown a target that is not stored, whose result does not count.
	probing bool
	// firstErr is kept for the end: one target that fails does not stop the others.
	firstErr error
}

func (m *mutation) run(ctx context.Context, requests []*policy.Request) error {
	for _, request := range requests {
		m.request, m.evaluation = request, m.newEvaluation()
		m.evaluation.mutates = true
		env := m.evaluation.env()
		env.Existing = m
		m.effect(ctx, request, env, m.note)
		if m.matched {
			break
		}
	}
	return cmp.Or(m.mayWrite(), m.firstErr)
}

func (m *mutation) note(result policy.Result) {
	m.result = result
	if m.probing {
		return
	}
	m.results.last = result
	m.matched = m.matched || result.Outcome != policy.Skip || result.Detail != nil && result.Detail.Target != nil
	if !m.lacksRequest {
		m.firstErr = cmp.Or(m.firstErr, m.evaluation.errorOf(m.request, result))
	}
}

// changeOf returns nil unless a result changes a target.
func changeOf(result policy.Result) *policy.Change {
	if result.Detail == nil || result.Detail.Target == nil || result.Detail.Target.After == nil {
		return nil
	}
	return result.Detail.Target
}

// Resources implements policy.Existing.
func (m *mutation) Resources(reach policy.Reach) ([]policy.Resource, error) {
	return m.evaluation.Resources(reach)
}

// Each implements policy.Existing, and writes what the rule makes of each target.
func (m *mutation) Each(ctx context.Context, query policy.Query, subresource string, visit func(map[string]any) error) error {
	probe := func(target map[string]any) *policy.Change {
		m.result, m.probing = policy.Result{}, true
		defer func() { m.probing = false }()
		// A target that cannot be judged again is not changed again.
		m.api.turn.without(func() { _ = visit(target) })
		return changeOf(m.result)
	}
	return m.evaluation.Each(ctx, query, subresource, func(target map[string]any) error {
		m.result = policy.Result{}
		err := visit(target)
		if change := changeOf(m.result); change != nil {
			m.api.turn.with(func() {
				m.firstErr = cmp.Or(m.firstErr, m.change(ctx, change, func() bool { return m.isIdempotent(ctx, m.request, change, probe) }))
			})
		}
		return err
	})
}

// change updates a target on condition that it is still the version that the rule saw.
func (m *mutation) change(ctx context.Context, change *policy.Change, isIdempotent func() bool) error {
	before := &unstructured.Unstructured{Object: change.Before}
	uid := string(before.GetUID())
	// Mutating the ledger would make its next save conflict, which loses the rule's progress and starts it again.
	if m.job.done[uid] || before.GetUID() == m.ledgerUID {
		return nil
	}
	stored := policy.Request{Kind: before.GroupVersionKind(), Object: change.Before}
	next := (&unstructured.Unstructured{Object: stored.KeepControlledFields(change.After)}).DeepCopy()
	if reflect.DeepEqual(next.Object, before.Object) {
		return nil
	}
	// Admission asks whether the writer of a TTL may delete, and the writer is this service, not the author.
	if changesTTL(before, next) && !m.rule.Effect.NamesTTL {
		return &problem{reasonFailed, fmt.Sprintf("%s is not changed: only a policy that spells out %s may set that label, or change what it does", describe(before), ttl.Label)}
	}
	if !isIdempotent() {
		receipts, now := receiptsOf(before), m.receiptFor(before)
		if m.isRepeat(before, change.Subresource, receipts, now) {
			return nil
		}
		if change.Subresource != "scale" {
			addReceipt(next, receipts, now)
		}
	}
	next.SetResourceVersion(before.GetResourceVersion())
	ref := kube.Ref{Resource: change.Resource, Namespace: before.GetNamespace(), Name: before.GetName(), Subresource: change.Subresource}
	update := func(ctx context.Context, into any) error { return m.api.Update(ctx, ref, next.Object, into) }
	switch _, err := m.write(ctx, "mutate", ref, objectwatch.VersionOf(before), update); {
	case apierrors.IsConflict(err):
		m.evaluation.conflict = true
	case apierrors.IsNotFound(err):
	case err != nil:
		return err
	default:
		if m.job.done == nil {
			m.job.done = map[string]bool{}
		}
		m.job.done[uid] = true
		m.reportChange(change)
	}
	return nil
}

func changesTTL(before, after metav1.Object) bool {
	value, isSet := after.GetLabels()[ttl.Label]
	differs := func(key string) bool { return before.GetAnnotations()[key] != after.GetAnnotations()[key] }
	return isSet && (value != before.GetLabels()[ttl.Label] || differs(ttl.PropagationAnnotation) || differs(hold.Annotation))
}
