package node

import (
	"slices"
	"testing"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

// predictRestart needs the chart installed. It shows that `plimsoll impact` names the workloads that a restart then finds refused.
func (r *rig) predictRestart(t *testing.T) {
	rollouts := r.StartRollouts(t)
	// What a Pod gets from its node must not count.
	r.MustKubectl(t, "", "wait", "--for=condition=Ready", "--timeout=2m", "pods", "--all", "--namespace="+harness.RolloutsNamespace)
	predicted := rollouts.Predict(t, "plimsoll")
	rollouts.Enforce(t)
	refused := rollouts.Restart(t)
	want := []string{"CronJob/nightly", "DaemonSet/logs", "Deployment/limitless", "Deployment/token", "Deployment/unowned", "StatefulSet/ledger"}
	if !slices.Equal(predicted, refused) || !slices.Equal(refused, want) {
		t.Errorf("impact predicted %v\nand a restart showed %v\nwant %v", predicted, refused, want)
	}
}
