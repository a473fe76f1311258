package status

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookconfig"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/hold"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/policystatus"
	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

// The first three are Kyverno's. The others exist only while they are false.
const (
	typeReady       = "Ready"
	typeWebhook     = "WebhookConfigured"
	typePermissions = "RBACPermissionsGranted"
	typeIntercepted = "Intercepted"
	typeCached      = "DataCached"
	typePermitted   = "Permitted"

	reasonSucceeded    = "Succeeded"
	reasonFailed       = "Failed"
	reasonForbidden    = "Forbidden"
	reasonUnregistered = "NotRegistered"
	reasonOverQuota    = "OverQuota"
)

// maxSummaryBytes bounds a column of kubectl get.
const maxSummaryBytes = 300

func holds(conditionType, message string) metav1.Condition {
	return policystatus.Condition(conditionType, true, reasonSucceeded, message)
}

func fails(conditionType, reason, message string) metav1.Condition {
	return policystatus.Condition(conditionType, false, reason, message)
}

// readiness says whether an entry is in force. was is its stored condition, or nil.
func readiness(entry *catalog.Entry, outcome webhookconfig.Outcome, was *metav1.Condition) metav1.Condition {
	ready := holds(typeReady, "Ready")
	if entry.Kind.Traits.NestedStatus {
		ready = holds(typeWebhook, "Webhook configured.")
	}
	wasReady := was != nil && was.Status == metav1.ConditionTrue && was.ObservedGeneration == entry.Generation
	switch {
	case catalog.IsOverCeiling(entry.Problem):
		return fails(ready.Type, reasonOverQuota, "The "+entry.Problem.Error()+".")
	case entry.Problem != nil:
		return fails(ready.Type, reasonFailed, "The policy is invalid: "+entry.Problem.Error())
	case outcome.Err == nil || entry.Kind.Role != engine.RolePolicy || !entry.Runs():
		return ready
	case wasReady && !errors.Is(outcome.Err, webhookconfig.ErrNoWebhooks):
		// A write that failed has left the earlier webhooks in place.
		return ready
	}
	return fails(ready.Type, reasonFailed, outcome.Err.Error())
}

// interception returns a condition if the webhooks miss some of what a policy names.
func interception(info *policy.Info, current *snapshot.Snapshot) []metav1.Condition {
	if current.Plan == nil {
		return []metav1.Condition{unregistered(typeIntercepted)}
	}
	gaps := current.Plan.Gaps[info]
	if len(gaps.Unserved) > 0 {
		missed := missedNames(info, current.APIs)
		gaps.Unserved = slices.DeleteFunc(slices.Clone(gaps.Unserved), func(name string) bool { return !missed[path.Base(name)] })
	}
	var sentences []string
	reason := "Exempt"
	if len(gaps.Unserved) > 0 {
		reason = "UnknownKind"
		sentences = append(sentences, "The API server does not serve "+strings.Join(gaps.Unserved, ", ")+".")
	}
	if len(gaps.Exempt) > 0 {
		sentences = append(sentences, "Admission never intercepts "+strings.Join(gaps.Exempt, ", ")+".")
	}
	if len(gaps.Unconverted) > 0 {
		reason = "Unconverted"
		sentences = append(sentences, "There are too many webhooks to have "+strings.Join(gaps.Unconverted, ", ")+
			" converted for this policy, so it misses requests in other versions. List every version, or *.")
	}
	if len(sentences) > 0 {
		return []metav1.Condition{fails(typeIntercepted, reason, strings.Join(sentences, " "))}
	}
	return nil
}

// missedNames is true of each kind or resource that a written rule names, and that the policy reaches in no group or version.
// The groups ["", apps] with the resources [pods, deployments] name two things that will never exist, and miss nothing.
func missedNames(info *policy.Info, apis *discovery.Index) map[string]bool {
	missed := map[string]bool{}
	for _, rule := range info.Rules {
		for _, target := range rule.Targets {
			name := path.Base(target.Kind + target.Resource)
			if soFar, seen := missed[name]; !rule.Autogen && (soFar || !seen) {
				missed[name] = len(apis.Matching(&target)) == 0
			}
		}
	}
	return missed
}

