package regopolicy

import (
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/plimsoll-io/plimsoll/shared/discovery/discoverytest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/rego"
)

func TestBrokenAuthorizationDoesNotKeepItsRepairOut(t *testing.T) {
	bundle, _ := new(rego.Loader).Load(rego.Modules{
		"its library is gone": "package authorization\ndeny[violation] { violation := data.lib.judge(1) }",
		"sound": `package authorization
			deny[{"id": "sealed", "resource": {"kind": "configmaps", "namespace": "opa", "name": "sealed"}, "resolution": {}}] { true }`,
	})
	type access = authorizationv1.SubjectAccessReviewSpec
	object := func(resource, namespace, name string) *access {
		return &access{ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "patch", Resource: resource, Namespace: namespace, Name: name}}
	}
	url := func(path string) *access {
		return &access{NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: path}}
	}
	outcomes := func(folder bool, asked *access) (all policy.Outcome) {
		p := newPolicies(&Config{Namespaces: []string{"opa"}, Folder: folder}, bundle, &bundle.Outline, discoverytest.Index())
		for _, result := range p.Authorize(t.Context(), asked, &policy.Env{}) {
			all += result.Outcome
		}
		return all
	}
	for asked, want := range map[*access]policy.Outcome{
		object("configmaps", "opa", "lib"): "", url("/apis"): "", url("/openapi/v3/api/v1"): "",
		object("configmaps", "opa", "sealed"): policy.Fail,
		object("configmaps", "shop", "lib"):   policy.Error, object("secrets", "opa", "lib"): policy.Error, url("/metrics"): policy.Error,
	} {
		if got := outcomes(false, asked); got != want {
			t.Errorf("%v: got %q, want %q", asked, got, want)
		}
	}
	if got := outcomes(true, object("configmaps", "opa", "lib")); got != policy.Error {
		t.Errorf("with modules from a folder, got %q", got)
	}
}
