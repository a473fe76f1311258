package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// Enough clones that their triggers are listed, and they are replaced without being read.
func testBulkUpdate(t *testing.T, r *generateRig) {
	const clones = 40
	clone := func(i int) string { return fmt.Sprint("ConfigMap bulk/clone-", i) }
	r.make(t, "Namespace bulk", "{}")
	r.make(t, "ConfigMap bulk/source", "{metadata: {labels: {dropped: a}}, data: {v: '1', dropped: a}}")
	for i := range clones {
		r.make(t, fmt.Sprint("ServiceAccount bulk/clone-", i), "{}")
	}
	r.make(t, "ClusterPolicy bulk", "%s", strings.Replace(
		accountRule("bulk", "generateExisting: true, synchronize: true, clone: {namespace: bulk, name: source}"), "namespaces: [bulk]", "namespaces: [bulk], names: ['clone-*']", 1))
	for i := range clones {
		r.await(t, clone(i), "dropped:a v:1")
	}
	r.patch(t, clone(0), "metadata: {labels: {theirs: a}}")
	r.idle(t)
	created := r.find(t, clone(1))

	since := time.Now()
	r.patch(t, "ConfigMap bulk/source", "metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: '{}'}}")
	r.idle(t)
	if writes := r.writes(t, since, "configmaps"); len(writes) > 0 {
		t.Errorf("an annotation that is not copied caused %d writes", len(writes))
	}

	r.patch(t, "ConfigMap bulk/source", "{metadata: {labels: null}, data: {v: '2', dropped: null}}")
	for i := range clones {
		r.await(t, clone(i), "v:2")
		if labels := r.find(t, clone(i)).GetLabels(); labels["dropped"] != "" || (labels["theirs"] != "") != (i == 0) {
			t.Errorf("%s has the labels %v", clone(i), labels)
		}
	}
	r.idle(t)
	if writes := r.writes(t, since, "configmaps"); len(writes) != clones {
		t.Errorf("%d clones took %d writes", clones, len(writes))
	}
	if now := r.find(t, clone(1)); now.GetUID() != created.GetUID() || now.GetCreationTimestamp() != created.GetCreationTimestamp() {
		t.Errorf("%v has become %v", created, now)
	}
	r.remove(t, "ClusterPolicy bulk")
}
