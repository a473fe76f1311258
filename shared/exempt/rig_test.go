package exempt_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/exempt"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func expires() time.Time { return time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC) }

func options() exempt.Options { return exempt.Options{Namespace: "exceptions", Expires: expires()} }

func toJSON(t *testing.T, text string) []byte {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return data
}

// cluster judges requests with the real engine.
type cluster struct {
	t        *testing.T
	policies []*engine.Policy
	now      time.Time
}

func newCluster(t *testing.T, documents ...string) *cluster {
	t.Helper()
	c := &cluster{t: t, now: expires().Add(-time.Second)}
	for _, document := range documents {
		compiled, err := engine.Builtin().Compile(toJSON(t, document))
		if err != nil {
			t.Fatalf("%v in %s", err, document)
		}
		c.policies = append(c.policies, compiled)
	}
	return c
}

func (c *cluster) judge(request *policy.Request) []policy.Result {
	return engine.NewSet(c.policies).Validate(c.t.Context(), request, &policy.Env{Now: func() time.Time { return c.now }})
}

func (c *cluster) admits(request *policy.Request) bool {
	return !slices.ContainsFunc(c.judge(request), policy.Result.Blocks)
}

// except stores the exceptions for a request that is refused, with the checks that admission makes of them.
func (c *cluster) except(request *policy.Request) []map[string]any {
	c.t.Helper()
	if c.admits(request) {
		c.t.Fatalf("%s needs no exception", describe(request))
	}
	exceptions, err := exempt.For(request, c.judge(request), options())
	if err != nil {
		c.t.Fatal(err)
	}
	for _, exception := range exceptions {
		document, _ := json.Marshal(exception)
		compiled, err := engine.Builtin().Compile(document)
		if err != nil {
			c.t.Fatalf("%v in %s", err, document)
		}
		findings := engine.Builtin().Vet(document, nil, func(policy.Target) policy.Scope { return policy.AnyScope })
		problems := slices.Concat(findings.Warnings, compiled.Info().Warnings, validation.IsDNS1123Label(compiled.Info().Name))
		if len(findings.Refusals)+len(problems) > 0 {
			c.t.Errorf("%v %v in %s", findings.Refusals, problems, document)
		}
		if got := exempt.ExpiryOf(document); got != (exempt.Expiry{Stops: expires()}) {
			c.t.Errorf("the expiry is %v in %s", got, document)
		}
		c.policies = append(c.policies, compiled)
	}
	return exceptions
}

func (c *cluster) expect(admitted bool, requests ...*policy.Request) {
	c.t.Helper()
	for _, request := range requests {
		if c.admits(request) != admitted {
			c.t.Errorf("admitted is not %t: %s", admitted, describe(request))
		}
	}
}

func describe(r *policy.Request) string {
	return fmt.Sprint(r.Operation, " ", r.Kind.Kind, " ", r.Name, " by ", r.User.Username, " ", r.Subject()["metadata"])
}

const privileged = `{containers: [{name: app, image: "app:1", securityContext: {privileged: true}}]}`

// create is for an object in the namespace shop whose Pods, if it has any, are privileged. kind is as in apps/v1/Deployment.
func create(t *testing.T, kind, metadata string) *policy.Request {
	t.Helper()
	spec := "{template: {spec: " + privileged + "}}"
	switch kind {
	case "v1/Pod":
		spec = privileged
	case "batch/v1/CronJob":
		spec = "{jobTemplate: {spec: " + spec + "}}"
	}
	return createWith(t, kind, metadata, spec)
}

func createWith(t *testing.T, kind, metadata, spec string) *policy.Request {
	t.Helper()
	apiVersion, kind := splitKind(kind)
	if !strings.Contains(metadata, "namespace:") {
		metadata += ", namespace: shop"
	}
	var value any
	err := kjson.UnmarshalCaseSensitivePreserveInts(toJSON(t, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {%s}, spec: %s}", apiVersion, kind, metadata, spec)), &value)
	if err != nil {
		t.Fatal(err)
	}
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	resource, _ := meta.UnsafeGuessKindToResource(gvk)
	return &policy.Request{
		Operation: policy.Create, Kind: gvk, Resource: resource, Object: jsonvalue.Object(value), User: policy.User{Username: "alice"},
		Namespace: jsonvalue.String(value, "metadata", "namespace"), Name: jsonvalue.String(value, "metadata", "name"),
	}
}

func splitKind(text string) (apiVersion, kind string) {
	slash := strings.LastIndex(text, "/")
	return text[:slash], text[slash+1:]
}

func ownedBy(kind, name string) string {
	apiVersion, kind := splitKind(kind)
	return fmt.Sprintf(", ownerReferences: [{apiVersion: %q, kind: %q, name: %q, controller: true}]", apiVersion, kind, name)
}

func clusterPolicy(rules string) string {
	return "{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {validationFailureAction: Enforce, rules: [" + rules + "]}}"
}

func validatingPolicy(resourceRule, expression string) string {
	return fmt.Sprintf(`{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: v}, spec: {validationActions: [Deny],
  matchConstraints: {resourceRules: [{apiVersions: [v1], %s}]}, validations: [{expression: %q}]}}`, resourceRule, expression)
}

func podRule(name, validate string) string {
	return fmt.Sprintf("{name: %q, match: {resources: {kinds: [Pod]}}, validate: %s}", name, validate)
}

const (
	noPrivileged = "{pattern: {spec: {containers: [{=(securityContext): {=(privileged): false}}]}}}"
	noHostPID    = "{pattern: {spec: {=(hostPID): false}}}"
)

// podPolicies each refuse a privileged Pod, and through autogen its controllers.
func podPolicies() map[string]string {
	return map[string]string{
		"pattern":     clusterPolicy(podRule("privileged", noPrivileged)),
		"long name":   clusterPolicy(podRule(strings.Repeat("r", 63), noPrivileged)),
		"podSecurity": clusterPolicy(podRule("baseline", "{podSecurity: {level: baseline}}")),
		"CEL": validatingPolicy(`apiGroups: [""], resources: [pods], operations: [CREATE, UPDATE]`,
			"object.spec.containers.all(c, !c.securityContext.privileged)"),
	}
}

// refusals each refuse every request.
func refusals() map[string]string {
	return map[string]string{
		"kyverno.io": clusterPolicy(`{name: never, match: {resources: {kinds: ["*", Pod/exec, Pod/attach], operations: [CREATE, UPDATE, DELETE, CONNECT]}},
  validate: {allowExistingViolations: false, deny: {}}}`),
		"CEL": validatingPolicy(`apiGroups: ["*"], resources: ["*", pods/exec, pods/attach], operations: ["*"]`, "false"),
	}
}
