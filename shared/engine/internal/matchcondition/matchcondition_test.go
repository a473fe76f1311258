package matchcondition

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/apiserver/pkg/cel/library"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/shared/proptest"
)

// apiServer returns the CEL of the oldest Kubernetes that the chart allows.
func apiServer(t *testing.T) *cel.Env {
	t.Helper()
	env, err := environment.MustBaseEnvSet(version.MajorMinor(1, 28)).NewExpressionsEnv().Extend(
		cel.Variable("object", cel.DynType), cel.Variable("oldObject", cel.DynType), cel.Variable("request", cel.DynType),
		cel.Variable("authorizer", library.AuthorizerType))
	if err != nil {
		t.Fatal(err)
	}
	return env
}

func evaluate(env *cel.Env, expression string, variables map[string]any) (bool, error) {
	checked, problems := env.Compile(expression)
	if problems.Err() != nil {
		return false, problems.Err()
	}
	program, err := env.Program(checked)
	if err != nil {
		return false, err
	}
	value, _, err := program.Eval(variables)
	if _, isBool := value.(types.Bool); err == nil && !isBool {
		err = fmt.Errorf("got %v", value)
	}
	return value == types.True, err
}

func review(t *testing.T, object string) map[string]any {
	t.Helper()
	var variables map[string]any
	if err := yaml.Unmarshal([]byte(`{oldObject: null, object: `+object+`, request: {
		namespace: dns, operation: CREATE, userInfo: {username: oncall, groups: [sre, "system:authenticated"]}}}`), &variables); err != nil {
		t.Fatal(err)
	}
	return variables
}

func unless(expression string, view View) string {
	return Unless([]admissionv1.MatchCondition{{Expression: expression}}, view)
}

func TestTheAPIServerCanApplyUsualConditions(t *testing.T) {
	env, variables := apiServer(t), review(t, `{metadata: {name: coredns, labels: {k8s-app: kube-dns}}, spec: {hostNetwork: true, containers: [{image: dns}]}}`)
	for expression, excluded := range map[string]bool{
		`request.userInfo.username != 'oncall'`:                                            true,
		`request.userInfo.username != 'other'`:                                             false,
		`!('sre' in request.userInfo.groups)`:                                              true,
		`!request.userInfo.groups.exists(g, g.startsWith('sr'))`:                           true,
		`request.userInfo.groups.all(object, object != 'sre')`:                             true,
		`!(request.namespace in ['dns', 'cni'])`:                                           true,
		`!object.metadata.name.matches('^core')`:                                           true,
		`object.metadata.labels['k8s-app'] != 'kube-dns'`:                                  true,
		`object.metadata.?labels[?'k8s-app'].orValue('') != 'kube-dns'`:                    true,
		`object.metadata.?annotations.enforce.orValue('') == 'true'`:                       true,
		`has(object.metadata.annotations) && 'enforce' in object.metadata.annotations`:     true,
		`'enforce' in object.metadata.?annotations.orValue({})`:                            true,
		`!object.spec.hostNetwork`:                                                         true,
		`object.spec.containers.exists(c, c.image != 'dns')`:                               true,
		`oldObject != null`:                                                                true,
		`resource.Get('v1', 'pods', 'a', 'b') != null && request.operation == 'UPDATE'`:    true,
		`resource.Get('v1', 'pods', 'a', 'b') != null || request.operation == 'UPDATE'`:    false,
		`object.metadata.annotations['missing'] == 'is an error, which admission reports'`: false,
		`request.uid == 'unknown to the API server'`:                                       false,
	} {
		got := false
		if rewritten := unless(expression, View{}); rewritten != "" {
			var err error
			if got, err = evaluate(env, rewritten, variables); err != nil {
				t.Errorf("%s became %s: %v", expression, rewritten, err)
			}
		}
		if got != excluded {
			t.Errorf("%s: excluded is %t", expression, got)
		}
	}
	const check = `!authorizer.group('').resource('pods').check('breakglass').allowed()`
	if _, problems := env.Compile(unless(check, View{})); problems.Err() != nil {
		t.Error(problems.Err())
	}
}

