package catalog

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/dialecttest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func TestAKindThatADocumentDefinesFollowsItsParent(t *testing.T) {
	const (
		rules, teams = "labelrules.labels.example", "teams.labels.example"
		team         = "{apiVersion: labels.example/v1, kind: Team, metadata: {name: shop}, spec: {value: shop}}"
	)
	r := newRigFor(t, engine.NewCompiler(dialecttest.Dialect()), false)
	define := func(label string) {
		r.set(rules, "{apiVersion: labels.example/v1, kind: LabelRule, metadata: {name: Team}, spec: {label: "+label+"}}")
	}
	expectDenial := func(want string) {
		t.Helper()
		entries, err := r.catalog.read(t.Context(), r.apis)
		if err != nil {
			t.Fatal(err)
		}
		var policies []*engine.Policy
		for _, entry := range entries {
			policies = append(policies, entry.Policy)
		}
		pod := &policy.Request{Operation: policy.Create, Kind: schema.GroupVersionKind{Version: "v1", Kind: "Pod"}, Namespace: "shop", Object: map[string]any{}}
		pod.Resource = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
		if got := engine.Decide(pod, engine.NewSet(policies).Validate(t.Context(), pod, &policy.Env{})).Message; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	define("team")
	expectDenial("")
	r.set(teams, team)
	expectDenial("Policy shop failed: team must be shop")
	if _, err := r.catalog.compiler.Compile(r.views[teams].items[0].Value.Document); err != nil {
		t.Errorf("the state's compiler does not know the kind: %v", err)
	}

	first := r.views[teams]
	define("owner")
	expectDenial("Policy shop failed: team must be shop")
	if first.ctx.Err() == nil || r.catalog.fresh() {
		t.Error("the documents that were compiled with the old parent are still followed, or count as current")
	}
	r.set(teams, team)
	expectDenial("Policy shop failed: owner must be shop")

	r.set(rules, "")
	expectDenial("")
	if r.views[teams].ctx.Err() == nil {
		t.Error("the kind is followed without its parent")
	}
}
