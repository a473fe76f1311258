package scheduler

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
)

const (
	readyType     = "Ready"
	scheduledType = "Scheduled"
	lastRunType   = "LastRun"

	maxMessageRunes = 2048
)

type storedPolicy struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Status   status            `json:"status"`
}

// status has the fields of both families: the cleanup kinds use Conditions, and the CEL kinds ConditionStatus.
type status struct {
	LastExecutionTime *metav1.Time       `json:"lastExecutionTime,omitempty"`
	Conditions        []metav1.Condition `json:"conditions,omitempty"`
	ConditionStatus   conditionStatus    `json:"conditionStatus,omitzero"`
}

type conditionStatus struct {
	Ready      bool               `json:"ready"`
	Message    string             `json:"message"`
	Conditions []metav1.Condition `json:"conditions"`
}

func condition(kind string, holds bool, reason, message string) metav1.Condition {
	c := metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: fmt.Sprintf("%.*s", maxMessageRunes, message)}
	if holds {
		c.Status = metav1.ConditionTrue
	}
	return c
}

func notReady(reason string, cause error) metav1.Condition {
	return condition(readyType, false, reason, cause.Error())
}

func readiness(plan cleanupplan.Plan, exceptions cleanupplan.Exceptions) metav1.Condition {
	if warnings := slices.Concat(plan.Warnings(), exceptions.Warnings()); len(warnings) > 0 {
		return condition(readyType, len(plan.Listings) > 0, "Warnings", strings.Join(warnings, "; "))
	}
	return condition(readyType, true, "Succeeded", "Ready")
}

func (w *worker) scheduled(due time.Time) metav1.Condition {
	switch {
	case w.policy.Problem != nil:
		return condition(scheduledType, false, w.policy.ProblemReason(), "the policy does not run")
	case due.IsZero():
		return condition(scheduledType, false, "Ended", "the schedule has no time left")
	}
	return condition(scheduledType, true, "NextRun", due.UTC().Format(time.RFC3339))
}

// report writes the status if it differs from the stored one.
func (w *worker) report(ctx context.Context, stored *storedPolicy, ready metav1.Condition, due time.Time) error {
	w.Metrics.schedule(w.policy, ready.Status == metav1.ConditionTrue, w.finished, due)
	next := status{LastExecutionTime: w.finished}
	conditions := slices.Clone(stored.Status.Conditions)
	if w.policy.IsCEL() {
		conditions = slices.Clone(stored.Status.ConditionStatus.Conditions)
	}
	changed := w.finished != nil && !w.finished.Equal(stored.Status.LastExecutionTime)
	for _, c := range []*metav1.Condition{&ready, new(w.scheduled(due)), w.result} {
		if c != nil {
			c.ObservedGeneration = w.policy.Metadata.Generation
			changed = meta.SetStatusCondition(&conditions, *c) || changed
		}
	}
	if !changed {
		return nil
	}
	if w.policy.IsCEL() {
		next.ConditionStatus = conditionStatus{Ready: ready.Status == metav1.ConditionTrue, Message: ready.Message, Conditions: conditions}
	} else {
		next.Conditions = conditions
	}
	ref := w.policy.Ref()
	ref.Subresource = "status"
	// The version keeps the write from a namesake, and from undoing another leader's.
	patch := storedPolicy{Metadata: metav1.ObjectMeta{ResourceVersion: stored.Metadata.ResourceVersion}, Status: next}
	if err := w.Cluster.Patch(ctx, ref, types.MergePatchType, patch, nil); err != nil {
		return fmt.Errorf("writing the status: %w", err)
	}
	return nil
}
