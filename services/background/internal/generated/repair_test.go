package generated

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func object(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	var u unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(text), &u.Object); err != nil {
		t.Fatal(err)
	}
	return &u
}

func TestLabelsAreKyvernos(t *testing.T) {
	source := object(t, `{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: vault, uid: su, labels: {generate.kyverno.io/clone-source: ""}}, stringData: {a: b}}`).Object
	got, err := Labelled(policy.Generated{Object: source, Source: source}, RuleIDOf("", "copy", "pull"), object(t, `{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: shop, uid: tu}}`).Object)
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]string{"app.kubernetes.io/managed-by": "kyverno"}
	for key, value := range map[string]string{
		"policy-name": "copy", "policy-namespace": "", "rule-name": "pull",
		"trigger-group": "apps", "trigger-version": "v1", "trigger-kind": "Deployment", "trigger-namespace": "shop", "trigger-uid": "tu",
		"source-group": "", "source-version": "v1", "source-kind": "Secret", "source-namespace": "vault", "source-uid": "su",
	} {
		want["generate.kyverno.io/"+key] = value
	}
	if diff := cmp.Diff(want, got.GetLabels()) + cmp.Diff(any(map[string]any{"a": "Yg=="}), got.Object["data"]); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestARecordHoldsOnlyWhereItWasSigned(t *testing.T) {
	signer, here := Signer{"secret", "rule"}, kube.Ref{Namespace: "shop", Name: "a"}
	signed := signer.Signed(here, object(t, "metadata: {name: a}"), Record{})
	if signer.Record(here, signed) == nil {
		t.Error("the record does not hold for its own object")
	}
	if signer.Record(kube.Ref{Namespace: "shop", Name: "copy"}, signed) != nil || (Signer{"restored", "rule"}).Record(here, signed) != nil ||
		(Signer{"secret", "other"}).Record(here, signed) != nil {
		t.Error("the record holds for another object, installation or rule")
	}
}

func TestRepair(t *testing.T) {
	const managers = `managedFields: [
  {manager: plimsoll-background, fieldsV1: {"f:metadata": {"f:labels": {"f:old": {}}}}},
  {manager: binder, fieldsV1: {"f:spec": {"f:volume": {}}}}]`
	live := object(t, `{metadata: {labels: {old: a, theirs: b}, `+managers+`}, spec: {size: 1, volume: v}}`)
	wanted := object(t, `{metadata: {labels: {new: c}}, spec: {size: 2, modes: []}}`)
	if Holds(live, wanted) || !Extended(live, wanted) {
		t.Error("the differences were not seen")
	}
	replaced, overlaid := Replaced(live, wanted), Overlaid(live, wanted)
	if diff := cmp.Diff(map[string]string{"new": "c", "theirs": "b"}, replaced.GetLabels()) + cmp.Diff(wanted.Object["spec"], replaced.Object["spec"]); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if volume, _, _ := unstructured.NestedString(overlaid.Object, "spec", "volume"); volume != "v" || !Holds(overlaid, wanted) {
		t.Errorf("overlaid is %v", overlaid)
	}
}

func TestOnlyWhatFollowsOurWriteIsAnEdit(t *testing.T) {
	for second, want := range map[string]bool{"01": false, "02": true, "03": true} {
		live := object(t, `metadata: {managedFields: [{manager: plimsoll-background, time: "2030-01-01T00:00:02Z"},
  {manager: background-controller, time: "2030-01-01T00:00:`+second+`Z", fieldsV1: {"f:data": {}}}]}`)
		if got := Edited(live); got != want {
			t.Errorf("a write at second %s: got %t", second, got)
		}
	}
}
