package integration

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

// admissionLoad creates violating Pods without pause, and counts how it goes.
type admissionLoad struct{ admitted, denied, failed atomic.Int64 }

func (r admissionRig) startLoad(t *testing.T) (load *admissionLoad, stop func()) {
	load = &admissionLoad{}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for _, flag := range []string{"hostPID", "hostIPC"} {
		running.Go(func() {
			for ctx.Err() == nil {
				switch err := r.createPod(r.namespace, admissionPod("", flag)); {
				case err == nil:
					load.admitted.Add(1)
				case strings.Contains(err.Error(), "is not allowed"):
					load.denied.Add(1)
				default:
					load.failed.Add(1)
				}
			}
		})
	}
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return load, stop
}

func admissionAwaitMore(t *testing.T, what string, count *atomic.Int64) {
	t.Helper()
	goal := count.Load() + 20
	harness.Eventually(t, what, func() error {
		if missing := goal - count.Load(); missing > 0 {
			return fmt.Errorf("%d are missing", missing)
		}
		return nil
	})
}

func TestAdmissionAdmitsNoBadPodThroughCrashes(t *testing.T) {
	r := startAdmissionRig(t, env.Cluster(t))
	r.enforce(t, admissionNoHostPID("no-host-pid", "Enforce")+"---\n"+admissionNoHostIPC)
	load, stop := r.startLoad(t)

	for range 3 {
		r.store.Kill(t)
		admissionAwaitMore(t, "denials without a store", &load.denied)
		harness.Check(t, r.admission.Ready())

		// Without the Lease to wait for, the new process could lead at once, and must not narrow the webhooks.
		r.admission.Kill(t)
		r.MustKubectl(t, "", "delete", "leases", "--all", "--namespace="+harness.Namespace, "--wait=false")
		r.admission.Start(t)
		r.awaitPod(t, "the policies are not loaded yet")
		admissionAwaitMore(t, "failures without policies", &load.failed)
		harness.Check(t, admissionRefusal(r.admission.Ready(), "503"))

		r.store.Start(t)
		r.admission.WaitReady(t)
		admissionAwaitMore(t, "denials after a restart", &load.denied)
	}

	// Each of these edits moves the policy to another webhook.
	for _, spec := range []string{"webhookTimeoutSeconds: 20", "webhookTimeoutSeconds: 25", ""} {
		r.enforce(t, admissionNoHostPID("no-host-pid", "Enforce", spec))
		admissionAwaitMore(t, "denials after an edit", &load.denied)
	}
	stop()
	if pods := r.MustKubectl(t, "", "get", "pods", "--namespace="+r.namespace, "--output=name"); load.admitted.Load() > 0 || pods != "" {
		t.Errorf("%d violating Pods were admitted:\n%s", load.admitted.Load(), pods)
	}
	t.Logf("%d denied, %d failed closed", load.denied.Load(), load.failed.Load())

	r.store.Kill(t)
	harness.Eventually(t, "the policies to age", func() error {
		if age := r.admission.Metric(t, "plimsoll_admission_policies_age_seconds"); age < 5 {
			return fmt.Errorf("they are %v s old", age)
		}
		return r.admission.Ready()
	})
	r.expectPod(t, "")
}

func TestAdmissionStartsBesideADeadAggregatedAPI(t *testing.T) {
	cluster := env.Cluster(t)
	cluster.Apply(t, `apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.dead.example.com}
spec:
  group: dead.example.com
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  insecureSkipTLSVerify: true
  service: {namespace: default, name: missing}
`)
	cluster.MustKubectl(t, "", "wait", "--for=condition=Available=False", "apiservice/v1.dead.example.com")
	r := startAdmissionRig(t, cluster)
	r.Apply(t, admissionNoHostPID("no-host-pid", "Enforce"))
	r.awaitPod(t, "Host PID is not allowed", "hostPID")
	r.expectPod(t, "")
}

func TestAdmissionHonoursFailurePolicyWhileDown(t *testing.T) {
	r := startAdmissionRig(t, env.Cluster(t))
	r.enforce(t, admissionNoHostPID("no-host-pid", "Enforce", "failurePolicy: Ignore", "webhookTimeoutSeconds: 25")+"---\n"+admissionDenies("no-secrets", "Secret"))
	r.awaitField(t, admissionWebhooks, `{.webhooks[?(@.failurePolicy=="Ignore")].timeoutSeconds}`, "25 10")
	r.expectPod(t, "Host PID is not allowed", "hostPID")

	r.admission.Kill(t)
	r.expectPod(t, "", "hostPID")
	r.expectKubectl(t, "failed calling webhook", "", "create", "secret", "generic", "s", "--namespace="+r.namespace)
	r.MustKubectl(t, "", "create", "configmap", "unmatched", "--namespace="+r.namespace)
}
