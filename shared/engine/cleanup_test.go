package engine_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
)

const (
	anyPod   = "match: {any: [{resources: {kinds: [Pod]}}]}"
	podRules = "resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [pods]}]"
)

func cleanupPolicy(spec string) string {
	return "{apiVersion: kyverno.io/v2, kind: ClusterCleanupPolicy, metadata: {name: p}, spec: {schedule: '@daily', " + spec + "}}"
}

func cleansIf(key, operator, value string, spec ...string) string {
	return cleanupPolicy(strings.Join(append(spec, anyPod, `conditions: {all: [{key: "`+key+`", operator: `+operator+`, value: `+value+`}]}`), ", "))
}

func deletingPolicy(spec string) string {
	return "{apiVersion: policies.kyverno.io/v1, kind: DeletingPolicy, metadata: {name: p}, spec: {schedule: '@daily', " + spec + "}}"
}

func deletesIf(expression string, spec ...string) string {
	return deletingPolicy(strings.Join(append(spec, "matchConstraints: {"+podRules+"}", `conditions: [{name: c, expression: "`+expression+`"}]`), ", "))
}

func sparesIf(expression string) string {
	return `{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: e, namespace: shop},
		spec: {policyRefs: [{kind: DeletingPolicy, name: p}], matchConditions: [{name: c, expression: "` + expression + `"}]}}`
}

