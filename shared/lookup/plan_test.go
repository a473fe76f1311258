package lookup

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/proptest"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

func TestAHundredNamedConfigMapsAreOneSubscription(t *testing.T) {
	for _, namespaces := range []int{1, 100} {
		var policies []*policy.Info
		for i := range 100 {
			policies = append(policies, reading(fmt.Sprint("p", i), configMaps(fmt.Sprint("ns", i%namespaces), fmt.Sprint("cm", i))))
		}
		demands := plan(policies)
		if len(demands) != 1 || len(demands[0].names) != 100 || (demands[0].namespace == "") != (namespaces > 1) {
			t.Errorf("in %d namespaces: %d subscriptions, the first %s", namespaces, len(demands), demands[0].key())
		}
	}
}

func TestFieldsAreMergedButWholeObjectsStayApart(t *testing.T) {
	pods := func(fields ...[]string) policy.Query { return policy.Query{Resource: core("pods"), Fields: fields} }
	var got []storeclient.Subscription
	for _, d := range plan([]*policy.Info{
		reading("b", pods([]string{"spec", "nodeName"}, []string{"metadata", "labels", "app"})),
		reading("a", pods([]string{"metadata", "labels"})),
		reading("c", pods([]string{"spec"}, []string{})),
	}) {
		got = append(got, d.subscription())
	}
	expect(t, "subscriptions", got, []storeclient.Subscription{
		{Version: "v1", Resource: "pods", Fields: [][]string{{"metadata", "labels"}, {"spec", "nodeName"}}, Reason: "ClusterPolicy a"},
		{Version: "v1", Resource: "pods", Reason: "ClusterPolicy c"},
	})
}

func TestPlanCoversEveryReadInAnyOrder(t *testing.T) {
	policies := rapid.Custom(func(t *rapid.T) *policy.Info {
		return reading(rapid.StringMatching("[p-r]").Draw(t, "policy"), policy.Query{
			Resource:      core("pods"),
			Namespace:     rapid.StringMatching("[a-z]?").Draw(t, "namespace"),
			Name:          rapid.StringMatching("[a-c]?").Draw(t, "name"),
			LabelSelector: rapid.StringMatching("a?").Draw(t, "selector"),
			Fields:        rapid.SliceOfN(rapid.SliceOfN(rapid.StringMatching("[xy]"), 0, 3), 0, 2).Draw(t, "fields"),
		})
	})
	proptest.Check(t, func(t *rapid.T) {
		all := rapid.SliceOfN(policies, 1, 10).Draw(t, "few")
		if rapid.Bool().Draw(t, "enough to widen") {
			all = append(all, rapid.SliceOfN(policies, 80, 80).Draw(t, "many")...)
		}
		demands := plan(all)
		for _, info := range all {
			if !slices.ContainsFunc(demands, func(d *demand) bool { return d.covers(normalize(info.Reads[0])) }) {
				t.Fatalf("nothing covers %+v", info.Reads[0])
			}
		}
		slices.Reverse(all)
		if !slices.EqualFunc(demands, plan(all), func(a, b *demand) bool { return a.key() == b.key() && a.reason == b.reason }) {
			t.Fatal("the order of the policies changes the plan")
		}
	})
}
