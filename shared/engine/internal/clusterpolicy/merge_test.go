package clusterpolicy_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func TestAMergeGivesAPodAndItsControllerTheSameContainers(t *testing.T) {
	const containers = `containers: [{name: a, image: one, args: [u]}, {name: b, image: two, args: [v]}]`
	merge := func(element string) string { return `patchStrategicMerge: {spec: {containers: [` + element + `]}}` }
	for mutate, want := range map[string]string{
		merge(`{(name): "*", image: "r/{{ trim_prefix('{{@}}', 'r/') }}"}`):         `[{name: a, image: r/one, args: [u]}, {name: b, image: r/two, args: [v]}]`,
		merge(`{name: b, image: "{{ to_upper('{{@}}') }}"}`):                        `[{name: a, image: one, args: [u]}, {name: b, image: TWO, args: [v]}]`,
		merge(`{(image): "{{ @ }}", args: ["{{ @ }}", w]}`):                         `[{name: a, image: one, args: [u, w]}, {name: b, image: two, args: [v, w]}]`,
		merge(`{name: c, image: "{{ @ }}"}`):                                        `[{name: c, image: one}, {name: a, image: one, args: [u]}, {name: b, image: two, args: [v]}]`,
		`foreach: [{list: "['c', 'd']", ` + merge(`{name: "{{ element }}"}`) + `}]`: `[{name: c}, {name: d}, {name: a, image: one, args: [u]}, {name: b, image: two, args: [v]}]`,
		`foreach: [{list: request.object.spec.containers, order: Ascending, ` + merge(`{name: "{{ element.name }}", args: null, image: "{{ split('{{@}}', ':')[0] }}:1"}`) + `}]`: `[{name: a, image: "one:1"}, {name: b, image: "two:1"}]`,
	} {
		set := enginetest.Set(t, enginetest.PodRule("mutate: {"+mutate+"}"))
		for object, path := range map[string][]string{
			enginetest.Pod(containers): {"spec", "containers"},
			`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop}, spec: {template: {spec: {` + containers + `}}}}`: {"spec", "template", "spec", "containers"},
		} {
			after, results := set.Mutate(t.Context(), enginetest.Create(t, object), enginetest.NewCluster(t).Env())
			if got := jsonvalue.Get(after, path...); !patch.Equal(got, enginetest.Value(t, want)) {
				t.Errorf("%s at %s: got %v, %s", mutate, path, got, enginetest.Verdicts(results))
			}
		}
	}
}

type failingSchemas struct{ err error }

func (f failingSchemas) ConverterFor(context.Context, schema.GroupVersionKind) (managedfields.TypeConverter, error) {
	return nil, f.err
}

func mergeRule(kind, overlay string) string {
	return enginetest.ClusterPolicy(`rules: [{name: r, match: {resources: {kinds: [` + kind + `]}}, mutate: {patchStrategicMerge: ` + overlay + `}}]`)
}

func TestAMergeWithoutItsSchemaLosesNothing(t *testing.T) {
	const ship = `{apiVersion: example.com/v1, kind: Ship, metadata: {name: s}, crew: [{name: a}]}`
	away := errors.New("the store is away")
	for _, c := range []struct {
		object, overlay string
		err             error
		want            string
	}{
		{ship, `{crew: [{name: b}]}`, away, "error: failed to mutate: crew: finding the merge schema of Ship: the store is away"},
		{ship, `{crew: [{name: b}]}`, policy.ErrNotFound, "pass: mutated Ship/s"},
		{ship, `{crew: [{(name): a, rank: mate}]}`, away, "pass: mutated Ship/s"},
		{enginetest.Pod(`containers: [{name: a}]`), `{spec: {containers: [{name: b}]}}`, away, "pass: mutated Pod/web in namespace shop"},
	} {
		_, results := enginetest.Set(t, mergeRule("Ship, Pod", c.overlay)).Mutate(t.Context(), enginetest.Create(t, c.object), &policy.Env{Schemas: failingSchemas{c.err}})
		expect(t, c.overlay, enginetest.Verdicts(results), c.want)
	}
}

func TestMergesThatDifferFromKyvernosAreNoted(t *testing.T) {
	for _, c := range []struct{ kind, overlay, want string }{
		{"Pod", `{metadata: {labels: {a: b}}, spec: {tolerations: [{key: k}], volumes: [{<(emptyDir): {}}], containers: [{(name): "*", +(tty): true}]}}`, ""},
		{"Pod", `{spec: {volumes: [{name: v, emptyDir: {}}]}}`, ".spec.volumes[0].emptyDir: this empty object is written"},
		{"Pod", `{spec: {initContainers: [{(image): "a*", tty: true}]}}`, ".spec.initContainers: existing elements keep their order"},
		{"Pod", `{spec: {schedulingGates: [{name: a}]}}`, ".spec.schedulingGates: this list is merged, and"},
		{"Pod", `{spec: {volumes: [{name: a, +(x): 1}]}}`, ".spec.volumes: an element with an anchor and a name"},
		{"Pod", `{spec: {containers: [{(name): "*", image: "r/{{ @ }}"}]}}`, ".spec.containers: {{ @ }} reads the element"},
		{"HorizontalPodAutoscaler", `{metadata: {finalizers: [a]}}`, ".metadata.finalizers: this list is merged, and"},
		{"example.com/v1/Service", `{spec: {ports: [{port: 1}]}}`, ".spec.ports: this list is merged if"},
		{"Ship", `{crew: [{(name): a, rank: mate}]}`, ".crew: the elements that fit are patched"},
	} {
		notes := enginetest.Compile(t, mergeRule(c.kind, c.overlay)).Info().Differences
		if c.want == "" && len(notes) > 0 || c.want != "" && (len(notes) != 1 || !strings.HasPrefix(notes[0], "spec.rules[0].mutate.patchStrategicMerge"+c.want)) {
			t.Errorf("%s: got %q, want %q", c.overlay, notes, c.want)
		}
	}
}
