package impact

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/installed"
)

// The kinds whose controllers make Pods.
const (
	deployment            = "Deployment"
	statefulSet           = "StatefulSet"
	daemonSet             = "DaemonSet"
	replicaSet            = "ReplicaSet"
	replicationController = "ReplicationController"
	cronJob               = "CronJob"
	job                   = "Job"
)

// controllerKinds has each owner before what it makes.
func controllerKinds() []schema.GroupVersionKind {
	apps, batch := appsv1.SchemeGroupVersion, batchv1.SchemeGroupVersion
	return []schema.GroupVersionKind{
		apps.WithKind(deployment), apps.WithKind(statefulSet), apps.WithKind(daemonSet), batch.WithKind(cronJob),
		apps.WithKind(replicaSet), batch.WithKind(job), {Version: "v1", Kind: replicationController},
	}
}

// resourceOf is right for those kinds, Pods and ControllerRevisions.
func resourceOf(kind schema.GroupVersionKind) schema.GroupVersionResource {
	return kind.GroupVersion().WithResource(strings.ToLower(kind.Kind) + "s")
}

// controllerOf returns the user that kube-controller-manager acts as for objects of a kind.
func controllerOf(kind string) policy.User {
	name := map[string]string{daemonSet: "daemon-set", replicationController: "replication"}[kind]
	return policy.User{
		Username: "system:serviceaccount:kube-system:" + cmp.Or(name, strings.ToLower(kind)) + "-controller",
		Groups:   []string{"system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"},
	}
}

// requestFor takes the object as it will be, and as it was. One of them may be nil.
func requestFor(user policy.User, object, old map[string]any) policy.Request {
	request := policy.Request{UID: newUID, Operation: policy.Update, User: user, Object: object, OldObject: old}
	switch {
	case old == nil:
		request.Operation = policy.Create
	case object == nil:
		request.Operation = policy.Delete
	}
	subject := unstructured.Unstructured{Object: request.Subject()}
	request.Kind, request.Namespace, request.Name = subject.GroupVersionKind(), subject.GetNamespace(), subject.GetName()
	request.Resource = resourceOf(request.Kind)
	request.RequestKind, request.RequestResource = request.Kind, request.Resource
	return request
}

func now() string { return time.Now().UTC().Format(time.RFC3339) }

// rollOut sends what it takes for a controller to replace its Pods. seen is one that it has, or nil.
func (a *attempt) rollOut(ctx context.Context, stored *unstructured.Unstructured, seen *sample) {
	maker := stored
	switch kind := stored.GetKind(); kind {
	case deployment:
		maker = a.create(ctx, controllerOf(kind), replicaSetOf(a.restart(ctx, stored)))
		if seen != nil && seen.maker != nil {
			scaledDown := with(seen.maker.Object, int64(0), "spec", "replicas")
			a.send(ctx, step{request: requestFor(controllerOf(kind), scaledDown, seen.maker.Object)})
		}
	case statefulSet, daemonSet:
		maker = a.restart(ctx, stored)
		a.create(ctx, controllerOf(kind), revisionOf(maker))
	case cronJob:
		maker = a.create(ctx, controllerOf(kind), jobOf(stored))
	}
	user := controllerOf(maker.GetKind())
	complete := func(pod map[string]any) map[string]any { return a.apiServer.completePod(ctx, pod, seen.tokenVolume()) }
	a.send(ctx, step{request: requestFor(user, complete(podOf(maker, seen.node())), nil), inject: seen.injection(), complete: complete})
	if seen != nil && maker.GetKind() != job {
		a.send(ctx, step{request: requestFor(user, nil, seen.pod.Object)})
	}
}

// restart is `kubectl rollout restart`.
func (a *attempt) restart(ctx context.Context, stored *unstructured.Unstructured) *unstructured.Unstructured {
	restarted := with(stored.Object, now(), "spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt")
	restarted = with(restarted, stored.GetGeneration()+1, "metadata", "generation")
	return &unstructured.Unstructured{Object: a.send(ctx, step{request: requestFor(installed.OrdinaryUser(), restarted, stored.Object), complete: completeTemplate})}
}

func (a *attempt) create(ctx context.Context, user policy.User, object map[string]any) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: a.send(ctx, step{request: requestFor(user, object, nil), complete: completeTemplate})}
}

