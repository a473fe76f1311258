package policy

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// IsMutable reports whether admission runs mutation rules on the request.
func (r *Request) IsMutable() bool {
	return r.Operation != Delete && r.Object != nil && !r.OnlyRemovesFinalizers()
}

// KeepFixedFields undoes the mutations that a controller would keep reverting, or that would make the API server refuse an update.
func (r *Request) KeepFixedFields(mutated map[string]any) map[string]any {
	mutated = r.KeepControlledFields(mutated)
	switch kind := r.Kind.GroupKind(); {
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
	if reflect.DeepEqual(jsonvalue.Get(mutated, "spec", "template"), jsonvalue.Get(r.OldObject, "spec", "template")) {
		// The manifest was applied again, and the mutations have made of it what is stored.
		return mutated
	}
	kept := copyField(mutated, r.Object, "spec", "template")
	if reflect.DeepEqual(jsonvalue.Get(r.Object, "spec", "template"), jsonvalue.Get(r.OldObject, "spec", "template")) {
		return kept
	}
	for _, field := range []string{"nodeSelector", "affinity", "tolerations", "schedulingGates"} {
		kept = copyField(kept, mutated, "spec", "template", "spec", field)
	}
	return copyField(kept, mutated, "spec", "template", "metadata")
}

// KeepControlledFields undoes the mutations of what a controller compares with its own object. A Deployment would make
// ReplicaSets until one has its template, and would copy its annotations to them for ever. The Pods are still mutated.
func (r *Request) KeepControlledFields(mutated map[string]any) map[string]any {
	field := r.controlledField()
	if field == "" {
		return mutated
	}
	kept := copyField(copyField(mutated, r.Object, field), r.Object, "metadata", "ownerReferences")
	for _, name := range []string{"labels", "annotations"} {
		for key := range jsonvalue.Object(r.Object, "metadata", name) {
			kept = copyField(kept, r.Object, "metadata", name, key)
		}
	}
	return kept
}

// IsControlled reports whether KeepControlledFields would undo a change of the object's content.
func (r *Request) IsControlled() bool { return r.controlledField() != "" }

func (r *Request) controlledField() (field string) {
	switch r.Kind.GroupKind() {
	case schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}, schema.GroupKind{Kind: "ReplicationController"}:
		field = "spec"
	case schema.GroupKind{Group: "apps", Kind: "ControllerRevision"}:
		field = "data"
	}
	if field == "" || !hasController(r.Object) && !hasController(r.OldObject) {
		return ""
	}
	return field
}

func hasController(object map[string]any) bool {
	owners := jsonvalue.List(object, "metadata", "ownerReferences")
	return slices.ContainsFunc(owners, func(owner any) bool { return jsonvalue.Get(owner, "controller") == true })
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
		changed[key] = copyField(inner, jsonvalue.Object(value), path[1:]...)
	case found:
		changed[key] = value
	default:
		delete(changed, key)
	}
	return changed
}

// OnlyRemovesFinalizers reports whether an update removes finalizers and changes nothing else. Refusing it
// could leave an object that is older than the policy stuck in Terminating.
func (r *Request) OnlyRemovesFinalizers() bool {
	if r.Operation != Update {
		return false
	}
	now, before := jsonvalue.Object(r.Object, "metadata"), jsonvalue.Object(r.OldObject, "metadata")
	left, had := jsonvalue.List(now, "finalizers"), jsonvalue.List(before, "finalizers")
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
