package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/policystatus"
)

const (
	readyType     = "Ready"
	scheduledType = "Scheduled"
	lastRunType   = "LastRun"
)

type storedPolicy struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Status   status            `json:"status"`
}

type status struct {
	policystatus.Conditions

	LastExecutionTime *metav1.Time `json:"lastExecutionTime,omitempty"`
}

func notReady(reason string, err error) metav1.Condition {
	return policystatus.Condition(readyType, false, reason, err.Error())
}

func readiness(plan cleanupplan.Plan, exceptions cleanupplan.Exceptions) metav1.Condition {
	if warnings := slices.Concat(plan.Warnings(), exceptions.Warnings()); len(warnings) > 0 {
		return policystatus.Condition(readyType, len(plan.Listings) > 0, "Warnings", strings.Join(warnings, "; "))
	}
	return policystatus.Condition(readyType, true, "Succeeded", "Ready")
}

// missingRight names a right that a run would lack. One that cannot be checked is left for the run to find.
func (w *worker) missingRight(ctx context.Context, plan cleanupplan.Plan) error {
	maps.DeleteFunc(w.allowed, func(_ right, asked time.Time) bool { return time.Since(asked) >= allowedLife })
	for _, listing := range plan.Listings {
		for _, verb := range []string{"delete", "list"} {
			wanted := right{verb, listing.Ref}
			if _, known := w.allowed[wanted]; known {
				continue
			}
			switch allowed, err := w.May(ctx, verb, listing.Ref); {
			case err != nil:
			case allowed:
				w.allowed[wanted] = time.Now()
			default:
				return fmt.Errorf("the cleanup service may not %s %s", verb, listing)
			}
		}
	}
	return nil
}

func (w *worker) scheduled(due time.Time) metav1.Condition {
	switch {
	case w.policy.Problem != nil:
		return policystatus.Condition(scheduledType, false, w.policy.ProblemReason(), "the policy does not run")
	case due.IsZero():
		return policystatus.Condition(scheduledType, false, "Ended", "the schedule has no time left")
	}
	return policystatus.Condition(scheduledType, true, "NextRun", due.UTC().Format(time.RFC3339))
}

// report writes the status if it differs from the stored one.
func (w *worker) report(ctx context.Context, stored *storedPolicy, ready metav1.Condition, due time.Time) error {
	w.Metrics.schedule(w.policy, ready.Status == metav1.ConditionTrue, w.finished, due)
	conditions := stored.Status.List(w.policy.Kind.Traits)
	// kubectl get shows this message, which must not be a plain Ready while runs fail.
	last := cmp.Or(w.result, meta.FindStatusCondition(conditions, lastRunType))
	if ready.Reason == "Succeeded" && last != nil && last.Status == metav1.ConditionFalse {
		ready = policystatus.Condition(readyType, true, ready.Reason, "The last run failed: "+last.Message)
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
	next := status{policystatus.NewConditions(w.policy.Kind.Traits, conditions).WithReadiness(ready.Status == metav1.ConditionTrue, ready.Message), w.finished}
	if _, err := policystatus.Patch(ctx, w.Cluster, w.policy.Ref(), stored.Metadata.ResourceVersion, next); err != nil {
		return fmt.Errorf("writing the status: %w", err)
	}
	return nil
}
