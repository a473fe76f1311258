// Package enginetest sets up policies, requests and a cluster from YAML, for the engine's tests.
package enginetest

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// JSON converts YAML.
func JSON(t testing.TB, text string) []byte {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return data
}

// Value decodes YAML.
func Value(t testing.TB, text string) any {
	t.Helper()
	value, err := jsonops.Decode(JSON(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// ClusterPolicy returns a policy named p with the given spec fields, in flow style.
func ClusterPolicy(spec string) string {
	return "{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {" + spec + "}}"
}

// PodRule returns an enforcing policy whose one rule, r, matches Pods and has the given fields.
func PodRule(fields string) string {
	return ClusterPolicy("validationFailureAction: Enforce, rules: [{name: r, match: {resources: {kinds: [Pod]}}, " + fields + "}]")
}

// Pod returns a Pod named web in the namespace shop, with the given spec fields.
func Pod(spec string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, labels: {app: web}}, spec: {" + spec + "}}"
}

// Compile compiles a document that must be valid.
func Compile(t testing.TB, document string) *engine.Policy {
	t.Helper()
	compiled, err := engine.Builtin().Compile(JSON(t, document))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, document)
	}
	return compiled
}

// Set compiles documents into a Set. Namespaced policies go through a Cache, as they do in the services.
func Set(t testing.TB, documents ...string) *engine.Set {
	t.Helper()
	policies := make([]*engine.Policy, len(documents))
	cache := engine.NewCache(1 << 30)
	for i, document := range documents {
		policies[i] = cache.Adopt(Compile(t, document), engine.Builtin(), JSON(t, document))
	}
	return engine.NewSet(policies)
}

// Create returns a request by the user alice to create an object.
func Create(t testing.TB, object string) *policy.Request {
	t.Helper()
	value := jsonvalue.Object(Value(t, object))
	return &policy.Request{
		Operation: policy.Create,
		Kind:      kindOf(value),
		Resource:  resourceOf(value),
		Namespace: jsonvalue.String(value, "metadata", "namespace"),
		Name:      jsonvalue.String(value, "metadata", "name"),
		User:      policy.User{Username: "alice", Groups: []string{"developers"}},
		Object:    value,
	}
}

// Update returns a request to change one object into another.
func Update(t testing.TB, old, object string) *policy.Request {
	t.Helper()
	request := Create(t, object)
	request.Operation, request.OldObject = policy.Update, jsonvalue.Object(Value(t, old))
	return request
}

// Delete returns a request to delete an object.
func Delete(t testing.TB, object string) *policy.Request {
	t.Helper()
	request := Create(t, object)
	request.Operation, request.Object, request.OldObject = policy.Delete, nil, request.Object
	return request
}

func kindOf(object map[string]any) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(jsonvalue.String(object, "apiVersion"), jsonvalue.String(object, "kind"))
}

func resourceOf(object map[string]any) schema.GroupVersionResource {
	resource, _ := meta.UnsafeGuessKindToResource(kindOf(object))
	return resource
}

// Outcomes returns the outcomes joined by spaces, which is empty if nothing applied.
func Outcomes(results []policy.Result) string {
	outcomes := make([]string, len(results))
	for i, result := range results {
		outcomes[i] = string(result.Outcome)
	}
	return strings.Join(outcomes, " ")
}

// Verdicts returns one line of outcome and message for each result.
func Verdicts(results []policy.Result) string {
	lines := make([]string, len(results))
	for i, result := range results {
		lines[i] = string(result.Outcome) + ": " + result.Message
	}
	return strings.Join(lines, "\n")
}

// Cluster is every source of a policy.Env, for one goroutine. It records what it is asked.
type Cluster struct {
	objects []map[string]any
	// Err, if set, is the answer to everything.
	Err                 error
	Bound, ClusterBound []string
	// BoundIn has the ClusterRoles that RoleBindings grant, by namespace.
	BoundIn map[string][]string
	// Answer is the body of every call that is not a read.
	Answer  any
	Queries []policy.Query
	Calls   []policy.HTTPCall
}

// NewCluster returns a cluster that holds the given objects.
func NewCluster(t testing.TB, objects ...string) *Cluster {
	t.Helper()
	c := &Cluster{}
	for _, object := range objects {
		c.objects = append(c.objects, jsonvalue.Object(Value(t, object)))
	}
	return c
}

// Env returns an environment that reads from the cluster.
func (c *Cluster) Env() *policy.Env {
	return &policy.Env{Objects: c, API: c, Kinds: c, Roles: c, HTTP: c, Images: c}
}

// Read implements policy.Objects.
func (c *Cluster) Read(_ context.Context, query policy.Query) (map[string]any, error) {
	c.Queries = append(c.Queries, query)
	selector, err := labels.Parse(query.LabelSelector)
	if err := cmp.Or(c.Err, err); err != nil {
		return nil, err
	}
	items := []any{}
	for _, object := range c.objects {
		if resourceOf(object) != query.Resource || !selector.Matches(jsonvalue.LabelsOf(object)) ||
			query.Namespace != "" && query.Namespace != jsonvalue.String(object, "metadata", "namespace") {
			continue
		}
		items = append(items, object)
		if query.Name != "" && query.Name == jsonvalue.String(object, "metadata", "name") {
			return object, nil
		}
	}
	if query.Name != "" {
		return nil, fmt.Errorf("%s %q: %w", query.Resource.Resource, query.Name, policy.ErrNotFound)
	}
	return map[string]any{"items": items}, nil
}

// Call implements policy.API.
func (c *Cluster) Call(_ context.Context, method, path string, body any) (any, error) {
	c.Calls = append(c.Calls, policy.HTTPCall{Method: method, URL: path, Body: body})
	return c.Answer, c.Err
}

// Send implements policy.HTTP.
func (c *Cluster) Send(_ context.Context, call policy.HTTPCall) (policy.HTTPAnswer, error) {
	c.Calls = append(c.Calls, call)
	return policy.HTTPAnswer{Status: 200, Body: c.Answer}, c.Err
}

// Inspect implements policy.Images.
func (c *Cluster) Inspect(_ context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
	c.Calls = append(c.Calls, policy.HTTPCall{URL: query.Reference})
	return policy.ImageAnswer{Metadata: jsonvalue.Object(c.Answer)}, c.Err
}

// ResourceFor implements policy.Kinds.
func (c *Cluster) ResourceFor(kind schema.GroupVersionKind) (string, bool, error) {
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	return resource.Resource, kind.Kind != "Namespace" && kind.Kind != "Node", nil
}

// RolesOf implements policy.Roles.
func (c *Cluster) RolesOf(context.Context, policy.User) (policy.BoundRoles, error) {
	return policy.BoundRoles{Roles: c.Bound, ClusterRoles: c.ClusterBound, ByNamespace: c.BoundIn}, c.Err
}
