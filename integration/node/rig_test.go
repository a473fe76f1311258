package node

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const inPlimsoll = "--namespace=" + harness.Namespace

// rig is the node's cluster, and what the steps hand on.
type rig struct {
	*harness.Cluster

	// stored is what the release stored.
	stored snapshot
	// probes counts the objects that were made to see a service work.
	probes int
}

func newRig(t *testing.T) *rig { return &rig{Cluster: harness.NewEnv().NodeCluster(t)} }

// run returns the standard output of a program on the node's PATH.
func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return string(out)
}

func helm(t *testing.T, verb string, args ...string) {
	t.Helper()
	run(t, "helm", append([]string{verb, "plimsoll", inPlimsoll, "--kubeconfig=" + harness.NodeKubeconfig, "--wait", "--timeout=3m"}, args...)...)
}

func describeIfFailed(t *testing.T) {
	if !t.Failed() {
		return
	}
	cluster := harness.NewEnv().NodeCluster(t)
	for _, query := range []string{
		"get pods --all-namespaces --output=wide",
		"get events --all-namespaces --field-selector=type=Warning,reason!=Unhealthy,reason!=FailedMount",
		"logs " + inPlimsoll + " --selector=app.kubernetes.io/name=plimsoll --prefix --tail=200 --max-log-requests=20",
	} {
		out, _ := cluster.Kubectl("", strings.Fields(query)...) // The output holds the error.
		// Every restart of the store logs this for each subscription.
		lines := slices.DeleteFunc(strings.Split(out, "\n"), func(line string) bool { return strings.Contains(line, "subscription changed state") })
		t.Logf("kubectl %s\n%s", query, strings.Join(lines, "\n"))
	}
}

// eventually polls less often than the harness, because the node needs the processors.
func eventually(t *testing.T, what string, condition func() error) {
	t.Helper()
	harness.Eventually(t, what, func() error {
		err := condition()
		if err != nil {
			time.Sleep(300 * time.Millisecond)
		}
		return err
	})
}

// mustEventually repeats kubectl, for as long as a webhook or a new CRD is not served yet.
func (r *rig) mustEventually(t *testing.T, args ...string) {
	t.Helper()
	eventually(t, "kubectl to succeed", func() error {
		_, err := r.Kubectl("", args...)
		return err
	})
}

func core(resource, namespace, name string) kube.Ref {
	return kube.Ref{Resource: schema.GroupVersionResource{Version: "v1", Resource: resource}, Namespace: namespace, Name: name}
}

func list[T any](ctx context.Context, r *rig, ref kube.Ref) (items []T, err error) {
	err = r.Client.List(ctx, ref, metav1.ListOptions{}, func(encoded []byte) error {
		var item T
		err := json.Unmarshal(encoded, &item)
		items = append(items, item)
		return err
	})
	return items, err
}

// awaitPods waits until Plimsoll has exactly the Pods that its Deployments ask for, all ready and accepted by check.
func (r *rig) awaitPods(t *testing.T, check func(*corev1.Pod) error) {
	t.Helper()
	replicas := 0
	for count := range strings.FieldsSeq(r.MustKubectl(t, "", "get", "deployments", inPlimsoll, "--output=jsonpath={..spec.replicas}")) {
		n, err := strconv.Atoi(count)
		harness.Check(t, err)
		replicas += n
	}
	eventually(t, "Plimsoll's Pods", func() error {
		pods, err := list[corev1.Pod](t.Context(), r, core("pods", harness.Namespace, ""))
		if err != nil {
			return err
		}
		if len(pods) != replicas {
			return fmt.Errorf("there are %d, want %d", len(pods), replicas)
		}
		for _, pod := range pods {
			if statuses := pod.Status.ContainerStatuses; len(statuses) == 0 || !statuses[0].Ready || pod.DeletionTimestamp != nil {
				return fmt.Errorf("%s is not ready", pod.Name)
			}
			if err := check(&pod); err != nil {
				return fmt.Errorf("%s: %w", pod.Name, err)
			}
		}
		return nil
	})
}

func neverCrashed(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	if status := pod.Status.ContainerStatuses[0]; status.RestartCount > 0 {
		t.Fatalf("%s has crashed: %v", pod.Name, status.LastTerminationState.Terminated)
	}
}

var warningLine = regexp.MustCompile(`(?m)^Warning: .*\n`)

// awaitOutput waits until kubectl prints want, apart from warnings.
func (r *rig) awaitOutput(t *testing.T, want string, args ...string) {
	t.Helper()
	eventually(t, "kubectl "+strings.Join(args, " "), func() error {
		output, err := r.Kubectl("", args...)
		got := warningLine.ReplaceAllString(output, "")
		if err == nil && got != want {
			err = fmt.Errorf("got %q, want %q", got, want)
		}
		return err
	})
}

// awaitField waits until a JSONPath into an object, such as configmap/settings, gives want.
func (r *rig) awaitField(t *testing.T, namespace, object, path, want string) {
	t.Helper()
	r.awaitOutput(t, want, "get", object, "--namespace="+namespace, "--output=jsonpath={"+path+"}")
}

func (r *rig) awaitGone(t *testing.T, args ...string) {
	t.Helper()
	r.awaitOutput(t, "", append([]string{"get", "--ignore-not-found", "--output=name"}, args...)...)
}
