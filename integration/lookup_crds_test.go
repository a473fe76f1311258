package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/deploy/crds"
	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// crdSpec has what an API server would default or prune: absent and empty fields, nulls, and unknown fields
// at several depths. Each kind knows some of it.
const crdSpec = `{
	"misspelt": {"a": [1, null]},
	"rules": [{
		"name": "r", "exclude": null, "context": [{"name": "c", "apiCall": {"urlPath": "/version", "default": null}}],
		"match": {"any": [{"resources": {"kinds": ["Pod"], "selector": {"matchLabel": {}}}}]},
		"validate": {"patern": {}, "pattern": {"a": null}, "foreach": [{"foreach": [{"list": "x"}]}]}
	}],
	"matchConstraints": {"resourceRules": [{"resources": ["pods"], "operation": []}]},
	"validations": [{"expression": "true", "mesage": ""}],
	"evaluation": {"admission": {}},
	"exceptions": [{"policyName": "p", "ruleName": "r"}],
	"policyRefs": [{"name": "p"}],
	"apiCall": {"urlPath": "/version"}
}`

func TestCRDsStoreASpecAsItWasApplied(t *testing.T) {
	cluster := env.Cluster(t)
	cluster.MustKubectl(t, string(crds.YAML()), "apply", "--dry-run=server", "--filename=-")
	namespace := cluster.NewNamespace(t)
	var want any
	harness.Check(t, json.Unmarshal([]byte(crdSpec), &want))

	for _, kind := range engine.Builtin().Kinds() {
		if kind.Role == engine.RoleNative {
			continue
		}
		for i, version := range kind.Versions {
			t.Run(kind.Resource+"."+version+"."+kind.Group, func(t *testing.T) {
				ref := kube.Ref{Resource: schema.GroupVersionResource{Group: kind.Group, Version: version, Resource: kind.Resource}, Name: "as-applied"}
				if kind.Namespaced {
					ref.Namespace = namespace
				}
				object := fmt.Appendf(nil, `{"apiVersion":"%s/%s","kind":%q,"metadata":{"name":%q},"spec":%s}`, kind.Group, version, kind.Kind, ref.Name, crdSpec)
				harness.Check(t, cluster.Client.Create(t.Context(), ref, object, nil))
				defer func() { harness.Check(t, cluster.Client.Delete(t.Context(), ref, metav1.DeleteOptions{})) }()

				ref.Resource.Version = kind.Versions[(i+1)%len(kind.Versions)]
				var stored struct {
					Spec json.RawMessage `json:"spec"`
				}
				var got any
				harness.Check(t, cluster.Client.Get(t.Context(), ref, &stored))
				harness.Check(t, json.Unmarshal(stored.Spec, &got))
				if diff := cmp.Diff(want, got); diff != "" {
					t.Errorf("read as %s (-applied +stored):\n%s", ref.Resource.Version, diff)
				}
			})
		}
	}
}

func TestCRDsLetTheWebhookRefuseAMisspeltField(t *testing.T) {
	cluster := env.Cluster(t)
	env.StartAdmission(t, cluster, []*harness.Service{env.StartStore(t, cluster)})
	policy := strings.Replace(lookupPolicy{name: "misspelt", namespace: "shop", entry: lookupIngressHosts}.yaml(), "conditions:", "condition:", 1)
	harness.Eventually(t, "a refusal by path", func() error {
		output, err := cluster.Kubectl(policy, "create", "--validate=false", "--dry-run=server", "--filename=-")
		if err == nil || !strings.Contains(output, "spec.rules[0].validate.deny.condition") {
			return fmt.Errorf("kubectl said: %s", output)
		}
		return nil
	})
}