func TestSelect(t *testing.T) {
	const (
		lock     = "resource.Get('v1', 'configmaps', 'shop', 'lock')"
		absent   = "resource.Get('v1', 'configmaps', 'shop', 'absent')"
		fallback = "context: [{name: state, apiCall: {urlPath: /api/v1/namespaces/shop/configmaps/%s, jmesPath: data.state, default: over}}]"
		notProd  = "namespaceSelector: {matchExpressions: [{key: env, operator: NotIn, values: [prod]}]}"
	)
	for name, c := range map[string]struct {
		want      string
		documents []string
	}{
		"no conditions":             {"pass", []string{cleanupPolicy(anyPod)}},
		"operations are ignored":    {"pass", []string{cleanupPolicy("match: {any: [{resources: {kinds: [Pod], operations: [DELETE]}}]}")}},
		"another kind":              {"", []string{cleanupPolicy("match: {any: [{resources: {kinds: [Secret]}}]}")}},
		"excluded":                  {"", []string{cleanupPolicy(anyPod + ", exclude: {any: [{resources: {names: ['w*'], operations: [UPDATE]}}]}")}},
		"excluded as v2":            {"", []string{cleanupPolicy(anyPod + ", exclude: {any: [{resources: {kinds: [v2/Pod], names: [web]}}]}")}},
		"an empty any":              {"pass", []string{cleanupPolicy(anyPod + ", conditions: {any: []}")}},
		"target":                    {"pass", []string{cleansIf("{{ target.spec.nodeName }}", "Equals", "n1")}},
		"a false condition":         {"fail", []string{cleansIf("{{ target.spec.nodeName }}", "Equals", "n2")}},
		"images":                    {"pass", []string{cleansIf("{{ images.containers.app.tag }}", "Equals", "old")}},
		"request.namespace":         {"pass", []string{cleansIf("{{ request.namespace }}", "Equals", "shop")}},
		"a missing field":           {"error", []string{cleansIf("{{ target.metadata.labels.keep }}", "NotEquals", "forever")}},
		"request.object":            {"error", []string{cleansIf("{{ request.object.metadata.name }}", "NotEquals", "web")}},
		"an apiCall":                {"pass", []string{cleansIf("{{ state }}", "Equals", "over", strings.Replace(fallback, "%s", "lock", 1))}},
		"its default":               {"error", []string{cleansIf("{{ state }}", "Equals", "over", strings.Replace(fallback, "%s", "absent", 1))}},
		"a missing global":          {"error", []string{cleansIf("{{ g || 'none' }}", "Equals", "none", "context: [{name: g, globalReference: {name: absent}}]")}},
		"a selected namespace":      {"", []string{cleanupPolicy("match: {any: [{resources: {kinds: [Pod], " + notProd + "}}]}")}},
		"CEL":                       {"pass", []string{deletesIf("variables.node == 'n1'", "variables: [{name: node, expression: object.spec.nodeName}]")}},
		"CEL, false":                {"fail", []string{deletesIf("namespaceObject.metadata.labels.env != 'prod'")}},
		"CEL, a missing field":      {"error", []string{deletesIf("object.metadata.labels.keep != 'forever'")}},
		"CEL, a lookup":             {"pass", []string{deletesIf(lock + ".data.state == 'over'")}},
		"CEL, null for an object":   {"error", []string{deletesIf(absent + " == null")}},
		"CEL, an error behind ||":   {"error", []string{deletesIf(absent + ".data.state == 'x' || true")}},
		"CEL, null and so kept":     {"fail", []string{deletesIf(absent + " != null")}},
		"CEL, absent from a list":   {"pass", []string{deletesIf("!resource.List('v1', 'configmaps', 'shop').items.exists(c, c.metadata.name == 'absent')")}},
		"CEL, an exception":         {"skip", []string{deletesIf("true"), sparesIf("object.metadata.name == 'web'")}},
		"CEL, another's exception":  {"pass", []string{deletesIf("true"), sparesIf("object.metadata.name == 'db'")}},
		"CEL, a doubtful exception": {"error", []string{deletesIf("true"), sparesIf("object.spec.absent == 1")}},
		"CEL, excluded as v2": {"", []string{
			deletingPolicy("matchConstraints: {" + podRules + ", excludeResourceRules: [{apiGroups: [''], apiVersions: [v2], resources: [pods], resourceNames: [web]}]}"),
		}},
	} {
		cluster := enginetest.NewCluster(t, "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {env: prod}}}",
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: lock, namespace: shop}, data: {state: over}}")
		set, request := enginetest.Set(t, c.documents...), enginetest.Create(t, enginetest.Pod("nodeName: n1, containers: [{name: app, image: 'app:old'}]"))
		if results := set.Select(t.Context(), request, cluster.Env()); enginetest.Outcomes(results) != c.want {
			t.Errorf("%s: got %q, want %q", name, enginetest.Verdicts(results), c.want)
		}
		if results := set.Validate(t.Context(), request, cluster.Env()); len(results) > 0 {
			t.Errorf("%s takes part in admission: %s", name, enginetest.Verdicts(results))
		}
	}
}

func TestNothingIsDeletedOnAGlobalsOldAnswer(t *testing.T) {
	set := enginetest.Set(t, cleansIf("{{ owners }}", "Equals", "0", "context: [{name: owners, globalReference: {name: g.count}}]"),
		`{apiVersion: kyverno.io/v2, kind: GlobalContextEntry, metadata: {name: g}, spec: {
			apiCall: {urlPath: /api/v1/configmaps, refreshInterval: 1h}, projections: [{name: count, jmesPath: length(items)}]}}`)
	selects := func(objects ...string) string {
		return enginetest.Outcomes(set.Select(t.Context(), enginetest.Create(t, enginetest.Pod("")), enginetest.NewCluster(t, objects...).Env()))
	}
	if before, after := selects(), selects("{apiVersion: v1, kind: ConfigMap, metadata: {name: owner, namespace: shop}}"); before != "pass" || after != "fail" {
		t.Errorf("got %q without an owner, and then %q with one", before, after)
	}
}

