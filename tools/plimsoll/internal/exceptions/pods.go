package exceptions

import (
	"maps"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func podKind() schema.GroupVersionKind { return schema.GroupVersionKind{Version: "v1", Kind: "Pod"} }

// controllers has the kinds that may have no Pod now and still make one later, each with the kind that it makes itself.
func controllers() map[schema.GroupVersionKind]schema.GroupVersionKind {
	apps, batch := schema.GroupVersion{Group: "apps", Version: "v1"}, schema.GroupVersion{Group: "batch", Version: "v1"}
	return map[schema.GroupVersionKind]schema.GroupVersionKind{
		apps.WithKind("Deployment"):                    apps.WithKind("ReplicaSet"),
		apps.WithKind("ReplicaSet"):                    podKind(),
		apps.WithKind("StatefulSet"):                   podKind(),
		apps.WithKind("DaemonSet"):                     podKind(),
		batch.WithKind("CronJob"):                      batch.WithKind("Job"),
		batch.WithKind("Job"):                          podKind(),
		{Version: "v1", Kind: "ReplicationController"}: podKind(),
	}
}

// requestsFor returns the creation of an object and, for a controller, that of all that it makes next.
func requestsFor(object *cleanupplan.Candidate) []*policy.Request {
	// A Deployment's history would keep an exception in use long after the workload was repaired.
	isOwnedReplicaSet := object.GetAPIVersion() == "apps/v1" && object.GetKind() == "ReplicaSet" && len(object.GetOwnerReferences()) > 0
	if isOwnedReplicaSet && jsonvalue.Get(object.Object, "spec", "replicas") == int64(0) {
		return nil
	}
	requests, makes := []*policy.Request{object.Request()}, controllers()
	for last := requests[0]; !makes[last.Kind].Empty(); {
		last = nextOf(&unstructured.Unstructured{Object: last.Object}, makes[last.Kind])
		requests = append(requests, last)
	}
	return requests
}

// nextOf returns the creation of a controller's next object, with a name and an owner of the forms that Kubernetes gives.
func nextOf(controller *unstructured.Unstructured, kind schema.GroupVersionKind) *policy.Request {
	const hash, minute = "5d4f7c9b86", "30000000"
	template, name, metadata := jsonvalue.Object(controller.Object, "spec", "template"), controller.GetName()+"-", map[string]any{}
	spec := template["spec"]
	switch controller.GetKind() {
	case "Deployment":
		template = jsonvalue.Object(jsonvalue.With(template, []string{"metadata", "labels", "pod-template-hash"}, hash))
		name, spec = name+hash, jsonvalue.With(controller.Object["spec"], []string{"template"}, template)
	case "CronJob":
		template = jsonvalue.Object(controller.Object, "spec", "jobTemplate")
		name, spec = name+minute, template["spec"]
	case "StatefulSet":
		metadata["generateName"], name = name, name+"0"
	default:
		metadata["generateName"], name = name, name+"x7k2p"
	}
	maps.Copy(metadata, jsonvalue.Object(template, "metadata"))
	maps.Copy(metadata, map[string]any{
		"name": name, "namespace": controller.GetNamespace(),
		"ownerReferences": []any{map[string]any{"apiVersion": controller.GetAPIVersion(), "kind": controller.GetKind(), "name": controller.GetName(), "controller": true}},
	})
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	return &policy.Request{
		Operation: policy.Create, Namespace: controller.GetNamespace(), Name: name, Kind: kind, Resource: resource,
		Object: map[string]any{"apiVersion": kind.GroupVersion().String(), "kind": kind.Kind, "metadata": metadata, "spec": spec},
	}
}
