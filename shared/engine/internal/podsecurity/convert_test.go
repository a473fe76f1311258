package podsecurity

import (
	"maps"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// jsonFor returns a value for some of a type's fields. One in oddity is of another type, or null.
func jsonFor(random *rand.Rand, t reflect.Type, oddity int) any {
	if random.IntN(oddity) == 0 {
		odd := []any{nil, nil, "x", true, int64(1) << 40, 1.0, 1.5, []any{}, []any{nil}, map[string]any{"x": nil}}
		return odd[random.IntN(len(odd))]
	}
	switch t {
	case reflect.TypeFor[resource.Quantity]():
		return []any{"500m", int64(2)}[random.IntN(2)]
	case reflect.TypeFor[intstr.IntOrString]():
		return []any{"http", int64(80)}[random.IntN(2)]
	case reflect.TypeFor[metav1.Time]():
		return "2030-01-31T00:00:00Z"
	}
	switch t.Kind() {
	case reflect.Pointer:
		return jsonFor(random, t.Elem(), oddity)
	case reflect.Slice:
		return []any{jsonFor(random, t.Elem(), oddity), jsonFor(random, t.Elem(), oddity)}[:random.IntN(3)]
	case reflect.Map:
		return map[string]any{"a": jsonFor(random, t.Elem(), oddity), "b": jsonFor(random, t.Elem(), oddity)}
	case reflect.Struct:
		fields := map[string]any{"Unknown": true}
		for member := range t.Fields() {
			name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
			if name == "" && member.Anonymous {
				inline, _ := jsonFor(random, member.Type, oddity).(map[string]any)
				maps.Copy(fields, inline)
			} else if name != "" && name != "-" && (t.NumField() < 3 || random.IntN(3) == 0) {
				fields[name] = jsonFor(random, member.Type, oddity)
			}
		}
		return fields
	case reflect.String:
		return "text"
	case reflect.Bool:
		return random.IntN(2) == 0
	default:
		return int64(random.IntN(3))
	}
}

func TestConversionAgreesWithKubernetes(t *testing.T) {
	random, own := rand.New(rand.NewPCG(1, 1)), 0
	for i := range 600 {
		value, _ := jsonFor(random, reflect.TypeFor[corev1.PodTemplateSpec](), []int{30, 300, 1 << 30}[i%3]).(map[string]any)
		var got, want corev1.PodTemplateSpec
		err, wantErr := convert(value, &got), runtime.DefaultUnstructuredConverter.FromUnstructured(value, &want)
		if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("%v: got %v, want %v\n%s", value, err, wantErr, cmp.Diff(want, got))
		}
		if setPod()(value, reflect.ValueOf(new(corev1.PodTemplateSpec)).Elem()) {
			own++
		}
	}
	if own < 200 {
		t.Errorf("only %d Pods were converted without Kubernetes' converter", own)
	}
}

func BenchmarkConvertPod(b *testing.B) {
	container := map[string]any{
		"name": "app", "image": "registry.example/app:1", "ports": []any{map[string]any{"containerPort": int64(80)}},
		"resources": map[string]any{"limits": map[string]any{"memory": "1Gi"}}, "securityContext": map[string]any{"privileged": false},
	}
	value := map[string]any{"spec": map[string]any{"containers": []any{container, container}}}
	for name, run := range map[string]func(*corev1.PodTemplateSpec) error{
		"ours": func(into *corev1.PodTemplateSpec) error { return convert(value, into) },
		"library": func(into *corev1.PodTemplateSpec) error {
			return runtime.DefaultUnstructuredConverter.FromUnstructured(value, into)
		},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := run(new(corev1.PodTemplateSpec)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
