package webhook

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
)

func TestADenialCountsOnceForEachPolicyThatEnforces(t *testing.T) {
	r := newRig(t, refusesPodsTwice("ClusterPolicy", "name: audits", "Audit"), refusesPodsTwice("ClusterPolicy", "name: enforces", "Enforce"))
	for range 3 {
		r.ask("/validate", reviewOf("CREATE", "Pod", `{"metadata": {"name": "web"}}`))
	}
	r.Drain()
	const want = `# HELP plimsoll_admission_policy_denials_total Admission requests that a policy refused, by its kind and name.
# TYPE plimsoll_admission_policy_denials_total counter
plimsoll_admission_policy_denials_total{kind="ClusterPolicy",policy="audits"} 0
plimsoll_admission_policy_denials_total{kind="ClusterPolicy",policy="enforces"} 3
`
	collector := snapshot.Collector(func() *snapshot.Snapshot { return r.current }, func() time.Duration { return 0 })
	if err := testutil.CollectAndCompare(collector, strings.NewReader(want), "plimsoll_admission_policy_denials_total"); err != nil {
		t.Error(err)
	}
}
