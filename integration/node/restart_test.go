package node

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

const (
	rollingRestarts = 5
	accountPause    = time.Second
)

func (r *rig) restartUnderLoad(t *testing.T) {
	r.MustKubectl(t, "", "apply", "--filename=testdata/fail-open.yaml")
	r.MustKubectl(t, "", "wait", "--for=condition=Ready", "--timeout=2m", "clusterpolicies", "--all")
	good := r.goodPod("first", "second")
	eventually(t, "the policies to be in force", func() error { return errors.Join(good(t.Context()), r.hostPIDPod(t.Context())) })

	load := startLoad(t, good, r.bannedPod, r.hostPIDPod, r.demandSignatures(t))
	var accounts []string
	var lastAccount time.Time
	// Stored requests are rarer than the load's dry runs. Each must reach background, whichever replica leads.
	createAccount := func() {
		if time.Since(lastAccount) < accountPause {
			return
		}
		name, err := r.createAccount(t)
		load.record(err)
		if err == nil {
			accounts, lastAccount = append(accounts, name), time.Now()
		}
	}
	for range rollingRestarts {
		old := r.podUIDs(t)
		r.MustKubectl(t, "", "rollout", "restart", "deployment", inPlimsoll)
		eventually(t, "the old Pods to end", func() error {
			createAccount()
			for uid := range r.podUIDs(t) {
				if old[uid] {
					return fmt.Errorf("%s is left", uid)
				}
			}
			return nil
		})
		r.awaitPods(t, func(pod *corev1.Pod) error {
			neverCrashed(t, pod)
			return nil
		})
	}
	load.expectNoFailure(t)

	r.awaitGeneratedFor(t, accounts)
	// A synchronized object is restored by a process that never saw its request.
	harness.Check(t, r.Client.Delete(t.Context(), core("configmaps", "accounts", accounts[0]), metav1.DeleteOptions{}))
	r.awaitGeneratedFor(t, accounts)
	r.expectEveryServiceWorks(t)
	r.expectStoredDataKept(t)
}

func (r *rig) podUIDs(t *testing.T) map[types.UID]bool {
	t.Helper()
	pods, err := list[metav1.PartialObjectMetadata](t.Context(), r, core("pods", harness.Namespace, ""))
	harness.Check(t, err)
	uids := map[types.UID]bool{}
	for _, pod := range pods {
		uids[pod.UID] = true
	}
	return uids
}

func (r *rig) awaitGeneratedFor(t *testing.T, accounts []string) {
	t.Helper()
	eventually(t, "a ConfigMap for each ServiceAccount", func() error {
		generated, err := list[corev1.ConfigMap](t.Context(), r, core("configmaps", "accounts", ""))
		creators := map[string]string{}
		for _, configMap := range generated {
			creators[configMap.Name] = configMap.Data["by"]
		}
		for i, name := range accounts {
			if creators[name] != "admin" {
				err = errors.Join(err, fmt.Errorf("%s, number %d of %d, has none", name, i+1, len(accounts)))
			}
		}
		return err
	})
}

// killEveryContainer kills the sandboxes too, so each Pod comes back with a new address, as after a power cut.
func (r *rig) killEveryContainer(t *testing.T) {
	load := startLoad(t, r.bannedPod)
	eventually(t, "enforcement", func() error { return r.bannedPod(t.Context()) })
	// The columns are TASK, PID and STATUS. The PIDs are those of the node's own namespace.
	for line := range strings.Lines(run(t, "ctr", "--namespace=k8s.io", "tasks", "list")) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[2] == "RUNNING" {
			pid, err := strconv.Atoi(fields[1])
			harness.Check(t, err)
			harness.Check(t, syscall.Kill(pid, syscall.SIGKILL))
		}
	}
	r.awaitPods(t, func(pod *corev1.Pod) error {
		if pod.Status.ContainerStatuses[0].RestartCount == 0 {
			return errors.New("it has not been restarted")
		}
		return nil
	})
	// Until kube-proxy has the new address of every replica, some requests fail.
	r.awaitOutput(t, "true true", "get", "endpointslices", inPlimsoll, "--selector=kubernetes.io/service-name=plimsoll-admission", "--output=jsonpath={..conditions.ready}")
	eventually(t, "a good Pod to be admitted", func() error { return r.goodPod("first", "second")(t.Context()) })
	r.expectEveryServiceWorks(t)
	load.expectNoWrongVerdict(t)
	r.expectStoredDataKept(t)
}
