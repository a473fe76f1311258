package patch

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	apischema "k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/mergeschema"
)

func pod(t testing.TB, spec string) map[string]any {
	t.Helper()
	return parseObject(t, "{apiVersion: v1, kind: Pod, spec: "+spec+"}")
}

func TestStrategicMergeOnPodSpec(t *testing.T) {
	const (
		unchanged = ""
		abc       = `{containers: [{name: a, image: "a:1"}, {name: b, image: "b:latest"}, {name: c, image: "c:latest"}]}`
		ab        = `{containers: [{name: a}, {name: b}]}`
	)
	for _, tt := range []struct{ name, spec, patch, want string }{
		{"sets, replaces and deletes", `{a: 1, b: 2, c: null}`, `{a: 3, b: null, d: {e: 4, f: null}}`, `{a: 3, c: null, d: {e: 4}}`},
		{"a string stays a string", `{a: x, b: x, c: 1}`, `{a: 1, b: true, c: "2"}`, `{a: "1", b: "true", c: "2"}`},
		{"an empty object is a value", `{}`, `{a: {}, b: {c: {}}, d: [{}], +(e): {}}`, `{a: {}, b: {c: {}}, d: [{}], e: {}}`},
		{"an empty object empties nothing", `{a: {b: 1}, containers: [{name: a}]}`, `{a: {}, containers: [{}]}`, unchanged},
		{"an empty volume source", `{}`, `{volumes: [{name: v, emptyDir: {}}]}`, `{volumes: [{name: v, emptyDir: {}}]}`},
		{"a newer list is merged", `{schedulingGates: [{name: a}]}`, `{schedulingGates: [{name: b}]}`, `{schedulingGates: [{name: b}, {name: a}]}`},
		{"an empty list is kept", `{tolerations: [{key: k}]}`, `{tolerations: []}`, `{tolerations: []}`},
		{"a list without merge keys is replaced", `{tolerations: [{key: k}]}`, `{tolerations: [{key: l}]}`, `{tolerations: [{key: l}]}`},
		{"a new element comes first", ab, `{containers: [{name: c}, {name: b, tty: true}]}`, `{containers: [{name: c}, {name: a}, {name: b, tty: true}]}`},
		{"or follows those named before it", ab, `{containers: [{name: a}, {name: c}, {name: d}]}`, `{containers: [{name: a}, {name: c}, {name: d}, {name: b}]}`},
		{"a patch's order moves nothing", ab, `{containers: [{name: b}, {name: a}]}`, unchanged},
		{"the first patch of an element wins", ab, `{containers: [{name: a, x: 1}, {name: a, x: 2}]}`, `{containers: [{name: a, x: 1}, {name: b}]}`},
		{
			"ports keep their places",
			`{containers: [{name: a, ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53, protocol: TCP}]}]}`,
			`{containers: [{name: a, ports: [{containerPort: 53, name: dns}, {containerPort: 80}]}]}`,
			`{containers: [{name: a, ports: [{containerPort: 80}, {containerPort: 53, protocol: UDP}, {containerPort: 53, protocol: TCP, name: dns}]}]}`,
		},
		{
			"duplicates in an untouched list survive",
			`{containers: [{name: a, env: [{name: E, value: x}, {name: E, value: z}]}]}`, `{containers: [{name: a, tty: true}]}`,
			`{containers: [{name: a, tty: true, env: [{name: E, value: x}, {name: E, value: z}]}]}`,
		},
		{
			"every duplicate is patched",
			`{containers: [{name: a, env: [{name: E, value: x}, {name: E, value: z}]}]}`, `{containers: [{name: a, env: [{name: E, value: v}]}]}`,
			`{containers: [{name: a, env: [{name: E, value: v}, {name: E, value: v}]}]}`,
		},

		{"delete an element", ab, `{containers: [{name: a, $patch: delete}]}`, `{containers: [{name: b}]}`},
		{"delete an element that is not there", ab, `{containers: [{name: z, $patch: delete}]}`, unchanged},
		{"delete by condition", abc, `{containers: [{(image): "*:latest", $patch: delete}]}`, `{containers: [{name: a, image: "a:1"}]}`},
		{"delete a list", ab, `{containers: [{$patch: delete}]}`, `{}`},
		{"replace a list", ab, `{containers: [{name: z}, {$patch: replace}]}`, `{containers: [{name: z}]}`},
		{"replace an element", `{volumes: [{name: v, a: 1}]}`, `{volumes: [{name: v, b: 2, $patch: replace}]}`, `{volumes: [{name: v, b: 2}]}`},
		{"replace an object", `{o: {a: 1}}`, `{o: {$patch: replace, b: 2}}`, `{o: {b: 2}}`},
		{"delete an object", `{o: {a: 1}}`, `{o: {$patch: delete}}`, `{}`},

		{"add if absent", `{a: 1, b: null}`, `{+(a): 2, +(b): 2, +(c): {+(d): 2}}`, `{a: 1, b: null, c: {d: 2}}`},
		{"add does not look inside what is present", `{a: {}}`, `{+(a): {b: 1}}`, unchanged},
		{"a condition holds", `{a: 5}`, `{(a): ">3", b: 1}`, `{a: 5, b: 1}`},
		{"a condition stops the whole patch", `{o: {a: 1}}`, `{o: {(a): 2, b: 1}, c: 1}`, unchanged},
		{"a condition needs its key", `{}`, `{(a): null, b: 1}`, unchanged},
		{"a condition alone adds no parent", `{o: {a: 1}}`, `{o: {(a): 1}, b: 1}`, `{o: {a: 1}, b: 1}`},
		{"add inside a condition", `{volumes: [{name: v, emptyDir: {}}, {name: w}]}`, `{volumes: [{(emptyDir): {+(sizeLimit): 1Gi}}]}`, `{volumes: [{name: v, emptyDir: {sizeLimit: 1Gi}}, {name: w}]}`},
		{
			"a condition picks elements", abc, `{containers: [{(image): "*:latest", image: pinned}]}`,
			`{containers: [{name: a, image: "a:1"}, {name: b, image: pinned}, {name: c, image: pinned}]}`,
		},
		{"no element fits, the rest applies", ab, `{containers: [{(name): z, tty: true}], x: 1}`, `{containers: [{name: a}, {name: b}], x: 1}`},
		{"a template creates no list", `{}`, `{initContainers: [{(name): "*", tty: true}]}`, unchanged},
		{"a template beside a new element", ab, `{containers: [{(name): b, x: 1}, {name: c}]}`, `{containers: [{name: c}, {name: a}, {name: b, x: 1}]}`},
		{"no template revives a deleted element", ab, `{containers: [{(name): "*", x: 1}, {(name): a, $patch: delete}]}`, `{containers: [{name: b, x: 1}]}`},
		{"two templates", ab, `{containers: [{(name): "*", x: 1}, {(name): b, z: 1}]}`, `{containers: [{name: a, x: 1}, {name: b, x: 1, z: 1}]}`},
		{
			"a default is judged per element and keeps the order", `{containers: [{name: a, x: mine}, {name: b}, {name: c, x: mine}]}`,
			`{containers: [{(name): "*", +(x): default}]}`, `{containers: [{name: a, x: mine}, {name: b, x: default}, {name: c, x: mine}]}`,
		},
		{"a name in a template may be a wildcard", ab, `{containers: [{name: "?*", +(x): 1}]}`, `{containers: [{name: a, x: 1}, {name: b, x: 1}]}`},
		{
			"a name in a template spares the others", abc, `{containers: [{name: b, image: new, +(x): 1}]}`,
			`{containers: [{name: a, image: "a:1"}, {name: b, image: new, x: 1}, {name: c, image: "c:latest"}]}`,
		},
		{
			"an element with defaults is added", `{containers: [{name: a, env: [{name: E, value: mine}]}, {name: b}]}`,
			`{containers: [{(name): "*", env: [{name: E, +(value): e}, {name: F, value: f}, {name: G, +(value): g}]}]}`,
			`{containers: [{name: a, env: [{name: E, value: mine}, {name: F, value: f}, {name: G, value: g}]},
				{name: b, env: [{name: E, value: e}, {name: F, value: f}, {name: G, value: g}]}]}`,
		},
		{
			"so is one with nested defaults", ab, `{containers: [{name: s, image: s, resources: {limits: {+(memory): 1Gi}}, env: [{name: E, +(value): e}]}]}`,
			`{containers: [{name: s, image: s, resources: {limits: {memory: 1Gi}}, env: [{name: E, value: e}]}, {name: a}, {name: b}]}`,
		},
		{"defaults alone add no container", ab, `{containers: [{name: proxy, +(tty): true}], initContainers: [{name: proxy, +(tty): true}]}`, unchanged},
		{"nor a mount without its volume", ab, `{containers: [{name: a, volumeMounts: [{mountPath: /m, +(readOnly): true}]}]}`, unchanged},
		{"a wildcard adds no element", `{}`, `{volumes: [{name: "v*", +(x): 1}], hostAliases: [{ip: "10.*", +(x): 1}]}`, unchanged},
		{"a nested condition adds no element", `{}`, `{volumes: [{name: v, (emptyDir): {+(sizeLimit): 1Gi}}]}`, unchanged},
		{"a template that adds nothing makes no parent", `{}`, `{dnsConfig: {options: [{name: ndots, +(value): "1"}]}}`, unchanged},
		{"a merge key in a template spares the others", `{hostAliases: [{ip: a}, {ip: b}]}`, `{hostAliases: [{ip: b, +(x): 1}]}`, `{hostAliases: [{ip: a}, {ip: b, x: 1}]}`},
		{
			"a template needs neither name nor merge key", `{tolerations: [{key: j}, {key: k, value: v}]}`, `{tolerations: [{(key): k, effect: e}, {+(x): 1}]}`,
			`{tolerations: [{key: j, x: 1}, {key: k, value: v, effect: e, x: 1}]}`,
		},
		{"a template that picks nothing overwrites no nameless element", `{tolerations: [{key: j}]}`, `{tolerations: [{key: k, +(effect): e}]}`, unchanged},
		{
			"a list with a template is not replaced", `{tolerations: [{key: j}]}`, `{tolerations: [{(key): j, x: 1}, {key: k}]}`,
			`{tolerations: [{key: k}, {key: j, x: 1}]}`,
		},
		{"nor is one with a deletion", `{tolerations: [{key: j, x: 1}, {key: k}]}`, `{tolerations: [{key: j, $patch: delete}]}`, `{tolerations: [{key: k}]}`},
		{"nor one that asks to be merged", `{tolerations: [{key: j}]}`, `{tolerations: [{$patch: merge}, {key: k}]}`, `{tolerations: [{key: k}, {key: j}]}`},
		{"a replaced list keeps repeats", `{a: [x]}`, `{a: [v, v, {$patch: replace}]}`, `{a: [v, v]}`},
		{
			"a template takes its element's merge key", `{containers: [{name: a, volumeMounts: [{name: m, mountPath: /m}]}]}`,
			`{containers: [{(name): a, volumeMounts: [{(name): m, readOnly: true}]}]}`,
			`{containers: [{name: a, volumeMounts: [{name: m, mountPath: /m, readOnly: true}]}]}`,
		},
		{"one element satisfies a global anchor", ab, `{containers: [{<(name): b, tty: true}], x: 1}`, `{containers: [{name: a}, {name: b}], x: 1}`},
		{"no element satisfies a global anchor", ab, `{containers: [{<(name): z}], x: 1}`, unchanged},
		{"a global anchor needs its list", `{}`, `{volumes: [{<(name): "*"}], x: 1}`, unchanged},
		{"a global anchor in a nested list", ab, `{containers: [{(name): "*", env: [{<(name): E}]}], x: 1}`, unchanged},
	} {
		t.Run(tt.name, func(t *testing.T) {
			before, overlay := pod(t, tt.spec), map[string]any{"spec": parse(t, tt.patch)}
			got, err := StrategicMerge(fullBudget(), before, overlay, Options{})
			if err != nil {
				t.Fatal(err)
			}
			if tt.want == unchanged && !jsonops.Same(got, before) {
				t.Fatalf("got %s, want the object itself", encode(t, got))
			}
			if tt.want != unchanged && !Equal(got, pod(t, tt.want)) {
				t.Fatalf("got  %s\nwant %s", encode(t, got), encode(t, pod(t, tt.want)))
			}
			if !Equal(before, pod(t, tt.spec)) || !Equal(overlay["spec"], parse(t, tt.patch)) {
				t.Error("an argument was modified")
			}
			if again, err := StrategicMerge(fullBudget(), got, overlay, Options{}); err != nil || !jsonops.Same(again, got) {
				t.Errorf("a second pass gave %s, %v", encode(t, again), err)
			}
		})
	}
}

