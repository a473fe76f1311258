package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

func TestATenantOverItsQuotaHarmsOnlyItself(t *testing.T) {
	r := startAdmissionRig(t, env.Cluster(t), "--namespace-max-policies=2", "--compiled-policy-bytes=0")
	neighbour := r.NewNamespace(t)
	policy := func(namespace, name, labels string) string {
		metadata := fmt.Sprintf("%s, namespace: %s, labels: {%s}", name, namespace, labels)
		return strings.Replace(admissionNoHostPID(metadata, "Enforce"), "ClusterPolicy", "Policy", 1) + "---\n"
	}
	awaitReason := func(want string) {
		t.Helper()
		harness.Eventually(t, "the reason "+want, func() error {
			got, err := r.Kubectl("", "get", "policy.kyverno.io/b", "--namespace="+r.namespace, "--output=jsonpath={.status.conditions[0].reason}")
			if err == nil && got != want {
				err = fmt.Errorf("it is %q", got)
			}
			return err
		})
	}
	r.Apply(t, policy(neighbour, "a", "")+policy(r.namespace, "a", "")+policy(r.namespace, "b", ""))
	awaitReason("Succeeded")
	r.expectKubectl(t, "has its quota of 2 policies", policy(r.namespace, "c", ""), "create", "--filename=-")

	// The check does not see policies that are left to another engine.
	const ignored = "plimsoll.io/ignore: 'true'"
	extra := policy(r.namespace, "c", ignored) + policy(r.namespace, "d", ignored) + policy(r.namespace, "e", ignored)
	r.MustKubectl(t, extra, "create", "--filename=-")
	t.Cleanup(func() { r.MustKubectl(t, extra, "delete", "--ignore-not-found", "--filename=-") })
	awaitReason("OverQuota")
	r.admission.Restart(t)
	r.awaitPod(t, "has more than twice its quota of 2 policies.kyverno.io")
	harness.Check(t, r.createPod(neighbour, admissionPod("good")))
	harness.Check(t, admissionRefusal(r.createPod(neighbour, admissionPod("bad", "hostPID")), "Host PID is not allowed"))

	r.MustKubectl(t, extra, "delete", "--filename=-")
	awaitReason("Succeeded")
	r.awaitPod(t, "")
	r.expectPod(t, "Host PID is not allowed", "hostPID")
}
