package admitted

import (
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func TestAnUpdateThatKeepsAViolationIsReportedAsFailing(t *testing.T) {
	compiled, err := engine.Builtin().Compile([]byte(`{"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "p"},
		"spec": {"background": false, "validationFailureAction": "Enforce", "rules": [{"name": "r", "match": {"resources": {"kinds": ["ConfigMap"]}},
		"validate": {"message": "needs a team", "pattern": {"data": {"team": "?*"}}}}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	configMap := func(colour string) map[string]any {
		return map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "c"}, "data": map[string]any{"colour": colour}}
	}
	request := &policy.Request{Operation: policy.Update, Namespace: "shop", Name: "c", Object: configMap("red"), OldObject: configMap("blue")}
	request.Kind.Version, request.Kind.Kind = "v1", "ConfigMap"
	results := engine.NewSet([]*engine.Policy{compiled}).Validate(t.Context(), request, &policy.Env{})
	if len(results) != 1 || results[0].Outcome != policy.Skip {
		t.Fatalf("got %+v, want one skip", results)
	}
	if got := resultOf(results[0], request, request.Object); got.GetOutcome() != string(policy.Fail) || !strings.Contains(got.GetMessage(), "needs a team") {
		t.Errorf("the report gets %v", got)
	}
}

func TestAnUpdateThatChangesNoImageLeavesTheResultAsItIs(t *testing.T) {
	info := &policy.Info{Name: "p", Admission: true, Traits: policy.Traits{NamedRules: true, ReportSource: "kyverno"}}
	rule := &policy.Rule{Name: "r", Type: policy.Validate, VerifiesImages: true, Targets: []policy.Target{{Kind: "Pod", Operations: []policy.Operation{policy.Update}}}}
	request := &policy.Request{
		Operation: policy.Update,
		OldObject: decode(t, `{"metadata": {"name": "a", "uid": "1", "resourceVersion": "1"}}`),
		Object:    decode(t, `{"metadata": {"name": "a", "uid": "1", "resourceVersion": "1", "labels": {"a": "b"}}}`),
	}
	for _, unchanged := range []bool{false, true} {
		review := Validated(request, []policy.Result{{Policy: info, Rule: rule, Outcome: policy.Skip, Detail: &policy.Detail{Unchanged: unchanged}}})
		if (review == nil) != unchanged {
			t.Errorf("with Unchanged %v, got %v", unchanged, review)
		}
	}
}
