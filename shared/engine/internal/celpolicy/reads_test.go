package celpolicy_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/proptest"
)

func describeReads(queries []policy.Query) string {
	var lines []string
	for _, q := range queries {
		lines = append(lines, fmt.Sprintf("%s %s/%s?%s %v", q.Resource.Resource, q.Namespace, q.Name, q.LabelSelector, q.Fields))
	}
	return strings.Join(lines, "; ")
}

func TestReads(t *testing.T) {
	const variables = `
variables:
- {name: where, expression: "'shop'"}
- {name: limits, expression: "resource.Get('v1', 'configmaps', variables.where, 'limits')"}
`
	const get, list = "resource.Get('v1', 'configmaps', 'shop', 'limits')", "resource.List('v1', 'configmaps', '')"
	for expression, want := range map[string]string{
		"true": "",
		get + ".data.team == " + get + "['data'].?containers.orValue('')":                                       "configmaps shop/limits? [[data team]]; configmaps shop/limits? [[data containers]]",
		"has(variables.limits.data.team) && variables.limits.kind != ''":                                        "configmaps shop/limits? [[data team] [kind]]",
		"object.kind in variables.limits.data":                                                                  "configmaps shop/limits? [[data]]",
		"variables.limits.data.all(k, true)":                                                                    "configmaps shop/limits? [[data]]",
		"variables.limits.data[object.kind] == '' || true":                                                      "configmaps shop/limits? [[data]]",
		"variables.limits != null":                                                                              "configmaps shop/limits? []",
		"dyn(variables).limits.kind != ''":                                                                      "configmaps shop/limits? []",
		list + ".items.size() > 0":                                                                              "configmaps /? [[metadata name]]",
		list + ".items.orValue([]).filter(c, has(c.data)).exists(c, c.metadata.name == 'a')":                    "configmaps /? [[data] [metadata name]]",
		"resource.List('v1', 'configmaps', 'shop', {'use': 'limit'}).items[0].kind != ''":                       "configmaps shop/?use=limit [[kind]]",
		"resource.List('v1', 'configmaps', request.namespace, {'use': object.kind}).items.all(c, c.kind != '')": "configmaps /? [[kind] [metadata labels]]",
		"resource.List('v1', object.kind, '').items == []":                                                      "",
		"resource.List('v1', 'secrets', '').items == []":                                                        "",
		"namespaceObject.metadata.name != ''":                                                                   "namespaces /? []",
	} {
		spec := checking(expression)
		if strings.Contains(expression, "variables") {
			spec += variables
		}
		p, c := compile(t, "ValidatingPolicy", "p", spec), newCluster(t)
		if got := describeReads(p.Info().Reads); got != want {
			t.Errorf("%s\ngot  %s\nwant %s", expression, got, want)
		}
		validate(creating(t, pod), c.env(), p)
		if want != "" {
			expectCovered(t, p, c.queries)
		}
	}

	namespaced := compile(t, "NamespacedValidatingPolicy", "shop/p",
		"matchConstraints: {namespaceSelector: {matchLabels: {a: b}}, resourceRules: ["+podRule+"]}\n"+
			`validations: [{expression: "has(resource.Get('v1', 'configmaps', 'limits').data)"}]`)
	if got, want := describeReads(namespaced.Info().Reads), "namespaces /shop? [[metadata labels]]; configmaps shop/limits? [[data]]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func expectCovered(t tester, p *engine.Policy, asked []policy.Query) {
	t.Helper()
	if len(asked) == 0 {
		t.Fatalf("nothing was read")
	}
	for _, query := range asked {
		if !slices.ContainsFunc(p.Info().Reads, func(read policy.Query) bool { return read.Covers(query) }) {
			t.Fatalf("%s is not covered by %s", describeReads([]policy.Query{query}), describeReads(p.Info().Reads))
		}
	}
}

// expand picks a template and fills each $ with a smaller expression, down to leaves.
func expand(t *rapid.T, templates, leaves []string, depth int) string {
	if depth == 0 {
		return rapid.SampledFrom(leaves).Draw(t, "leaf")
	}
	parts := strings.Split(rapid.SampledFrom(templates).Draw(t, "template"), "$")
	for i := range parts[1:] {
		parts[i] += "dyn(" + expand(t, templates, leaves, depth-1-rapid.IntRange(0, depth-1).Draw(t, "shallower")) + ")"
	}
	return strings.Join(parts, "")
}

func TestProjectionNeverChangesAResult(t *testing.T) {
	leaves := []string{"variables.one", "variables.all.items", "variables.all.items[0]", "variables.all", "x", "x.data", "x.metadata"}
	templates := []string{
		"$.data", "$.metadata", "$.?data.orValue({})", "$.?data.?team.orValue('none')", "$.name", "$['containers']", "$[1]", "$[$]", "has($.data)",
		"has($.team)", "$.size()", "$.map(x, $)", "$.filter(x, has(x.data))", "$.exists(x, $ == $)", "$.transformList(i, x, $)", "[$]", "$ + $",
		"cel.bind(x, $, $)", "has($.data) ? $ : $", "{'data': $}", "'team' in $", "$.?nope.orValue($)", "[?$.?data]",
	}
	proptest.Check(t, func(t *rapid.T) {
		for i := range 5 {
			shown := "json.marshal(cel.bind(x, variables.one, " + expand(t, templates, leaves, 3) + "))"
			annotations := []any{map[string]any{"key": fmt.Sprint(i), "valueExpression": shown}}
			p := compile(t, "ValidatingPolicy", "p", onPods+"auditAnnotations: "+encode(annotations)+`
variables:
- {name: one, expression: "resource.Get('v1', 'configmaps', 'shop', 'limits')"}
- {name: all, expression: "resource.List('v1', 'configmaps', '')"}`)
			whole, projected := newCluster(t), newCluster(t)
			projected.projects = true
			want, got := validate(creating(t, pod), whole.env(), p)[0], validate(creating(t, pod), projected.env(), p)[0]
			if got.Outcome != want.Outcome || encode(got.Detail) != encode(want.Detail) {
				t.Fatalf("%s reads %s\nprojected: %s %s\nwhole: %s %s",
					shown, describeReads(p.Info().Reads), got.Message, encode(got.Detail), want.Message, encode(want.Detail))
			}
		}
	})
}

type fixedList map[string]any

func (l fixedList) Read(context.Context, policy.Query) (map[string]any, error) { return l, nil }

func TestLookupByKeyDoesNotGrowWithTheData(t *testing.T) {
	set := engine.NewSet([]*engine.Policy{compile(t, "ValidatingPolicy", "p", checking(`
		'n7' in globalContext.Get('nodes') && globalContext.Get('nodes')['n7'].ready &&
		cel.bind(items, resource.List('v1', 'nodes', '').items, items != [] && items[7].ready)`))})
	request := creating(t, pod)
	bytesWith := func(count int) uint64 {
		byName, items := map[string]any{}, make([]any, count)
		for i := range items {
			items[i] = map[string]any{"ready": true}
			byName[fmt.Sprint("n", i)] = items[i]
		}
		env := &policy.Env{Objects: fixedList{"items": items}, Globals: map[string]any{"nodes": byName}}
		return allocated(func() { expect(t, set.Validate(t.Context(), request, env), "pass: success") })
	}
	// Pools that the collector empties make the counts differ a little. A copy would take megabytes.
	if few, many := bytesWith(100), bytesWith(50_000); many > few+32<<10 {
		t.Errorf("allocated %d bytes with 100 objects and %d with 50,000", few, many)
	}
}
