package patch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// workloadSource makes objects, and patches for them. Every element of a merged list has an id in its merge key.
type workloadSource struct {
	source
	// isSorted puts the elements of every list in one order, so that a patch never asks for another.
	isSorted bool
}

type generators map[string]func() any

func (s workloadSource) some(candidates generators) func() any {
	return func() any {
		object := map[string]any{}
		for _, key := range slices.Sorted(maps.Keys(candidates)) {
			if s.IntN(3) > 0 {
				object[key] = candidates[key]()
			}
		}
		return object
	}
}

// list gives strings if key is empty.
func (s workloadSource) list(key string, rest generators) func() any {
	return func() any {
		ids, list := s.Perm(5)[:1+s.IntN(4)], []any{}
		if s.isSorted {
			slices.Sort(ids)
		}
		for _, id := range ids {
			if key == "" {
				list = append(list, fmt.Sprint("id", id))
			} else {
				list = append(list, jsonvalue.With(s.some(rest)(), []string{key}, fmt.Sprint("id", id)))
			}
		}
		return list
	}
}

// object returns the Go type too, from which kubectl learns the merge keys.
func (s workloadSource) object(kind int) (map[string]any, any) {
	text := func() any { return oneOf(s.source, "x", "y") }
	metadata := s.some(generators{"labels": s.some(generators{"a": text, "b": text}), "finalizers": s.list("", nil), "ownerReferences": s.list("uid", generators{"kind": text})})
	containers := s.list("name", generators{
		"image": text, "args": s.list("", nil), "env": s.list("name", generators{"value": text}), "volumeMounts": s.list("mountPath", generators{"subPath": text}),
		"resources": s.some(generators{"limits": s.some(generators{"cpu": text}), "claims": s.list("name", nil)}),
	})
	spec := s.some(generators{
		"containers": containers, "initContainers": containers, "tolerations": s.list("key", generators{"value": text}),
		"volumes":         s.list("name", generators{"emptyDir": s.some(generators{"medium": text})}),
		"schedulingGates": s.list("name", nil), "resourceClaims": s.list("name", generators{"resourceClaimName": text}),
	})
	switch kind % 3 {
	case 0:
		return map[string]any{"apiVersion": "v1", "kind": "Pod", "metadata": metadata(), "spec": spec()}, corev1.Pod{}
	case 1:
		template := map[string]any{"template": map[string]any{"metadata": metadata(), "spec": spec()}}
		return map[string]any{"apiVersion": "apps/v1", "kind": "Deployment", "spec": template}, appsv1.Deployment{}
	}
	return map[string]any{"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": metadata()}, autoscalingv2.HorizontalPodAutoscaler{}
}

func idOf(element any) string {
	id := jsonops.ScalarText(element)
	for _, key := range []string{"name", "uid", "mountPath", "key"} {
		id = cmp.Or(id, jsonvalue.String(element, key))
	}
	return id
}

func withSortedLists(value any) any {
	switch v := value.(type) {
	case map[string]any:
		sorted := map[string]any{}
		for key, item := range v {
			sorted[key] = withSortedLists(item)
		}
		return sorted
	case []any:
		var sorted []any
		for _, element := range v {
			sorted = append(sorted, withSortedLists(element))
		}
		slices.SortFunc(sorted, func(a, b any) int { return cmp.Compare(idOf(a), idOf(b)) })
		return sorted
	}
	return value
}

// keepsOrder reports whether every merged list still has its elements, in their order.
func keepsOrder(before, after any) bool {
	for key, value := range jsonvalue.Object(before) {
		if isReplaced := key == "args" || key == "tolerations" || key == "claims"; !isReplaced && !keepsOrder(value, jsonvalue.Get(after, key)) {
			return false
		}
	}
	rest := jsonvalue.List(after)
	for _, element := range jsonvalue.List(before) {
		i := slices.IndexFunc(rest, func(other any) bool { return idOf(other) == idOf(element) })
		if i < 0 || !keepsOrder(element, rest[i]) {
			return false
		}
		rest = rest[i+1:]
	}
	return true
}

// kubectl lets a patch that names elements in another order reorder them, and that is the only difference.
func TestMergeAgreesWithKubectlPatch(t *testing.T) {
	random := seeded()
	for i := range 900 {
		source := workloadSource{random, i%2 == 0}
		object, goType := source.object(i)
		patch, _ := source.object(i)
		merged, err := strategicpatch.StrategicMergeMapPatch(runtime.DeepCopyJSON(object), runtime.DeepCopyJSON(patch), goType)
		if err != nil {
			t.Fatal(err)
		}
		want := map[string]any(merged)
		got, err := StrategicMerge(fullBudget(), object, patch, Options{})
		if err != nil || !Equal(withSortedLists(got), withSortedLists(want)) || source.isSorted && !Equal(got, want) || !keepsOrder(object, got) {
			t.Fatalf("object %s\npatch  %s\ngot    %s, %v\nwant   %s", encode(t, object), encode(t, patch), encode(t, got), err, encode(t, want))
		}
		if again, err := StrategicMerge(fullBudget(), got, patch, Options{}); err != nil || !jsonops.Same(again, got) {
			t.Fatalf("patch %s\na second pass turned %s\ninto %s, %v", encode(t, patch), encode(t, got), encode(t, again), err)
		}
	}
}

// A template for every container gives what kubectl makes of a patch that names each.
func TestATemplateAgreesWithKubectlPatch(t *testing.T) {
	source := workloadSource{seeded(), true}
	for range 300 {
		object, goType := source.object(0)
		other, _ := source.object(0)
		containers, body := jsonvalue.List(object, "spec", "containers"), jsonvalue.Object(elementAt(jsonvalue.List(other, "spec", "containers"), 0))
		if containers == nil || body == nil {
			continue
		}
		delete(body, "name")
		var named []any
		for _, container := range containers {
			named = append(named, jsonvalue.With(body, []string{"name"}, idOf(container)))
		}
		patchOf := func(elements ...any) map[string]any {
			return map[string]any{"spec": map[string]any{"containers": elements}}
		}
		want, err := strategicpatch.StrategicMergeMapPatch(runtime.DeepCopyJSON(object), runtime.DeepCopyJSON(patchOf(named...)), goType)
		if err != nil {
			t.Fatal(err)
		}
		got, err := StrategicMerge(fullBudget(), object, patchOf(jsonvalue.With(body, []string{"(name)"}, "*")), Options{})
		if err != nil || !Equal(got, map[string]any(want)) {
			t.Fatalf("object %s\nbody   %s\ngot    %s, %v\nwant   %s", encode(t, object), encode(t, body), encode(t, got), err, encode(t, want))
		}
	}
}
