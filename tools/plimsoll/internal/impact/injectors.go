package impact

import (
	"context"
	"slices"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// injector is something other than Plimsoll that may change new Pods. A nil selector matches all.
type injector struct{ namespaces, pods *metav1.LabelSelector }

// readInjectors takes any Pod to have one if the user may not read the webhook configurations.
func (r *runner) readInjectors(ctx context.Context) (found []injector) {
	ref := kube.Ref{Resource: registration.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations")}
	configurations, err := listAs[registration.MutatingWebhookConfiguration](ctx, r.Cluster, ref)
	if err != nil {
		return []injector{{}}
	}
	for _, configuration := range configurations {
		for _, hook := range configuration.Webhooks {
			if configuration.Labels["app.kubernetes.io/managed-by"] != "plimsoll" && slices.ContainsFunc(hook.Rules, reachesNewPods) {
				found = append(found, injector{hook.NamespaceSelector, hook.ObjectSelector})
			}
		}
	}
	const bindings = "mutatingadmissionpolicybindings"
	if versions := r.apis.Versions(registration.GroupName, bindings); len(versions) > 0 && !r.change.hasNative {
		ref.Resource.Version, ref.Resource.Resource = versions[0], bindings
		if bound, err := listAs[metav1.TypeMeta](ctx, r.Cluster, ref); err != nil || len(bound) > 0 {
			found = append(found, injector{})
		}
	}
	return found
}

func reachesNewPods(rule registration.RuleWithOperations) bool {
	hasOne := func(list []string, wanted ...string) bool {
		return slices.ContainsFunc(list, func(item string) bool { return item == "*" || slices.Contains(wanted, item) })
	}
	creates := slices.Contains(rule.Operations, registration.Create) || slices.Contains(rule.Operations, registration.OperationAll)
	return creates && hasOne(rule.APIGroups, "") && hasOne(rule.Resources, "pods", "pods/*", "*/*")
}

func (r *runner) mayInject(ctx context.Context, namespace string, podLabels jsonvalue.Labels) bool {
	return slices.ContainsFunc(r.injectors, func(i injector) bool {
		if !selects(i.pods, podLabels) {
			return false
		}
		object, err := r.Env.Objects.Read(ctx, policy.Query{Resource: corev1.SchemeGroupVersion.WithResource("namespaces"), Name: namespace})
		return err != nil || selects(i.namespaces, jsonvalue.LabelsOf(object))
	})
}

func selects(selector *metav1.LabelSelector, set labels.Labels) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return selector == nil || err != nil || parsed.Matches(set)
}
