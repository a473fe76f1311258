package policy

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// IsMutable reports whether admission runs mutation rules on the request.
func (r *Request) IsMutable() bool {
	return r.Operation != Delete && r.Object != nil && !r.OnlyRemovesFinalizers()
}

// KeepFixedFields undoes the mutations that a controller would fight, or that would have the API server refuse an update.
func (r *Request) KeepFixedFields(mutated map[string]any) map[string]any {
	switch kind := r.Kind.GroupKind(); {
	case kind == schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}, kind == schema.GroupKind{Kind: "ReplicationController"}:
		// A Deployment makes ReplicaSets until one has its own template. The Pods are still mutated.
		return r.keepIfControlled(mutated, "spec")
	case kind == schema.GroupKind{Group: "apps", Kind: "ControllerRevision"}:
		return r.keepIfControlled(mutated, "data")
	case r.Operation != Update:
		return mutated
	case kind == schema.GroupKind{Kind: "Pod"} && reflect.DeepEqual(r.Object["spec"], r.OldObject["spec"]):
		// Most of the spec is immutable, and a new image restarts containers.
		return copyField(mutated, r.Object, "spec")
	case kind == schema.GroupKind{Group: "apps", Kind: "StatefulSet"}:
		return copyField(mutated, r.Object, "spec", "volumeClaimTemplates")
	case kind == schema.GroupKind{Group: "batch", Kind: "Job"}:
		return r.keepJobTemplate(mutated)
	}
	return mutated
}

// keepJobTemplate lets an update that edits a suspended Job's template be mutated in the fields that it may edit.
func (r *Request) keepJobTemplate(mutated map[string]any) map[string]any {
	kept := copyField(mutated, r.Object, "spec", "template")
	if reflect.DeepEqual(fieldOf(r.Object, "spec", "template"), fieldOf(r.OldObject, "spec", "template")) {
		return kept
	}
	for _, field := range []string{"nodeSelector", "affinity", "tolerations", "schedulingGates"} {
		kept = copyField(kept, mutated, "spec", "template", "spec", field)
	}
	return copyField(kept, mutated, "spec", "template", "metadata")
}

func (r *Request) keepIfControlled(mutated map[string]any, field string) map[string]any {
	if !hasController(r.Object) && !hasController(r.OldObject) {
		return mutated
	}
	return copyField(mutated, r.Object, field)
}

func hasController(object map[string]any) bool {
	owners, _ := metadataOf(object)["ownerReferences"].([]any)
	return slices.ContainsFunc(owners, func(owner any) bool { return fieldOf(owner, "controller") == true })
}

func fieldOf(value any, path ...string) any {
	for _, key := range path {
		object, _ := value.(map[string]any)
		value = object[key]
	}
	return value
}

// copyField returns a copy of object in which the field at path is as it is in source.
func copyField(object, source map[string]any, path ...string) map[string]any {
	if object == nil || len(path) == 0 {
		return object
	}
	changed, key := maps.Clone(object), path[0]
	value, found := source[key]
	inner, isObject := object[key].(map[string]any)
	switch {
	case len(path) > 1 && isObject:
		from, _ := value.(map[string]any)
		changed[key] = copyField(inner, from, path[1:]...)
	case found:
		changed[key] = value
	default:
		delete(changed, key)
	}
	return changed
}

func metadataOf(object map[string]any) map[string]any {
	metadata, _ := object["metadata"].(map[string]any)
	return metadata
}

// OnlyRemovesFinalizers spots an update that must not fail over the rest of the object, which may be
// older than the policy and would be stuck for ever.
func (r *Request) OnlyRemovesFinalizers() bool {
	if r.Operation != Update {
		return false
	}
	now, before := metadataOf(r.Object), metadataOf(r.OldObject)
	left, _ := now["finalizers"].([]any)
	had, _ := before["finalizers"].([]any)
	return len(left) < len(had) && isSubsequence(left, had) &&
		equalWithout(now, before, "finalizers", "managedFields", "resourceVersion") &&
		equalWithout(r.Object, r.OldObject, "metadata")
}

func isSubsequence(part, whole []any) bool {
	for _, value := range whole {
		if len(part) > 0 && reflect.DeepEqual(part[0], value) {
			part = part[1:]
		}
	}
	return len(part) == 0
}

func equalWithout(a, b map[string]any, keys ...string) bool {
	differs := func(x, y map[string]any) bool {
		for key, value := range x {
			if !slices.Contains(keys, key) && !reflect.DeepEqual(value, y[key]) {
				return true
			}
		}
		return false
	}
	return !differs(a, b) && !differs(b, a)
}