func TestStrategicMergeOnOtherKinds(t *testing.T) {
	for _, tt := range []struct{ name, object, patch, want string }{
		{"finalizers are a set", `{apiVersion: v1, kind: Secret, metadata: {finalizers: [a, b]}}`, `{metadata: {finalizers: [c, b]}}`, `{metadata: {finalizers: [c, a, b]}}`},
		{"a list without a schema is replaced", `{apiVersion: example.com/v1, kind: Pod, containers: [{name: a}]}`, `{containers: [{name: b}]}`, `{containers: [{name: b}]}`},
		{
			"a manifest inside a custom resource is merged", `{kind: Bundle, inner: {apiVersion: v1, kind: ServiceAccount, secrets: [{name: a}]}}`,
			`{inner: {secrets: [{name: b}]}}`, `{inner: {apiVersion: v1, kind: ServiceAccount, secrets: [{name: b}, {name: a}]}}`,
		},
	} {
		want := parseObject(t, tt.object)
		maps.Copy(want, parseObject(t, tt.want))
		if got, err := StrategicMerge(fullBudget(), parseObject(t, tt.object), parse(t, tt.patch), Options{}); err != nil || !Equal(got, want) {
			t.Errorf("%s: got %s, %v", tt.name, encode(t, got), err)
		}
	}
}

