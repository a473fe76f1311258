package generate

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/services/background/internal/ledger"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/engine"
)

func TestWhenAPatchThatAppendsIsARepeat(t *testing.T) {
	was := receipt{key: "k", fingerprint: 1, second: 10, generation: 1}
	for name, test := range map[string]struct {
		job      job
		now      receipt
		released bool
		want     bool
	}{
		"after a crash":                    {job: job{cause: updated}, now: was, want: true},
		"a pass that was cut short":        {job: job{cause: existing}, now: was, want: true},
		"a request that comes again":       {job: job{cause: updated, request: &request{}}, now: receipt{"k", 0, 0, 2}, want: true},
		"a resync after a change":          {job: job{cause: resynced}, now: receipt{"k", 2, 11, 1}, want: true},
		"a resync of the first release's":  {job: job{cause: resynced}, now: receipt{key: "other"}, released: true, want: true},
		"a resync that meets a new target": {job: job{cause: resynced}, now: receipt{key: "other"}},
		"another trigger":                  {job: job{cause: updated}, now: receipt{"other", 1, 10, 1}},
		"a change in the same second":      {job: job{cause: updated}, now: receipt{"k", 2, 10, 1}},
		"a change back":                    {job: job{cause: updated}, now: receipt{"k", 1, 11, 1}},
		"a new version of the policy":      {job: job{cause: existing}, now: receipt{"k", 1, 10, 2}},
	} {
		s, target := offline(Config{}), &unstructured.Unstructured{}
		a := &mutation{attempt: &attempt{rule: addRule(s, "", "p", "r"), job: &test.job, trigger: &unstructured.Unstructured{}}}
		a.rule.record = &ledger.Rule{Receipts: !test.released}
		addReceipt(target, nil, was)
		if got := a.isRepeat(target, "", receiptsOf(target), test.now); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestWhatAdmissionHasAppendedIsNotAppendedAgain(t *testing.T) {
	compiled, err := engine.Builtin().Compile([]byte(`{"apiVersion": "policies.kyverno.io/v1", "kind": "MutatingPolicy", "metadata": {"name": "p"}, "spec": {
  "evaluation": {"mutateExisting": {"enabled": true}},
  "matchConstraints": {"resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}]},
  "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": "[JSONPatch{op: 'add', path: '/spec/tolerations/-', value: {'key': 'a'}}]"}}]}}`))
	check(t, err)
	s := offline(Config{})
	r := addRule(s, "", "p", "")
	r.entry, r.Effect.OnItself, r.record = &catalog.Entry{Policy: compiled}, true, &ledger.Rule{Edited: ledger.Mark{Second: 1e9}, Receipts: true}
	for _, test := range []struct {
		why     cause
		created string
		want    bool
	}{{existing, "2000", false}, {created, "2020", true}, {resynced, "2020", true}} {
		target := &unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"creationTimestamp": test.created + "-01-01T00:00:00Z"}}}
		a := &mutation{attempt: &attempt{rule: r, job: &job{cause: test.why}, trigger: target}}
		if got := a.isRepeat(target, "", nil, receipt{}); got != test.want {
			t.Errorf("%+v: got %t", test, got)
		}
	}
}

func TestATargetKeepsItsNewestReceipts(t *testing.T) {
	target := &unstructured.Unstructured{}
	for i := range 300 {
		addReceipt(target, receiptsOf(target), receipt{key: fmt.Sprint(i), fingerprint: 1 << 63})
	}
	if kept := receiptsOf(target); len(kept) != 256 || kept[255] != (receipt{key: "299", fingerprint: 1 << 63}) {
		t.Errorf("it has %d, of which the last is %v", len(kept), kept[len(kept)-1])
	}
}
