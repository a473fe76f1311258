package celpolicy

import (
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/discovery/builtin"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// kindsByGroup names the built-in kinds that policies commonly match.
func kindsByGroup() map[string][]string {
	return map[string][]string{
		"": {
			"Pod", "Service", "ConfigMap", "Secret", "ServiceAccount", "Namespace", "Node", "PersistentVolume", "PersistentVolumeClaim",
			"LimitRange", "ResourceQuota", "ReplicationController",
		},
		"admissionregistration.k8s.io": {"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"},
		"apiextensions.k8s.io":         {"CustomResourceDefinition"},
		"apps":                         {"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"},
		"autoscaling":                  {"HorizontalPodAutoscaler"},
		"batch":                        {"Job", "CronJob"},
		"discovery.k8s.io":             {"EndpointSlice"},
		"networking.k8s.io":            {"Ingress", "IngressClass", "NetworkPolicy"},
		"node.k8s.io":                  {"RuntimeClass"},
		"policy":                       {"PodDisruptionBudget"},
		"rbac.authorization.k8s.io":    {"Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"},
		"scheduling.k8s.io":            {"PriorityClass"},
		"storage.k8s.io":               {"StorageClass"},
	}
}

// CommonKindLike returns the common kind that the target names in any letter case, in the singular or plural. It is empty if there is none.
func CommonKindLike(target policy.Target) string {
	plural := builtin.Plural(target.Kind)
	for group, kinds := range kindsByGroup() {
		at := slices.IndexFunc(kinds, func(kind string) bool { return builtin.Plural(kind) == plural })
		if at >= 0 && (target.Group == "*" || target.Group == group) {
			return kinds[at]
		}
	}
	return ""
}

// Qualified fills in the group and version of a common kind. It leaves alone the names that well-known custom resources have too.
func Qualified(target policy.Target) policy.Target {
	if slices.Contains([]string{"Service", "Job", "StatefulSet", "DaemonSet"}, target.Kind) {
		return target
	}
	for _, group := range []string{"", "apps", "batch"} {
		if slices.Contains(kindsByGroup()[group], target.Kind) && wildcard.Match(target.Group, group) && wildcard.Match(target.Version, "v1") {
			target.Group, target.Version = group, "v1"
		}
	}
	return target
}
