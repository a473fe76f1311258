package clusterpolicy

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func compileRule(t *testing.T, fields string) *eval.Program {
	t.Helper()
	spec, err := yaml.YAMLToJSON([]byte("rules: [{name: r, " + fields + "}]"))
	if err != nil {
		t.Fatal(err)
	}
	program := &eval.Program{}
	if problems := compilePolicy(eval.Source{Program: program, Spec: spec}); len(problems) > 0 {
		t.Fatalf("%s: %v", fields, problems)
	}
	return program
}

func TestTargetsAreNarrow(t *testing.T) {
	program := compileRule(t, `
  match: {resources: {kinds: [v1/Service], namespaces: [a, b]}},
  exclude: {any: [{resources: {namespaces: [b, "c*"]}}, {resources: {operations: [CONNECT]}}, {resources: {selector: {matchLabels: {skip: "yes"}}}}]},
  validate: {foreach: [{list: "request.object.spec.ports[]", deny: {}}]}`)
	want := []policy.Target{{
		Group: "*", Version: "v1", Kind: "Service",
		Operations: []policy.Operation{policy.Create, policy.Update},
		Namespaces: []string{"a", "b"}, ExceptNamespaces: []string{"b"},
		ObjectSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "skip", Operator: "NotIn", Values: []string{"yes"}}}},
	}}
	if diff := cmp.Diff(want, program.Rules[0].Targets); diff != "" {
		t.Error(diff)
	}
}

// A webhook that is narrower than its rule is a silent allow.
func TestTargetsAreNeverNarrowerThanTheRule(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	selectors := []string{`{matchLabels: {k: a}}`, `{matchLabels: {k: "a*"}}`, `{matchExpressions: [{key: k, operator: DoesNotExist}]}`, `{matchLabels: {k: a, j: b}}`}
	filter := func() string {
		return "{resources: {" + pick("kinds: [Pod],", "kinds: [Namespace, Node],", `kinds: ["*"],`, "kinds: [Pod/exec, Pod],") +
			pick("", "", "operations: [CREATE, CONNECT],") + pick("", "", "namespaces: [a],", `namespaces: [b, "a*"],`) +
			pick("", "", "selector: "+pick(selectors...)+",") + pick("", "", "namespaceSelector: "+pick(selectors...)) + "}}"
	}
	block := func() string { return "{" + pick("any", "all") + ": [" + filter() + pick("", ","+filter()) + "]}" }
	someLabels := func() map[string]any {
		return []map[string]any{nil, {"k": "a"}, {"k": "ab"}, {"k": "a", "j": "b"}}[random.IntN(4)]
	}
	applied := 0
	for range 400 {
		fields := "match: " + block() + ", exclude: " + block() + ", validate: {allowExistingViolations: false, deny: {}}"
		program := compileRule(t, fields)
		for range 40 {
			request, namespace := randomRequest(pick, someLabels()), map[string]any{"metadata": map[string]any{"labels": someLabels()}}
			env := &policy.Env{Namespace: func(string) map[string]any { return namespace }}
			run := &eval.Run{Context: t.Context(), Env: env, Request: request, Budget: budget.New(t.Context()), Policy: program, Rule: &program.Rules[0]}
			program.Evaluators[0].Evaluate(run)
			if len(run.Results) == 0 {
				continue
			}
			applied++
			if !slices.ContainsFunc(run.Rule.Targets, func(target policy.Target) bool { return webhookSends(t, target, request, namespace) }) {
				text, _ := json.Marshal([]any{request, namespace, run.Rule.Targets})
				t.Fatalf("%s\napplies, but no target covers: %s", fields, text)
			}
		}
	}
	if applied < 1000 {
		t.Errorf("only %d of the generated requests matched their rule", applied)
	}
}

func randomRequest(pick func(...string) string, labels map[string]any) *policy.Request {
	kind, name := pick("Pod", "Pod", "Namespace", "Node"), pick("a", "b", "ab")
	request := &policy.Request{
		Operation: policy.Operation(pick("CREATE", "UPDATE")),
		Kind:      schema.GroupVersionKind{Version: "v1", Kind: kind},
		Resource:  schema.GroupVersionResource{Version: "v1", Resource: map[string]string{"Pod": "pods", "Namespace": "namespaces", "Node": "nodes"}[kind]},
		Namespace: map[string]string{"Pod": pick("a", "b", "ab"), "Namespace": name}[kind],
		Object:    map[string]any{"metadata": map[string]any{"name": name, "labels": labels}},
	}
	if kind == "Pod" && pick("", "", "exec") != "" {
		request.Operation, request.Subresource, request.ParentKind, request.Object = policy.Connect, "exec", "Pod", map[string]any{}
	}
	return request
}

// webhookSends follows the API server's rules for namespaceSelector and objectSelector.
func webhookSends(t *testing.T, target policy.Target, request *policy.Request, namespace map[string]any) bool {
	selects := func(written *metav1.LabelSelector, object map[string]any) bool {
		selector, err := metav1.LabelSelectorAsSelector(written)
		if err != nil {
			t.Fatal(err)
		}
		return written == nil || object["metadata"] != nil && selector.Matches(jsonvalue.LabelsOf(object))
	}
	if shape := eval.ShapeOf(request); !shape.Fits(&target) || !selects(target.ObjectSelector, request.Object) {
		return false
	}
	if request.IsNamespace() {
		namespace = request.Object
	}
	return request.Namespace == "" || selects(target.NamespaceSelector, namespace) && !slices.Contains(target.ExceptNamespaces, request.Namespace) &&
		(len(target.Namespaces) == 0 || slices.Contains(target.Namespaces, request.Namespace))
}
