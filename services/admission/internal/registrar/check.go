package registrar

import (
	"fmt"
	"slices"

	registration "k8s.io/api/admissionregistration/v1"

	"github.com/plimsoll-io/plimsoll/internal/catalog"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/impersonation"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/layout"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/review"
	"github.com/plimsoll-io/plimsoll/shared/engine"
)

// policyCheck covers every namespace. Its condition lets finalizers go while admission is down.
func policyCheck(withCleanup bool) layout.Webhook {
	hook := layout.Webhook{
		Name: checkWebhook, Path: review.CheckPath, Timeout: layout.DefaultTimeout,
		Conditions: []registration.MatchCondition{{
			Name:       layout.ConditionPrefix + "changes-meaning",
			Expression: fmt.Sprintf("oldObject == null || %s || %s", differs("?spec"), differs("metadata.?annotations")),
		}, {Name: layout.ConditionPrefix + "impersonates", Expression: impersonation.Condition}},
	}
	cleanup := slices.DeleteFunc(engine.Kinds(), func(kind engine.Kind) bool { return !withCleanup || kind.Role != engine.RoleCleanup })
	for _, kind := range slices.Concat(catalog.Kinds(), cleanup) {
		if last := len(hook.Rules) - 1; last >= 0 && hook.Rules[last].APIGroups[0] == kind.Group {
			hook.Rules[last].Resources = append(hook.Rules[last].Resources, kind.Resource)
			continue
		}
		hook.Rules = append(hook.Rules, registration.RuleWithOperations{
			Operations: []registration.OperationType{registration.Create, registration.Update},
			Rule: registration.Rule{
				APIGroups: []string{kind.Group}, APIVersions: []string{"*"}, Resources: []string{kind.Resource}, Scope: new(registration.AllScopes),
			},
		})
	}
	hook.Rules = append(hook.Rules, impersonation.Rule())
	return hook
}

func differs(field string) string { return fmt.Sprintf("object.%s != oldObject.%[1]s", field) }
