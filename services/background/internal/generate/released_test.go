package generate

import (
	"context"
	"encoding/json"
	"os"
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/services/background/internal/generated"
	"github.com/plimsoll-io/plimsoll/services/background/internal/ledger"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// The files in testdata were written by the first release. They must never be written again.

func readReleased(name string, into any) error {
	text, err := os.ReadFile("testdata/released-" + name + ".json")
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

// releasedLedger can only be read.
type releasedLedger struct{ ledger.Client }

func (releasedLedger) Get(_ context.Context, _ kube.Ref, into any) error {
	return readReleased("ledger", into)
}

func releasedTrigger() ledger.Object {
	return ledger.Object{Version: "v1", Resource: "namespaces", Name: "shop", UID: "trigger"}
}

func TestTheLedgerOfTheFirstReleaseOpensWhole(t *testing.T) {
	book, err := ledger.Open(t.Context(), releasedLedger{}, "plimsoll")
	check(t, err)
	want := map[string]*ledger.Rule{keyOf("ClusterPolicy", "", "p", "r"): {
		Policy: ledger.Object{Group: "kyverno.io", Version: "v1", Resource: "clusterpolicies", Name: "p", UID: "policy"},
		Name:   "r", Generation: 2, Definition: "crd", Deletes: true, Resources: []ledger.Object{{Version: "v1", Resource: "configmaps"}},
		Start: ledger.Mark{Second: 1, Revision: 2}, Edited: ledger.Mark{Second: 3, Revision: 4}, Done: ledger.Mark{Second: 5, Revision: 6},
		Pending: []ledger.Pending{{Trigger: releasedTrigger(), Cause: uint16(updated | existing)}}, ExistingDone: true,
	}}
	if !reflect.DeepEqual(book.Rules, want) {
		t.Errorf("got %+v", book.Rules)
	}
	// Unchanged, it takes no write.
	check(t, book.Save(t.Context()))
}

func TestTheMarksOfTheFirstReleaseStillHold(t *testing.T) {
	var stored unstructured.Unstructured
	check(t, readReleased("object", &stored.Object))
	ref := ledger.Object{Version: "v1", Resource: "configmaps", Namespace: "shop", Name: "a"}.Ref()
	signer := generated.Signer{Secret: "ledger", Rule: keyOf("ClusterPolicy", "", "p", "r")}
	record := signer.Record(ref, &stored)
	if record == nil || *record.Trigger != releasedTrigger() {
		t.Fatalf("the record is %+v", record)
	}
	wanted, err := generated.Labelled(policy.Generated{Object: map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"namespace": "shop", "name": "a"}, "data": map[string]any{"a": "b"},
	}}, generated.RuleIDOf("", "p", "r"), map[string]any{"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": "shop", "uid": "trigger"}})
	check(t, err)
	if again := signer.Signed(ref, wanted, *record); !reflect.DeepEqual(again.Object, stored.Object) {
		t.Errorf("the object would be written again, as %v", again.Object)
	}
}
