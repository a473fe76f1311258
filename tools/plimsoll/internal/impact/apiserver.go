package impact

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	tokenVolumePrefix = "kube-api-access-"
	tokenMountPath    = "/var/run/secrets/kubernetes.io/serviceaccount" //nolint:gosec // It is a path.
)

// apiServer does to a new Pod what the API server's default admission plugins do, before any webhook sees it.
type apiServer struct {
	cluster cleanupplan.Scanner
	gap     func(error)
	// unreadable are the cluster-scoped resources that the user may not list.
	unreadable []string

	limitRanges     lists[corev1.LimitRange]
	serviceAccounts lists[corev1.ServiceAccount]
	priorityClasses lists[schedulingv1.PriorityClass]
	runtimeClasses  lists[nodev1.RuntimeClass]
}

func newAPIServer(cluster cleanupplan.Scanner, gap func(error)) *apiServer {
	s := &apiServer{cluster: cluster, gap: gap}
	s.limitRanges.resource = corev1.SchemeGroupVersion.WithResource("limitranges")
	s.serviceAccounts.resource = corev1.SchemeGroupVersion.WithResource("serviceaccounts")
	s.priorityClasses.resource = schedulingv1.SchemeGroupVersion.WithResource("priorityclasses")
	s.runtimeClasses.resource = nodev1.SchemeGroupVersion.WithResource("runtimeclasses")
	return s
}

// lists holds the objects of one resource in the namespace that was last asked for. Workloads come by namespace.
type lists[T any] struct {
	resource  schema.GroupVersionResource
	namespace *string
	items     []T
}

func (l *lists[T]) in(ctx context.Context, s *apiServer, namespace string) []T {
	if l.namespace != nil && *l.namespace == namespace {
		return l.items
	}
	var err error
	listing := cleanupplan.Listing{Ref: kube.Ref{Resource: l.resource, Namespace: namespace}}
	l.namespace = &namespace
	switch l.items, err = listAs[T](ctx, s.cluster, listing.Ref); {
	case apierrors.IsForbidden(err) && namespace == "":
		// No role for a namespace can grant these, and few policies read what they add.
		s.unreadable = append(s.unreadable, listing.String())
	case err != nil:
		s.gap(fmt.Errorf("cannot list %s, which add to new Pods: %w", listing, err))
	}
	return l.items
}

func listAs[T any](ctx context.Context, cluster cleanupplan.Scanner, ref kube.Ref) (items []T, err error) {
	err = cluster.Scan(ctx, ref, metav1.ListOptions{}, false, func(encoded []byte) error {
		var item T
		err := json.Unmarshal(encoded, &item)
		items = append(items, item)
		return err
	})
	return items, err
}

// completePod changes nothing in a Pod that it has completed before, so it can run again after the webhooks, as the plugins do.
func (s *apiServer) completePod(ctx context.Context, object map[string]any, tokenVolume string) map[string]any {
	return editAs(object, func(pod *corev1.Pod) {
		defaultPod(pod)
		for _, limitRange := range s.limitRanges.in(ctx, s, pod.Namespace) {
			addLimits(&pod.Spec, limitRange.Spec.Limits)
		}
		accounts, name := s.serviceAccounts.in(ctx, s, pod.Namespace), cmp.Or(pod.Spec.ServiceAccountName, "default")
		if at := slices.IndexFunc(accounts, func(a corev1.ServiceAccount) bool { return a.Name == name }); at >= 0 {
			addServiceAccount(&pod.Spec, &accounts[at], tokenVolume)
		}
		addPriority(&pod.Spec, s.priorityClasses.in(ctx, s, ""))
		tolerateOutages(&pod.Spec)
		if pod.Spec.RuntimeClassName != nil {
			addRuntime(&pod.Spec, s.runtimeClasses.in(ctx, s, ""))
		}
	})
}

func addLimits(spec *corev1.PodSpec, limits []corev1.LimitRangeItem) {
	for _, limit := range limits {
		if limit.Type != corev1.LimitTypeContainer {
			continue
		}
		for _, c := range containersOf(spec) {
			fill(&c.Resources.Limits, limit.Default)
			fill(&c.Resources.Requests, limit.DefaultRequest)
		}
	}
}

func addServiceAccount(spec *corev1.PodSpec, account *corev1.ServiceAccount, volume string) {
	spec.ServiceAccountName, spec.DeprecatedServiceAccount = account.Name, account.Name
	if len(spec.ImagePullSecrets) == 0 {
		spec.ImagePullSecrets = account.ImagePullSecrets
	}
	if !*cmp.Or(spec.AutomountServiceAccountToken, account.AutomountServiceAccountToken, new(true)) {
		return
	}
	isNeeded := false
	for _, c := range containersOf(spec) {
		if !slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == tokenMountPath }) {
			c.VolumeMounts, isNeeded = append(c.VolumeMounts, corev1.VolumeMount{Name: volume, ReadOnly: true, MountPath: tokenMountPath}), true
		}
	}
	if isNeeded && !slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == volume }) {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{Projected: tokenProjection()}})
	}
}

func tokenProjection() *corev1.ProjectedVolumeSource {
	const lifetimeSeconds = 3607
	return &corev1.ProjectedVolumeSource{DefaultMode: new(corev1.ProjectedVolumeSourceDefaultMode), Sources: []corev1.VolumeProjection{
		{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: new(int64(lifetimeSeconds))}},
		{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"}, Items: []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
		}},
		{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{
			{Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"}},
		}}},
	}}
}

func addPriority(spec *corev1.PodSpec, classes []schedulingv1.PriorityClass) {
	var chosen schedulingv1.PriorityClass
	for _, class := range classes {
		isLowestDefault := spec.PriorityClassName == "" && class.GlobalDefault && (chosen.Name == "" || class.Value < chosen.Value)
		if class.Name == spec.PriorityClassName || isLowestDefault {
			chosen = class
		}
	}
	spec.PriorityClassName = cmp.Or(spec.PriorityClassName, chosen.Name)
	spec.Priority = cmp.Or(spec.Priority, &chosen.Value)
	spec.PreemptionPolicy = cmp.Or(spec.PreemptionPolicy, chosen.PreemptionPolicy, new(corev1.PreemptLowerPriority))
}

func addRuntime(spec *corev1.PodSpec, classes []nodev1.RuntimeClass) {
	at := slices.IndexFunc(classes, func(class nodev1.RuntimeClass) bool { return class.Name == *spec.RuntimeClassName })
	if at < 0 {
		return
	}
	if overhead := classes[at].Overhead; overhead != nil {
		fill(&spec.Overhead, overhead.PodFixed)
	}
	if scheduling := classes[at].Scheduling; scheduling != nil {
		fill(&spec.NodeSelector, scheduling.NodeSelector)
		for _, toleration := range scheduling.Tolerations {
			if !slices.ContainsFunc(spec.Tolerations, func(other corev1.Toleration) bool { return other.MatchToleration(&toleration) }) {
				spec.Tolerations = append(spec.Tolerations, toleration)
			}
		}
	}
}