func TestConditionsOfAControllerReadItsTemplate(t *testing.T) {
	env := apiServer(t)
	variables := review(t, `{metadata: {name: web, namespace: dns, labels: {app: outer}}, spec: {template: {metadata: {labels: {app: inner}}}}}`)
	for _, expression := range []string{
		`object.metadata.labels.app != 'inner'`, `object.metadata.?labels.app.orValue('') != 'inner'`, `object['metadata'].labels.app != 'inner'`,
		`object.metadata.name != 'web'`, `object.metadata.namespace != 'dns'`,
	} {
		if excluded, err := evaluate(env, unless(expression, View{Template: []string{"spec", "template"}}), variables); !excluded {
			t.Errorf("%s does not exclude the controller: %v", expression, err)
		}
	}
	for _, expression := range []string{`object.kind == 'Pod'`, `has(object.metadata.ownerReferences)`, `!('status' in object)`} {
		if rewritten := unless(expression, View{Template: []string{"spec", "template"}}); rewritten != "" {
			t.Errorf("%s is about the Pod, and became %s", expression, rewritten)
		}
	}
}

func TestARewrittenConditionNeverFailsAndNeverExcludesAMatch(t *testing.T) {
	env := apiServer(t)
	field := rapid.SampledFrom([]string{
		"object.spec.a", "object.spec.a.b", "object.spec['a']", "object.spec.?a.b.orValue('x')", "object.?spec.?a.orValue([])", "oldObject.spec",
		"object.metadata.labels.a", "request.userInfo.groups", "request.name", "request.?name.orValue('')", "request.userInfo.groups.a", "object",
	})
	test := rapid.SampledFrom([]string{
		"% == 'x'", "% != 1", "% == null", "'x' in %", "% in ['x', 'y']", "%.startsWith('x')", "%.matches('x$')", "dyn(%)", "%",
		"%.exists(e, e == 'x')", "%.all(e, e.b.endsWith('x'))", "%.exists(e, !has(e.b))", "has(%.b)", "%.?b.hasValue()", "size(%) > 1",
	})
	value := rapid.SampledFrom([]string{"null", "x", "1", "true", "[]", "[x]", "[{b: x}, [x], z]", "{}", "{b: x}", "{b: [x]}", "{x: 1}"})
	var condition func(t *rapid.T, depth int) string
	condition = func(t *rapid.T, depth int) string {
		switch shape := rapid.IntRange(0, 3).Draw(t, "shape"); {
		case shape == 0 || depth == 0:
			return strings.Replace(test.Draw(t, "test"), "%", field.Draw(t, "field"), 1)
		case shape == 1:
			return "!(" + condition(t, depth-1) + ")"
		default:
			return "(" + condition(t, depth-1) + []string{" && ", " || "}[shape-2] + condition(t, depth-1) + ")"
		}
	}
	excluded := 0
	proptest.Check(t, func(r *rapid.T) {
		for range 3 {
			expression := condition(r, 2)
			variables := review(t, "{metadata: {name: n}, spec: {a: "+value.Draw(r, "value")+"}}")
			rewritten := unless(expression, View{})
			if _, problems := env.Compile(expression); problems.Err() != nil || rewritten == "" {
				continue
			}
			got, err := evaluate(env, rewritten, variables)
			if err != nil {
				r.Fatalf("%s became %s: %v", expression, rewritten, err)
			}
			if !got {
				continue
			}
			excluded++
			if holds, err := evaluate(env, expression, variables); holds || err != nil {
				r.Fatalf("%s gives %t, %v, and %s excludes the request", expression, holds, err, rewritten)
			}
		}
	})
	if excluded == 0 {
		t.Error("no request was excluded")
	}
}
