package cleanupplan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

func testAPIs() *discovery.Index {
	var d []storeclient.APIResource
	for _, entry := range []string{
		"serving.example/v1 Service", "v1 Service", "v1 Pod", "v1 Node", "v1 Event", "events.k8s.io/v1 Event", "batch/v1 Job",
		"a.example/v2 Widget", "a.example/v1 Widget", "a.example/v1 Gadget", "b.example/v1 Gadget",
	} {
		apiVersion, kind, _ := strings.Cut(entry, " ")
		gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
		d = append(d, storeclient.APIResource{
			Group: gvk.Group, Version: gvk.Version, Kind: kind, Plural: strings.ToLower(kind) + "s", Namespaced: kind != "Node", Verbs: []string{"list", "delete"},
		})
	}
	return discovery.NewIndex(storeclient.Discovery{Resources: d})
}

func TestPlan(t *testing.T) {
	for match, want := range map[string]string{
		"{kinds: [Pod], namespaces: [b, a]}":                                  "v1 pods in namespace a; v1 pods in namespace b",
		"{kinds: [Pod], namespaces: [a, 'b*']}":                               "v1 pods",
		"{kinds: [Pod], names: [web], selector: {matchLabels: {a: b}}}":       `v1 pods "web" a in (b)`,
		"{kinds: [Pod], selector: {matchLabels: {a: '*'}}}":                   "v1 pods",
		"{kinds: [Pod], selector: {matchLabels: {a: b}}} {kinds: [Pod, Job]}": "v1 pods; v1 jobs.batch",
		"{kinds: [Service, Event]}":                                           "v1 services; v1 events",
		"{kinds: [serving.example/v1/Service]}":                               "v1 services.serving.example",
		"{kinds: [Widget]}":                                                   "v2 widgets.a.example",
		"{kinds: [a.example/v1/Widget]}":                                      "v1 widgets.a.example",
		"{kinds: [Gadget]}":                                                   "several API groups serve the kind Gadget; write it as group/version/Kind",
		"{kinds: [Gizmo]}":                                                    "there is nothing to list and delete as Gizmo",
		"{kinds: [Node], namespaceSelector: {matchExpressions: [{key: a, operator: DoesNotExist}]}}": "the cluster-scoped kind Node is in no namespace, so selecting by namespace deletes none",
	} {
		document, err := yaml.YAMLToJSON([]byte("{apiVersion: kyverno.io/v2, kind: ClusterCleanupPolicy, metadata: {name: p}, spec: {schedule: '@daily', " +
			"match: {any: [{resources: " + strings.ReplaceAll(match, "} {", "}}, {resources: {") + "}]}}}"))
		if err != nil {
			t.Fatal(err)
		}
		compiled, err := engine.Builtin().Compile(document)
		if err != nil {
			t.Fatal(err)
		}
		plan := NewPlan(testAPIs(), compiled.Info())
		var parts []string
		for _, l := range plan.Listings {
			parts = append(parts, strings.TrimSpace(fmt.Sprintln(l.Resource.Version, l, l.LabelSelector)))
		}
		if got := strings.Join(append(parts, plan.Warnings()...), "; "); got != want {
			t.Errorf("%s: got %q, want %q", match, got, want)
		}
	}
}

func TestOnlyOurOwnClusterScopedObjectsAreProtectedAsOurs(t *testing.T) {
	const ours = "it is part of Plimsoll"
	labelled := map[string]any{"metadata": map[string]any{"labels": map[string]any{partOfLabel: "plimsoll"}}}
	roles := schema.GroupVersionResource{Group: "rbac.authorization.k8s.io"}
	for _, c := range []struct {
		request policy.Request
		want    string
	}{
		{policy.Request{Object: labelled}, ours},
		{policy.Request{Object: labelled, Namespace: "shop"}, ""},
		{policy.Request{Resource: roles, Name: "plimsoll-store"}, ours},
		{policy.Request{Resource: roles, Name: "plimsoll-store", Namespace: "shop"}, ""},
		{policy.Request{Resource: roles, Name: "edit"}, ""},
	} {
		if got := (Protection{}).Reason(&c.request); got != c.want {
			t.Errorf("%+v: got %q, want %q", c.request, got, c.want)
		}
	}
}

func TestOnlyWhatCanBeServedOneDayIsUnserved(t *testing.T) {
	for rule, want := range map[string]string{
		"apiGroups: ['', batch], apiVersions: [v1], resources: [pods, jobs]":        "",
		"apiGroups: [batch], apiVersions: [v1, v2], resources: [jobs]":              "batch/v2/jobs",
		"apiGroups: ['', a.example], apiVersions: [v1], resources: [pods, gadgets]": "a.example/v1/pods v1/gadgets",
	} {
		document, err := yaml.YAMLToJSON([]byte("{apiVersion: policies.kyverno.io/v1, kind: DeletingPolicy, metadata: {name: p}, " +
			"spec: {schedule: '@daily', matchConstraints: {resourceRules: [{" + rule + "}]}}}"))
		if err != nil {
			t.Fatal(err)
		}
		compiled, err := engine.Builtin().Compile(document)
		if err != nil {
			t.Fatal(err)
		}
		var unserved []string
		for _, target := range NewPlan(testAPIs(), compiled.Info()).Unserved {
			unserved = append(unserved, describe(target))
		}
		slices.Sort(unserved)
		if strings.Join(unserved, " ") != want {
			t.Errorf("%s: got %q, want %q", rule, unserved, want)
		}
	}
}
