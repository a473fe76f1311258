package engine_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func knownScopes(kind policy.Target) policy.Scope {
	return map[string]policy.Scope{"Secret": policy.Namespaced, "Node": policy.Cluster}[kind.Kind]
}

func TestSlipsCompileAndAreRefusedWhenWritten(t *testing.T) {
	const (
		pods   = `match: {resources: {kinds: [Pod]}}, `
		deny   = `validate: {deny: {}}`
		patch  = `patchStrategicMerge: {data: {a: b}}`
		onPods = `{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}`
		checks = `validations: [{expression: "true"}], `
	)
	document := func(apiVersion, kind, spec string) string {
		return fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: p, namespace: shop}, spec: {%s}}`, apiVersion, kind, spec)
	}
	with := func(settings, rule string) string {
		return document("kyverno.io/v1", "ClusterPolicy", settings+`rules: [{name: r, `+rule+`}]`)
	}
	rule := func(fields string) string { return with("", fields) }
	local := func(fields string) string {
		return document("kyverno.io/v1", "Policy", `rules: [{name: r, `+fields+`}]`)
	}
	cel := func(kind, spec string) string { return document("policies.kyverno.io/v1", kind, spec) }
	exception := func(spec string) string {
		return document("kyverno.io/v2", "PolicyException", `exceptions: [{policyName: p, ruleNames: [r]}], `+spec)
	}
	ifOperation := func(key, value string) string {
		return rule(pods + `validate: {foreach: [{list: request.object, deny: {conditions: [{key: "{{ ` + key + ` }}", operator: AnyIn, value: ` + value + `}]}}]}`)
	}
	makes := func(fields string) string { return pods + `generate: {apiVersion: v1, name: a, ` + fields + `}` }
	// An empty want means that there is nothing to say.
	for _, c := range []struct{ document, want string }{
		{with("admission: false, background: false, ", pods+deny), "spec.admission: Forbidden: admission and background are both off"},
		{with("admission: false, ", pods+`mutate: {`+patch+`}`), "only a policy whose rules all validate"},
		{with("admission: false, ", pods+deny), ""},
		{with("generateExistingOnPolicyUpdate: true, ", makes("kind: Node")), "use generateExisting"},
		{with("mutateExistingOnPolicyUpdate: true, ", pods+`mutate: {`+patch+`}`), "only by a rule with mutate.targets"},
		{rule(pods + `mutate: {mutateExistingOnPolicyUpdate: true, ` + patch + `}`), "only by a rule with mutate.targets"},
		{with("validationFailureActionOverrides: [{action: Audit, namespaces: [a]}, {action: Enforce, namespaces: [b, a]}], ", pods+deny), `"a" is already listed`},

		{rule(pods + `exclude: {clusterRoles: [admin]}, ` + deny), "exclude.clusterRoles: Forbidden: invalid variable used"},
		{with("background: false, ", pods+`exclude: {clusterRoles: [admin]}, `+deny), ""},
		{rule(pods + `validate: {pattern: {a: "x-{{ serviceAccountName }}"}}`), "pattern.a: Forbidden: variable {{serviceAccountName}} is not allowed"},
		{rule(pods + `validate: {pattern: {a: "{{ request.object.spec.serviceAccountName }}"}}`), ""},
		{exception(`match: {any: [{subjects: [{kind: User, name: ann}]}]}`), "set spec.background to false"},
		{exception(`background: false, match: {any: [{subjects: [{kind: User, name: ann}]}]}`), ""},
		{rule(`match: {any: [{resources: {kinds: [Pod]}}], subjects: [{kind: User, name: ann}]}, ` + deny), "match.subjects: Forbidden: it would be ignored"},
		{with("background: false, ", `match: {roles: [editor]}, `+deny), "write a role as namespace:name"},
		{with("background: false, ", `match: {clusterRoles: ["dev-*"]}, `+deny), "take no wildcards"},
		{with("background: false, ", `match: {subjects: [{kind: User, name: "{{ request.name }}"}]}, `+deny), "take no variables"},

		{rule(pods + `exclude: {resources: {namespaces: [a], selector: {}}}, ` + deny), "an empty selector"},
		{exception(`match: {resources: {selector: {matchLabels: {}}}}`), "an empty selector"},
		{document("kyverno.io/v2", "ClusterCleanupPolicy", `schedule: "* * * * *", match: {any: [{resources: {kinds: [Pod], selector: {}}}]}`), "an empty selector"},
		{rule(pods + `exclude: {any: [{resources: {kinds: [Secret, Pod]}}]}, ` + deny), "excludes all that it matches"},
		{rule(pods + `exclude: {resources: {namespaceSelector: {}}}, ` + deny), "excludes all that it matches"},
		{rule(`match: {all: [{resources: {kinds: [Pod]}}, {resources: {namespaces: [a]}}]}, exclude: {resources: {namespaces: [a]}}, ` + deny), "excludes all"},
		{rule(pods + `exclude: {all: [{resources: {kinds: [Pod]}}, {resources: {names: [a]}}]}, ` + deny), ""},
		{rule(`match: {resources: {kinds: [Pod, Secret]}}, exclude: {any: [{resources: {kinds: [Pod]}}, {resources: {}}]}, ` + deny), ""},
		{rule(`match: {resources: {kinds: [configmaps]}}, ` + deny), "the kind is spelt ConfigMap"},
		{rule(`match: {resources: {kinds: [example.com/v1/database]}}, ` + deny), ""},
		{rule(`match: {resources: {kinds: [Pods]}}, ` + deny), "the kind is spelt Pod"},
		{`{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e}, spec: {exceptions: [{policyName: p, ruleNames: [r]}], match: {any: [{resources: {kinds: [Pods]}}]}}}`, "warning: spec.match.any[0].resources.kinds[0]"},
		{rule(`match: {resources: {kinds: [networking.k8s.io/v1/NetworkPolicies]}}, ` + deny), "the kind is spelt NetworkPolicy"},
		{rule(`match: {resources: {kinds: ["*"]}}, exclude: {resources: {kinds: [Cronjob]}}, ` + deny), "the kind is spelt CronJob"},
		{rule(`match: {resources: {kinds: [example.com/v1/Pods, Endpoints, Ingress]}}, ` + deny), ""},
		{rule(pods + `exclude: {resources: {kinds: ["*"]}}, ` + deny), "excludes all"},
		{rule(pods + `exclude: {resources: {kinds: [v1/Pod]}}, ` + deny), "excludes all"},
		{rule(`match: {resources: {kinds: [example.com/v1/Widget]}}, exclude: {resources: {kinds: [Widget]}}, ` + deny), "excludes all"},
		{rule(`match: {resources: {kinds: [Widget]}}, exclude: {resources: {kinds: [v1/Widget]}}, ` + deny), ""},
		{rule(`match: {resources: {kinds: [Pod/exec]}}, exclude: {resources: {kinds: ["*"]}}, ` + deny), ""},
		{local(`match: {resources: {kinds: [Node]}}, ` + deny), "Node is cluster-scoped"},

		{ifOperation("request.operation", "[CREATE, update]"), `foreach[0].deny.conditions[0].value: Forbidden: request.operation is never "update"`},
		{ifOperation("request.operation || 'SCAN'", "Create"), `is never "Create"`},
		{ifOperation("request.operation || 'SCAN'", `[SCAN, BACKGROUND, "C*"]`), ""},
		{rule(pods + `preconditions: [{key: create, operator: Equals, value: "{{ request.operation }}"}], ` + deny), `[0].key: Forbidden: request.operation is never "create"`},
		{rule(pods + `celPreconditions: [{name: a, expression: "request.operation == 'create'"}], validate: {cel: {expressions: [{expression: "false"}]}}`), `is never "create"`},
		{rule(pods + `validate: {cel: {expressions: [{expression: "request.operation in ['CREATE', 'Update']"}]}}`), `is never "Update"`},
		{rule(pods + `validate: {cel: {expressions: [{expression: "request.operation != 'DELETE' && request.operation.lowerAscii() == 'create'"}]}}`), ""},
		{cel("ValidatingPolicy", checks+`matchConditions: [{name: a, expression: "'delete' != request.operation"}], matchConstraints: {resourceRules: [`+onPods+`]}`), `is never "delete"`},
		{rule(pods + `mutate: {patchesJson6902: "[{op: add, path: /metadata/labels/a~1b, value: true}]"}`), "labels.a/b: Forbidden: labels are text"},
		{rule(pods + `mutate: {patchesJson6902: "[{op: replace, path: /metadata/annotations, value: {a: 1}}]"}`), "annotations are text"},
		{rule(pods + `mutate: {patchesJson6902: "[{op: add, path: /metadata/labels/a, value: 'true'}, {op: add, path: /spec/hostPID, value: false}]"}`), ""},
		{rule(pods + `mutate: {patchesJson6902: "[{op: add, path: '/metadata/labels/{{ request.name }}', value: true}]"}`), ""},
		{rule(pods + `preconditions: {any: []}, ` + deny), "an empty list never holds"},
		{rule(pods + `preconditions: [{key: a, operator: In, value: [a]}], ` + deny), "warning: Operator In has been deprecated"},
		{rule(pods + `validate: {anyPattern: [{a: [{+(b): c}]}]}`), "anyPattern[0].a[0].+(b): Forbidden: the anchor +() is for mutation"},
		{rule(`match: {resources: {kinds: [Pod], operations: [DELETE]}}, validate: {pattern: {a: b}}`), "warning: spec.rules[0].validate checks nothing"},
		{rule(pods + `mutate: {patchStrategicMerge: {spec: {template: {metadata: {annotations: {+(port): 80}}}}}}`), "annotations are text"},
		{rule(pods + `mutate: {patchStrategicMerge: {metadata: {labels: {gone: null, a: "1"}}}}`), ""},
		{rule(pods + `mutate: {targets: [{kind: Secret, name: "{{ target.data.a }}"}], ` + patch + `}`), "targets[0].name: Forbidden: variable {{target.data.a}}"},
		{rule(pods + `preconditions: [{key: "{{ target.kind }}", operator: Equals, value: a}], mutate: {targets: [{kind: Secret}], ` + patch + `}`), "{{target.kind}}"},
		{rule(pods + `mutate: {targets: [{kind: Secret, namespace: "{{target.data.a}}"}], ` + patch + `}`), "targets[0].namespace: Forbidden"},
		{cel("MutatingPolicy", `evaluation: {admission: {enabled: false}, background: {enabled: false}, mutateExisting: {enabled: true}},
			mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[]"}}], matchConstraints: {resourceRules: [`+onPods+`]}`), ""},
		{local(pods + `mutate: {targets: [{kind: Node}], ` + patch + `}`), "Node is cluster-scoped"},

		{rule(makes("kind: Secret")), "it needs a namespace"},
		{rule(makes("kind: Node, namespace: a")), "it takes no namespace"},
		{rule(makes("kind: NotServedYet")), ""},
		{rule(makes("kind: Secret, namespace: a, clone: {name: b}")), "clone.namespace: Forbidden"},
		{rule(pods + `generate: {foreach: [{list: request.object, apiVersion: v1, kind: Secret, name: a}]}`), "foreach[0].namespace: Forbidden"},
		{rule(pods + `generate: {namespace: a, cloneList: {namespace: b, kinds: [v1/Secret, v1/Node]}}`), "cannot share a list"},
		{rule(pods + `generate: {namespace: a, cloneList: {kinds: [v1/Secret]}}`), "cloneList.namespace: Forbidden"},
		{local(makes("kind: Node")), "Node is cluster-scoped"},
		{local(makes("kind: Secret")), "must name its own namespace"},
		{local(makes(`kind: Secret, namespace: "{{ request.name }}"`)), "confined to its own namespace"},
		{local(makes(`kind: Secret, namespace: "{{ request.namespace }}"`)), ""},

		{rule(pods + `validate: {cel: {expressions: [{expression: "!has(object.spec.hostPid)"}]}}`), "undefined field 'hostPid'; Kubernetes' PodSpec"},
		{rule(pods + `validate: {cel: {expressions: [{expression: "object.kind == object.metadata.labels.x && has(object.spec.securityContext.runAsUser)"}]}}`), ""},
		{rule(`match: {resources: {kinds: [Pod, Widget]}}, validate: {cel: {expressions: [{expression: "has(object.size)"}]}}`), ""},
		{cel("ValidatingPolicy", `validations: [{expression: "object.?name.hasValue()"}], matchConstraints: {resourceRules: [`+onPods+`]}`), "undefined field 'name';"},
		{cel("ValidatingPolicy", checks+`matchConstraints: {resourceRules: [`+onPods+`]}`), ""},
		{cel("ValidatingPolicy", checks+`matchConstraints: {resourceRules: [`+strings.Replace(onPods, "pods", "Pod", 1)+`]}`), "no rule can match"},
		{cel("ValidatingPolicy", checks+`matchConstraints: {resourceRules: [`+onPods+`], excludeResourceRules: [`+onPods+`]}`), "excludes all"},
		{cel("ValidatingPolicy", checks+`evaluation: {admission: {enabled: false}, background: {enabled: false}}, matchConstraints: {resourceRules: [`+onPods+`]}`), "both off"},
		{cel("NamespacedValidatingPolicy", `validations: [{expression: "http.Get('a').ok"}], matchConstraints: {resourceRules: [`+onPods+`]}`), "not allowed in namespaced policies"},
	} {
		// That it compiles is what keeps a stored one running.
		enginetest.Compile(t, c.document)
		findings := engine.Builtin().Vet(enginetest.JSON(t, c.document), nil, knownScopes)
		got := (&engine.InvalidError{Fields: findings.Refusals}).Error()
		for _, warning := range findings.Warnings {
			got += "warning: " + warning
		}
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s:\n got %s\nwant %s", c.document, got, c.want)
		}
	}
}

