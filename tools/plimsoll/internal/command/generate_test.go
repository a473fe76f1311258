package command_test

import (
	"fmt"
	"strings"
	"testing"
)

func configMap(metadata, data string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {" + metadata + "}\ndata: {" + data + "}\n"
}

func fromTemplate(lines ...string) string {
	return celPolicy("GeneratingPolicy", "p", "pods", fmt.Sprintf("generate: [{template: {interpolate: cel, value: %q}}]", strings.Join(lines, "\n")))
}

func TestRulesWriteOtherObjects(t *testing.T) {
	const to = "apiVersion: v1, kind: ConfigMap, namespace: out"
	namespaced := func(policy string) string { return strings.Replace(policy, "ClusterPolicy", "Policy", 1) }
	for name, test := range map[string]struct {
		policy string
		code   int
		says   []string
	}{
		"foreach": {
			clusterPolicy("p", `generate: {foreach: [{list: "['a', 'b', 'c']", preconditions: [{key: "{{element}}", operator: NotEquals, value: b}], `+to+`, name: "{{element}}-{{elementIndex}}"}]}`),
			0, []string{"generated ConfigMap/out/a-0, ConfigMap/out/c-2\n"},
		},
		"clone":           {clusterPolicy("p", "generate: {"+to+", name: copy, clone: {namespace: shop, name: one}}"), 0, []string{"generated ConfigMap/out/copy", "key: first"}},
		"missing source":  {clusterPolicy("p", "generate: {"+to+", name: copy, clone: {namespace: shop, name: none}}"), 1, []string{"the source ConfigMap shop/none is not found"}},
		"cloneList":       {clusterPolicy("p", "generate: {namespace: out, cloneList: {namespace: shop, kinds: [ConfigMap], selector: {matchLabels: {app: '{{request.name}}'}}}}"), 0, []string{"generated ConfigMap/out/two\n"}},
		"other namespace": {namespaced(clusterPolicy("p", "generate: {apiVersion: v1, kind: ConfigMap, name: a, namespace: '{{request.name}}'}")), 1, []string{`it cannot reach configmaps in "web"`}},
		"cluster scope":   {namespaced(clusterPolicy("p", "generate: {apiVersion: v1, kind: Namespace, name: a}")), 1, []string{"it cannot reach namespaces across the cluster"}},
		"targets": {
			clusterPolicy("p", `mutate: {targets: [{apiVersion: v1, kind: ConfigMap, namespace: "sh*", preconditions: [{key: "{{target.data.key}}", operator: Equals, value: first}]}],`,
				`  patchStrategicMerge: {data: {key: "{{@}}-{{request.object.metadata.name}}"}}}`),
			0, []string{"mutated ConfigMap/shop/one", "key: first-web", "pass: 1, fail: 0, warn: 0, error: 0, skip: 1"},
		},
		"empty target name": {clusterPolicy("p", `mutate: {targets: [{kind: ConfigMap, name: "{{request.object.none || ''}}"}], patchStrategicMerge: {data: {a: b}}}`), 1, []string{"the name is empty"}},
		"renamed target":    {clusterPolicy("p", `mutate: {targets: [{kind: ConfigMap, name: one}], patchStrategicMerge: {metadata: {name: other}}}`), 1, []string{"cannot change its target's"}},
		"target conditions": {
			celPolicy("MutatingPolicy", "p", "pods", `targetMatchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: ["*"], resources: [configmaps]}]}
  variables: [{name: app, expression: request.object.metadata.name}]
  targetMatchConditions: [{name: same, expression: "object.metadata.?labels.app.orValue('') == variables.app"}]
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {'by': variables.app + object.data.key}}"}}]`),
			0, []string{"by: websecond", "pass: 1, fail: 0, warn: 0, error: 0, skip: 1"},
		},
		"template": {
			fromTemplate("# (( no such thing ))", "apiVersion: v1", "kind: ConfigMap", "metadata:", `  name: (( object.metadata.name ))-((size(object.spec.containers)))`,
				`  labels: (( {"a": "b: ))"} ))`, `data: {text: '\((plain))', line: (( "x\nkind: Secret" ))}`, "---", "{apiVersion: v1, kind: Namespace, metadata: {name: b}}"),
			0, []string{"generated ConfigMap/web-1, Namespace/b", "a: 'b: ))'", "text: ((plain))", "line: |-"},
		},
		"placeholder in a key": {fromTemplate("{apiVersion: v1, kind: ConfigMap, (( 'a' )): b}"), 2, []string{"template.value: a key cannot hold a placeholder"}},
		"list within a string": {fromTemplate("{apiVersion: v1, kind: ConfigMap, metadata: {name: a-(( [1] ))}}"), 1, []string{"must give a string, a number or a bool"}},
		"generator elsewhere":  {requires("generator.Apply('a', [])"), 2, []string{"generator.Apply can be used only in a GeneratingPolicy"}},
	} {
		t.Run(name, func(t *testing.T) {
			files{
				"policy.yaml": test.policy, "pod.yaml": pod("name: web"),
				"existing.yaml": stream(configMap("name: one, namespace: shop", "key: first"), configMap("name: two, namespace: shop, labels: {app: web}", "key: second")),
			}.enter(t)
			run("apply policy.yaml -r pod.yaml --target-resource existing.yaml").has(t, test.code, test.says...)
		})
	}
}

func TestGeneratedObjectsAreComparedExplainedAndLinted(t *testing.T) {
	suite := func(expected string) string {
		return cliFile("Test", "policies: [policy.yaml]\nresources: [pod.yaml]\nresults: [{policy: p, rule: rule, result: pass, generatedResource: "+expected+"}]")
	}
	files{
		"policy.yaml": clusterPolicy("p", `generate: {apiVersion: v1, kind: ConfigMap, name: a, namespace: b, data: {data: {by: "{{request.userInfo.username || 'nobody'}}"}}}`),
		"pod.yaml":    pod("name: web"),
		"same.yaml":   configMap("name: a, namespace: b", "by: nobody"), "other.yaml": configMap("name: a, namespace: b", "by: ada"), "none.yaml": configMap("name: c", ""),
		"1.yaml": suite("same.yaml"), "2.yaml": suite("other.yaml"), "3.yaml": suite("none.yaml"),
	}.enter(t)
	run("test --strict 1.yaml").has(t, 0, "1 tests passed")
	run("test 2.yaml").has(t, 1, "the generated ConfigMap/b/a differs from other.yaml", "by: ada")
	run("test 3.yaml").has(t, 1, "none.yaml has no ConfigMap/b/a of v1")
	run("explain policy.yaml -r pod.yaml").has(t, 0, "generates ConfigMap/b/a\n")
	run("explain policy.yaml -r pod.yaml --all").has(t, 0, `object: {"apiVersion":"v1","data":{"by":"nobody"}`)
	run("lint policy.yaml").has(t, 0, `writes: ConfigMap "a" in namespace "b"`, "needs the admission request")
}
