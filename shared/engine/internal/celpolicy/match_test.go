package celpolicy_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func TestMatchConstraints(t *testing.T) {
	rule := func(fields string) string {
		return `{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], ` + fields + "}"
	}
	only := func(fields string) string { return "resourceRules: [" + rule(fields) + "]" }
	all := only(`resources: ["*"]`) + ", "
	with := func(text string, change func(*policy.Request)) *policy.Request {
		request := creating(t, text)
		change(request)
		return request
	}
	var (
		created   = creating(t, pod)
		node      = creating(t, "{apiVersion: v1, kind: Node, metadata: {name: a}}")
		namespace = with("{apiVersion: v1, kind: Namespace, metadata: {name: new, labels: {stage: test}}}", func(r *policy.Request) { r.Namespace = "new" })
		status    = with(pod, func(r *policy.Request) { r.Subresource = "status" })
		deleted   = with(pod, func(r *policy.Request) { r.Operation, r.Object, r.OldObject = policy.Delete, nil, r.Object })
		relabeled = with(pod, func(r *policy.Request) { r.Operation, r.Object, r.OldObject = policy.Update, node.Object, r.Object })
		converted = with(pod, func(r *policy.Request) { r.RequestResource = r.Resource.GroupResource().WithVersion("v0") })
	)
	for name, tc := range map[string]struct {
		constraints string
		request     *policy.Request
		matches     bool
	}{
		"star leaves out subresources": {only(`resources: ["*"]`), status, false},
		"named subresource":            {only(`resources: [pods/status]`), status, true},
		"subresource is not parent":    {only(`resources: [pods/status]`), created, false},
		"everything":                   {only(`resources: ["*/*"]`), created, true},
		"no partial wildcard":          {only(`resources: ["po*"]`), created, false},
		"name":                         {only(`resources: [pods], resourceNames: [web]`), created, true},
		"other name":                   {only(`resources: [pods], resourceNames: [db]`), created, false},
		"cluster scope":                {only(`resources: ["*"], scope: Cluster`), created, false},
		"a Namespace is cluster-wide":  {only(`resources: ["*"], scope: Cluster`), namespace, true},
		"operation":                    {"resourceRules: [" + podRule + "]", deleted, false},
		"equivalent":                   {"resourceRules: [" + podRule + "]", converted, true},
		"exact":                        {"matchPolicy: Exact, resourceRules: [" + podRule + "]", converted, false},
		"excluded":                     {all + "excludeResourceRules: [" + rule(`resources: [pods], resourceNames: [web]`) + "]", created, false},
		"other excluded":               {all + "excludeResourceRules: [" + rule(`resources: [pods], resourceNames: [db]`) + "]", created, true},
		"labels":                       {all + "objectSelector: {matchLabels: {app: db}}", created, false},
		"labels on delete":             {all + "objectSelector: {matchLabels: {app: web}}", deleted, true},
		"labels being removed":         {all + "objectSelector: {matchLabels: {app: web}}", relabeled, true},
		"no old labels on create":      {all + "objectSelector: {matchExpressions: [{key: app, operator: DoesNotExist}]}", created, false},
		"namespace labels":             {all + "namespaceSelector: {matchLabels: {stage: live}}", created, true},
		"other namespace labels":       {all + "namespaceSelector: {matchLabels: {stage: test}}", created, false},
		"a Namespace's own labels":     {all + "namespaceSelector: {matchLabels: {stage: live}}", namespace, false},
		"no namespace to select":       {all + "namespaceSelector: {matchLabels: {stage: live}}", node, true},
	} {
		t.Run(name, func(t *testing.T) {
			p := compile(t, "ValidatingPolicy", "p", refusing+"matchConstraints: {"+tc.constraints+"}")
			if got := summary(validate(tc.request, newCluster(t).env(), p)); (got == "fail: refused") != tc.matches || !tc.matches && got != "" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestUnknownNamespaceIsAnError(t *testing.T) {
	p := compile(t, "ValidatingPolicy", "p", "matchConstraints: {namespaceSelector: {matchLabels: {a: b}}, resourceRules: ["+podRule+"]}")
	for _, text := range []string{pod, deployment} {
		expect(t, validate(creating(t, text), (&cluster{}).env(), p), `error: reading Namespace "shop": namespaces "shop" not found`)
	}
}

func TestTargets(t *testing.T) {
	got := compile(t, "NamespacedMutatingPolicy", "shop/p", `
matchConstraints:
  namespaceSelector: {}
  objectSelector: {matchLabels: {a: b}}
  resourceRules:
  - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, deployments/scale], operations: [UPDATE, DELETE]}
  - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: ["*"], scope: Cluster}`).Info().Rules
	target := policy.Target{
		Group: "apps", Version: "v1", Resource: "deployments", Operations: []policy.Operation{policy.Update}, Scope: policy.Namespaced,
		Namespaces: []string{"shop"}, ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"a": "b"}},
	}
	scale := target
	scale.Subresource = "scale"
	if diff := cmp.Diff([]policy.Rule{{Type: policy.Mutate, Targets: []policy.Target{target, scale}}}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAutogenCoverage(t *testing.T) {
	for spec, want := range map[string]string{
		onPods: "daemonsets deployments jobs replicasets statefulsets cronjobs",
		onPods + "autogen: {podControllers: {controllers: [cronjobs]}}":                                       "cronjobs",
		onPods + "autogen: {podControllers: {controllers: []}}":                                               "",
		strings.Replace(onPods, "[pods]", "[pods, services]", 1):                                              "",
		strings.Replace(onPods, "[pods]", "[pods], resourceNames: [a]", 1):                                    "",
		strings.Replace(onPods, "{resourceRules", "{objectSelector: {matchLabels: {a: b}}, resourceRules", 1): "",
	} {
		var covered []string
		for _, rule := range compile(t, "ValidatingPolicy", "p", spec).Info().Rules[1:] {
			for _, target := range rule.Targets {
				covered = append(covered, target.Resource)
			}
		}
		if got := strings.Join(covered, " "); got != want {
			t.Errorf("%s\ngot %q, want %q", spec, got, want)
		}
	}
}

func TestAutogenShowsTheTemplate(t *testing.T) {
	p := compile(t, "ValidatingPolicy", "p", onPods+`
validations:
- expression: "false"
  messageExpression: >-
    [object.kind, object.metadata.namespace, object.metadata.?labels.owner.orValue('-'), object.spec.containers[0].image,
     request.object.spec.containers[0].name, oldObject == null ? '-' : oldObject.spec.containers[0].image].join(' ')`)
	expect(t, validate(creating(t, cronJob), &policy.Env{}, p), "fail: Pod shop - report task -")
	update := creating(t, deployment)
	update.Operation, update.OldObject = policy.Update, object(t, strings.Replace(deployment, "image: web", "image: old", 1))
	expect(t, validate(update, &policy.Env{}, p), "fail: Pod shop template web app old")
}

func TestAutogenIgnoresSpelling(t *testing.T) {
	for expression, want := range map[string]string{
		"object.metadata.labels.owner":                                    "template",
		"request.object.metadata.labels.owner":                            "template",
		"string(has(object.spec.containers))":                             "true",
		"object.?metadata.labels.owner.value()":                           "template",
		"object['metadata'].name":                                         "web",
		"string(object.?spec.template.hasValue())":                        "false",
		"[object].map(o, o.metadata.labels.owner)[0]":                     "template",
		"object.spec.containers.map(object, string(has(object.spec)))[0]": "false",
	} {
		checks := "[{expression: \"variables.v == ''\", messageExpression: " + encode(expression) + "}]"
		variables := "variables: [{name: v, expression: " + encode(expression) + "}]"
		modern := compile(t, "ValidatingPolicy", "p", onPods+variables+"\nvalidations: "+checks)
		classic := compile(t, "ClusterPolicy", "p",
			"rules: [{name: r, match: {resources: {kinds: [Pod]}}, validate: {cel: {"+variables+", expressions: "+checks+"}}}]")
		expect(t, validate(creating(t, deployment), &policy.Env{}, modern, classic), "fail: "+want+"\nfail: "+want)
	}
}