func TestStrategicMergeOnACustomResource(t *testing.T) {
	converter, err := mergeschema.Custom(parse(t, `{type: object, properties: {
  tags: {type: array, x-kubernetes-list-type: set, items: {type: string}},
  steps: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}},
  berths: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [id, side],
    items: {type: object, properties: {id: {type: integer}, side: {type: string, default: port}}}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	const ship = `{apiVersion: example.com/v1, kind: Ship, metadata: {finalizers: [a]}, tags: [a],
  steps: [{name: a, box: {image: i}}, {name: b, box: {size: 2}}], berths: [{id: 1, side: aft}, {id: 1, side: port}, {id: 2, side: port}]}`
	for _, tt := range []struct {
		patch, want string
		calls       int
	}{
		{`{size: 1, crew: [a], tags: [a], metadata: {finalizers: [b]}}`, `{size: 1, crew: [a], metadata: {finalizers: [b, a]}}`, 0},
		{`{steps: [{(name): "*", box: {+(size): 1}}]}`, `{steps: [{name: a, box: {image: i, size: 1}}, {name: b, box: {size: 2}}]}`, 0},
		{`{tags: [b, {$patch: replace}]}`, `{tags: [b]}`, 0},
		{`{tags: [b], steps: [{name: c}]}`, `{tags: [b, a], steps: [{name: c}]}`, 1},
		{`{berths: [{id: 3}, {id: 1, x: 1}]}`, `{berths: [{id: 3}, {id: 1, side: aft}, {id: 1, side: port, x: 1}, {id: 2, side: port}]}`, 1},
		{`{berths: [{id: 3, +(x): 1}]}`, `{berths: [{id: 3, x: 1}, {id: 1, side: aft}, {id: 1, side: port}, {id: 2, side: port}]}`, 1},
		{`{berths: [{id: 2, +(x): 1}]}`, `{berths: [{id: 1, side: aft}, {id: 1, side: port}, {id: 2, side: port, x: 1}]}`, 1},
	} {
		calls, want := 0, parseObject(t, ship)
		maps.Copy(want, parseObject(t, tt.want))
		got, err := StrategicMerge(fullBudget(), parseObject(t, ship), parse(t, tt.patch), Options{Schema: func(apischema.GroupVersionKind) (*typed.TypedValue, error) {
			calls++
			return converter.ObjectToTyped(&unstructured.Unstructured{Object: map[string]any{}})
		}})
		if err != nil || !Equal(got, want) || calls != tt.calls {
			t.Errorf("%s: got %s and %v, after %d calls for the schema", tt.patch, encode(t, got), err, calls)
		}
	}
}

func TestStrategicMergeErrors(t *testing.T) {
	object := pod(t, `{hostPID: true, containers: [{name: a, args: [x]}]}`)
	for patch, want := range map[string]string{
		`[]`:                                         "a strategic merge patch must be an object, not a list",
		`{$patch: delete}`:                           "a patch cannot delete the whole object",
		`{spec: {$patch: drop}}`:                     "spec: unknown patch strategy 'drop'",
		`{spec: {hostPID: {a: b}}}`:                  "spec.hostPID: cannot merge an object into a boolean",
		`{spec: {hostPID: [{(a): b}]}}`:              "spec.hostPID: cannot merge a list into a boolean",
		`{spec: {containers: [{tty: true}]}}`:        `spec.containers: each element needs the merge key "name"`,
		`{metadata: {finalizers: [{a: b}]}}`:         "metadata.finalizers: cannot merge an object into a list of strings",
		`{spec: {containers: [{name: a, args: x}]}}`: "spec.containers.a.args: cannot merge a string into a list",
	} {
		if _, err := StrategicMerge(fullBudget(), object, parse(t, patch), Options{}); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", patch, err, want)
		}
	}
}

func TestStrategicMergeSharesWhatItLeaves(t *testing.T) {
	before := pod(t, `{affinity: {a: b}, containers: [{name: a, env: [{name: E}]}, {name: b}]}`)
	after, err := StrategicMerge(fullBudget(), before, parse(t, `{spec: {containers: [{name: a, tty: true}]}}`), Options{})
	if err != nil {
		t.Fatal(err)
	}
	was, is := jsonvalue.List(before, "spec", "containers"), jsonvalue.List(after, "spec", "containers")
	if !shallowEqual(was[1], is[1]) || !shallowEqual(jsonvalue.Get(was[0], "env"), jsonvalue.Get(is[0], "env")) ||
		!shallowEqual(jsonvalue.Get(before, "spec", "affinity"), jsonvalue.Get(after, "spec", "affinity")) {
		t.Error("an unchanged subtree was copied")
	}
}

func TestStrategicMergeIsBounded(t *testing.T) {
	var doubled any = "x"
	for range 60 {
		doubled = []any{doubled, doubled}
	}
	containers := make([]any, 1000)
	for i := range containers {
		containers[i] = map[string]any{"name": int64(i)}
	}
	object := map[string]any{"containers": containers}
	for name, overlay := range map[string]map[string]any{
		"shared subtrees":    {"a": doubled},
		"in a condition":     {"(containers)": doubled},
		"a copy per element": {"containers": []any{map[string]any{"+(a)": strings.Repeat("x", 1<<20)}}},
	} {
		if _, err := StrategicMerge(fullBudget(), object, overlay, Options{}); !errors.Is(err, budget.ErrExceeded) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzStrategicMerge(f *testing.F) {
	f.Add(`{"containers":[{"name":"a","ports":[{"containerPort":1}]},null,3]}`, `{"containers":[{"(name)":"*","+(ports)":[{"containerPort":2}]}]}`)
	f.Add(`{"volumes":[{"name":"v"}]}`, `{"volumes":[{"<(name)":"v"},{"$patch":"replace"}],"(a)":{"+(b)":null}}`)
	f.Fuzz(func(t *testing.T, spec, patch string) {
		specValue, specErr := jsonops.Decode([]byte(spec))
		patchValue, patchErr := jsonops.Decode([]byte(patch))
		if specErr != nil || patchErr != nil {
			return
		}
		object, overlay := map[string]any{"apiVersion": "v1", "kind": "Pod", "spec": specValue}, map[string]any{"spec": patchValue}
		arguments := encode(t, []any{object, overlay})
		first, firstErr := StrategicMerge(fullBudget(), object, overlay, Options{})
		second, secondErr := StrategicMerge(fullBudget(), object, overlay, Options{})
		if (firstErr == nil) != (secondErr == nil) || !Equal(first, second) {
			t.Errorf("two runs differ: %v, %v and %v, %v", first, firstErr, second, secondErr)
		}
		if encode(t, []any{object, overlay}) != arguments {
			t.Error("an argument was modified")
		}
	})
}
