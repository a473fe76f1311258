package webhookconfig

import (
	"fmt"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
	"github.com/plimsoll-io/plimsoll/shared/ttl"
)

const (
	adviceTimeout = 2 * time.Second
	ttlLabel      = "?metadata.?labels[?'" + ttl.Label + "']"
)

// setsTTL is true, in CEL, of a write that sets a TTL, changes what it does or releases it from a hold.
func setsTTL() string {
	propagation := fmt.Sprintf("?metadata.?annotations[?'%s']", ttl.PropagationAnnotation)
	return fmt.Sprintf("object.%s.hasValue() && (oldObject == null || %s || %s || %s)", ttlLabel, differs(ttlLabel), differs(propagation), releases)
}

func hasTTLLabel() []metav1.LabelSelectorRequirement {
	return []metav1.LabelSelectorRequirement{{Key: ttl.Label, Operator: metav1.LabelSelectorOpExists}}
}

// ttlWebhooks returns the webhook that refuses the label, and those that only warn about it. While admission is
// down, they stop nothing but a TTL from a user who may not delete the object.
func ttlWebhooks(protected []string) []webhookplan.Webhook {
	misplaced := fmt.Sprintf("?metadata.?annotations[?'%s']", ttl.Label)
	hook := func(name, resources, condition string) webhookplan.Webhook {
		return webhookplan.Webhook{
			Name: name + ".plimsoll.svc", Path: webhookplan.TTLPath, IgnoreFailure: true, Timeout: adviceTimeout,
			Conditions: []registration.MatchCondition{{Name: webhookplan.ConditionPrefix + "sets-ttl", Expression: condition}},
			Rules:      []registration.RuleWithOperations{writesTo("*", resources)},
		}
	}
	sets := setsTTL()

	// Labels can be changed through some subresources, such as pods/status.
	guard := hook("ttl", "*/*", sets+" && !"+mayDelete)
	guard.IgnoreFailure, guard.Timeout = false, webhookplan.DefaultTimeout
	guard.ObjectTerms, guard.NamespaceTerms = hasTTLLabel(), namespaceNames(metav1.LabelSelectorOpNotIn, protected)

	advice := hook("ttl-advice", "*", sets+" && "+mayDelete)
	advice.ObjectTerms, advice.NamespaceTerms = hasTTLLabel(), namespaceNames(metav1.LabelSelectorOpNotIn, protected)

	ineffective := hook("ttl-protected", "*", sets)
	ineffective.ObjectTerms, ineffective.NamespaceTerms = hasTTLLabel(), namespaceNames(metav1.LabelSelectorOpIn, protected)
	ineffective.Rules[0].Scope = new(registration.NamespacedScope)

	annotated := hook("ttl-annotation", "*", fmt.Sprintf("object.%s.hasValue() && !object.%s.hasValue() && (oldObject == null || %s)", misplaced, ttlLabel, differs(misplaced)))
	return []webhookplan.Webhook{guard, advice, ineffective, annotated}
}
