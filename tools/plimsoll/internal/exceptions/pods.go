package exceptions

import (
	"maps"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// controllers has the resources of the kinds that may have no Pod now, and still make one later.
func controllers() map[schema.GroupVersionKind]string {
	return map[schema.GroupVersionKind]string{
		{Group: "apps", Version: "v1", Kind: "Deployment"}:  "deployments",
		{Group: "apps", Version: "v1", Kind: "StatefulSet"}: "statefulsets",
		{Group: "apps", Version: "v1", Kind: "DaemonSet"}:   "daemonsets",
		{Group: "batch", Version: "v1", Kind: "CronJob"}:    "cronjobs",
		{Group: "batch", Version: "v1", Kind: "Job"}:        "jobs",
	}
}

// requestsFor returns the creation of an object and, for a controller, that of its next Pod.
func requestsFor(object *cleanupplan.Candidate) []*policy.Request {
	// A Deployment's history would keep an exception in use long after the workload was repaired.
	isOwnedReplicaSet := object.GetAPIVersion() == "apps/v1" && object.GetKind() == "ReplicaSet" && len(object.GetOwnerReferences()) > 0
	if isOwnedReplicaSet && jsonvalue.Get(object.Object, "spec", "replicas") == int64(0) {
		return nil
	}
	requests := []*policy.Request{object.Request()}
	if controllers()[object.GroupVersionKind()] != "" {
		requests = append(requests, nextPod(object))
	}
	return requests
}

// nextPod has a name and an owner of the forms that Kubernetes gives.
func nextPod(controller *cleanupplan.Candidate) *policy.Request {
	const hash, minute = "5d4f7c9b86", "30000000"
	template, suffix := jsonvalue.Object(controller.Object, "spec", "template"), "-x7k2p"
	ownerKind, ownerName, labels := controller.GetKind(), controller.GetName(), map[string]any{}
	switch controller.GetKind() {
	case "Deployment":
		ownerKind, ownerName, labels["pod-template-hash"] = "ReplicaSet", ownerName+"-"+hash, hash
	case "CronJob":
		ownerKind, ownerName = "Job", ownerName+"-"+minute
		template = jsonvalue.Object(controller.Object, "spec", "jobTemplate", "spec", "template")
	case "StatefulSet":
		suffix = "-0"
	}
	maps.Copy(labels, jsonvalue.LabelsOf(template))
	metadata := map[string]any{}
	maps.Copy(metadata, jsonvalue.Object(template, "metadata"))
	maps.Copy(metadata, map[string]any{
		"name": ownerName + suffix, "generateName": ownerName + "-", "namespace": controller.GetNamespace(), "labels": labels,
		"ownerReferences": []any{map[string]any{"apiVersion": controller.GetAPIVersion(), "kind": ownerKind, "name": ownerName, "controller": true}},
	})
	return &policy.Request{
		Operation: policy.Create, Namespace: controller.GetNamespace(), Name: ownerName + suffix,
		Kind: schema.GroupVersionKind{Version: "v1", Kind: "Pod"}, Resource: schema.GroupVersionResource{Version: "v1", Resource: "pods"},
		Object: map[string]any{"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]},
	}
}
