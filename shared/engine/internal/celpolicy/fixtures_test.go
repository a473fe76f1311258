package celpolicy_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/mergeschema"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	podRule = `{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}`
	onPods  = "matchConstraints: {resourceRules: [" + podRule + "]}\n"
	// refusing is the rest of a policy that fails whatever it matches.
	refusing = "validations: [{expression: 'false', message: refused}]\n"

	pod = `
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: shop, labels: {app: web, tier: front}}
spec:
  containers:
  - {name: app, image: "registry.example/shop/web:1.2", ports: [{containerPort: 8080}]}
  - {name: proxy, image: envoy}`

	deployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop, labels: {owner: deployment}}
spec:
  template:
    metadata: {labels: {owner: template}}
    spec: {containers: [{name: app, image: web}]}`

	cronJob = `
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly, namespace: shop}
spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: task, image: report}]}}}}}`
)

// tester is what *testing.T, *testing.B and *rapid.T have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func object(t tester, text string) map[string]any {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatalf("fixture: %v\n%s", err, text)
	}
	value, err := jsonops.Decode(data)
	if err != nil {
		t.Fatalf("fixture: %v", err)
	}
	return jsonvalue.Object(value)
}

func encode(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// document returns a policy. A name may be namespace/name.
func document(t tester, kind, name, spec string) []byte {
	t.Helper()
	apiVersion := "policies.kyverno.io/v1"
	switch {
	case strings.Contains(kind, "Admission"):
		apiVersion = "admissionregistration.k8s.io/v1"
	case kind == "ClusterPolicy":
		apiVersion = "kyverno.io/v1"
	}
	metadata := map[string]any{"name": name}
	if namespace, own, found := strings.Cut(name, "/"); found {
		metadata = map[string]any{"namespace": namespace, "name": own}
	}
	return []byte(encode(map[string]any{"apiVersion": apiVersion, "kind": kind, "metadata": metadata, "spec": object(t, spec)}))
}

func compile(t tester, kind, name, spec string) *engine.Policy {
	t.Helper()
	compiled, err := engine.Builtin().Compile(document(t, kind, name, spec))
	if err != nil {
		t.Fatalf("compiling %s: %v", name, err)
	}
	return compiled
}

// checking returns the spec of a policy for Pods with one validation.
func checking(expression string) string {
	return onPods + "validations: [{expression: " + encode(expression) + "}]\n"
}

func creating(t tester, text string) *policy.Request {
	t.Helper()
	o := object(t, text)
	kind := schema.FromAPIVersionAndKind(jsonvalue.String(o, "apiVersion"), jsonvalue.String(o, "kind"))
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	return &policy.Request{
		Operation: policy.Create, Kind: kind, Resource: resource, Object: o,
		Namespace: jsonvalue.String(o, "metadata", "namespace"), Name: jsonvalue.String(o, "metadata", "name"),
		User: policy.User{Username: "system:serviceaccount:ci:deployer", Groups: []string{"builders"}},
	}
}

func validate(request *policy.Request, env *policy.Env, policies ...*engine.Policy) []policy.Result {
	return engine.NewSet(policies).Validate(context.Background(), request, env)
}

func summary(results []policy.Result) string {
	lines := make([]string, len(results))
	for i, result := range results {
		lines[i] = strings.TrimSuffix(fmt.Sprintf("%s: %s", result.Outcome, result.Message), ": ")
	}
	return strings.Join(lines, "\n")
}

func expect(t *testing.T, results []policy.Result, want string) {
	t.Helper()
	if got := summary(results); got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

// cluster is every source of an Env. It records what it is asked.
type cluster struct {
	objects []map[string]any
	// projects makes it answer with only the fields asked for, as the store does.
	projects bool
	queries  []policy.Query
	calls    []string
}

func newCluster(t tester) *cluster {
	t.Helper()
	c := &cluster{}
	for _, text := range []string{
		`{kind: Namespace, metadata: {name: shop, labels: {stage: live}}}`,
		`{kind: ConfigMap, metadata: {name: limits, namespace: shop, labels: {use: limit}}, data: {containers: "2", team: web}}`,
		`{kind: ConfigMap, metadata: {name: strict, namespace: shop, labels: {use: limit}}, data: {containers: "1"}}`,
		`{kind: ConfigMap, metadata: {name: limits, namespace: bank}, data: {containers: "9"}}`,
		`{kind: ConfigMap, metadata: {name: empty, namespace: bank}}`,
	} {
		c.objects = append(c.objects, object(t, text))
	}
	return c
}

// schemas is shared because loading a kind takes longer than most tests do.
var schemas = sync.OnceValue(func() *mergeschema.BuiltIn { return &mergeschema.BuiltIn{} })

func (c *cluster) env() *policy.Env {
	return &policy.Env{
		Objects: c, API: c, Kinds: c, HTTP: c, Images: c, Schemas: schemas(),
		Now:     func() time.Time { return time.Date(2030, 3, 5, 10, 20, 30, 0, time.UTC) },
		Globals: map[string]any{"zones": map[string]any{"names": []any{"north"}}},
	}
}

func (c *cluster) Read(_ context.Context, query policy.Query) (map[string]any, error) {
	c.queries = append(c.queries, query)
	selector, err := labels.Parse(query.LabelSelector)
	if err != nil {
		return nil, err
	}
	items := []any{}
	for _, o := range c.objects {
		if strings.ToLower(jsonvalue.String(o, "kind"))+"s" != query.Resource.Resource || !selector.Matches(jsonvalue.LabelsOf(o)) ||
			query.Namespace != "" && query.Namespace != jsonvalue.String(o, "metadata", "namespace") ||
			query.Name != "" && query.Name != jsonvalue.String(o, "metadata", "name") {
			continue
		}
		if c.projects && len(query.Fields) > 0 {
			o = project(o, query.Fields)
		}
		items = append(items, o)
	}
	switch {
	case query.Name == "":
		return map[string]any{"items": items}, nil
	case len(items) == 0:
		return nil, fmt.Errorf("%s %q %w", query.Resource.Resource, query.Name, policy.ErrNotFound)
	}
	return items[0].(map[string]any), nil
}

func project(o map[string]any, paths [][]string) map[string]any {
	kept := map[string]any{}
	for key, value := range o {
		var below [][]string
		for _, path := range paths {
			if path[0] != key {
				continue
			}
			if _, nested := value.(map[string]any); len(path) == 1 || !nested {
				kept[key], below = value, nil
				break
			}
			below = append(below, path[1:])
		}
		if below != nil {
			kept[key] = project(value.(map[string]any), below)
		}
	}
	return kept
}

func (c *cluster) ResourceFor(kind schema.GroupVersionKind) (string, bool, error) {
	return strings.ToLower(kind.Kind) + "s", kind.Kind != "Namespace", nil
}

// Call allows everything but delete, like a SubjectAccessReview.
func (c *cluster) Call(_ context.Context, method, path string, body any) (any, error) {
	c.calls = append(c.calls, method+" "+path+" "+encode(body))
	allowed := jsonvalue.String(body, "spec", "resourceAttributes", "verb") != "delete"
	return map[string]any{"status": map[string]any{"allowed": allowed}}, nil
}

func (c *cluster) Send(_ context.Context, call policy.HTTPCall) (policy.HTTPAnswer, error) {
	echo := map[string]any{"line": call.Method + " " + call.URL, "sent": call.Body, "token": call.Headers["Token"], "ca": call.CABundle}
	return policy.HTTPAnswer{Status: 201, Body: echo}, nil
}

func (c *cluster) Inspect(_ context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
	return policy.ImageAnswer{Metadata: map[string]any{"image": query.Reference, "configData": map[string]any{"architecture": "arm64"}}}, nil
}
