package generated

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// IsOurs reports whether an entry of managedFields is the background service's, by its user agent or by apply.
func IsOurs(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == "plimsoll-background" || entry.Manager == "plimsoll"
}

// Holds reports whether live has all that wanted has. It may have more, such as defaults.
func Holds(live, wanted *unstructured.Unstructured) bool {
	holds := func(field string) bool {
		return includes(jsonvalue.Get(live.Object, "metadata", field), jsonvalue.Get(wanted.Object, "metadata", field))
	}
	return includes(content(live), content(wanted)) && holds("labels") && holds("annotations") && holds("ownerReferences")
}

// SameContent reports whether two objects differ only in their metadata and status.
func SameContent(a, b *unstructured.Unstructured) bool {
	return includes(content(a), content(b)) && includes(content(b), content(a))
}

// Extended reports whether someone else may have added to the content of live.
func Extended(live, wanted *unstructured.Unstructured) bool {
	return !reflect.DeepEqual(content(live), content(wanted)) && Edited(live)
}

// Edited reports whether someone else has set part of the object's content since we last wrote it. Scaling it does
// not count.
func Edited(live *unstructured.Unstructured) bool {
	entries := live.GetManagedFields()
	var written *metav1.Time
	for _, entry := range entries {
		if IsOurs(entry) && (written == nil || written.Before(entry.Time)) {
			written = entry.Time
		}
	}
	return len(entries) == 0 || slices.ContainsFunc(entries, func(entry metav1.ManagedFieldsEntry) bool {
		fields := fieldsOf(entry)
		delete(fields, "f:metadata")
		delete(fields, "f:status")
		return !IsOurs(entry) && entry.Subresource == "" && len(fields) > 0 && !entry.Time.Before(written)
	})
}

// IsPlain reports whether Replaced would keep nothing of live but what the API server sets, so that it need not be read.
func IsPlain(live, wanted *unstructured.Unstructured) bool {
	for field := range jsonvalue.Object(live.Object, "metadata") {
		if !slices.Contains([]string{"namespace", "name", "uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "labels", "annotations"}, field) {
			return false
		}
	}
	_, hasStatus := live.Object["status"]
	entries := live.GetManagedFields()
	return !hasStatus && len(entries) > 0 && !slices.ContainsFunc(entries, func(entry metav1.ManagedFieldsEntry) bool { return !IsOurs(entry) }) &&
		maps.Equal(live.GetLabels(), wanted.GetLabels()) && maps.Equal(live.GetAnnotations(), wanted.GetAnnotations())
}

// Replaced returns live with wanted's content in place of its own. Others' labels and annotations stay.
func Replaced(live, wanted *unstructured.Unstructured) *unstructured.Unstructured {
	next := &unstructured.Unstructured{Object: content(wanted.DeepCopy())}
	next.Object["metadata"] = live.DeepCopy().Object["metadata"]
	if status, found := live.Object["status"]; found {
		next.Object["status"] = status
	}
	next.SetLabels(relabelled(live, "f:labels", live.GetLabels(), wanted.GetLabels()))
	next.SetAnnotations(relabelled(live, "f:annotations", live.GetAnnotations(), wanted.GetAnnotations()))
	if owners := wanted.GetOwnerReferences(); len(owners) > 0 {
		next.SetOwnerReferences(owners)
	}
	return next
}

// Marked returns live with its own content, and wanted's labels and annotations.
func Marked(live, wanted *unstructured.Unstructured) *unstructured.Unstructured {
	marks := &unstructured.Unstructured{Object: content(live)}
	marks.Object["metadata"] = wanted.Object["metadata"]
	return Replaced(live, marks)
}

// Overlaid is Replaced for an object that cannot lose what the cluster has added, such as a claim's volume.
func Overlaid(live, wanted *unstructured.Unstructured) *unstructured.Unstructured {
	next := Replaced(live, wanted)
	merged, _ := overlay(content(live), content(wanted)).(map[string]any)
	maps.Copy(next.Object, merged)
	return next
}

func overlay(base, top any) any {
	under, isObject := base.(map[string]any)
	over, isAlsoObject := top.(map[string]any)
	switch {
	case includes(base, top):
		return base
	case !isObject || !isAlsoObject:
		return top
	}
	merged := maps.Clone(under)
	for key, value := range over {
		merged[key] = overlay(under[key], value)
	}
	return merged
}

// relabelled drops the keys that a rule set before and no longer does.
func relabelled(live *unstructured.Unstructured, name string, has, wanted map[string]string) map[string]string {
	next := map[string]string{}
	maps.Copy(next, has)
	maps.DeleteFunc(next, func(key, _ string) bool { return strings.HasPrefix(key, prefix) })
	for _, entry := range live.GetManagedFields() {
		if owned := jsonvalue.Object(fieldsOf(entry), "f:metadata", name); IsOurs(entry) {
			maps.DeleteFunc(next, func(key, _ string) bool { return owned["f:"+key] != nil })
		}
	}
	maps.Copy(next, wanted)
	return next
}

func fieldsOf(entry metav1.ManagedFieldsEntry) (fields map[string]any) {
	if entry.FieldsV1 != nil {
		// The API server wrote it. If it is no object, nothing is owned.
		data, _ := entry.FieldsV1.MarshalJSON()
		_ = json.Unmarshal(data, &fields)
	}
	return fields
}

func content(object *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(object.Object)
	delete(fields, "metadata")
	delete(fields, "status")
	return fields
}

// includes treats a missing value as an empty one, as the API server leaves those out.
func includes(live, wanted any) bool {
	switch wanted := wanted.(type) {
	case nil:
		return true
	case map[string]any:
		has, _ := live.(map[string]any)
		for key, value := range wanted {
			if !includes(has[key], value) {
				return false
			}
		}
		return true
	case []any:
		has, _ := live.([]any)
		return slices.EqualFunc(has, wanted, includes)
	default:
		return live == wanted || live == nil && reflect.ValueOf(wanted).IsZero()
	}
}
