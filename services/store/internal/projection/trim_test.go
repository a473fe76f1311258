package projection

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/plimsoll-io/plimsoll/shared/proptest"
)

func TestTrim(t *testing.T) {
	const head = `{"apiVersion":"v1","kind":"K"`
	for name, test := range map[string]struct {
		resource     string
		paths        [][]string
		object, want string
	}{
		"type is replaced": {object: `{"kind":"PartialObjectMetadata","a":{"kind":1},"apiVersion":"x"}`, want: `,"a":{"kind":1}}`},
		"bulk is dropped": {
			object: `{"metadata":{"managedFields":[1],"annotations":{"kubectl.kubernetes.io\/last-applied-configuration":"x","b":"y"}}}`,
			want:   `,"metadata":{"annotations":{"b":"y"}}}`,
		},
		"lists are transparent": {
			paths:  [][]string{{"spec", "rules", "host"}},
			object: `{"spec":{"rules":[{"host":"a","x":1},{"x":2},[{"host":"b","y":3}],null],"z":4},"metadata":{"name":"n","uid":"u"}}`,
			want:   `,"spec":{"rules":[{"host":"a"},{},[{"host":"b"}],null]},"metadata":{"name":"n"}}`,
		},
		"numbers are not rounded": {paths: [][]string{{"a"}}, object: `{"a":9007199254740993}`, want: `,"a":9007199254740993}`},
		"an empty path keeps all": {paths: [][]string{{"a"}, {}, {"b", "c"}}, object: `{"b":{"d":1}}`, want: `,"b":{"d":1}}`},
		"encrypted resource": {
			resource: "encryptedresources",
			object:   `{"metadata":{"name":"n","annotations":{"a":"x"},"labels":{"l":"v"},"future":"x"},"spec":"x","status":"x"}`,
			want:     `,"metadata":{"name":"n","labels":{"l":"v"}}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := new(Trimmer).Trim(New("example.io", test.resource, test.paths), "v1", "K", []byte(test.object))
			if err != nil || string(got) != head+test.want {
				t.Errorf("got %s, %v\nwant %s", got, err, head+test.want)
			}
		})
	}
}

func TestTrimRefusesMalformedObjects(t *testing.T) {
	for _, object := range []string{``, `[]`, `{`, `{"a"`, `{"a":[1,`, `{"metadata":{1:2}}`, `{"metadata":[{]}`} {
		if got, err := new(Trimmer).Trim(New("", "pods", nil), "v1", "Pod", []byte(object)); err == nil {
			t.Errorf("%s gives %s", object, got)
		}
	}
}

func TestMetadataOnly(t *testing.T) {
	for _, test := range []struct {
		resource string
		paths    [][]string
		want     bool
	}{
		{"pods", nil, false},
		{"pods", [][]string{{"metadata", "labels"}, {"kind"}}, true},
		{"pods", [][]string{{"metadata"}, {"spec"}}, false},
		{"secrets", nil, true},
		{"secrets", [][]string{{"data"}}, true},
	} {
		if got := New("", test.resource, test.paths).MetadataOnly(); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestTrimDoesNotAllocate(t *testing.T) {
	var trimmer Trimmer
	p, object := New("", "pods", nil), []byte(`{"metadata":{"name":"n","managedFields":[{}]},"spec":{"a":[1,2]}}`)
	// The decoder's options cost two.
	if n := testing.AllocsPerRun(10, func() { _, _ = trimmer.Trim(p, "v1", "Pod", object) }); n > 4 {
		t.Errorf("%v allocations", n)
	}
}

func TestTrimAgreesWithDecoding(t *testing.T) {
	keys := rapid.SampledFrom([]string{"a", "b", `<"\`, ""})
	var values func(depth int) *rapid.Generator[any]
	values = func(depth int) *rapid.Generator[any] {
		scalar := rapid.SampledFrom([]any{nil, 1.5, "{", true})
		if depth == 0 {
			return scalar
		}
		inner := values(depth - 1)
		return rapid.OneOf(rapid.MapOfN(keys, inner, 0, 3).AsAny(), rapid.SliceOfN(inner, 0, 3).AsAny(), scalar)
	}
	proptest.Check(t, func(t *rapid.T) {
		object := rapid.MapOfN(keys, values(3), 0, 4).Draw(t, "object")
		paths := rapid.SliceOfN(rapid.SliceOfN(keys, 1, 3), 1, 4).Draw(t, "paths")
		encoded, _ := json.MarshalIndent(object, "", " ")
		trimmed, err := new(Trimmer).Trim(New("", "pods", paths), "v1", "Pod", encoded)
		var got map[string]any
		if err != nil || json.Unmarshal(trimmed, &got) != nil {
			t.Fatalf("%s, %v", trimmed, err)
		}
		want := keep(object, paths).(map[string]any)
		want["apiVersion"], want["kind"] = "v1", "Pod"
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatal(diff)
		}
	})
}

func keep(value any, paths [][]string) any {
	below := map[string][][]string{}
	for _, path := range paths {
		if len(path) == 0 {
			return value
		}
		below[path[0]] = append(below[path[0]], path[1:])
	}
	switch value := value.(type) {
	case map[string]any:
		kept := map[string]any{}
		for key, child := range value {
			if below[key] != nil {
				kept[key] = keep(child, below[key])
			}
		}
		return kept
	case []any:
		kept := []any{}
		for _, element := range value {
			kept = append(kept, keep(element, paths))
		}
		return kept
	}
	return value
}
