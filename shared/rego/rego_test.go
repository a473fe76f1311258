package rego

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// denies is a module with one rule for a kind, which may be a variable. Its body must bind message.
func denies(pkg Package, kind, body string) string {
	return fmt.Sprintf(`package %s
import data.k8s.matches
deny[{"id": "rule", "resource": {"kind": %s, "namespace": namespace, "name": name}, "resolution": {"message": message}}] {
	matches[[%[2]s, namespace, name, it]]
	%s
}`, pkg, kind, body)
}

func compiled(t *testing.T, modules Modules) *Bundle {
	t.Helper()
	bundle, problems := Compile(modules)
	if bundle == nil {
		t.Fatal(problems)
	}
	return bundle
}

// fakeCluster holds Pods and Namespaces, and may not read Secrets.
type fakeCluster struct{ reads []string }

func object(namespace, name string) map[string]any {
	return map[string]any{"metadata": map[string]any{"namespace": namespace, "name": name}, "ports": []any{int64(80)}}
}

func (f *fakeCluster) Read(_ context.Context, query policy.Query) (map[string]any, error) {
	f.reads = append(f.reads, query.Resource.Resource+"/"+query.Namespace+"/"+query.Name)
	stored := map[string][]map[string]any{"pods": {object("shop", "web"), object("shop", "db"), object("lab", "web")}, "namespaces": {object("", "shop")}}
	if query.Resource.Resource == "secrets" {
		return nil, errors.New("secrets are forbidden")
	}
	items := []any{}
	for _, item := range stored[query.Resource.Resource] {
		if namespace, name := identify(item); query.Namespace == "" || query.Namespace == namespace {
			items = append(items, item)
			if name == query.Name {
				return item, nil
			}
		}
	}
	if query.Name != "" {
		return nil, policy.ErrNotFound
	}
	return map[string]any{"items": items}, nil
}

func (f *fakeCluster) cluster() Cluster {
	return Cluster{Objects: f, Find: func(kind string) (schema.GroupVersionResource, bool, bool) {
		return schema.GroupVersionResource{Resource: kind}, kind != "namespaces", kind != "widgets"
	}}
}

func creation(kind, namespace, name string) Question {
	return Admit(&policy.Request{
		Operation: policy.Create, Resource: schema.GroupVersionResource{Resource: kind}, Namespace: namespace, Name: name, Object: map[string]any{"new": true},
	})
}

func answer(t *testing.T, bundle *Bundle, q Question, f *fakeCluster) string {
	violations, err := bundle.Ask(t.Context(), q, f.cluster())
	if err != nil {
		return Messages(violations) + " " + err.Error()
	}
	return Messages(violations)
}

func TestDataIsReadNoWiderThanAsked(t *testing.T) {
	for body, want := range map[string]string{
		`message := it.operation`: `["CREATE"] []`,
		`message := it.new`:       `["true"] []`,
		`message := data.kubernetes.pods[namespace][name].metadata`:    `[] []`,
		`message := data.kubernetes.namespaces[namespace].ports[0]`:    `["80"] [namespaces//shop]`,
		`message := data.kubernetes.pods.lab.gone`:                     `[] [pods/lab/gone]`,
		`message := data.kubernetes.pods["lab"]["../../secrets/a"]`:    `[] []`,
		`message := data.kubernetes.widgets[_]`:                        `[] []`,
		`message := {n | data.kubernetes.pods[namespace][n].metadata}`: `["[\"db\"]"] [pods/shop/]`,
		`message := {n | data.kubernetes.pods[n]}`:                     `["[\"lab\",\"shop\"]"] [pods//]`,
		`not data.kubernetes.secrets.shop.key; message := "absent"`:    `[] secrets are forbidden [secrets/shop/key]`,
	} {
		f, bundle := &fakeCluster{}, compiled(t, Modules{"a": denies(Admission, `"pods"`, body)})
		if got := fmt.Sprint(answer(t, bundle, creation("Pods", "Shop", " web"), f), " ", sets.List(sets.New(f.reads...))); got != want {
			t.Errorf("%s:\n got %s\nwant %s", body, got, want)
		}
	}
}

