package forwarded

import (
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func TestTookEffect(t *testing.T) {
	object := func(text string) (value map[string]any) {
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			t.Fatal(err)
		}
		return value
	}
	const (
		first  = `{metadata: {uid: u, resourceVersion: "1"}, data: {a: "1", b: "1"}}`
		edited = `{metadata: {uid: u, resourceVersion: "1"}, data: {a: "2"}}`
		going  = `{metadata: {uid: u, resourceVersion: "2", deletionTimestamp: now}}`
	)
	for _, test := range []struct {
		name                     string
		operation                policy.Operation
		sub, old, object, stored string
		want                     bool
	}{
		{"created", policy.Create, "", "", first, first, true},
		{"not created", policy.Create, "", "", first, "", false},
		{"the name was taken", policy.Create, "", "", first, "metadata: {uid: other}", false},
		{"updated", policy.Update, "", first, edited, `{metadata: {uid: u, resourceVersion: "3"}, data: {a: "2", c: "1"}}`, true},
		{"not updated", policy.Update, "", first, edited, first, false},
		{"another update won", policy.Update, "", first, edited, `{metadata: {uid: u, resourceVersion: "2"}, data: {a: "2", b: "1"}}`, false},
		{"an update of nothing", policy.Update, "", first, first, `{metadata: {uid: u, resourceVersion: "2"}, data: {a: "1", b: "1"}}`, false},
		{"a claim under a name that metadata also has", policy.Update, "", first, `{metadata: {uid: u}, data: {a: "2", generation: x}}`, `{metadata: {uid: u, resourceVersion: "2"}, data: {a: "2"}}`, false},
		{"deleted", policy.Delete, "", first, "", "", true},
		{"being deleted", policy.Delete, "", first, "", going, true},
		{"deleted once more", policy.Delete, "", going, "", "", false},
		{"not deleted", policy.Delete, "", first, "", first, false},
		{"bound", policy.Create, "binding", "", "target: {name: a}", "spec: {nodeName: a}", true},
		{"bound elsewhere", policy.Create, "binding", "", "target: {name: a}", "spec: {nodeName: b}", false},
		{"not evicted", policy.Create, "eviction", "", "kind: Eviction", first, false},
	} {
		request := &policy.Request{Operation: test.operation, Subresource: test.sub, OldObject: object(test.old), Object: object(test.object)}
		if got := TookEffect(request, object(test.stored)); got != test.want {
			t.Errorf("%s: got %t", test.name, got)
		}
	}
}