func TestNamespaceSelectorsNeverGuess(t *testing.T) {
	const selector = "namespaceSelector: {matchExpressions: [{key: keep, operator: DoesNotExist}]}"
	for _, document := range []string{
		cleanupPolicy("match: {any: [{resources: {kinds: [Pod, Namespace], " + selector + "}}]}"),
		cleanupPolicy("match: {any: [{resources: {kinds: [Pod, Namespace]}}]}, exclude: {any: [{resources: {namespaceSelector: {matchLabels: {keep: 'y'}}}}]}"),
		deletingPolicy("matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [pods, namespaces]}], " + selector + "}"),
	} {
		down := enginetest.NewCluster(t)
		down.Err = errors.New("no answer")
		for object, want := range map[string]string{
			"{apiVersion: v1, kind: Namespace, metadata: {name: a, labels: {keep: 'y'}}}": "",
			"{apiVersion: v1, kind: Namespace, metadata: {name: a}}":                      "pass",
			enginetest.Pod(""): "error",
		} {
			if results := enginetest.Set(t, document).Select(t.Context(), enginetest.Create(t, object), down.Env()); enginetest.Outcomes(results) != want {
				t.Errorf("%s on %s: got %q, want %q", document, object, enginetest.Verdicts(results), want)
			}
		}
	}
}

func TestSelectingByNamespaceDeletesNothingOutsideNamespaces(t *testing.T) {
	const notProd = "namespaceSelector: {matchExpressions: [{key: env, operator: NotIn, values: [prod]}]}"
	nodes := func(narrowing string) string {
		return deletingPolicy("matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [nodes]}], " + narrowing + "}")
	}
	for document, want := range map[string]string{
		nodes("namespaceSelector: {matchLabels: {env: dev}}"): "",
		nodes(notProd):                 "",
		nodes("namespaceSelector: {}"): "pass",
		cleanupPolicy("match: {any: [{resources: {kinds: [Node], " + notProd + "}}]}"):                                  "",
		cleanupPolicy("match: {all: [{resources: {kinds: [Node]}}, {resources: {" + notProd + "}}]}"):                   "",
		cleanupPolicy("match: {any: [{resources: {kinds: [Node], namespaces: ['*']}}]}"):                                "",
		cleanupPolicy("match: {any: [{resources: {kinds: [Node], namespaceSelector: {}}}]}"):                            "pass",
		cleanupPolicy("match: {any: [{resources: {kinds: [Node]}}]}, exclude: {any: [{resources: {" + notProd + "}}]}"): "",
	} {
		request := enginetest.Create(t, "{apiVersion: v1, kind: Node, metadata: {name: a, labels: {env: dev}}}")
		if results := enginetest.Set(t, document).Select(t.Context(), request, enginetest.NewCluster(t).Env()); enginetest.Outcomes(results) != want {
			t.Errorf("%s: got %q, want %q", document, enginetest.Verdicts(results), want)
		}
	}
}

func TestWhatAnExceptionNames(t *testing.T) {
	legacy := func(spec string) string {
		return "{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e, namespace: shop}, spec: {exceptions: [{policyName: p}], " + spec + "}}"
	}
	for document, want := range map[string]bool{
		sparesIf("object.metadata.name == 'web'"):                                                                                 true,
		sparesIf("object.metadata.name == 'db'"):                                                                                  false,
		legacy("match: {any: [{resources: {kinds: [Pod], operations: [DELETE]}}]}"):                                               true,
		legacy("match: {any: [{resources: {kinds: [Pod], names: [db]}}]}"):                                                        false,
		legacy(anyPod + `, conditions: {all: [{key: "{{ request.object.metadata.labels.app }}", operator: Equals, value: web}]}`): true,
		legacy(anyPod + `, conditions: {all: [{key: "{{ request.object.metadata.labels.app }}", operator: Equals, value: db}]}`):  false,
	} {
		if named, err := enginetest.Compile(t, document).Matches(t.Context(), enginetest.Create(t, enginetest.Pod("")), enginetest.NewCluster(t).Env()); named != want || err != nil {
			t.Errorf("%s: got %t, %v", document, named, err)
		}
	}
}