func TestMatchesSeesNamespacesAndURLs(t *testing.T) {
	bundle := compiled(t, Modules{
		"a": denies(Admission, `"namespaces"`, `message := it.name`),
		"b": denies(Authorization, `"None"`, `message := [name, it.spec.group, it.spec.groups]`),
		"c": `package admission
			deny[{"id": "two keys", "resource": {"kind": "namespaces", "name": name}, "resolution": {"message": operation}}] {
				operation := data.kubernetes.namespaces[name].operation
			}`,
	})
	for _, name := range []string{"lab", "default"} {
		if got := answer(t, bundle, creation("namespaces", name, name), &fakeCluster{}); got != `["`+name+`","CREATE"]` {
			t.Errorf("the Namespace %s: %s", name, got)
		}
	}
	q, err := Authorize(&authorizationv1.SubjectAccessReviewSpec{Groups: []string{"g"}, NonResourceAttributes: &authorizationv1.NonResourceAttributes{Path: "/Logs"}})
	if got := answer(t, bundle, q, &fakeCluster{}); err != nil || got != `["[\"/logs\",[\"g\"],[\"g\"]]"]` {
		t.Errorf("a URL: %s, %v", got, err)
	}
}

func TestCompileProblems(t *testing.T) {
	for source, want := range map[string]string{
		"": "[m:1: empty module]",
		denies(Admission, `"pods"`, `message := http.send({})`):               "[m:5: http.send is not supported: it can reach the network]",
		denies(Admission, `"pods"`, `message := net.lookup_ip_addr("")`):      "[m:5: net.lookup_ip_addr is not supported: it can reach the network]",
		denies(Admission, `"pods"`, `true`):                                   "[m:3: var message is unsafe]",
		denies(Admission, `"pods"`, `message := re_match("a", name)`):         "[]",
		"package admission\ndeny contains x if { some x in [] }":              "[]",
		"package admission\nimport future.keywords\ndeny[x] { x := 1 in [] }": "[]",
		"package a\n" + strings.Repeat("#", maxModuleBytes):                   "[m:1: the module is larger than the limit of 1 MiB]",
	} {
		if _, problems := Compile(Modules{"m": source}); fmt.Sprint(problems) != want {
			t.Errorf("%.200s:\n got %v\nwant %s", source, problems, want)
		}
	}
}

func TestOutline(t *testing.T) {
	pods := func(body string) string { return denies(Admission, `"pods"`, body+"; message := 1") }
	for source, want := range map[string]string{
		pods(`true`):                                       "[pods] [] [CREATE UPDATE] []",
		pods(`it.operation == "DELETE"`):                   "[pods] [] [CREATE DELETE UPDATE] []",
		pods(`matches[["pods", namespace, _, _]]`):         "[pods] [pods] [CREATE UPDATE] []",
		pods(`data.kubernetes.namespaces[namespace]`):      "[pods] [namespaces] [CREATE UPDATE] []",
		pods(`data.kubernetes.services[namespace][name]`):  "[pods] [services] [CREATE UPDATE] []",
		pods(`data.k8s.policymatches[_]`):                  "[pods] [policies] [CREATE UPDATE] []",
		denies(Admission, "kind", "message := 1"):          "[*] [] [CREATE UPDATE] []",
		denies(Admission, `"Pod"`, "message := 1"):         "[] [] [CREATE UPDATE] [m:3: the rule never applies: its kind must be a lower-case plural, such as pods]",
		"package admission\ndeny[\"no\"] { true }":         "[] [] [CREATE UPDATE] [m:2: the rule never applies: it must give an object with exactly the keys id, resource and resolution]",
		"package kubernetes.admission\ndeny[x] { x := 1 }": "[] [] [CREATE UPDATE] [m:2: deny decides only in the packages admission and authorization]",
	} {
		b := compiled(t, Modules{"m": source})
		if got := fmt.Sprint(sets.List(b.Denies[Admission]), sets.List(b.Reads), sets.List(b.Operations), b.Warnings); got != want {
			t.Errorf("%s:\n got %s\nwant %s", source, got, want)
		}
	}
}

func TestOwnMatchesRuleReplacesTheSuppliedOne(t *testing.T) {
	bundle := compiled(t, Modules{
		"a": denies(Admission, `"pods"`, "message := it"),
		"b": "package k8s\nmatches[[k, ns, n, \"own\"]] { data.kubernetes[k][ns][n] }",
	})
	if got := answer(t, bundle, creation("pods", "a", "b"), &fakeCluster{}); got != `["own"]` {
		t.Error(got)
	}
}