const notRegistered = "Admission has neither --webhook-url nor --webhook-service, so the policy judges only the reviews that others send."

func unregistered(conditionType string) metav1.Condition {
	return fails(conditionType, reasonUnregistered, notRegistered)
}

// kyvernoConditions returns what Kyverno would write, in its order. ready is the entry's readiness.
func kyvernoConditions(f facts, ready metav1.Condition) []metav1.Condition {
	switch {
	case !f.entry.Kind.Traits.NestedStatus:
		return []metav1.Condition{ready}
	case ready.Status != metav1.ConditionTrue:
	case !f.entry.Runs():
		return []metav1.Condition{f.reporting}
	case f.outcome.Snapshot.Plan == nil:
		ready = unregistered(typeWebhook)
	}
	return []metav1.Condition{ready, f.reporting}
}

// conditionsAfter returns the list that should follow stored: Kyverno's conditions, the lasting problems that admission
// has found, and what others have written.
func conditionsAfter(stored []metav1.Condition, f facts, ready metav1.Condition) []metav1.Condition {
	own := kyvernoConditions(f, ready)
	for _, problem := range f.problems {
		was := meta.FindStatusCondition(stored, problem.Type)
		shown := was != nil && was.Reason == problem.Reason && was.ObservedGeneration == f.entry.Generation
		if shown || problem.Reason == reasonUnregistered || time.Since(f.onsets[problem.Type]) >= policystatus.Grace {
			own = append(own, problem)
		}
	}
	var next []metav1.Condition
	for _, condition := range own {
		// The stored condition gives its lastTransitionTime.
		if was := meta.FindStatusCondition(stored, condition.Type); was != nil {
			next = append(next, *was)
		}
		condition.ObservedGeneration = f.entry.Generation
		meta.SetStatusCondition(&next, condition)
	}
	for _, condition := range stored {
		if meta.FindStatusCondition(next, condition.Type) == nil && isKept(condition, f.entry) {
			next = append(next, condition)
		}
	}
	return next
}

// isKept reports whether a stored condition is someone else's, and still means something.
func isKept(condition metav1.Condition, entry *catalog.Entry) bool {
	switch condition.Type {
	case typeWebhook, typeIntercepted, typeCached, typePermitted:
		return false
	case policystatus.BackgroundApplied:
		// The background service no longer looks at a policy that has lost its last such rule.
		writes := entry.Problem != nil || slices.ContainsFunc(entry.Policy.Info().Rules, func(rule policy.Rule) bool { return rule.Effect != nil })
		return writes && condition.Status == metav1.ConditionFalse
	}
	return true
}

// summaryOf says in one message, which kubectl get shows, what keeps a policy that is in force from its work.
// It returns false too if one of the conditions will stay until someone grants what is missing.
func summaryOf(conditions []metav1.Condition, f facts) (message string, able bool) {
	problems := slices.Clone(f.problems)
	able = true
	for _, c := range conditions {
		if c.Status != metav1.ConditionFalse || c.ObservedGeneration != f.entry.Generation {
			continue
		}
		switch c.Type {
		case policystatus.BackgroundApplied, policystatus.Scanned:
			problems = append(problems, c)
			fallthrough
		case typeCached, typePermitted:
			lasting := []string{reasonForbidden, policystatus.ReasonNotInstalled, policystatus.ReasonUnreachable, policystatus.ReasonNotListed, hold.Reason}
			able = able && !slices.Contains(lasting, c.Reason)
		}
	}
	if len(problems) == 0 {
		return "", true
	}
	message = problems[0].Reason + ": " + truncate.Bytes(problems[0].Message, maxSummaryBytes)
	if more := len(problems) - 1; more > 0 {
		message += fmt.Sprintf(" (and %d more)", more)
	}
	return message, able
}