// A wrong true would hide the field that protects an object.
func TestMetadataOnly(t *testing.T) {
	variable := func(fields string) string {
		return cleansIf("{{ v }}", "Equals", "x", "context: [{name: v, variable: {"+fields+"}}]")
	}
	reading := func(expression string) string { return cleansIf("{{ "+expression+" }}", "Equals", "x") }
	for want, documents := range map[bool][]string{
		true: {
			cleanupPolicy(anyPod), reading("target.metadata.labels.a || ''"), reading("time_since('', target.metadata.creationTimestamp, '')"),
			deletesIf("true"), deletesIf("object.metadata.name == 'a' && object.?metadata.?labels.hasValue() && object.kind == 'Pod'"),
		},
		false: {
			reading("target.spec.a || ''"), reading("target"), reading("length(target)"), reading("target.*"), reading("target | spec"),
			reading("[target][0].spec"), reading("@.target.spec"), reading("*.spec"), reading("keys(@)"), reading("images"),
			reading("target.{a: spec}.a"), reading("(target.metadata.absent || target).spec"), reading("target.{{ target.metadata.name }}"),
			cleansIf("x", "Equals", "'{{ target.data }}'"), variable("jmesPath: target.spec"), variable("value: '{{ target }}'"),
			variable("jmesPath: 'target.{{ target.metadata.name }}'"), variable("jmesPath: absent, default: '{{ target.spec }}'"),
			cleansIf("{{ v }}", "Equals", "x", "context: [{name: v, apiCall: {urlPath: '/api/v1/nodes/{{ target.spec.nodeName }}'}}]"),
			deletesIf("!has(object.spec)"), deletesIf("!('spec' in object)"), deletesIf("object[object.kind] == 1"), deletesIf("[object].all(o, !has(o.spec))"),
			deletesIf("!has(variables.o.spec)", "variables: [{name: o, expression: object}]"), deletesIf("!object.?spec.hasValue()"),
		},
	} {
		for _, document := range documents {
			if got := enginetest.Compile(t, document).Info().Deletion.MetadataOnly; got != want {
				t.Errorf("got %t for %s", got, document)
			}
		}
	}
}

func TestSchedules(t *testing.T) {
	after := time.Date(2030, 1, 1, 10, 20, 30, 0, time.UTC)
	for schedule, want := range map[string]string{
		"*/15 * * * *": "2030-01-01 10:30:00", "@monthly": "2030-02-01 00:00:00", "0 0 29 2 *": "2032-02-29 00:00:00", "0 3 * * MON": "2030-01-07 03:00:00",
		"0 0 1 1 * 2040": "2040-01-01 00:00:00", "*/20 * * * * * *": "2030-01-01 10:20:40", "0 0 1 1 * 2020": "0001-01-01 00:00:00",
	} {
		compiled := enginetest.Compile(t, strings.Replace(cleanupPolicy(anyPod), "@daily", schedule, 1))
		if got := compiled.Info().Deletion.Schedule.Next(after).Format(time.DateTime); got != want {
			t.Errorf("%s: got %s, want %s", schedule, got, want)
		}
	}
}

func TestWeekdays(t *testing.T) {
	for days, want := range map[string]string{
		"05": "Fri", "01-03": "Mon Tue Wed", "6-7": "Sun Sat", "SAT-SUN": "Sun Sat", "0-0": "Sun", "7": "Sun", "0-7/2": "Sun Tue Thu Sat",
		"1,fri-7": "Sun Mon Fri Sat", "0-7": "Sun Mon Tue Wed Thu Fri Sat",
	} {
		for _, schedule := range []string{"0 3 * * " + days, "0 3 * * " + days + " *", "0 0 3 * * " + days + " *"} {
			next := enginetest.Compile(t, strings.Replace(cleanupPolicy(anyPod), "@daily", schedule, 1)).Info().Deletion.Schedule.Next
			var got []string
			for at := next(time.Date(2030, 1, 6, 0, 0, 0, 0, time.UTC)); at.Day() < 13; at = next(at) {
				got = append(got, at.Format("Mon"))
			}
			if strings.Join(got, " ") != want {
				t.Errorf("%s: got %v, want %s", schedule, got, want)
			}
		}
	}
}

