package impact

import (
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// podOf returns the Pod that a controller sends to the API server. Only a DaemonSet's names a node.
func podOf(maker *unstructured.Unstructured, node string) map[string]any {
	template := jsonvalue.Object(maker.Object, "spec", "template")
	pod := with(childOf(maker, "v1", "Pod", "", jsonvalue.Object(template, "metadata")), maker.GetName()+"-", "metadata", "generateName")
	pod["spec"] = template["spec"]
	finalizers := jsonvalue.List(template, "metadata", "finalizers")
	switch maker.GetKind() {
	case statefulSet:
		pod = asOrdinal(pod, maker)
	case daemonSet:
		pod = with(pod, revisionHash, "metadata", "labels", appsv1.ControllerRevisionHashLabelKey)
		pod = with(pod, fmt.Sprint(maker.GetGeneration()), "metadata", "labels", "pod-template-generation")
		pod = editAs(pod, func(typed *corev1.Pod) { asDaemon(&typed.Spec, node) })
	case job:
		finalizers = append(slices.Clone(finalizers), batchv1.JobTrackingFinalizer)
	}
	if len(finalizers) > 0 {
		pod = with(pod, finalizers, "metadata", "finalizers")
	}
	return pod
}

// asOrdinal makes the first Pod of a StatefulSet.
func asOrdinal(pod map[string]any, set *unstructured.Unstructured) map[string]any {
	ordinal, _, _ := unstructured.NestedInt64(set.Object, "spec", "ordinals", "start")
	name := fmt.Sprintf("%s-%d", set.GetName(), ordinal)
	return editAs(pod, func(pod *corev1.Pod) {
		pod.Name, pod.Spec.Hostname, pod.Spec.Subdomain = name, name, jsonvalue.String(set.Object, "spec", "serviceName")
		labels := map[string]string{}
		maps.Copy(labels, pod.Labels)
		labels[appsv1.StatefulSetPodNameLabel], labels[appsv1.PodIndexLabel] = name, fmt.Sprint(ordinal)
		labels[appsv1.ControllerRevisionHashLabelKey] = set.GetName() + "-" + revisionHash
		pod.Labels = labels
		var claims []corev1.Volume
		for _, template := range jsonvalue.List(set.Object, "spec", "volumeClaimTemplates") {
			volume := corev1.Volume{Name: jsonvalue.String(template, "metadata", "name")}
			volume.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: volume.Name + "-" + name}
			claims = append(claims, volume)
			pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(other corev1.Volume) bool { return other.Name == volume.Name })
		}
		pod.Spec.Volumes = append(claims, pod.Spec.Volumes...)
	})
}

// asDaemon ties a Pod to its node, and lets it stay there through the node's troubles.
func asDaemon(spec *corev1.PodSpec, node string) {
	if spec.Affinity == nil {
		spec.Affinity = &corev1.Affinity{}
	}
	if spec.Affinity.NodeAffinity == nil {
		spec.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
	}}}
	tolerate := func(effect corev1.TaintEffect, keys ...string) {
		for _, key := range keys {
			toleration := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect}
			spec.Tolerations = slices.DeleteFunc(spec.Tolerations, func(other corev1.Toleration) bool { return other.MatchToleration(&toleration) })
			spec.Tolerations = append(spec.Tolerations, toleration)
		}
	}
	tolerate(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if spec.HostNetwork {
		tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
}

// asCreated returns a stored object without what it got after its creation was admitted.
func asCreated(stored *unstructured.Unstructured) *unstructured.Unstructured {
	object := stored.DeepCopy()
	delete(object.Object, "status")
	for _, key := range []string{"uid", "resourceVersion", "creationTimestamp", "generation", "managedFields"} {
		unstructured.RemoveNestedField(object.Object, "metadata", key)
	}
	if object.GetKind() != "Pod" || object.GetAPIVersion() != "v1" {
		return object
	}
	unstructured.RemoveNestedField(object.Object, "spec", "ephemeralContainers")
	// The scheduler's binding leaves no entry in managedFields, so a nodeName that has one was the author's.
	if !slices.ContainsFunc(managers(stored), func(m any) bool { return jsonvalue.Get(m, "fieldsV1", "f:spec", "f:nodeName") != nil }) {
		unstructured.RemoveNestedField(object.Object, "spec", "nodeName")
	}
	// Network plugins write their annotations through the status.
	removeManaged(object, slices.DeleteFunc(managers(stored), func(m any) bool { return jsonvalue.String(m, "subresource") == "" }))
	return object
}

func managers(object *unstructured.Unstructured) []any {
	return slices.Clone(jsonvalue.List(object.Object, "metadata", "managedFields"))
}

// removeManaged removes the labels and annotations that some entries of managedFields have written.
func removeManaged(object *unstructured.Unstructured, managers []any) {
	for _, manager := range managers {
		for _, field := range []string{"labels", "annotations"} {
			maps.DeleteFunc(jsonvalue.Object(object.Object, "metadata", field), func(key string, _ any) bool {
				return jsonvalue.Get(manager, "fieldsV1", "f:metadata", "f:"+field, "f:"+key) != nil
			})
		}
	}
}
