package webhookconfig

import (
	"maps"
	"slices"
	"strings"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/pathsecret"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	configurationName = "plimsoll"
	managedByLabel    = "app.kubernetes.io/managed-by"
	checkWebhook      = "check.plimsoll.svc"
	// aksAnnotation keeps AKS from adding selector terms, which we would take out again.
	aksAnnotation = "admissions.enforcer/disabled"
)

// The mutating types serve for both kinds: they differ by one optional field.
type (
	configuration = registration.MutatingWebhookConfiguration
	webhook       = registration.MutatingWebhook
)

// phase is the kind of one of our two configurations.
type phase string

const (
	validating phase = "ValidatingWebhookConfiguration"
	mutating   phase = "MutatingWebhookConfiguration"
)

func phases() []phase { return []phase{validating, mutating} }

func (p phase) ref() kube.Ref { return p.named(configurationName) }

func (p phase) named(name string) kube.Ref {
	return kube.Ref{Resource: registration.SchemeGroupVersion.WithResource(strings.ToLower(string(p)) + "s"), Name: name}
}

// Address is how the API server reaches admission: by URL or by Service.
type Address struct {
	URL     string
	Service *registration.ServiceReference
}

func (w desired) clientConfig(path string) registration.WebhookClientConfig {
	path = w.secrets.Insert(path)
	if w.address.Service == nil {
		return registration.WebhookClientConfig{URL: new(w.address.URL + path), CABundle: w.ca}
	}
	service := *w.address.Service
	service.Path = &path
	return registration.WebhookClientConfig{Service: &service, CABundle: w.ca}
}

// desired is everything that our configurations are made from.
type desired struct {
	snapshot   *snapshot.Snapshot
	conditions []registration.MatchCondition
	address    Address
	secrets    *pathsecret.Issuer
	ca         []byte
	owner      *metav1.OwnerReference
	failOpen   bool
	// protected is nil if the cleanup service's checks are off.
	protected []string
	// withoutPolicyConditions leaves out what the policies' matchConditions exclude.
	withoutPolicyConditions bool
}

// configuration spells out every default, so that it equals what the API server stores.
func (w desired) configuration(p phase) *configuration {
	settings := w.snapshot.Settings
	c := &configuration{
		TypeMeta:   metav1.TypeMeta{APIVersion: registration.SchemeGroupVersion.String(), Kind: string(p)},
		ObjectMeta: metav1.ObjectMeta{Name: configurationName, Labels: map[string]string{}, Annotations: map[string]string{aksAnnotation: "true"}},
	}
	maps.Copy(c.Annotations, settings.Annotations)
	maps.Copy(c.Labels, settings.Labels)
	c.Labels[managedByLabel] = "plimsoll"
	if w.owner != nil {
		c.OwnerReferences = []metav1.OwnerReference{*w.owner}
	}
	hooks := w.snapshot.Plan.Mutating
	if p == validating {
		hooks = w.snapshot.Plan.Validating
		c.Webhooks = append(c.Webhooks, w.webhook(p, policyCheck(w.snapshot.Compiler, w.protected != nil)))
	}
	if namespaces := w.snapshot.Rego.Namespaces(); p == validating && len(namespaces) > 0 {
		c.Webhooks = append(c.Webhooks, w.webhook(p, regoCheck(namespaces)))
	}
	if p == validating && w.protected != nil {
		for _, hook := range ttlWebhooks(w.protected) {
			c.Webhooks = append(c.Webhooks, w.webhook(p, hook))
		}
	}
	for _, hook := range hooks {
		hook.NamespaceTerms = slices.Concat(hook.NamespaceTerms, webhookplan.Terms(settings.Selectors.Namespace))
		hook.ObjectTerms = slices.Concat(hook.ObjectTerms, webhookplan.Terms(settings.Selectors.Object))
		hook.Conditions = slices.Concat(hook.Conditions, w.conditions)
		if w.withoutPolicyConditions {
			hook.Conditions = slices.DeleteFunc(hook.Conditions, func(c registration.MatchCondition) bool { return c.Name == webhookplan.PolicyCondition })
		}
		c.Webhooks = append(c.Webhooks, w.webhook(p, hook))
	}
	if p == validating && settings.ConfigMap.Name != "" {
		c.Webhooks = append(c.Webhooks, w.webhook(p, settingsCheck(settings.ConfigMap)))
	}
	return c
}

func (w desired) webhook(p phase, hook webhookplan.Webhook) webhook {
	out := webhook{
		Name:                    hook.Name,
		ClientConfig:            w.clientConfig(hook.Path),
		Rules:                   hook.Rules,
		FailurePolicy:           new(registration.Fail),
		MatchPolicy:             new(registration.Equivalent),
		NamespaceSelector:       &metav1.LabelSelector{MatchExpressions: hook.NamespaceTerms},
		ObjectSelector:          &metav1.LabelSelector{MatchExpressions: hook.ObjectTerms},
		SideEffects:             new(registration.SideEffectClassNoneOnDryRun),
		TimeoutSeconds:          new(int32(hook.Timeout / time.Second)),
		AdmissionReviewVersions: []string{"v1"},
		MatchConditions:         hook.Conditions,
	}
	if hook.IgnoreFailure || w.failOpen {
		out.FailurePolicy = new(registration.Ignore)
	}
	if p == mutating {
		out.ReinvocationPolicy = new(registration.NeverReinvocationPolicy)
	}
	if hook.Reinvoked {
		out.ReinvocationPolicy = new(registration.IfNeededReinvocationPolicy)
	}
	return out
}
