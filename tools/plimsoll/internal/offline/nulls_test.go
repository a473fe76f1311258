package offline

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

func objectOf(t *testing.T, text string) (object input.Object) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

// The API server decodes a built-in kind into its Go type, and sends webhooks what that encodes to.
func TestNullsOfABuiltInKindEndAsInItsGoType(t *testing.T) {
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: a, annotations: null, labels: {a: null}}, status: {},
		spec: {volumes: null, tolerations: [null], containers: [{name: a, securityContext: null, livenessProbe: {grpc: {port: 1, service: null}}, args: [null], resources: {requests: null, limits: {cpu: null}}}]}}`
	var typed corev1.Pod
	if err := yaml.Unmarshal([]byte(pod), &typed); err != nil {
		t.Fatal(err)
	}
	sent, err := json.Marshal(typed)
	if err != nil {
		t.Fatal(err)
	}
	got := objectOf(t, pod)
	DropNulls([]input.Resource{{Object: got}})
	if diff := cmp.Diff(objectOf(t, string(sent)), got); diff != "" {
		t.Error(diff)
	}
}

func TestNullsOfACustomResourceFollowItsSchema(t *testing.T) {
	const (
		crd = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: fish.sea.test}, spec: {group: sea.test, names: {kind: Fish, plural: fish},
			versions: [{name: v1, schema: {openAPIV3Schema: {properties: {spec: {properties: {
				size: {type: string}, age: {type: integer, nullable: true}, free: {x-kubernetes-preserve-unknown-fields: true},
				tags: {additionalProperties: {type: string}}, fins: {items: {properties: {side: {type: string}}}}}}}}}}]}}`
		fish = `{apiVersion: sea.test/v1, kind: Fish, `
		spec = `spec: {size: null, age: null, free: {a: null}, tags: {a: null}, fins: [{side: null}]}}`
	)
	for want, crds := range map[string][]input.Object{
		`spec: {age: null, free: {a: null}, tags: {}, fins: [{}]}}`: {objectOf(t, crd)},
		spec: nil,
	} {
		got := objectOf(t, fish+`metadata: {name: cod, labels: null}, `+spec)
		New(Data{Objects: []input.Object{got}, UnderTest: crds})
		if diff := cmp.Diff(objectOf(t, fish+`metadata: {name: cod}, `+want), got); diff != "" {
			t.Error(diff)
		}
	}
}
