package lookup

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func TestObjectsReadByNameTakeLittleMemory(t *testing.T) {
	const count = 4 * recentSlots
	namespace := func(i int, tier string) *storev1.Object {
		name := fmt.Sprint("team-", i)
		return stored("", name, fmt.Sprintf(`{"apiVersion":"v1","kind":"Namespace","metadata":{"name":%q,"labels":{"tier":%q}}}`, name, tier))
	}
	synctest.Test(t, func(t *testing.T) {
		// Decoded, they would take more than twice this.
		r := newRig(t, withCluster, "--lookup-subscription-budget=1Mi")
		var objects []*storev1.Object
		for i := range count {
			objects = append(objects, namespace(i, fmt.Sprint("tier-", i)))
		}
		r.fake.hold("namespaces", objects...)
		r.want(reading("p", policy.Query{Resource: core("namespaces"), ByName: true}))
		read := func(i int) map[string]any {
			return r.read(policy.Query{Resource: core("namespaces"), Name: fmt.Sprint("team-", i)})
		}
		tierOf := func(i int) string { return jsonvalue.String(read(i), "metadata", "labels", "tier") }

		for i := range count {
			expect(t, "the label", tierOf(i), fmt.Sprint("tier-", i))
		}
		if first, second := read(1), read(1); !sameMap(first, second) {
			t.Error("an object that was just read is decoded again")
		}
		long := strings.Repeat("x", maxEncodedBytes)
		r.fake.push("namespaces", &storev1.SubscribeResponse{Objects: []*storev1.Object{namespace(1, "changed"), namespace(2, long)}})
		expect(t, "changed labels", []string{tierOf(1), tierOf(2)}, []string{"changed", long})
		expect(t, "API requests", r.api.sent(), nil)
	})
}

func TestAListIsNeverAnsweredByObjectsKeptForNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, withCluster)
		r.fake.hold("configmaps", configMap("a", "x", "db"))
		all, byName := configMaps("", ""), configMaps("", "")
		byName.ByName = true

		r.want(reading("p", byName))
		r.api.answer(200, `{"apiVersion":"v1","kind":"ConfigMapList","metadata":{},"items":[{"metadata":{"namespace":"a","name":"live"}}]}`)
		expect(t, "a list that no policy declared", r.names(all), []string{"a/live"})

		r.want(reading("p", byName), reading("q", all))
		expect(t, "a declared list", r.names(all), []string{"a/x"})
	})
}
