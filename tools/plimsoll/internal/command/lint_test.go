package command_test

import (
	"strings"
	"testing"
)

func TestLint(t *testing.T) {
	files{
		"a-good.yaml":   passesIf("cm.data.most", "one", "context: [{name: cm, configMap: {name: limits, namespace: shop}}]"),
		"b-twice.yaml":  stream(needsTeam(), needsTeam()),
		"c-typo.yaml":   strings.NewReplacer("pattern", "patern", "needs-team", "typo").Replace(needsTeam()),
		"d-signed.yaml": verifies(),
		"e-broken.yaml": "a: [\n",
		"f-pod.yaml":    pod("name: web"),
	}.enter(t)
	run("lint .").is(t, 1, `
OK ClusterPolicy p (a-good.yaml:1)
  caches: configmaps "limits" in namespace "shop", only data, metadata
OK ClusterPolicy needs-team (b-twice.yaml:1)
OK ClusterPolicy needs-team (b-twice.yaml:10)
  warning: in a cluster it would replace its namesake at b-twice.yaml:1
INVALID ClusterPolicy typo (c-typo.yaml:1)
  c-typo.yaml:8: spec.rules[0].validate.patern: unknown field
UNSUPPORTED ClusterPolicy signed (d-signed.yaml:1)
  d-signed.yaml:8: spec.rules[0].validate.manifests: manifest verification is not supported
INVALID e-broken.yaml
  e-broken.yaml:1: did not find expected node content

3 ok, 2 invalid, 1 unsupported, 1 warning
`, "")
	runWithInput("lint - -o json", verifies()).is(t, 1, `
[
  {
    "file": "<stdin>",
    "line": 1,
    "kind": "ClusterPolicy",
    "namespace": "",
    "name": "signed",
    "status": "unsupported",
    "problems": [
      {
        "file": "<stdin>",
        "line": 8,
        "field": "spec.rules[0].validate.manifests",
        "message": "manifest verification is not supported",
        "unsupported": true
      }
    ],
    "warnings": [],
    "differences": [],
    "caches": []
  }
]
`, "")
	run("lint b-twice.yaml").has(t, 0)
	run("lint b-twice.yaml --strict").has(t, 1)
	run("lint f-pod.yaml").is(t, 2, "", "error: no policy found in f-pod.yaml\n")
}

func TestLintSaysWhereTheAnswerCanDifferFromKyvernos(t *testing.T) {
	const note = "spec.rules[0].validate: an update may keep a violation but not add one, and Kyverno allows any update of an object that already fails"
	files{"a.yaml": stream(needsTeam(), clusterPolicy("baseline", "validate: {failureAction: Enforce, podSecurity: {level: baseline}}"))}.enter(t)
	run("lint . --strict").is(t, 0, `
OK ClusterPolicy needs-team (a.yaml:1)
OK ClusterPolicy baseline (a.yaml:10)
  differs from Kyverno: `+note+`

2 ok, 0 invalid, 0 unsupported, 0 warnings; 1 policy can get another answer than under Kyverno
`, "")
	run("lint . --strict -o json").has(t, 0, `"differences": [],`, "\"differences\": [\n      \""+note)
}

func TestLintAuthorizationAndRego(t *testing.T) {
	const authorization = "apiVersion: plimsoll.io/v1\nkind: AuthorizationPolicy\nmetadata: {name: p}\nspec:\n  rules:\n" +
		"    - {name: r, match: {resources: [secrets]}, deny: \"request.usr == ''\"}\n"
	files{
		"a.yaml":      authorization,
		"b.rego":      "\ufeffpackage admission\r\ndeny[x] { x := data.kubernetes.services[_][_] }\r\n",
		"b_test.rego": "not for us",
		"c.rego":      "package admission\n\ndeny[x] { x := http.send({}) }\n",
		"d.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: old, namespace: opa, labels: {openpolicyagent.org/policy: rego}}\n" +
			"data: {main: \"package main\\ndeny[1] { true }\"}\n",
	}.enter(t)
	run("lint .").is(t, 1, `
INVALID AuthorizationPolicy p (a.yaml:1)
  a.yaml:6: spec.rules[0].deny: undefined field 'usr' (line 1, column 8 of the expression)
OK Rego (b.rego:1)
  caches: all services, whole
INVALID Rego (c.rego:1)
  c.rego:3: http.send is not supported: it can reach the network
OK Rego opa/old (d.yaml:1)
  warning: opa/old/main:2: deny decides only in the packages admission and authorization

2 ok, 2 invalid, 0 unsupported, 1 warning
`, "")
}