func TestEvaluationEndsWithItsContext(t *testing.T) {
	bundle := compiled(t, Modules{"a": denies(Admission, `"pods"`, `r := numbers.range(1, 2000); r[a]; r[b]; r[c]; a + b + c < 0; message := 1`)})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := bundle.Ask(ctx, creation("pods", "a", "b"), (&fakeCluster{}).cluster()); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestBrokenModules(t *testing.T) {
	const library = "package lib\nsay(x) = x"
	says := func(text string) string { return denies(Admission, `"pods"`, `message := data.lib.say("`+text+`")`) }
	services := denies(Admission, `"services"`, `message := "service"`)
	steps := []struct {
		name                    string
		modules                 Modules
		invalid, pods, services string
	}{
		{"broken from the start", Modules{"lib": library, "p": says(`"`), "s": services}, "p", `[] a module is invalid: p:5:`, `["service"]`},
		{"still broken", Modules{"lib": library, "p": says(`"`)}, "p", `[] a module is invalid: p:5:`, `[]`},
		{"repaired", Modules{"lib": library, "p": says("one")}, "", `["one"]`, `[]`},
		{"a broken edit", Modules{"lib": library, "p": says(`"`), "s": services}, "p", `["one"]`, `["service"]`},
		{"an edit that breaks its user", Modules{"a": "package a", "lib": "package lib", "p": says("one")}, "lib", `["one"]`, `[]`},
		{"a new broken module", Modules{"lib": library, "p": says("two"), "s": services + "}"}, "s", `["two"]`, `[]`},
		{"its library is deleted", Modules{"p": says("two")}, "p", `[] a module is invalid: p:5: undefined function data.lib.say`, `[]`},
		{"nothing is left", nil, "", `[]`, `[]`},
	}
	loader := Loader{RefuseNew: true}
	for _, step := range steps {
		bundle, problems := loader.Load(step.modules)
		var invalid strings.Builder
		for _, problem := range problems {
			invalid.WriteString(problem.Module)
		}
		pods, others := answer(t, bundle, creation("pods", "a", "b"), &fakeCluster{}), answer(t, bundle, creation("services", "a", "b"), &fakeCluster{})
		if invalid.String() != step.invalid || !strings.HasPrefix(pods, step.pods) || strings.Contains(pods, " ") != strings.Contains(step.pods, " ") || others != step.services {
			t.Errorf("%s: got %v, %s and %s", step.name, problems, pods, others)
		}
	}
}

func TestABrokenModuleStillGuardsWhatItNames(t *testing.T) {
	source := denies(Admission, `"pods"`, `it.operation == "DELETE"; it.subResource; message := "`)
	for _, saved := range []string{source, "\ufeff" + strings.ReplaceAll(source, "\n", "\r\n"), strings.Replace(source, "\n", "# ours\n", 1)} {
		bundle, _ := new(Loader).Load(Modules{"m": saved})
		got := answer(t, bundle, creation("pods", "a", "b"), &fakeCluster{})
		if !strings.Contains(got, "a module is invalid") || !bundle.Operations.Has(policy.Delete) || !bundle.Subresources {
			t.Errorf("%.30q: got %s and %+v", saved, got, bundle.Outline)
		}
	}
}

func TestEverySyntaxOfAHeadDenies(t *testing.T) {
	const element = `{"id": "rule", "resource": {"kind": "pods", "namespace": namespace, "name": name}, "resolution": {"message": operation}}`
	for _, head := range []string{"deny[%s]", "deny contains %s if", "deny[%s] if"} {
		source := "package admission\n" + fmt.Sprintf(head, element) + " { operation := data.kubernetes.pods[namespace][name].operation }"
		if got := answer(t, compiled(t, Modules{"m": source}), creation("pods", "a", "b"), &fakeCluster{}); got != `["CREATE"]` {
			t.Errorf("%s: got %s", head, got)
		}
	}
}

func TestResolve(t *testing.T) {
	patches := func(id string, paths ...string) Violation {
		var list []any
		for _, path := range paths {
			list = append(list, map[string]any{"path": path})
		}
		return Violation{ID: id, Resolution: map[string]any{"patches": list}}
	}
	for want, violations := range map[string][]Violation{
		`[] "" [map[path:/a] map[path:/b]]`: {patches("x", "/a"), patches("y", "/b")},
		`["y"] "" []`:                       {patches("x", "/a"), patches("y")},
		`[] "conflicting patches caused denied request: x and y both patch /a" []`: {patches("x", "/a"), patches("y", "/a")},
	} {
		remedy := Resolve(violations)
		if got := fmt.Sprintf("%s %q %v", Messages(remedy.Denials), remedy.Conflict, remedy.Patch); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
