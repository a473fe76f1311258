package node

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

const ledger = "ConfigMap plimsoll/plimsoll-background-ledger"

// snapshot holds objects by "Kind namespace/name".
type snapshot map[string]storedObject

// storedObject is what must last of an object of any kind. An object that was deleted and made again has another UID.
type storedObject struct {
	Kind     string
	Metadata struct {
		Namespace, Name     string
		UID                 types.UID
		Labels, Annotations map[string]string
		Finalizers          []string
	}
	Spec    any
	Data    map[string]string
	Results []struct{ Policy, Rule, Result string }
	Status  struct {
		Conditions      []condition
		ConditionStatus struct{ Conditions []condition }
		Children        any
	}
}

type condition struct{ Type, Status, Reason string }

func (r *rig) takeSnapshot(t *testing.T) snapshot {
	t.Helper()
	s := snapshot{}
	for _, query := range [][]string{
		{"clusterpolicies,validatingpolicies.policies.kyverno.io"},
		{"configmaps,secrets,encryptedresources,policyreports", "--namespace=shop"},
		{"configmaps", "--namespace=tenant"},
		{"configmaps", "--namespace=accounts"},
		{"configmaps,secrets", inPlimsoll, "--selector=owner!=helm"},
	} {
		var found struct{ Items []storedObject }
		harness.Check(t, json.Unmarshal([]byte(run(t, "kubectl", append([]string{"get", "--output=json", "--kubeconfig=" + r.Kubeconfig}, query...)...)), &found))
		for _, object := range found.Items {
			s[object.Kind+" "+object.Metadata.Namespace+"/"+object.Metadata.Name] = object
		}
	}
	return s
}

// expectStoredDataKept compares with what the release stored. New objects, labels and annotations are allowed.
func (r *rig) expectStoredDataKept(t *testing.T) {
	t.Helper()
	now := r.takeSnapshot(t)
	for name, was := range r.stored {
		is := now[name]
		was.Status.Conditions = keptOf(was.Status.Conditions)
		was.Status.ConditionStatus.Conditions = keptOf(was.Status.ConditionStatus.Conditions)
		is.Metadata.Labels = withKeysOf(was.Metadata.Labels, is.Metadata.Labels)
		is.Metadata.Annotations = withKeysOf(was.Metadata.Annotations, is.Metadata.Annotations)
		if name == ledger {
			// It moves on. The ConfigMaps "tally" and "token" would change if a rule started again.
			is.Data = was.Data
		}
		if diff := cmp.Diff(was, is); diff != "" {
			t.Errorf("%s has changed (-release +now):\n%s", name, diff)
		}
	}
}

// keptOf leaves out the release's conditions that now exist only while they are false.
func keptOf(conditions []condition) []condition {
	return slices.DeleteFunc(slices.Clone(conditions), func(c condition) bool {
		return c.Status == "True" && slices.Contains([]string{"Intercepted", "DataCached", "BackgroundApplied"}, c.Type)
	})
}

func withKeysOf(model, values map[string]string) map[string]string {
	if model == nil {
		return nil
	}
	maps.DeleteFunc(values, func(key, _ string) bool {
		_, wanted := model[key]
		return !wanted
	})
	return values
}