// childOf starts an object that a controller makes, with the labels and annotations of some metadata.
func childOf(owner *unstructured.Unstructured, apiVersion, kind, name string, metadata map[string]any) map[string]any {
	own := map[string]any{"namespace": owner.GetNamespace(), "ownerReferences": []any{map[string]any{
		"apiVersion": owner.GetAPIVersion(), "kind": owner.GetKind(), "name": owner.GetName(), "uid": string(owner.GetUID()),
		"controller": true, "blockOwnerDeletion": true,
	}}}
	if name != "" {
		own["name"] = name
	}
	for _, key := range []string{"labels", "annotations"} {
		if values := jsonvalue.Object(metadata, key); len(values) > 0 {
			own[key] = values
		}
	}
	return map[string]any{"apiVersion": apiVersion, "kind": kind, "metadata": own}
}

// revisionMetadata has the template's labels and the controller's annotations.
func revisionMetadata(controller *unstructured.Unstructured, template map[string]any) map[string]any {
	annotations := maps.Clone(jsonvalue.Object(controller.Object, "metadata", "annotations"))
	if controller.GetKind() == deployment {
		delete(annotations, "kubectl.kubernetes.io/last-applied-configuration")
	}
	return map[string]any{"labels": jsonvalue.Object(template, "metadata", "labels"), "annotations": annotations}
}

func replicaSetOf(d *unstructured.Unstructured) map[string]any {
	const hashLabel = appsv1.DefaultDeploymentUniqueLabelKey
	spec := jsonvalue.Object(d.Object, "spec")
	template := with(jsonvalue.Object(spec, "template"), revisionHash, "metadata", "labels", hashLabel)
	set := childOf(d, d.GetAPIVersion(), replicaSet, d.GetName()+"-"+revisionHash, revisionMetadata(d, template))
	set["spec"] = map[string]any{
		"replicas": spec["replicas"], "template": template, "selector": with(jsonvalue.Object(spec, "selector"), revisionHash, "matchLabels", hashLabel),
	}
	return set
}

func revisionOf(controller *unstructured.Unstructured) map[string]any {
	hashLabel := appsv1.ControllerRevisionHashLabelKey
	if controller.GetKind() == statefulSet {
		hashLabel = "controller.kubernetes.io/hash"
	}
	template := jsonvalue.Object(controller.Object, "spec", "template")
	revision := childOf(controller, controller.GetAPIVersion(), "ControllerRevision", controller.GetName()+"-"+revisionHash, revisionMetadata(controller, template))
	revision["revision"], revision["data"] = controller.GetGeneration(), with(nil, with(template, "replace", "$patch"), "spec", "template")
	return with(revision, revisionHash, "metadata", "labels", hashLabel)
}

func jobOf(c *unstructured.Unstructured) map[string]any {
	name := fmt.Sprintf("%s-%d", c.GetName(), time.Now().Unix()/60)
	template := jsonvalue.Object(c.Object, "spec", "jobTemplate")
	made := childOf(c, c.GetAPIVersion(), job, name, jsonvalue.Object(template, "metadata"))
	made = with(made, now(), "metadata", "annotations", batchv1.CronJobScheduledTimestampAnnotation)

	// The API server's defaults for a Job are not those of a CronJob's template.
	spec := map[string]any{"parallelism": int64(1), "backoffLimit": int64(6), "completionMode": "NonIndexed", "suspend": false}
	if jsonvalue.Get(template, "spec", "parallelism") == nil {
		spec["completions"] = int64(1)
	}
	maps.Copy(spec, jsonvalue.Object(template, "spec"))
	for key, value := range map[string]string{batchv1.JobNameLabel: name, "job-name": name, batchv1.ControllerUidLabel: newUID, "controller-uid": newUID} {
		spec = with(spec, value, "template", "metadata", "labels", key)
	}
	made["spec"] = with(spec, newUID, "selector", "matchLabels", batchv1.ControllerUidLabel)
	if jsonvalue.Object(made, "metadata", "labels") == nil {
		made = with(made, jsonvalue.Object(spec, "template", "metadata", "labels"), "metadata", "labels")
	}
	return made
}
