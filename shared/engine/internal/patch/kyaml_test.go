package patch

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/kustomize/kyaml/yaml/merge2"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
)

func mergeWithKyaml(t testing.TB, object, patch map[string]any) any {
	t.Helper()
	merged, err := merge2.Merge(kyaml.MustParse(encode(t, patch)), kyaml.MustParse(encode(t, object)),
		kyaml.MergeOptions{ListIncreaseDirection: kyaml.MergeOptionsListPrepend})
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := merged.MarshalJSON()
	if err != nil {
		t.Fatal(err)
	}
	value, err := jsonops.Decode(encoded)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// podSource makes Pods and patches for them, apart from the cases in which kyaml loses data:
// duplicate or missing merge keys, and $patch: replace on an element.
type podSource struct {
	source
	patch bool
}

func (s podSource) some(candidates map[string]func() any) map[string]any {
	object := map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(candidates)) {
		switch n := s.IntN(12); {
		case n < 7:
			object[key] = candidates[key]()
		case n == 7 && s.patch:
			object[key] = nil
		}
	}
	return object
}

func (s podSource) scalar() any { return oneOf[any](s.source, "x", "y", "1", int64(1), true) }

func (s podSource) scalars() any {
	list := []any{}
	for _, i := range s.Perm(4)[:s.IntN(4)] {
		list = append(list, fmt.Sprint("s", i))
	}
	return list
}

func (s podSource) labels() any {
	object := s.some(map[string]func() any{"a": s.scalar, "b": s.scalar})
	if s.patch && s.IntN(4) == 0 {
		object[directiveKey] = oneOf(s.source, "merge", "delete", "replace")
	}
	return object
}

func (s podSource) keyed(ids []map[string]any, rest map[string]func() any) func() any {
	return func() any {
		list := []any{}
		for _, i := range s.Perm(len(ids))[:s.IntN(len(ids)+1)] {
			element := s.some(rest)
			maps.Copy(element, ids[i])
			if s.patch && s.IntN(6) == 0 {
				element[directiveKey] = "delete"
			}
			list = append(list, element)
		}
		return list
	}
}

func (s podSource) pod() map[string]any {
	names := []map[string]any{{"name": "a"}, {"name": "b"}, {"name": "c"}}
	ports := []map[string]any{
		{"containerPort": int64(53), "protocol": "TCP"}, {"containerPort": int64(53), "protocol": "UDP"},
		{"containerPort": int64(80), "protocol": "TCP"},
	}
	value := map[string]func() any{"value": s.scalar}
	return map[string]any{
		"apiVersion": "v1", "kind": "Pod",
		"metadata": s.some(map[string]func() any{"labels": s.labels, "finalizers": s.scalars}),
		"spec": s.some(map[string]func() any{
			"tolerations": s.keyed(names, value),
			"containers": s.keyed(names, map[string]func() any{
				"image": s.scalar, "args": s.scalars, "env": s.keyed(names, value), "ports": s.keyed(ports, value),
			}),
		}),
	}
}

func TestMergeAsKyvernoAgreesWithKyaml(t *testing.T) {
	random := seeded()
	for range 400 {
		object, patch := podSource{random, false}.pod(), podSource{random, true}.pod()
		got, err := merger{resolver{fullBudget()}, true}.object(object, patch, schema{})
		if want := mergeWithKyaml(t, object, patch); err != nil || !Equal(got, want) {
			t.Fatalf("object %s\npatch %s\nerror %v\n%s", encode(t, object), encode(t, patch), err, cmp.Diff(want, any(got)))
		}
	}
}

func TestKyvernosListsAreThoseOfKyaml(t *testing.T) {
	names := map[string]bool{}
	for _, definition := range openapi.Schema().Definitions {
		for name, property := range definition.Properties {
			if strategy, _ := property.Extensions.GetString("x-kubernetes-patch-strategy"); property.Type.Contains("array") && strings.Contains(strategy, "merge") {
				names[name] = true
			}
		}
	}
	// These are lists of a Kustomization.
	delete(names, "configMapGenerator")
	delete(names, "secretGenerator")
	if diff := cmp.Diff(slices.Sorted(maps.Keys(names)), kyvernoLists); diff != "" {
		t.Errorf("merged lists (-kyaml +ours):\n%s", diff)
	}
}

func benchmarkPod(b *testing.B) map[string]any {
	b.Helper()
	var containers []string
	for i := range 3 {
		containers = append(containers, fmt.Sprintf(`{name: c%d, image: "registry.example/app:1", args: [serve, --verbose],
  env: [{name: A, value: a}, {name: B, value: b}, {name: C, value: c}], ports: [{containerPort: 80, protocol: TCP}],
  resources: {requests: {cpu: 100m, memory: 64Mi}}, volumeMounts: [{name: data, mountPath: /data}]}`, i))
	}
	return pod(b, `{volumes: [{name: data, emptyDir: {}}], containers: [`+strings.Join(containers, ", ")+`]}`)
}

func BenchmarkMerge(b *testing.B) {
	object := benchmarkPod(b)
	patch := parseObject(b, `{metadata: {labels: {team: a}}, spec: {containers: [{name: c0, env: [{name: D, value: d}]}]}}`)
	b.Run("ours", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if _, err := StrategicMerge(fullBudget(), object, patch, Options{}); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("kyaml", func(b *testing.B) {
		b.ReportAllocs()
		mergeWithKyaml(b, object, patch) // loads the schema
		for b.Loop() {
			mergeWithKyaml(b, object, patch)
		}
	})
}