type defectiveRule struct{}

func (defectiveRule) Evaluate(*eval.Run)      { panic("defect") }
func (defectiveRule) MayApply(*eval.Run) bool { panic("defect") }

func TestADefectInAStandInOrATriggerStopsNoProcess(t *testing.T) {
	pods := []policy.Target{{Version: "v1", Kind: "Pod", Operations: policy.Operations()}}
	compiler := engine.NewCompiler(engine.Dialect{Group: "example.com", Kinds: []engine.Kind{{
		Kind: "Faulty", Resource: "faulties", Versions: []string{"v1"}, Role: engine.RolePolicy,
		FrontEnd: eval.FrontEnd{
			Compile: func(source eval.Source) field.ErrorList {
				source.Program.Admission = true
				source.Program.AddRule(policy.Rule{Type: policy.Generate, Targets: pods, Effect: &policy.Effect{NeedsRequest: true}}, defectiveRule{})
				return nil
			},
			StandIn: func(source eval.Source, evaluator eval.Evaluator) {
				source.Program.AddRule(policy.Rule{Type: policy.Validate, Targets: pods}, evaluator)
				panic("defect")
			},
		},
	}}})
	document := enginetest.JSON(t, `{apiVersion: example.com/v1, kind: Faulty, metadata: {name: p}, spec: {}}`)
	if info := compiler.StandIn(document, errors.New("broken")).Info(); len(info.Rules) != 1 || len(info.Warnings) != 1 {
		t.Errorf("the stand-in has %d rules and the warnings %q", len(info.Rules), info.Warnings)
	}
	compiled, err := compiler.Compile(document)
	if err != nil {
		t.Fatal(err)
	}
	request := enginetest.Create(t, enginetest.Pod(""))
	if forwarded := engine.NewSet([]*engine.Policy{compiled}).Forwards(t.Context(), request, enginetest.NewCluster(t).Env()); len(forwarded) != 1 {
		t.Errorf("got %d rules to forward to, want 1", len(forwarded))
	}
}
