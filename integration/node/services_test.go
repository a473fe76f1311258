package node

import (
	"encoding/base64"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

const reportedService = `{"metadata": {"name": %q, "labels": {"reported": "true"}}, "spec": {"ports": [{"port": 80}]}}`

// expectEveryServiceWorks gives each service something new to do, and waits until all is done.
func (r *rig) expectEveryServiceWorks(t *testing.T) {
	t.Helper()
	ctx := t.Context()
	eventually(t, "enforcement", func() error { return r.bannedPod(ctx) })
	r.probes++
	name := fmt.Sprint("probe-", r.probes)
	account, err := r.createAccount(t)
	harness.Check(t, err)
	harness.Check(t, r.Client.Create(ctx, core("services", "shop", ""), fmt.Appendf(nil, reportedService, name), nil))
	litter := corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"cleanup.kyverno.io/ttl": "1s"}}}
	harness.Check(t, r.Client.Create(ctx, core("configmaps", "shop", ""), litter, nil))
	harness.Check(t, r.Client.Patch(ctx, core("configmaps", "tenant", "copy"), types.MergePatchType, []byte(`{"data": {"banned": "defaced"}}`), nil))
	r.MustKubectl(t, "", "patch", "validatingwebhookconfiguration/injected", "--type=json",
		`--patch=[{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": ""}]`)
	r.awaitField(t, "shop", "secret/child", ".data.value", encode("intact"))
	harness.Check(t, r.Client.Patch(ctx, core("secrets", "shop", "child"), types.MergePatchType, []byte(`{"stringData": {"value": "defaced"}}`), nil))

	r.awaitField(t, "accounts", "configmap/"+account, ".data.by", "admin")
	r.awaitField(t, "shop", "policyreports", fmt.Sprintf(".items[?(@.scope.name==%q)].summary.fail", name), "1")
	r.awaitGone(t, "configmap/"+name, "--namespace=shop")
	r.awaitField(t, "tenant", "configmap/copy", ".data.banned", "app:banned")
	r.awaitField(t, "", "validatingwebhookconfiguration/injected", "..caBundle", encode(string(r.Config.CAData)))
	r.awaitField(t, "shop", "secret/child", ".data.value", encode("intact"))
}

// createAccount triggers the rule that needs the request, which then generates a ConfigMap of the same name.
func (r *rig) createAccount(t *testing.T) (name string, err error) {
	var account corev1.ServiceAccount
	err = r.Client.Create(t.Context(), core("serviceaccounts", "accounts", ""), []byte(`{"metadata": {"generateName": "user-"}}`), &account)
	return account.Name, err
}

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