func TestCleanupRefusals(t *testing.T) {
	on := func(schedule string) string { return strings.Replace(deletesIf("true"), "@daily", schedule, 1) }
	annotated := func(annotation string) string {
		return strings.Replace(cleanupPolicy(anyPod), "name: p", "name: p, annotations: {"+annotation+"}", 1)
	}
	for document, says := range map[string]string{
		on(""): "spec.schedule: Required", on("0 0 30 2 *"): "no such time ever comes", on("@every 1h"): "the only names are",
		on("* * *"): "expected 5 fields", on("* * * * * * * *"): "got 8", on("5-1 * * * *"): "runs backwards", on("1,,2 * * * *"): "empty entry",
		on("*/0 * * * *"): "cron format", on("61 * * * *"): "cron format", on("0 0 1 JUN,DEC-JAN *"): "runs backwards", on("TZ=UTC * * * * *"): "no time zone",
		on("0 0 * * TUE,FRI-MON"): "runs backwards", on("0 0 * * 1-7/2"): "list the days",
		annotated("plimsoll.io/dry-run: 'yes'"):                                                                `must be "true" or "false"`,
		annotated("plimsoll.io/dryrun: 'true'"):                                                                "unknown annotation",
		annotated("plimsoll.io/max-deletions: '-1'"):                                                           "a whole number",
		cleanupPolicy(anyPod + ", condition: {}"):                                                              "spec.condition: Forbidden: unknown field",
		cleanupPolicy(anyPod + ", conditions: {alll: []}"):                                                     "spec.conditions.alll",
		cleanupPolicy(anyPod + ", deletionPropagationPolicy: orphan"):                                          `supported values: "Foreground"`,
		cleanupPolicy(anyPod + ", exclude: {any: [{resources: {kinds: [Pod]}}]}"):                              "matching an empty set",
		cleanupPolicy(anyPod + ", exclude: {any: [{resources: {namespace: [prod]}}]}"):                         "unknown field",
		cleanupPolicy(anyPod + ", exclude: {any: [{resources: {operations: [CREATE]}}]}"):                      "operations alone",
		cleanupPolicy(anyPod + ", context: [{name: c, configMap: {name: c}}]"):                                 "ConfigMap is not allowed in CleanUp Policy",
		cleanupPolicy("match: {any: [{resources: {namespaces: [a]}}]}"):                                        "name the kinds to delete",
		cleanupPolicy("match: {any: [{resources: {kinds: ['*']}}]}"):                                           "without wildcards",
		cleanupPolicy("match: {any: [{resources: {kinds: [Pod/status]}}]}"):                                    "a subresource cannot be deleted",
		cleanupPolicy("match: {any: [{resources: {kinds: [Pod]}, roles: [a]}]}"):                               "nobody makes a request",
		strings.Replace(annotated("plimsoll.io/dry-run: 'true'"), "annotations", "labels", 1):                  "make it an annotation",
		cleansIf("a", "In", "[a]"):                                                                             "use Equals",
		strings.Replace(deletesIf("true"), "[pods]", "['*']", 1):                                               "exact names",
		deletingPolicy("matchConstraints: {}"):                                                                 "resourceRules: Required",
		deletesIf("1"):                                                                                         "spec.conditions[0].expression",
		deletingPolicy("matchConstraints: {" + podRules + ", excludeResourceRules: [{resourceNames: [web]}]}"): "it excludes nothing",
	} {
		if _, err := engine.Builtin().Compile(enginetest.JSON(t, document)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s\ngot %v, want an error with %q", document, err, says)
		}
	}
}
