package impact

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// sample is a Pod that a workload has. Other webhooks cannot be asked without a write, but the Pod shows what they do:
// whatever neither its own template, the API server nor the stored policies explain. The methods accept nil.
type sample struct {
	pod *unstructured.Unstructured
	// maker is the Pod's own controller, such as a Deployment's ReplicaSet.
	maker *unstructured.Unstructured
	// admitted is the Pod as it was created. plain is what its template gives, and mutated that after the stored policies.
	// They are nil unless learnInjection has succeeded.
	admitted, plain, mutated map[string]any
}

func (s *sample) node() string {
	if s == nil {
		return "node"
	}
	return cmp.Or(jsonvalue.String(s.pod.Object, "spec", "nodeName"), "node")
}

// tokenVolume keeps the Pod's random name, or its volume would look injected.
func (s *sample) tokenVolume() string {
	if s != nil {
		for _, volume := range jsonvalue.List(s.pod.Object, "spec", "volumes") {
			if name := jsonvalue.String(volume, "name"); strings.HasPrefix(name, tokenVolumePrefix) {
				return name
			}
		}
	}
	return tokenVolumePrefix + nameSuffix
}

// learnInjection reports whether the Pod's own template could be found. The workload's may be newer.
func (r *runner) learnInjection(ctx context.Context, s *sample) bool {
	maker := s.maker
	if kind := maker.GetKind(); kind == statefulSet || kind == daemonSet {
		name := s.pod.GetLabels()[appsv1.ControllerRevisionHashLabelKey]
		if kind == daemonSet {
			name = maker.GetName() + "-" + name
		}
		var revision map[string]any
		ref := kube.Ref{Resource: appsv1.SchemeGroupVersion.WithResource("controllerrevisions"), Namespace: maker.GetNamespace(), Name: name}
		if r.Cluster.Get(ctx, ref, &revision) != nil {
			return false
		}
		maker = &unstructured.Unstructured{Object: with(maker.Object, jsonvalue.Object(revision, "data", "spec", "template"), "spec", "template")}
	}
	complete := func(pod map[string]any) map[string]any { return r.apiServer.completePod(ctx, pod, s.tokenVolume()) }
	s.plain = complete(podOf(maker, s.node()))
	stored := &attempt{runner: r, policies: r.change.before}
	s.mutated, _ = stored.mutate(ctx, step{request: requestFor(controllerOf(maker.GetKind()), s.plain, nil), complete: complete}, &r.watchLookups().env)

	// No entry of managedFields has what a webhook added.
	admitted := asCreated(s.pod)
	removeManaged(admitted, managers(s.pod))
	s.admitted = map[string]any{"spec": admitted.Object["spec"]}
	for _, field := range []string{"labels", "annotations"} {
		if values := jsonvalue.Object(admitted.Object, "metadata", field); len(values) > 0 {
			s.admitted = with(s.admitted, values, "metadata", field)
		}
	}
	return true
}

// injection returns a function that makes the other webhooks' changes in a new Pod, or nil.
func (s *sample) injection() func(map[string]any) map[string]any {
	if s == nil || s.admitted == nil {
		return nil
	}
	return func(pod map[string]any) map[string]any {
		return jsonvalue.Object(carryOver(pod, s.admitted, s.plain, s.mutated))
	}
}

// carryOver gives next what seen has and neither plain nor mutated explains. Where the template has changed, next wins.
func carryOver(next, seen, plain, mutated any) any {
	if reflect.DeepEqual(seen, plain) || reflect.DeepEqual(seen, mutated) {
		return next
	}
	switch seen := seen.(type) {
	case map[string]any:
		merged := map[string]any{}
		maps.Copy(merged, jsonvalue.Object(next))
		for key, value := range seen {
			if carried := carryOver(merged[key], value, jsonvalue.Get(plain, key), jsonvalue.Get(mutated, key)); carried != nil {
				merged[key] = carried
			}
		}
		if len(merged) == 0 && len(seen) > 0 {
			return next
		}
		return merged
	case []any:
		if merged := carryItems(jsonvalue.List(next), seen, jsonvalue.List(plain), jsonvalue.List(mutated)); len(merged) > 0 {
			return merged
		}
		return next
	}
	if reflect.DeepEqual(next, plain) || reflect.DeepEqual(next, mutated) {
		return seen
	}
	return next
}

func carryItems(next, seen, plain, mutated []any) []any {
	merged := slices.Clone(next)
	for _, item := range seen {
		isSame := func(other any) bool {
			key := itemKey(item)
			return key != "" && key == itemKey(other) || reflect.DeepEqual(item, other)
		}
		find := func(list []any) any {
			if at := slices.IndexFunc(list, isSame); at >= 0 {
				return list[at]
			}
			return nil
		}
		if at := slices.IndexFunc(merged, isSame); at >= 0 {
			merged[at] = carryOver(merged[at], item, find(plain), find(mutated))
		} else if find(plain) == nil && find(mutated) == nil {
			merged = append(merged, item)
		}
	}
	return merged
}

// itemKey tells apart the mounts, containers, volumes and variables of a list.
func itemKey(item any) string {
	return cmp.Or(jsonvalue.String(item, "mountPath"), jsonvalue.String(item, "name"))
}
