package engine_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func TestAnExternalMutationThatReadsSecretsMayCopyThem(t *testing.T) {
	request := &policy.Request{Operation: policy.Create, Kind: schema.GroupVersionKind{Version: "v1", Kind: "Pod"}, Resource: schema.GroupVersionResource{Version: "v1", Resource: "pods"}}
	for resource, want := range map[string]bool{"secrets": true, "configmaps": false} {
		set := engine.NewSet([]*engine.Policy{engine.External(policy.Info{
			Name: "rego", Admission: true, Reads: []policy.Query{{Resource: schema.GroupVersionResource{Version: "v1", Resource: resource}}},
			Rules: []policy.Rule{{Type: policy.Mutate, Targets: []policy.Target{{Version: "v1", Kind: "Pod", Operations: []policy.Operation{policy.Create}}}}},
		}, nil)})
		if got := set.MayCopySecretsInto(request); got != want {
			t.Errorf("one that reads %s: got %t", resource, got)
		}
	}
}
