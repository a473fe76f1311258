package status

import (
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookconfig"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/lookup"
	"github.com/plimsoll-io/plimsoll/shared/policystatus"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// The first three are Kyverno's.
const (
	typeReady       = "Ready"
	typeWebhook     = "WebhookConfigured"
	typePermissions = "RBACPermissionsGranted"
	typeIntercepted = "Intercepted"
	typeCached      = "DataCached"

	reasonSucceeded = "Succeeded"
	reasonFailed    = "Failed"
	reasonCached    = "Cached"
)

func holds(conditionType, reason, message string) metav1.Condition {
	return policystatus.Condition(conditionType, true, reason, message)
}

func fails(conditionType, reason, message string) metav1.Condition {
	return policystatus.Condition(conditionType, false, reason, message)
}

// readiness says whether an entry is in force. was is its stored condition, or nil.
func readiness(entry *catalog.Entry, outcome webhookconfig.Outcome, was *metav1.Condition) metav1.Condition {
	ready := holds(typeReady, reasonSucceeded, "Ready")
	if entry.Kind.Traits.NestedStatus {
		ready = holds(typeWebhook, reasonSucceeded, "Webhook configured.")
	}
	wasReady := was != nil && was.Status == metav1.ConditionTrue && was.ObservedGeneration == entry.Generation
	switch {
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

func interception(gaps webhookplan.Gaps) metav1.Condition {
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
		return fails(typeIntercepted, reason, strings.Join(sentences, " "))
	}
	return holds(typeIntercepted, reasonSucceeded, "Every kind that the policy names is intercepted.")
}

func caching(data []lookup.CachedData) metav1.Condition {
	if len(data) == 0 {
		return holds(typeCached, "NothingToCache", "No cluster data is cached for this policy.")
	}
	lines := make([]string, len(data))
	for i, d := range data {
		lines[i] = d.String()
	}
	if slices.ContainsFunc(data, func(d lookup.CachedData) bool { return !d.Fresh }) {
		return fails(typeCached, "Degraded", strings.Join(lines, "; "))
	}
	return holds(typeCached, reasonCached, strings.Join(lines, "; "))
}

func permissions(data []lookup.CachedData) metav1.Condition {
	for _, d := range data {
		if d.State == string(storeclient.Forbidden) {
			return fails(typePermissions, reasonFailed, "Not allowed to list "+d.Data+".")
		}
	}
	return holds(typePermissions, reasonSucceeded, "Policy is ready for reporting.")
}
