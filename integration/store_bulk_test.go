package integration

import (
	"slices"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

func TestStoreCarriesBulkSubscriptionsThroughARestart(t *testing.T) {
	cluster := env.Cluster(t)
	storeGrant(t, cluster, storeTester, "", "configmaps")
	namespace, store := cluster.NewNamespace(t), env.StartStore(t, cluster)
	client := storeClient(t, store)
	inBulk := func(resource string) storeView {
		return storeSubscribe(t, client, storeclient.Subscription{Version: "v1", Resource: resource, Namespace: namespace, Bulk: true})
	}
	allowed, refused := inBulk("configmaps"), inBulk("endpoints")
	allowed.await(t, storeclient.Ready)
	refused.await(t, storeclient.Forbidden)
	storeCreateConfigMap(t, cluster, namespace, "a")
	allowed.await(t, storeclient.Ready, "a")

	store.Kill(t)
	allowed.await(t, storeclient.Disconnected, "a")
	storeCreateConfigMap(t, cluster, namespace, "b")
	store.Restart(t)
	allowed.await(t, storeclient.Ready, "a", "b")
	refused.await(t, storeclient.Forbidden)
}

func TestRulesShowOnlyWhatHoldsAcrossTheCluster(t *testing.T) {
	config, err := kube.Config(env.Cluster(t).ServiceKubeconfig(t, "cleanup"), "test")
	harness.Check(t, err)
	client, err := kube.New(config)
	harness.Check(t, err)
	rules, err := client.Rules(t.Context())
	harness.Check(t, err)
	has := func(resource string) bool {
		return slices.ContainsFunc(rules.ResourceRules, func(rule authorizationv1.ResourceRule) bool { return slices.Contains(rule.Resources, resource) })
	}
	// The service has its Lease by a Role.
	if rules.Incomplete || !has("deletingpolicies") || has("leases") {
		t.Errorf("the rules are %+v", rules)
	}
}
