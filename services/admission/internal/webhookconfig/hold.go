package webhookconfig

import (
	"fmt"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/authorcheck"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
	"github.com/plimsoll-io/plimsoll/shared/encryption/razee"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/hold"
)

// Parts of match conditions, in CEL.
const (
	isHeld   = "object.?metadata.?annotations[?'" + hold.Annotation + "'].hasValue()"
	releases = "(oldObject != null && oldObject.?metadata.?annotations[?'" + hold.Annotation + "'].hasValue() && !" + isHeld + ")"

	// mayDelete names the resource itself, where authorizer.requestResource would name the subresource.
	mayDelete = "authorizer.group(request.resource.group).resource(request.resource.resource)" +
		".namespace(request.?namespace.orValue('')).name(request.?name.orValue('')).check('delete').allowed()"
	// mayDoAnything is enough for any policy, since a namespaced one reaches only its own namespace.
	mayDoAnything = "authorizer.group('*').resource('*').namespace(request.?namespace.orValue('')).check('*').allowed()"

	// hasEffects is true at least of each policy that generates, deletes or mutates existing objects.
	hasEffects = "(request.resource.resource in ['policies', 'clusterpolicies']" +
		" ? object.?spec.?rules.orValue([]).exists(rule, has(rule.generate) || rule.?mutate.?targets.hasValue())" +
		" : !request.resource.resource.endsWith('mutatingpolicies') || object.?spec.?targetMatchConstraints.hasValue()" +
		" || object.?spec.?evaluation.?mutateExisting.?enabled.orValue(false))"
)

// holdWebhooks see the writes that need a check on their author, unless the API server can tell that the author
// has the rights. The mutating ones hold the object if the check fails. The validating ones repeat the check on an
// object that is not held, because a later mutating webhook may have changed it.
func holdWebhooks(p phase, kinds []engine.Kind, protected []string) []webhookplan.Webhook {
	prefix, ttlPath, specPath, unheld := "hold-", webhookplan.HoldTTLPath, webhookplan.HoldSpecPath, ""
	if p == validating {
		prefix, ttlPath, specPath, unheld = "unheld-", webhookplan.UnheldTTLPath, webhookplan.UnheldSpecPath, "!"+isHeld+" && "
	}
	// One expression, not several conditions, so that the authorizer is asked only if the rest holds.
	hook := func(name, path, needsCheck, hasRights string, rules ...registration.RuleWithOperations) webhookplan.Webhook {
		return webhookplan.Webhook{
			Name: prefix + name + ".plimsoll.svc", Path: path, Timeout: webhookplan.DefaultTimeout, Rules: rules, Reinvoked: p == mutating,
			Conditions: []registration.MatchCondition{{
				Name: webhookplan.ConditionPrefix + "author-in-doubt", Expression: fmt.Sprintf("%s(%s) && !(%s)", unheld, needsCheck, hasRights),
			}},
		}
	}
	labels := hook("ttl", ttlPath, setsTTL(), mayDelete, writesTo("*", "*/*"))
	labels.ObjectTerms = hasTTLLabel()
	labels.NamespaceTerms = namespaceNames(metav1.LabelSelectorOpNotIn, protected)

	changesPolicy := changesMeaning() + " && " + hasEffects
	changesParent := fmt.Sprintf("(oldObject == null || %s || %s) && (%s)", differs("?spec"), releases, authorcheck.ImpersonatesCondition)
	return []webhookplan.Webhook{
		labels,
		hook("policy", specPath, changesPolicy, mayDoAnything, policiesWithEffects(kinds)...),
		hook("impersonation", specPath, changesParent, authorcheck.MayImpersonateCondition, writesTo(razee.Group, razee.Plural)),
	}
}

func policiesWithEffects(kinds []engine.Kind) (rules []registration.RuleWithOperations) {
	for _, kind := range kinds {
		if kind.HasEffects {
			rules = append(rules, writesTo(kind.Group, kind.Resource))
		}
	}
	return rules
}

func writesTo(group, resource string) registration.RuleWithOperations {
	return registration.RuleWithOperations{
		Operations: []registration.OperationType{registration.Create, registration.Update},
		Rule:       registration.Rule{APIGroups: []string{group}, APIVersions: []string{"*"}, Resources: []string{resource}, Scope: new(registration.AllScopes)},
	}
}

func namespaceNames(operator metav1.LabelSelectorOperator, names []string) []metav1.LabelSelectorRequirement {
	return []metav1.LabelSelectorRequirement{{Key: "kubernetes.io/metadata.name", Operator: operator, Values: names}}
}
