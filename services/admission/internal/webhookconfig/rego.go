package webhookconfig

import (
	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
	"github.com/plimsoll-io/plimsoll/shared/manifest"
)

// regoCheck sees only the ConfigMaps that hold modules. They can be deleted while admission is down.
func regoCheck(namespaces []string) webhookplan.Webhook {
	return webhookplan.Webhook{
		Name: "rego." + checkWebhook, Path: webhookplan.CheckPath, Timeout: webhookplan.DefaultTimeout,
		Rules: []registration.RuleWithOperations{{
			Operations: []registration.OperationType{registration.Create, registration.Update},
			Rule: registration.Rule{
				APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}, Scope: new(registration.NamespacedScope),
			},
		}},
		NamespaceTerms: namespaceNames(metav1.LabelSelectorOpIn, namespaces),
		ObjectTerms:    []metav1.LabelSelectorRequirement{{Key: manifest.RegoLabel, Operator: metav1.LabelSelectorOpIn, Values: []string{manifest.RegoLabelValue}}},
	}
}
